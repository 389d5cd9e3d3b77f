//! Pending pods for which room is being made on a node. They count there for any pod that does not outrank them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::{Constraint, Constraints, Reason};
use crate::index::{NodeSet, Slot};
use crate::place::Query;
use crate::pod::Role;
use crate::{Bound, Index};

/// Tries the pod on their nodes, once for all the reasons.
struct Trial<'a> {
    query: Query<'a>,
    reasons: Vec<Reason<'a>>,
    placed: Vec<Slot>,
    /// What was wanted and found, where a node fails for a reason only because of such pods.
    failures: BTreeMap<(Reason<'a>, Slot), [String; 2]>,
}

/// The nodes that fail so for one reason.
struct Kept<'a> {
    trial: Rc<RefCell<Trial<'a>>>,
    reason: Reason<'a>,
    /// How many of the trial's replicas it has taken in.
    assumed: usize,
    failing: NodeSet,
}

pub(crate) fn rivals<'a>(query: &Query<'a>) -> impl Iterator<Item = (Slot, &'a Bound)> + use<'a> {
    let Query { index, workload, .. } = *query;
    let pods = index.export.iter().flat_map(|export| &export.nominated);
    let outranked = move |(key, pod): &&(_, Bound)| {
        workload
            .is_some_and(|own| own.key != *key && own.priority.value.unwrap_or(0) <= pod.priority)
    };
    pods.filter(outranked).filter_map(|(_, pod)| Some((index.slot_of(pod.nodes.first()?)?, pod)))
}

pub(super) fn add<'a>(query: &Query<'a>, constraints: &mut Constraints<'a>) {
    let slots: BTreeSet<_> = rivals(query).map(|it| it.0).collect();
    if slots.is_empty() {
        return;
    }
    let resources = query.pod.requests.amounts.keys().map(|name| Reason::Resource(name.as_str()));
    let others = [
        Reason::Resource(crate::pod::PODS),
        Reason::Ports,
        Reason::Spread,
        Reason::AntiAffinity,
        Reason::ExistingAntiAffinity,
    ];
    // The scheduler skips InterPodAffinity, before it has counted nominees, if it finds nothing for it to do.
    let is_repelled =
        |reason| constraints.iter().any(|it| it.reason() == reason && !it.failing().is_clear());
    let has_terms =
        [Role::Affinity, Role::AntiAffinity].iter().any(|it| query.pod.terms(*it).next().is_some());
    let is_skipped = !has_terms && !is_repelled(Reason::ExistingAntiAffinity);
    let reasons: Vec<_> = resources
        .chain(others)
        .filter(|it| !is_skipped || *it != Reason::ExistingAntiAffinity)
        .collect();
    let (placed, failures) = Default::default();
    let mut trial = Trial { query: *query, reasons: reasons.clone(), placed, failures };
    slots.iter().for_each(|slot| trial.judge(*slot));
    let trial = Rc::new(RefCell::new(trial));
    for reason in reasons {
        let mut failing = query.index.no_nodes();
        failing.extend(slots.iter().copied().filter(|slot| trial.borrow().fails(reason, *slot)));
        let kept = Kept { trial: trial.clone(), reason, assumed: 0, failing };
        let place = constraints.iter().rposition(|it| it.reason().stage() <= reason.stage());
        constraints.insert(place.map_or(0, |it| it + 1), Box::new(kept));
    }
}

impl<'a> Trial<'a> {
    fn judge(&mut self, slot: Slot) {
        let mut there = rivals(&self.query).filter(|it| it.0 == slot).peekable();
        if there.peek().is_none() {
            return;
        }
        let mut index = self.query.index.clone();
        let names = self.placed.iter().map(|slot| self.query.index.name(*slot));
        index.add_pods(self.query.pod, names);
        let without_them = self.failures_in(&index, slot);
        there.for_each(|(_, pod)| index.add_replicas(pod, 0..1));
        let with_them = self.failures_in(&index, slot);
        for ((reason, anyway), words) in self.reasons.iter().zip(without_them).zip(with_them) {
            match words.filter(|_| anyway.is_none()) {
                Some(words) => self.failures.insert((*reason, slot), words),
                None => self.failures.remove(&(*reason, slot)),
            };
        }
    }

    /// For each of the reasons.
    fn failures_in(&self, index: &Index, slot: Slot) -> Vec<Option<[String; 2]>> {
        let all = super::constraints(&Query { index, workload: None, before: None, ..self.query });
        let words = |reason: &Reason| {
            let it = all.iter().find(|it| it.reason() == *reason && it.failing().contains(slot))?;
            Some([it.wanted(), it.actual(slot) + ", counting a pod that is nominated there"])
        };
        self.reasons.iter().map(words).collect()
    }

    fn fails(&self, reason: Reason<'a>, slot: Slot) -> bool {
        self.failures.contains_key(&(reason, slot))
    }
}

impl Kept<'_> {
    fn words(&self, slot: Slot) -> [String; 2] {
        self.trial.borrow().failures.get(&(self.reason, slot)).cloned().unwrap_or_default()
    }
}

impl Constraint for Kept<'_> {
    fn reason(&self) -> Reason<'_> {
        self.reason
    }

    fn failing(&self) -> &NodeSet {
        &self.failing
    }

    fn wanted(&self) -> String {
        let [wanted, _] = self.failing.ones().next().map(|it| self.words(it)).unwrap_or_default();
        wanted
    }

    fn actual(&self, slot: Slot) -> String {
        let [_, actual] = self.words(slot);
        actual
    }

    fn assume(&mut self, slot: Slot) {
        let mut trial = self.trial.borrow_mut();
        self.assumed += 1;
        // Each is told of every replica, and the first to hear of one tries the node again.
        if trial.placed.len() < self.assumed {
            trial.placed.push(slot);
            trial.judge(slot);
        }
        self.failing.set(slot, trial.fails(self.reason, slot));
    }
}
