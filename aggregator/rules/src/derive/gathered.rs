//! Gathers what the sources give, checks it, and notes what had to be dropped.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::mem::take;

use muster_model::text::{printable, quoted};
use muster_model::{Details, LabelKey, LabelValue, Problem, Source, Sourced};
use rustc_hash::FxHashSet;

use crate::builtin;
use crate::facts::NodeView;
use crate::language::{Expanded, Rule};
use crate::outputs::{Entry, amount};
use crate::settings::{LabelFilter, check_namespace};

/// Of each of labels, annotations, taints and resources, from rules; and of feature file labels.
const MOST_ENTRIES: usize = 2000;
/// Of each of failed rules and dropped entries.
const MOST_PROBLEMS: usize = 100;
const LONGEST_MESSAGE: usize = 400;

pub(super) fn sourced<T>(value: T, source: &Source) -> Sourced<T> {
    Sourced { value, source: source.clone() }
}

/// Entries in the order in which they were given. They are checked only once all rules have run.
type Pending<'a> = Vec<(Cow<'a, Entry>, &'a Source)>;

#[derive(Default)]
pub(super) struct Gathered<'a> {
    pub details: Details,
    pub settled_labels: BTreeMap<LabelKey, Sourced<LabelValue>>,
    labels: Pending<'a>,
    annotations: Pending<'a>,
    resources: Pending<'a>,
    /// Failed rules, then dropped entries.
    problem_counts: [usize; 2],
}

impl<'a> Gathered<'a> {
    fn report(&mut self, source: &Source, mut message: String, dropped: bool) {
        let count = &mut self.problem_counts[usize::from(dropped)];
        *count += 1;
        if *count > MOST_PROBLEMS {
            return;
        }
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        let mut message = printable(&message).into_owned();
        if *count == MOST_PROBLEMS {
            message.push_str(" (further problems of this node are not listed)");
        }
        self.details.problems.push(Problem { source: source.clone(), message, dropped });
    }

    pub fn fail_rule(&mut self, rule: &Rule, why: String) {
        self.report(&rule.source, why, false);
    }

    fn drop_entry(&mut self, source: &Source, what: &str, key: &str, why: &str) {
        self.report(source, format!("dropped {what} {}: {why}", quoted(key)), true);
    }

    pub fn add_built_ins(&mut self, node: &NodeView<'a>, filter: &LabelFilter) {
        if let Some(stand_ins) = node.built_ins().find_map(|section| section.stand_ins.as_ref()) {
            self.labels.extend(stand_ins.iter().map(|e| (Cow::Borrowed(e), &Source::BuiltIn)));
            return;
        }
        let labels = builtin::labels(node, filter).into_iter();
        self.settled_labels = labels.map(|(k, v)| (k, sourced(v, &Source::BuiltIn))).collect();
        if !filter.settings.has_source("local") {
            return;
        }
        for (index, entry) in node.built_ins().flat_map(|section| &section.local).enumerate() {
            match feature_file_label(entry, filter).and_then(|label| room(index).map(|()| label)) {
                Ok((key, _)) if !filter.is_on_worker_whitelist(&key) => {}
                Ok((key, value)) => {
                    self.settled_labels.insert(key, sourced(value, &Source::FeatureFile));
                }
                Err(why) => {
                    self.drop_entry(&Source::FeatureFile, "label", &entry.written_key, &why)
                }
            }
        }
    }

    /// As in NFD, these are checked with the rules' labels, and may refer to attributes.
    pub fn add_imported(&mut self, node: &NodeView<'a>) {
        for entry in node.imported.iter().flat_map(|imported| &imported.labels) {
            match entry.key().and_then(refuse_musters) {
                Ok(()) => self.labels.push((Cow::Borrowed(entry), &Source::NodeFeature)),
                Err(why) => {
                    self.drop_entry(&Source::NodeFeature, "label", &entry.written_key, &why)
                }
            }
        }
    }

    pub fn add_rule(&mut self, rule: &'a Rule, expanded: Expanded) {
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
            match entry.taint.clone().and_then(|t| room(self.details.taints.len()).map(|()| t)) {
                Ok(taint) => self.details.set_taint(taint, rule.source.clone()),
                Err(why) => self.drop_entry(&rule.source, "taint", &entry.key, &why),
            }
        }
    }

    /// Resolves references and checks what the rules gave.
    pub fn settle(&mut self, node: &NodeView, filter: &LabelFilter) {
        let (pending, built_in) = (take(&mut self.labels), take(&mut self.settled_labels));
        let (admit, value) = (|key: &_| filter.admit(key), |it: &Entry| it.resolved_label(node));
        self.settled_labels = self.checked("label", built_in, pending, admit, value);

        let pending = take(&mut self.annotations);
        self.details.annotations = self.checked(
            "annotation",
            BTreeMap::new(),
            pending,
            check_namespace,
            Entry::annotation,
        );

        let pending = take(&mut self.resources);
        let whole = |it: &Entry| it.resolved(node).and_then(|n| amount(n).map(|_| n.clone()));
        self.details.extended_resources =
            self.checked("resource", BTreeMap::new(), pending, check_namespace, whole);
    }

    /// Adds `pending` to `map`. The last entry of a key wins, and if its value is bad the key is
    /// gone, as in NFD.
    fn checked<V>(
        &mut self,
        what: &str,
        mut map: BTreeMap<LabelKey, Sourced<V>>,
        pending: Pending,
        admit: impl Fn(&LabelKey) -> Result<(), String>,
        value_of: impl Fn(&Entry) -> Result<V, String>,
    ) -> BTreeMap<LabelKey, Sourced<V>> {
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
        map
    }
}

fn room(used: usize) -> Result<(), String> {
    if used < MOST_ENTRIES { Ok(()) } else { Err(format!("a node may get at most {MOST_ENTRIES}")) }
}

/// What speaks for a node may not forge what Muster measures.
fn refuse_musters(key: &LabelKey) -> Result<(), String> {
    match key.prefix() {
        Some("muster") => Err("the namespace muster is reserved for Muster".into()),
        _ => Ok(()),
    }
}

fn feature_file_label(
    entry: &Entry,
    filter: &LabelFilter,
) -> Result<(LabelKey, LabelValue), String> {
    let key = entry.key()?;
    refuse_musters(key)?;
    filter.admit(key)?;
    Ok((key.clone(), entry.label_value()?))
}
