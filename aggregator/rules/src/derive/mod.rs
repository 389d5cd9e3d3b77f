//! The one function that decides what a node has.

mod gathered;
mod memo;
mod resources;
mod specs;

use muster_model::{Derived, Name, OperatorSettings, Source};
use muster_template::{Budget, Failure};

use crate::facts::NodeView;
use crate::language::{Expanded, Rule};
use crate::{Kind, RuleSet, SectionFacts};
use gathered::{Gathered, sourced};
pub(crate) use memo::Memo;
pub(crate) use specs::{Verdicts, judge};

/// Derives a node. Precedence: built-in, feature files, `NodeFeature` objects, rules, the operator.
pub fn derive(
    name: &Name,
    sections: &[&SectionFacts],
    rules: &RuleSet,
    operator: &OperatorSettings,
) -> Derived {
    with_specs(name, sections, rules, &mut |sections| {
        derive_without_specs(name, sections, rules, operator)
    })
}

/// The same, as if there were no specs.
pub fn derive_without_specs(
    name: &Name,
    sections: &[&SectionFacts],
    rules: &RuleSet,
    operator: &OperatorSettings,
) -> Derived {
    with_operator(recall_or_run(name, sections, rules, &mut |_, _, _| {}), operator)
}

/// Specs select by the labels that rules give, and rules see where a node falls short. So the
/// few nodes that do are derived a second time.
pub(crate) fn with_specs(
    name: &Name,
    sections: &[&SectionFacts],
    rules: &RuleSet,
    derive: &mut dyn FnMut(&[&SectionFacts]) -> Derived,
) -> Derived {
    let unjudged = derive(sections);
    let Some(verdict) = judge(name, sections, rules, &unjudged) else { return unjudged };
    verdict.record(
        verdict.facts.as_ref().map_or(unjudged, |facts| derive(&[sections, &[facts]].concat())),
    )
}

/// What a rule came to: `None` for a miss.
pub(crate) type Outcome = Result<Option<Expanded>, Failure>;

/// Is shown each rule's outcome, with the node as that rule saw it.
pub(crate) type Observer<'o, 'a> = &'o mut dyn FnMut(&'a Rule, &NodeView, &Outcome);

/// The result without what operators set. The rules do not run if they have for a like machine.
pub(crate) fn recall_or_run<'a>(
    name: &Name,
    sections: &[&SectionFacts],
    rules: &'a RuleSet,
    observe: Observer<'_, 'a>,
) -> Derived {
    rules.memo.recall_or(name, sections, |node| run_rules(node, rules, observe))
}

pub(crate) fn with_operator(mut derived: Derived, operator: &OperatorSettings) -> Derived {
    if !operator.labels.is_empty() {
        let label = |value: &_| Some(sourced(Clone::clone(value), &Source::Operator));
        let labels = operator.labels.iter().map(|(key, value)| (key.clone(), label(value)));
        derived.labels = derived.labels.edited(labels);
    }
    operator.taints.iter().for_each(|taint| derived.set_taint(taint.clone(), Source::Operator));
    for (key, value) in &operator.annotations {
        derived.annotations.insert(key.clone(), sourced(value.clone(), &Source::Operator));
    }
    for (resource, amount) in &operator.reserved {
        resources::reserve(&mut derived.allocatable, resource, *amount);
    }
    derived.shared()
}

pub(crate) fn run_rules<'a>(
    node: &mut NodeView,
    rules: &'a RuleSet,
    observe: Observer<'_, 'a>,
) -> Derived {
    let mut gathered = Gathered::default();
    gathered.add_built_ins(node, &rules.filter);
    gathered.add_imported(node);

    let mut budget = Budget::default();
    let mut run = |rule: &'a Rule, node: &mut NodeView, gathered: &mut Gathered| {
        let outcome = rule.run(node, &mut budget);
        observe(rule, node, &outcome);
        let expanded = outcome.map_err(|why| gathered.fail_rule(rule, why)).ok()?;
        node.remember(expanded.iter().flat_map(|expanded| rule.back_references(expanded)));
        expanded
    };
    for rule in rules.of_kind(Kind::Rule).iter().flat_map(|object| &object.rules) {
        if let Some(expanded) = run(rule, node, &mut gathered) {
            gathered.add_rule(rule, expanded);
        }
    }
    gathered.settle(node, &rules.filter);
    for group in rules.of_kind(Kind::Group) {
        node.forget();
        let matches = group.rules.iter().filter_map(|rule| run(rule, node, &mut gathered));
        if matches.count() > 0 {
            gathered.details.groups.push(group.name().clone());
        }
    }

    resources::add(&mut gathered.details, node);
    Derived::new(gathered.settled_labels.into(), gathered.details)
}
