//! The one function that decides what a node has.

mod draft;
mod resources;

use muster_model::{Derived, Name, OperatorSettings, Source};

use crate::budget::{Budget, Failure};
use crate::facts::NodeView;
use crate::language::{Expanded, Rule};
use crate::{Kind, RuleSet, SectionFacts};
use draft::{Draft, sourced};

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
    sections: &[&SectionFacts],
    rules: &'a RuleSet,
    operator: &OperatorSettings,
    observe: &mut dyn FnMut(&'a Rule, &NodeView, &Outcome),
) -> Derived {
    let mut node = NodeView::new(name, sections);
    let mut draft = Draft::default();
    draft.add_built_ins(&node, &rules.filter);

    let mut budget = Budget::default();
    let mut run = |rule: &'a Rule, node: &mut NodeView, draft: &mut Draft| {
        let outcome = rule.run(node, &mut budget);
        observe(rule, node, &outcome);
        let expanded = outcome.map_err(|why| draft.fail_rule(rule, why)).ok()?;
        node.remember(expanded.iter().flat_map(|expanded| rule.back_references(expanded)));
        expanded
    };
    let of_kind = |kind| rules.objects().iter().filter(move |object| object.kind() == kind);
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
    resources::add(&mut derived, &node, operator);
    derived
}
