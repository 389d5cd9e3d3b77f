//! Why a node has a label, taint, annotation or resource, or lacks it.

use std::fmt::Write;

use muster_model::text::{did_you_mean, printable, quoted};
use muster_model::{Derived, Name, OperatorSettings, Source};
use muster_template::Budget;

use crate::derive::{Outcome, derive_without_specs, judge, run_rules, with_operator};
use crate::facts::{NodeView, catalog};
use crate::language::{Rule, Term, TermReport};
use crate::outputs::Entry;
use crate::settings::{FEATURE_NAMESPACE, prefixed};
use crate::{RuleSet, SectionFacts};

const MOST_RULES: usize = 100;
const MOST_TERMS: usize = 50;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Explanation {
    /// The key that was asked about, with NFD's prefix if it was meant.
    pub key: String,
    /// What the node has under that key.
    pub holdings: Vec<Holding>,
    /// Each rule that could give it, in running order.
    pub rules: Vec<RuleReport>,
    /// Dropped entries, overrides and near names.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holding {
    /// `label`, `taint`, `annotation` or `resource`.
    pub what: &'static str,
    pub value: String,
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuleReport {
    pub source: Source,
    pub matched: bool,
    /// Why the rule failed; empty if it did not.
    pub error: String,
    /// Each term with its place in the rule, such as `matchAny[1].matchFeatures[0]`.
    pub terms: Vec<(String, TermReport)>,
}

/// Explains `key`, which may lack NFD's prefix, as a rule's keys do.
pub fn explain(
    name: &Name,
    sections: &[&SectionFacts],
    rules: &RuleSet,
    operator: &OperatorSettings,
    key: &str,
) -> Explanation {
    let verdict =
        judge(name, sections, rules, &derive_without_specs(name, sections, rules, operator));
    let sections =
        &Vec::from_iter(sections.iter().copied().chain(verdict.iter().flat_map(|it| &it.facts)));
    let as_typed = explain_exactly(name, sections, rules, operator, key);
    let is_operators_or_kubernetes = !as_typed.holdings.is_empty();
    match prefixed(key) {
        Ok(full) if !key.contains('/') && !is_operators_or_kubernetes => {
            let mut explanation = explain_exactly(name, sections, rules, operator, &full);
            // A bare taint is dropped, not prefixed.
            if explanation.holdings.is_empty() && explanation.rules.is_empty() {
                explanation.rules = as_typed.rules;
            }
            explanation
        }
        _ => as_typed,
    }
}

fn explain_exactly(
    name: &Name,
    sections: &[&SectionFacts],
    rules: &RuleSet,
    operator: &OperatorSettings,
    key: &str,
) -> Explanation {
    let bare = key.strip_prefix(FEATURE_NAMESPACE).and_then(|rest| rest.strip_prefix('/'));
    let spellings: Vec<&str> = [key].into_iter().chain(bare).collect();
    let (mut reports, mut notes) = (Vec::new(), Vec::new());
    let derived =
        run_rules(&mut NodeView::new(name, sections), rules, &mut |rule, node, outcome| {
            if reports.len() < MOST_RULES && could_give(rule, key, &spellings, outcome, &mut notes)
            {
                reports.push(report(rule, node, outcome));
            }
        });

    let derived = with_operator(derived, operator);
    let holdings = holdings(&derived, key);
    let is_about_key = |message: &str| spellings.iter().any(|key| message.contains(&quoted(key)));
    for problem in derived.problems.iter().filter(|p| p.dropped && is_about_key(&p.message)) {
        notes.push(format!("{} {}", problem.source, problem.message));
    }
    if holdings.is_empty() && reports.is_empty() && notes.is_empty() {
        notes.push(nothing_gives(key, &derived, rules));
    }
    Explanation { key: key.into(), holdings, rules: reports, notes }
}

fn could_give(
    rule: &Rule,
    key: &str,
    spellings: &[&str],
    outcome: &Outcome,
    notes: &mut Vec<String>,
) -> bool {
    let is_key = |entry: &Entry| entry.key().map_or(entry.written_key == key, |own| &**own == key);
    if rule.labels.iter().chain(&rule.annotations).chain(&rule.extended_resources).any(is_key)
        || rule.taints.iter().any(|taint| taint.key == key)
    {
        return true;
    }
    let made = outcome.iter().flatten().flat_map(|expanded| &expanded.labels);
    if made.clone().any(|(made, _)| spellings.contains(&made.as_str())) {
        return true;
    }
    let template = rule.labels_template.as_ref();
    let fits =
        template.is_some_and(|template| spellings.iter().any(|key| template.could_give(key)));
    if fits && matches!(outcome, Ok(Some(_))) {
        let keys: Vec<_> = made.take(10).map(|(key, _)| quoted(key)).collect();
        let keys = if keys.is_empty() { "nothing".into() } else { keys.join(", ") };
        notes.push(format!("{} matched, but its template gave {keys}", rule.source));
    }
    fits
}

fn report(rule: &Rule, node: &NodeView, outcome: &Outcome) -> RuleReport {
    let branches = rule.match_any.iter().enumerate();
    let branches =
        branches.map(|(at, branch)| (format!("matchAny[{at}]."), &branch.match_features));
    let mut budget = Budget::default();
    let mut describe = |prefix: &str, at: usize, term: &Term| {
        (format!("{prefix}matchFeatures[{at}]"), term.report(node, &mut budget))
    };
    let mut terms = Vec::new();
    for (prefix, list) in branches.chain([(String::new(), &rule.match_features)]) {
        let listed = list.iter().enumerate().take(MOST_TERMS.saturating_sub(terms.len()));
        terms.extend(listed.map(|(at, term)| describe(&prefix, at, term)));
    }
    RuleReport {
        source: rule.source.clone(),
        matched: matches!(outcome, Ok(Some(_))),
        error: outcome.as_ref().err().map(|why| printable(why).into()).unwrap_or_default(),
        terms,
    }
}

fn holdings(derived: &Derived, key: &str) -> Vec<Holding> {
    let holding = |what, value: &str, source: &Source| Holding {
        what,
        value: value.into(),
        source: source.clone(),
    };
    let label = derived.labels.get(key).map(|label| holding("label", &label.value, &label.source));
    let taints = derived.taints.iter().filter(|taint| &*taint.value.key == key).map(|taint| {
        holding("taint", &format!("{}:{}", taint.value.value, taint.value.effect), &taint.source)
    });
    let annotation =
        derived.annotations.get(key).map(|it| holding("annotation", &it.value, &it.source));
    let resource = match derived.extended_resources.get(key) {
        Some(extended) => Some(holding("resource", &extended.value, &extended.source)),
        None => {
            derived.capacity.get(key).map(|n| holding("resource", &n.to_string(), &Source::BuiltIn))
        }
    };
    label.into_iter().chain(taints).chain(annotation).chain(resource).collect()
}

fn nothing_gives(key: &str, derived: &Derived, rules: &RuleSet) -> String {
    let mut note =
        String::from("no rule gives this key, and it is not among the node's built-in labels");
    let rules = rules.objects().iter().flat_map(|object| &object.rules);
    let given = rules.flat_map(|rule| &rule.labels).filter_map(|entry| entry.key().ok());
    note.push_str(&did_you_mean(
        key,
        derived.labels.iter().map(|it| it.0).chain(given).map(|key| key.as_str()),
    ));
    let name = key.rsplit('/').next().unwrap_or(key);
    let feature = catalog::FEATURES.iter().find(|(f, _)| name.starts_with(&f.replace('.', "-")));
    if let Some((feature, _)) = feature {
        let _ =
            write!(note, " (labels of this kind come from {feature}, within the label filters)");
    }
    note
}
