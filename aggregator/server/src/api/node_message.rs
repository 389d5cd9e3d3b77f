//! Nodes and their changes as the API shows them.

use std::collections::BTreeMap;
use std::fmt::Display;

use muster_model::{Change, Claim, LabelValue, Mismatch, OperatorSettings, Slot, Sourced};
use muster_proto::{Timestamp, v1};

use super::mask::Mask;
use crate::api::Backend;
use crate::questions::conditions;
use muster_fleet::commands::holds;
use muster_fleet::commands::import;
use muster_fleet::placing::message::as_text;
use muster_fleet::state::{Node, NodeDiff, Origin, State};

pub fn node(node: &Node, state: &State, backend: &Backend, mask: &Mask) -> v1::Node {
    let derived = &node.derived;
    // These take most of the time, so they are not made only to be cleared.
    let labels = |field| derived.labels.iter().take(if mask.has(field) { usize::MAX } else { 0 });
    let taint = |Sourced { value: taint, source }: &Sourced<muster_model::Taint>| v1::Taint {
        key: taint.key.to_string(),
        value: taint.value.to_string(),
        effect: taint.effect.to_string(),
        source: source.to_string(),
        // A rule that was just deleted may have been from a cluster.
        from_cluster: source.rule_names().is_some_and(|(object, _)| {
            state.rules.get(object).is_none_or(|rule| rule.stamp.from_cluster)
        }),
    };
    let attachment = state.attachments.get(&node.name);
    let mismatch = |it: &Mismatch| v1::SpecMismatch {
        spec: it.spec.to_string(),
        requirement: it.requirement.clone(),
        wanted: it.wanted.clone(),
        found: it.found.clone(),
        unknown: it.unknown,
    };
    let promise = state.promises.get(&node.name);
    let message = v1::Node {
        uid: node.uid.clone(),
        labels: part_as_text(labels("labels"), |label| &label.value),
        label_sources: part_as_text(labels("label_sources"), |label| &label.source),
        taints: derived.taints.iter().map(taint).collect(),
        annotations: part_as_text(derived.annotations.iter(), |annotation| &annotation.value),
        capacity: as_text(&derived.capacity),
        allocatable: as_text(&derived.allocatable),
        reserved: as_text(&node.operator.reserved),
        requested: as_text(&state.placement.index.requested(&node.name)),
        extended_resources: part_as_text(derived.extended_resources.iter(), |amount| &amount.value),
        groups: derived.groups.iter().map(ToString::to_string).collect(),
        revision: node.revision,
        create_time: Some(node.created),
        agent_version: attachment.map(|a| a.agent_version.clone()).unwrap_or_default(),
        declared_by: node.operator.sources().iter().map(ToString::to_string).collect(),
        specs: derived.specs.iter().map(ToString::to_string).collect(),
        spec_mismatches: derived.mismatches.iter().map(mismatch).collect(),
        report_due_time: promise.map(|promise| promise.due),
        node_feature_versions: (node.sections.iter())
            .filter(|section| section.id.kind == import::SECTION)
            .flat_map(|section| section.reading().feature_versions.iter().cloned())
            .collect(),
        declarations: declarations(&node.operator),
        ..standing(node, state, backend)
    };
    mask.apply(message, node)
}

/// Just what tells whether it is well.
pub fn standing(node: &Node, state: &State, backend: &Backend) -> v1::Node {
    let problem = |problem: &muster_model::Problem| v1::RuleProblem {
        source: problem.source.to_string(),
        message: problem.message.clone(),
        dropped: problem.dropped,
    };
    v1::Node {
        name: node.name.to_string(),
        ready: !node.unreachable,
        last_seen_time: backend.liveness.last_seen.of(node),
        unmonitored: backend.is_unmonitored(state, &node.name),
        unschedulable: node.operator.unschedulable,
        holds: holds::describe(&node.operator),
        findings: node.findings.standing().collect(),
        conditions: conditions::of(
            node,
            node.unreachable && state.promises.contains_key(&node.name),
        ),
        problems: node.derived.problems.iter().map(problem).collect(),
        ..Default::default()
    }
}

fn declarations(settings: &OperatorSettings) -> Vec<v1::Declaration> {
    let declaration = |claims: &[Claim]| {
        let (subject, key) = match &claims[0].slot {
            Slot::Label(key) => ("label", key.to_string()),
            Slot::Annotation(key) => ("annotation", key.to_string()),
            Slot::Taint(key, effect) => ("taint", format!("{key}:{effect}")),
        };
        let mut sources: Vec<_> =
            claims.iter().flat_map(|it| &it.source).map(ToString::to_string).collect();
        sources.dedup();
        v1::Declaration {
            subject: subject.into(),
            key,
            sources,
            by_hand: claims.iter().any(|it| it.source.is_none()),
        }
    };
    settings.claims.chunk_by(|a, b| a.slot == b.slot).map(declaration).collect()
}

/// Nothing that the present state knows of the name is true of the past.
pub fn past_node(node: &Node, backend: &Backend, mask: &Mask) -> v1::Node {
    v1::Node { last_seen_time: None, ..self::node(node, &State::default(), backend, mask) }
}

fn part_as_text<'a, K: Display + 'a, V: 'a, T: Display>(
    entries: impl Iterator<Item = (&'a K, &'a V)>,
    part: impl Fn(&V) -> &T,
) -> BTreeMap<String, String> {
    entries.map(|(key, value)| (key.to_string(), part(value).to_string())).collect()
}

pub fn change(
    node: &str,
    revision: u64,
    time: Timestamp,
    origin: &Origin,
    diff: &NodeDiff,
) -> v1::NodeChange {
    v1::NodeChange {
        node: node.into(),
        revision,
        time: Some(time),
        cause: origin.cause.clone(),
        actor: origin.actor.clone(),
        reason: origin.reason.clone(),
        labels: value_changes(&diff.labels),
        taints: value_changes(&diff.taints),
        sections: diff.sections.iter().map(|change| change.key.to_string()).collect(),
        events: diff.events.clone(),
    }
}

/// Leaves out entries whose source alone has changed.
fn value_changes<K: Display>(changes: &[Change<K, Sourced<LabelValue>>]) -> Vec<v1::ValueChange> {
    let value = |side: &Option<Sourced<LabelValue>>| Some(side.as_ref()?.value.to_string());
    let changes = changes.iter().map(|change| v1::ValueChange {
        key: change.key.to_string(),
        old_value: value(&change.old),
        new_value: value(&change.new),
    });
    changes.filter(|change| change.old_value != change.new_value).collect()
}
