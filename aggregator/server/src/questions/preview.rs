//! Evaluates proposed rules on a snapshot of the fleet, so that writes go on meanwhile.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use muster_model::Source;
use muster_proto::v1::{BrokenBinding, NodeSample, RuleDifference, RulePreview, RuleProblemGroup};
use muster_rules::{Difference, Kind, Nodes, Preview, RuleSet};

use crate::background::give_way;
use crate::questions::violations::broken_by;
use muster_fleet::commands::declare::{Step, Target};
use muster_fleet::commands::edit_rules::RuleEdit;
use muster_fleet::state::State;

/// Well within the deadline of a call.
const TIME_LIMIT: Duration = Duration::from_secs(25);
const MOST_LISTED: usize = 8;
const MOST_BROKEN: usize = 100;
const MOST_UNMATCHED: usize = 1000;

pub fn preview(
    state: &State,
    edits: &[RuleEdit],
    steps: &[Step],
    proposed: &RuleSet,
    confirm_above: u32,
) -> RulePreview {
    // During a rollout, nodes may not yet show what the stored rules make of them.
    let rolling_out = state.rollout.progress.is_some();
    let deadline = Instant::now() + TIME_LIMIT;
    let (mut broken_bindings, mut broken_binding_count) = (Vec::new(), 0);
    let (mut preview, mut selecting) = (Preview::default(), BTreeSet::new());
    let declared = steps.iter().filter_map(|step| match step.target {
        Target::Node(node) if node.operator != step.settings => {
            Some((&node.name, (node, &step.settings)))
        }
        _ => None,
    });
    let declared: BTreeMap<_, _> = declared.collect();
    let affected: Vec<_> = match (edits, steps) {
        ([], [_, ..]) if *proposed.settings() == state.rollout.settings => {
            declared.values().copied().collect()
        }
        _ => state
            .nodes
            .values()
            .map(|node| declared.get(&node.name).copied().unwrap_or((node, &node.operator)))
            .collect(),
    };
    for &(node, operator) in affected.iter().take_while(|_| Instant::now() < deadline) {
        give_way(preview.nodes as usize);
        let before = match rolling_out || node.restraint.is_some() {
            true => Cow::Owned(node.derive_unrestrained(state.rule_set())),
            false => Cow::Borrowed(&node.derived),
        };
        let disrupted = preview.disrupted.count;
        let after = preview.add(&node.name, &node.facts(), operator, &before, proposed);
        selecting.extend(after.specs.iter().cloned());
        let has_bindings = !state.placement.keys_on(&node.name).is_empty();
        if has_bindings && (after.labels != before.labels || preview.disrupted.count > disrupted) {
            let broken = broken_by(state, node, &after);
            // Even a new label can break a binding, which asked for its absence.
            if !broken.is_empty() && preview.disrupted.count == disrupted {
                preview.disrupted.add(&node.name);
            }
            for (binding, failure) in broken {
                broken_binding_count += 1;
                if broken_bindings.len() < MOST_BROKEN {
                    let reason = format!("wanted {}, actual: {}", failure.wanted, failure.actual);
                    broken_bindings.push(BrokenBinding {
                        binding,
                        node: node.name.to_string(),
                        reason,
                    });
                }
            }
        }
    }
    let skipped_node_count = (affected.len() as u64 - preview.nodes) as u32;
    let given = edits
        .iter()
        .flat_map(|edit| &edit.object)
        .filter(|it| it.kind() != Kind::Spec)
        .flat_map(|object| object.sources());
    let unmatched = given.filter(|rule| preview.nodes > 0 && !preview.has_matched(rule));
    let unmatched = unmatched.filter_map(Source::rule_names).take(MOST_UNMATCHED);
    let specs = edits.iter().flat_map(|edit| &edit.object).filter(|it| it.kind() == Kind::Spec);
    let idle_specs = specs
        .map(|spec| spec.name())
        .filter(|spec| preview.nodes > 0 && !selecting.contains(*spec));
    RulePreview {
        node_count: state.nodes.len() as u32 - skipped_node_count,
        changed: sample(&preview.changed),
        disrupted: sample(&preview.disrupted),
        needs_confirmation: preview.disrupted.count > confirm_above.into()
            || skipped_node_count > 0,
        differences: preview.differences.iter().map(|(d, nodes)| difference(d, nodes)).collect(),
        problems: preview.problems.iter().map(|((s, m), nodes)| problem(s, m, nodes)).collect(),
        unmatched_rules: unmatched
            .map(|(object, rule)| format!("{object}/{rule}"))
            .chain(idle_specs.map(|spec| format!("spec/{spec}")))
            .collect(),
        truncated: preview.truncated,
        skipped_node_count,
        broken_bindings,
        broken_binding_count,
    }
}

/// Why a change must be confirmed, in words.
pub fn disruption(preview: &RulePreview) -> String {
    let count = preview.disrupted.as_ref().map_or(0, |nodes| nodes.count);
    let untested = match preview.skipped_node_count {
        0 => String::new(),
        skipped => format!(", and is too slow to preview on {skipped} more"),
    };
    let disruptive = preview.differences.iter().filter(|difference| difference.disruptive);
    let broken = preview.broken_bindings.iter();
    let lines = (disruptive.map(|difference| difference.summary.clone()))
        .chain(broken.map(|broken| format!("breaks {} on {}", broken.binding, broken.node)));
    format!("this change disrupts {count} nodes{untested}:\n{}", list(lines, "\n"))
}

/// The first few items, and the number of the rest.
pub fn list(items: impl Iterator<Item = String>, separator: &str) -> String {
    let mut items: Vec<_> = items.collect();
    if items.len() > MOST_LISTED {
        let rest = items.drain(MOST_LISTED..).count();
        items.push(format!("and {rest} more"));
    }
    items.join(separator)
}

pub fn sample(nodes: &Nodes) -> Option<NodeSample> {
    let names = nodes.examples.iter().map(ToString::to_string).collect();
    Some(NodeSample { count: nodes.count as u32, names })
}

pub fn problem(source: &Source, message: &str, nodes: &Nodes) -> RuleProblemGroup {
    RuleProblemGroup { source: source.to_string(), message: message.into(), nodes: sample(nodes) }
}

fn difference(difference: &Difference, nodes: &Nodes) -> RuleDifference {
    RuleDifference {
        subject: difference.subject.as_str().into(),
        key: difference.key.to_string(),
        old_value: difference.old.as_ref().map(ToString::to_string),
        new_value: difference.new.as_ref().map(ToString::to_string),
        disruptive: !difference.harmless,
        nodes: sample(nodes),
        summary: format!("{difference} on {nodes}"),
    }
}
