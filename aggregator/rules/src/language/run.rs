//! Runs a rule on a node: its terms, then its templates.

use arcstr::ArcStr;
use muster_template::{Budget, Failure};

use super::matching::all_match;
use super::selections::Selections;
use super::{Rule, Term};
use crate::facts::NodeView;

/// What the templates of a matching rule gave, in order.
#[derive(Default)]
pub(crate) struct Expanded {
    pub labels: Vec<(ArcStr, ArcStr)>,
    pub vars: Vec<(ArcStr, ArcStr)>,
}

impl Rule {
    /// `None` if the rule does not match.
    pub fn run(&self, node: &NodeView, budget: &mut Budget) -> Result<Option<Expanded>, Failure> {
        budget.start_rule();
        let mut expanded = Expanded::default();
        let mut is_match = self.match_any.is_empty();
        for branch in &self.match_any {
            is_match |= self.run_terms(&branch.match_features, node, &mut expanded, budget)?;
            if is_match && !self.has_template() {
                break;
            }
        }
        if is_match && !self.match_features.is_empty() {
            is_match = self.run_terms(&self.match_features, node, &mut expanded, budget)?;
        }
        Ok(is_match.then_some(expanded))
    }

    fn run_terms(
        &self,
        terms: &[Term],
        node: &NodeView,
        expanded: &mut Expanded,
        budget: &mut Budget,
    ) -> Result<bool, Failure> {
        if !self.has_template() {
            return all_match(terms, node, budget);
        }
        let mut selections = Selections::default();
        for term in terms {
            if !term.matches(node, Some(selections.of(&term.feature)), budget)? {
                return Ok(false);
            }
        }
        let data = selections.into_data();
        for (field, template, pairs) in [
            ("labelsTemplate", &self.labels_template, &mut expanded.labels),
            ("varsTemplate", &self.vars_template, &mut expanded.vars),
        ] {
            if let Some(template) = template {
                template.expand(&data, pairs, budget).map_err(|why| format!("{field}: {why}"))?;
            }
        }
        Ok(true)
    }

    /// What later rules see of this one in `rule.matched`; later pairs win.
    pub fn back_references<'a>(
        &'a self,
        expanded: &'a Expanded,
    ) -> impl Iterator<Item = (&'a ArcStr, &'a ArcStr)> {
        let pairs = |list: &'a [(ArcStr, ArcStr)]| list.iter().map(|(key, value)| (key, value));
        let labels = self.labels.iter().map(|entry| (&entry.written_key, &entry.written_value));
        pairs(&expanded.labels).chain(labels).chain(pairs(&expanded.vars)).chain(&self.vars)
    }
}
