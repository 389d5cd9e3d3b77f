//! The one function that decides what a node has.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use muster_hardware::CLASS_LABEL;
use muster_model::text::quoted;
use muster_model::{
    Derived, LabelKey, LabelValue, Name, OperatorSettings, Problem, Quantity, Source, Sourced,
};
use rustc_hash::FxHashSet;

use crate::budget::{Budget, Failure};
use crate::builtin::{BuiltIns, Label, feature_labels, hostname_label};
use crate::facts::NodeView;
use crate::language::{Expanded, Rule};
use crate::outputs::{Entry, amount};
use crate::settings::{LabelFilter, check_namespace};
use crate::{Kind, LabelSettings, RuleObject, SectionFacts};

const PODS_PER_NODE: i64 = 110;
/// Of each of labels, annotations, taints and resources, from rules; and of feature file labels.
const MOST_ENTRIES: usize = 2000;
/// Of each of failed rules and dropped entries.
const MOST_PROBLEMS: usize = 100;
const LONGEST_MESSAGE: usize = 400;

/// Every rule object in running order, with the settings. Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct RuleSet {
    objects: Arc<[Arc<RuleObject>]>,
    pub(crate) filter: Arc<LabelFilter>,
}

impl RuleSet {
    pub fn new(
        objects: impl IntoIterator<Item = Arc<RuleObject>>,
        settings: &LabelSettings,
    ) -> Self {
        let mut objects: Vec<_> = objects.into_iter().collect();
        objects.sort_by(|a, b| (a.kind(), a.name()).cmp(&(b.kind(), b.name())));
        Self { objects: objects.into(), filter: LabelFilter::new(settings).into() }
    }

    /// Rule objects by name, then groups by name.
    pub fn objects(&self) -> &[Arc<RuleObject>] {
        &self.objects
    }

    pub fn settings(&self) -> &LabelSettings {
        &self.filter.settings
    }
}

/// Derives a node. Precedence: built-in, then feature files, then rules, then the operator.
pub fn derive(
    name: &Name,
    sections: &[&SectionFacts],
    rules: &RuleSet,
    operator: &OperatorSettings,
) -> Derived {
    derive_observed(name, sections, rules, operator, &mut |_, _, _| {})
}

/// What a rule came to: `None` for a miss.
pub(crate) type Outcome = Result<Option<Expanded>, Failure>;

/// Shows `observe` each rule's outcome, with the node as that rule saw it.
pub(crate) fn derive_observed<'a>(
    name: &Name,
    sections: &[&'a SectionFacts],
    rules: &'a RuleSet,
    operator: &OperatorSettings,
    observe: &mut dyn FnMut(&'a Rule, &NodeView, &Outcome),
) -> Derived {
    let mut node = NodeView::new(name, sections);
    let mut draft = Draft::default();
    let built_ins = sections.iter().filter_map(|section| section.built_ins.as_deref());
    draft.add_built_ins(name, &node, built_ins.clone(), &rules.filter);

    let mut budget = Budget::default();
    let mut run = |rule: &'a Rule, node: &mut NodeView, draft: &mut Draft| {
        let outcome = rule.run(node, &mut budget);
        observe(rule, node, &outcome);
        let expanded = outcome.map_err(|why| draft.report(&rule.source, why, false)).ok()?;
        node.remember(expanded.iter().flat_map(|expanded| rule.back_references(expanded)));
        expanded
    };
    let of_kind = |kind| rules.objects.iter().filter(move |object| object.kind() == kind);
    for rule in of_kind(Kind::Rule).flat_map(|object| &object.rules) {
        if let Some(expanded) = run(rule, &mut node, &mut draft) {
            draft.add_rule(rule, expanded);
        }
    }
    draft.settle(&node, &rules.filter);
    for group in of_kind(Kind::Group) {
        node.forget();
        let matches = group.rules.iter().filter_map(|rule| run(rule, &mut node, &mut draft));
        if matches.count() > 0 {
            draft.derived.groups.push(group.name().clone());
        }
    }

    let mut derived = draft.derived;
    for (key, value) in &operator.labels {
        derived.labels.insert(key.clone(), sourced(value.clone(), &Source::Operator));
    }
    operator.taints.iter().for_each(|taint| derived.set_taint(taint.clone(), Source::Operator));
    add_resources(&mut derived, built_ins, operator);
    derived
}

fn sourced<T>(value: T, source: &Source) -> Sourced<T> {
    Sourced { value, source: source.clone() }
}

/// Entries in the order in which they were given. They are checked only once all rules have run.
type Pending<'a> = Vec<(Cow<'a, Entry>, &'a Source)>;

#[derive(Default)]
struct Draft<'a> {
    derived: Derived,
    labels: Pending<'a>,
    annotations: Pending<'a>,
    resources: Pending<'a>,
    /// Failed rules, then dropped entries.
    problem_counts: [usize; 2],
}

impl<'a> Draft<'a> {
    fn report(&mut self, source: &Source, mut message: String, dropped: bool) {
        let count = &mut self.problem_counts[usize::from(dropped)];
        *count += 1;
        if *count > MOST_PROBLEMS {
            return;
        }
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        let mut message = muster_model::text::printable(&message).into_owned();
        if *count == MOST_PROBLEMS {
            message.push_str(" (further problems of this node are not listed)");
        }
        self.derived.problems.push(Problem { source: source.clone(), message, dropped });
    }

    fn drop_entry(&mut self, source: &Source, what: &str, key: &str, why: &str) {
        self.report(source, format!("dropped {what} {}: {why}", quoted(key)), true);
    }

    fn add_built_ins(
        &mut self,
        name: &Name,
        node: &NodeView,
        sections: impl Iterator<Item = &'a BuiltIns> + Clone,
        filter: &LabelFilter,
    ) {
        if let Some(stand_ins) = sections.clone().find_map(|section| section.stand_ins.as_ref()) {
            self.labels.extend(stand_ins.iter().map(|e| (Cow::Borrowed(e), &Source::BuiltIn)));
            return;
        }
        let labels = built_in_labels(name, node, sections.clone(), filter).into_iter();
        self.derived.labels = labels.map(|(k, v)| (k, sourced(v, &Source::BuiltIn))).collect();
        if !filter.settings.has_source("local") {
            return;
        }
        for (index, entry) in sections.flat_map(|section| &section.local).enumerate() {
            match feature_file_label(entry, filter).and_then(|label| room(index).map(|()| label)) {
                Ok((key, value)) => {
                    self.derived.labels.insert(key, sourced(value, &Source::FeatureFile));
                }
                Err(why) => {
                    self.drop_entry(&Source::FeatureFile, "label", &entry.written_key, &why)
                }
            }
        }
    }

    fn add_rule(&mut self, rule: &'a Rule, expanded: Expanded) {
        let borrowed =
            |entries: &'a [Entry]| entries.iter().map(|e| (Cow::Borrowed(e), &rule.source));
        let start = self.labels.len();
        let made = expanded.labels.into_iter().map(|(key, value)| Entry::new(key, value));
        self.labels.extend(made.map(|entry| (Cow::Owned(entry), &rule.source)));
        self.labels.extend(borrowed(&rule.labels));
        self.labels[start..].sort_by_key(|(entry, _)| entry.has_prefix());
        self.annotations.extend(borrowed(&rule.annotations));
        self.resources.extend(borrowed(&rule.extended_resources));
        for entry in &rule.taints {
            match entry.taint.clone().and_then(|t| room(self.derived.taints.len()).map(|()| t)) {
                Ok(taint) => self.derived.set_taint(taint, rule.source.clone()),
                Err(why) => self.drop_entry(&rule.source, "taint", &entry.key, &why),
            }
        }
    }

    /// Resolves references and checks what the rules gave.
    fn settle(&mut self, node: &NodeView, filter: &LabelFilter) {
        let pending = std::mem::take(&mut self.labels);
        let mut labels = std::mem::take(&mut self.derived.labels);
        self.settle_into(
            &mut labels,
            &pending,
            "label",
            |key| filter.admit(key),
            |entry| entry.resolved_label(node),
        );
        let pending = std::mem::take(&mut self.annotations);
        let mut annotations = BTreeMap::new();
        self.settle_into(
            &mut annotations,
            &pending,
            "annotation",
            check_namespace,
            Entry::annotation,
        );
        let pending = std::mem::take(&mut self.resources);
        let mut resources = BTreeMap::new();
        self.settle_into(&mut resources, &pending, "resource", check_namespace, |entry| {
            entry.resolved(node).and_then(|text| amount(text).map(|_| text.clone()))
        });
        self.derived.labels = labels;
        self.derived.annotations = annotations;
        self.derived.extended_resources = resources;
    }

    /// The last entry of a key wins. If its value is bad the key is gone, as in NFD.
    fn settle_into<V>(
        &mut self,
        map: &mut BTreeMap<LabelKey, Sourced<V>>,
        pending: &Pending,
        what: &str,
        admit: impl Fn(&LabelKey) -> Result<(), String>,
        value_of: impl Fn(&Entry) -> Result<V, String>,
    ) {
        let mut seen = FxHashSet::with_capacity_and_hasher(pending.len(), Default::default());
        let mut winners: Vec<_> = pending
            .iter()
            .rev()
            .filter(|(e, _)| e.key().map_or(true, |k| seen.insert(k)))
            .collect();
        winners.reverse();
        for (index, (entry, source)) in winners.into_iter().enumerate() {
            let outcome = entry.key().and_then(|key| {
                admit(key).and_then(|()| room(index))?;
                let value = value_of(entry).inspect_err(|_| drop(map.remove(key)))?;
                map.insert(key.clone(), sourced(value, source));
                Ok(())
            });
            if let Err(why) = outcome {
                self.drop_entry(source, what, &entry.written_key, &why);
            }
        }
    }
}

fn room(used: usize) -> Result<(), String> {
    if used < MOST_ENTRIES { Ok(()) } else { Err(format!("a node may get at most {MOST_ENTRIES}")) }
}

fn built_in_labels<'a>(
    name: &Name,
    node: &NodeView,
    sections: impl Iterator<Item = &'a BuiltIns> + Clone,
    filter: &LabelFilter,
) -> Vec<Label> {
    let mut labels = Vec::new();
    if filter.settings.has_source("gpu") {
        labels.extend(sections.clone().flat_map(|section| &section.gpu).cloned());
    }
    if filter.is_default {
        labels.extend(sections.clone().flat_map(|section| &section.nfd).cloned());
    } else {
        let reported = node.sections.iter().flat_map(|section| &section.features);
        let features = reported.filter_map(|feature| node.feature(&feature.name));
        labels.extend(features.flat_map(|feature| feature_labels(feature, &filter.settings)));
        labels.retain(|(key, _)| filter.admit(key).is_ok());
    }
    labels.extend(sections.flat_map(|section| &section.machine).cloned());
    labels.extend(node.hardware_class().map(|class| (LabelKey::literal(CLASS_LABEL), class)));
    labels.push(hostname_label(name));
    labels
}

/// A node speaks for itself here, so it may not forge what Muster measures.
fn feature_file_label(
    entry: &Entry,
    filter: &LabelFilter,
) -> Result<(LabelKey, LabelValue), String> {
    let key = entry.key()?;
    if key.prefix() == Some("muster") {
        return Err("the namespace muster is reserved for Muster".into());
    }
    filter.admit(key)?;
    Ok((key.clone(), entry.label_value()?))
}

fn add_resources<'a>(
    derived: &mut Derived,
    sections: impl Iterator<Item = &'a BuiltIns>,
    operator: &OperatorSettings,
) {
    let capacity = &mut derived.capacity;
    capacity.extend(sections.flat_map(|section| &section.capacity).cloned());
    capacity.insert(LabelKey::literal("pods"), Quantity::from_units(PODS_PER_NODE));
    for (key, written) in &derived.extended_resources {
        capacity.insert(key.clone(), amount(&written.value).unwrap_or_default());
    }
    derived.allocatable = capacity.clone();
    let pools =
        capacity.iter().filter(|(key, _)| key.starts_with("hugepages-") && key.prefix().is_none());
    let reserved = operator.reserved.iter().map(|(key, amount)| (key.as_str(), amount));
    for (key, taken) in pools.map(|(_, amount)| ("memory", amount)).chain(reserved) {
        if let Some(left) = derived.allocatable.get_mut(key) {
            *left = left.saturating_sub(*taken).max(Quantity::ZERO);
        }
    }
}
