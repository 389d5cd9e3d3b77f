//! `matchFeatures` on its own, for requests that ask for hardware without a rule.

use muster_model::Name;
use muster_model::yaml::{self, Field};
use muster_template::Budget;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Term;
use super::matching::all_match;
use super::reader::Reader;
use crate::SectionFacts;
use crate::facts::NodeView;
use crate::settings::LabelFilter;

const MOST_ANSWERS: usize = 20_000;

/// A compiled list of `matchFeatures` terms.
#[derive(Debug)]
pub struct HardwareMatcher {
    terms: Vec<Term>,
    /// By the facts of like machines.
    answers: Mutex<FxHashMap<Box<[u64]>, bool>>,
}

impl HardwareMatcher {
    /// Reads a list of terms. Whatever would be a finding in a rule, such as a misspelt feature, is
    /// an error here.
    pub fn read(terms: &Field) -> yaml::Result<Self> {
        let filter = LabelFilter::default();
        let mut reader = Reader::new(&filter);
        let terms = Term::read_list(terms, &mut reader)?;
        let answers = Mutex::default();
        reader
            .findings
            .into_iter()
            .next()
            .map_or(Ok(Self { terms, answers }), |found| Err(found.error))
    }

    /// Whether a node matches. One on which a test fails, as `Gt` does on text, does not.
    pub fn matches(&self, name: &Name, sections: &[&SectionFacts]) -> bool {
        let key = SectionFacts::memo_keys(sections);
        if let Some(known) = self.answers.lock().get(&key) {
            return *known;
        }
        let node = NodeView::new(name, sections);
        let matches = all_match(&self.terms, &node, &mut Budget::default()) == Ok(true);
        let mut answers = self.answers.lock();
        if !node.has_shown_identity() && answers.len() < MOST_ANSWERS {
            answers.insert(key, matches);
        }
        matches
    }
}
