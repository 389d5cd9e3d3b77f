//! Evaluates proposed rules on a snapshot of the fleet, so that writes go on meanwhile.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use muster_model::Source;
use muster_proto::v1::{BrokenBinding, NodeSample, RuleDifference, RulePreview, RuleProblemGroup};
use muster_rules::{Difference, Nodes, Preview, RuleSet};

use crate::aggregator::Shared;
use crate::commands::edit_rules::RuleEdit;
use crate::placing::violations::broken_by;
use crate::state::{Node, State};

/// Well within the deadline of a call.
const TIME_LIMIT: Duration = Duration::from_secs(25);
const MOST_BROKEN: usize = 100;
const MOST_UNMATCHED: usize = 1000;

pub struct Snapshot {
    nodes: Vec<Arc<Node>>,
    /// Set during a rollout, when nodes may not yet show what the stored rules make of them.
    rolling_out: Option<Arc<RuleSet>>,
}

impl Snapshot {
    pub fn of(state: &State) -> Self {
        Self {
            nodes: state.nodes.values().cloned().collect(),
            rolling_out: state.rollout.progress.as_ref().map(|_| state.rule_set().clone()),
        }
    }

    pub fn preview(&self, edits: &[RuleEdit], proposed: &RuleSet, shared: &Shared) -> RulePreview {
        let deadline = Instant::now() + TIME_LIMIT;
        let (mut broken_bindings, mut broken_binding_count) = (Vec::new(), 0);
        let mut preview = Preview::default();
        for node in self.nodes.iter().take_while(|_| Instant::now() < deadline) {
            let rolling_out = self.rolling_out.as_ref();
            let before =
                rolling_out.map_or(Cow::Borrowed(&node.derived), |r| Cow::Owned(node.derive(r)));
            let disrupted = preview.disrupted.count;
            let after = preview.add(&node.name, &node.facts(), &node.operator, &before, proposed);
            if after.labels != before.labels || preview.disrupted.count > disrupted {
                for (binding, failure) in broken_by(&shared.view.read(), node, &after) {
                    broken_binding_count += 1;
                    if broken_bindings.len() < MOST_BROKEN {
                        let reason =
                            format!("wanted {}, actual: {}", failure.wanted, failure.actual);
                        broken_bindings.push(BrokenBinding {
                            binding,
                            node: node.name.to_string(),
                            reason,
                        });
                    }
                }
            }
        }
        let skipped_node_count = (self.nodes.len() as u64 - preview.nodes) as u32;
        let given = edits.iter().flat_map(|edit| &edit.object).flat_map(|object| object.sources());
        let unmatched = given.filter(|rule| preview.nodes > 0 && !preview.has_matched(rule));
        let unmatched = unmatched.filter_map(Source::rule_names).take(MOST_UNMATCHED);
        RulePreview {
            node_count: preview.nodes as u32,
            changed: sample(&preview.changed),
            disrupted: sample(&preview.disrupted),
            needs_confirmation: preview.disrupted.count > shared.config.confirm_above.into()
                || skipped_node_count > 0,
            differences: preview
                .differences
                .iter()
                .map(|(d, nodes)| difference(d, nodes))
                .collect(),
            problems: preview.problems.iter().map(|((s, m), nodes)| problem(s, m, nodes)).collect(),
            unmatched_rules: unmatched.map(|(object, rule)| format!("{object}/{rule}")).collect(),
            truncated: preview.truncated,
            skipped_node_count,
            broken_bindings,
            broken_binding_count,
        }
    }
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
