//! Judges a node by the specs that select it.

use std::fmt;
use std::sync::Arc;

use muster_model::{Derived, Mismatch, Name};
use muster_template::Budget;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::facts::NodeView;
use crate::{Kind, RuleSet, SectionFacts};

const MOST_VERDICTS: usize = 10_000;
const MOST_MISMATCHES: usize = 100;

#[derive(Default)]
pub(crate) struct Verdict {
    specs: Vec<Name>,
    mismatches: Vec<Mismatch>,
    /// What rules see of the certain ones.
    pub facts: Option<SectionFacts>,
}

impl Verdict {
    pub fn record(&self, mut derived: Derived) -> Derived {
        derived.specs.clone_from(&self.specs);
        derived.mismatches.clone_from(&self.mismatches);
        derived.shared()
    }
}

/// The facts of like machines, and the specs that select them.
type Key = (Box<[u64]>, Vec<Name>);

#[derive(Default)]
pub(crate) struct Verdicts(Mutex<FxHashMap<Key, Arc<Verdict>>>);

impl fmt::Debug for Verdicts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Verdicts")
    }
}

/// `unjudged` is the node as it would be without specs, so that no verdict changes what is selected.
pub(crate) fn judge(
    name: &Name,
    sections: &[&SectionFacts],
    rules: &RuleSet,
    unjudged: &Derived,
) -> Option<Arc<Verdict>> {
    let specs = rules.of_kind(Kind::Spec).iter();
    let specs: Vec<_> =
        specs.filter(|spec| spec.selector.matches(|key| unjudged.label(key))).collect();
    if specs.is_empty() {
        return None;
    }
    let key =
        (SectionFacts::memo_keys(sections), specs.iter().map(|spec| spec.name().clone()).collect());
    if let Some(known) = rules.verdicts.0.lock().get(&key) {
        return Some(known.clone());
    }
    let (node, mut budget) = (NodeView::new(name, sections), Budget::default());
    let requirements =
        specs.iter().flat_map(|spec| spec.rules.iter().map(|rule| (spec.name(), rule)));
    let mut mismatches: Vec<_> =
        requirements.filter_map(|(spec, rule)| rule.mismatch(spec, &node, &mut budget)).collect();
    mismatches.sort_by_key(|mismatch| mismatch.unknown);
    mismatches.truncate(MOST_MISMATCHES);
    let verdict = Arc::new(Verdict {
        specs: key.1.clone(),
        facts: SectionFacts::of_mismatches(&mismatches),
        mismatches,
    });
    if !node.has_shown_identity() {
        let mut verdicts = rules.verdicts.0.lock();
        if verdicts.len() >= MOST_VERDICTS {
            verdicts.clear();
        }
        verdicts.insert(key, verdict.clone());
    }
    Some(verdict)
}
