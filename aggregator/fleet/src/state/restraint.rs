//! Where a node's taints are not what the rules say, because its hardware has failed.
//!
//! The breaker holds back taints that would take too much of a class out at once. And a machine whose
//! GPUs vanish keeps the taints that it had with them, or other work would move in.

use muster_hardware::{CLASS_LABEL, LossKind};
use muster_model::{Derived, Effect, LabelValue, Sourced, Taint};
use muster_proto::Timestamp;
use muster_rules::{RuleSet, derive_without_specs};
use serde::{Deserialize, Serialize};

use super::{Node, State};

/// Its serde form is stored, so it may only gain defaulted fields.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Restraint {
    /// Its class before it lost hardware; empty if it had none.
    former_class: Option<LabelValue>,
    /// When a fault last tainted it without a person's word.
    pub(crate) tainted_at: Option<Timestamp>,
    pub(crate) held: Vec<Taint>,
    pub(crate) held_since: Option<Timestamp>,
    kept: Vec<Sourced<Taint>>,
}

impl Restraint {
    pub(super) fn impose(&self, node: &Node, rules: &RuleSet, derived: &mut Derived) {
        if !self.held.is_empty() {
            let mut held = node.taints_for_faults(derived, rules);
            held.retain(|taint| self.held.iter().any(|it| it.same_slot(&taint.value)));
            derived.taints.retain(|taint| !held.contains(taint));
            derived.held_taints = held;
        }
        for taint in self.kept.iter().filter(|taint| rules.may_give(taint)) {
            if !derived.has_taint_like(&taint.value) {
                derived.taints.push(taint.clone());
            }
        }
    }

    /// The restraint of `new`, which follows from `old`. Only that is in `state`. `after` is what
    /// the rules alone make of `new`.
    pub(crate) fn reviewed(
        old: &Node,
        new: &Node,
        after: &Derived,
        state: &State,
        now: Timestamp,
    ) -> Option<Box<Self>> {
        let mut own = new.restraint.as_deref().cloned().unwrap_or_default();
        let has_lost_parts = new.baseline.has_losses() || new.baseline.review_time().is_some();
        own.former_class = has_lost_parts.then(|| old.class());
        let mut new_sections = Node::sections_not_in(Some(new), Some(old));
        let may_lose_gpus = !old.derived.taints.is_empty()
            && new_sections.any(|it| matches!(&*it.id.kind, "gpu" | "pci"));
        let falls_short = after.shortfalls().next().is_some();
        if !new.is_unwell() && !may_lose_gpus && !falls_short && own == Self::default() {
            return None;
        }

        // By today's rules, so that a rollout which has yet to come by is not taken for a fault.
        let rules = state.rule_set();
        // What follows from an operator's edit, such as falling under a spec, has had a person's word.
        let edited = (old.operator != new.operator)
            .then(|| Node { operator: new.operator.clone(), ..old.clone() });
        let before = edited.as_ref().unwrap_or(old).derive_unrestrained(rules);
        let for_faults = new.taints_for_faults(after, rules);
        own.held.retain(|held| for_faults.iter().any(|it| it.value.same_slot(held)));
        let fresh = for_faults.iter().map(|it| &it.value).filter(|it| !before.has_taint_like(it));
        match fresh.cloned().collect::<Vec<_>>() {
            fresh if fresh.is_empty() => {}
            fresh if state.breaker.would_hold(old, &state.settings, now) => own.held.extend(fresh),
            _ => own.tainted_at = Some(now),
        }
        own.tainted_at.take_if(|_| for_faults.len() == own.held.len());
        own.held_since = own.held.first().map(|_| own.held_since.unwrap_or(now));

        if may_lose_gpus {
            let were_for_faults = old.taints_for_faults(&before, rules);
            let lifted = before
                .taints
                .iter()
                .filter(|it| it.source.rule_names().is_some() && !after.has_taint_like(&it.value));
            let lifted: Vec<_> = lifted
                .filter(|it| !were_for_faults.contains(it) && !own.kept.contains(it))
                .collect();
            own.kept.extend(lifted.into_iter().cloned());
        }
        let lacks_gpus = || {
            new.baseline.loss_kinds().any(|kind| kind == LossKind::Gpu)
                || new.machine().has_vanishing_gpu()
        };
        if !own.kept.is_empty() && !lacks_gpus() {
            own.kept.clear();
        }
        (own != Self::default()).then(|| own.into())
    }
}

impl Node {
    /// Whether it has a loss or a finding.
    pub fn is_unwell(&self) -> bool {
        self.baseline.has_losses() || self.findings.any_stands()
    }

    /// The hardware class in which the breaker counts it.
    pub fn class(&self) -> LabelValue {
        let former = self.restraint.as_ref().and_then(|it| it.former_class.as_ref());
        former.or_else(|| self.derived.label(CLASS_LABEL)).cloned().unwrap_or_default()
    }

    pub fn taints_held_since(&self) -> Option<Timestamp> {
        self.restraint.as_ref()?.held_since
    }

    /// The taints in `derived` that keep work away, and that it would not have without its losses,
    /// findings and mismatches.
    pub(super) fn taints_for_faults(
        &self,
        derived: &Derived,
        rules: &RuleSet,
    ) -> Vec<Sourced<Taint>> {
        if derived.taints.is_empty() || !self.is_unwell() && derived.shortfalls().next().is_none() {
            return Vec::new();
        }
        let (baseline, findings) = Default::default();
        let well = Self { baseline, findings, ..self.clone() };
        let if_well =
            well.completed(derive_without_specs(&well.name, &well.facts(), rules, &well.operator));
        let repels =
            derived.taints.iter().filter(|taint| taint.value.effect != Effect::PreferNoSchedule);
        repels.filter(|taint| !if_well.has_taint_like(&taint.value)).cloned().collect()
    }
}
