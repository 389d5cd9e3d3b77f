//! `matchFeatures` on its own, for requests that ask for hardware without a rule.

use muster_model::Name;
use muster_model::yaml::{self, Field};

use super::Term;
use super::matching::all_match;
use super::reader::Reader;
use crate::SectionFacts;
use crate::budget::Budget;
use crate::facts::NodeView;
use crate::settings::LabelFilter;

/// A compiled list of `matchFeatures` terms.
#[derive(Debug)]
pub struct HardwareMatcher {
    terms: Vec<Term>,
}

impl HardwareMatcher {
    /// Reads a list of terms. Whatever would be a finding in a rule, such as a misspelt feature, is
    /// an error here.
    pub fn read(terms: &Field) -> yaml::Result<Self> {
        let filter = LabelFilter::default();
        let mut reader = Reader::new(&filter);
        let terms = Term::read_list(terms, &mut reader)?;
        reader.findings.into_iter().next().map_or(Ok(Self { terms }), |found| Err(found.error))
    }

    /// Whether a node matches. One on which a test fails, as `Gt` does on text, does not.
    pub fn matches(&self, name: &Name, sections: &[&SectionFacts]) -> bool {
        all_match(&self.terms, &NodeView::new(name, sections), &mut Budget::default()) == Ok(true)
    }
}
