//! One entry of the log.

use std::sync::Arc;

use muster_model::{
    self as model, ArcStr, LabelChange, LabelValue, NodeLabels, Sourced, diff_maps,
};
use muster_proto::Timestamp;
use muster_proto::v1::NodeEvent;
use serde::{Deserialize, Serialize};

use super::{Digest, Key, Node, Object};

/// The values of the log's `cause` column.
pub struct Cause;

impl Cause {
    pub const REPORT: &str = "report";
    pub const OPERATOR: &str = "operator";
    pub const RULE: &str = "rule";
    pub const LIVENESS: &str = "liveness";
    pub const DRIFT: &str = "drift";
    pub const UPGRADE: &str = "upgrade";
    pub const JOIN: &str = "join";
    pub const EXPIRY: &str = "expiry";
}

/// Why a change was made, and by whom.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Origin {
    pub cause: String,
    pub actor: String,
    pub reason: String,
    /// The time to record in place of the present, for the demo's past.
    #[serde(skip)]
    pub staged_time: Option<Timestamp>,
}

impl Origin {
    pub fn new(cause: &str, actor: &str) -> Self {
        Self { cause: cause.into(), actor: actor.into(), ..Self::default() }
    }

    /// For what the aggregator does of its own accord.
    pub fn system(cause: &str) -> Self {
        Self::new(cause, "aggregator")
    }

    pub fn because(self, reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), ..self }
    }
}

pub struct Change {
    pub revision: u64,
    pub time: Timestamp,
    pub origin: Arc<Origin>,
    pub key: Key,
    pub old: Option<Object>,
    pub new: Option<Object>,
}

impl Change {
    pub fn old_node(&self) -> Option<&Node> {
        self.old.as_ref()?.as_node()
    }

    pub fn new_node(&self) -> Option<&Node> {
        self.new.as_ref()?.as_node()
    }

    /// The difference between the two results, if this is a change of a node.
    pub fn node_diff(&self) -> Option<NodeDiff> {
        self.node_diff_with(NodeLabels::changes_to)
    }

    /// The same, with the changes of labels that `compare` finds.
    pub fn node_diff_with(
        &self,
        compare: fn(&NodeLabels, &NodeLabels) -> Vec<LabelChange>,
    ) -> Option<NodeDiff> {
        let (old, new) = (self.old_node(), self.new_node());
        old.or(new)?;
        let none = NodeLabels::default();
        let [old_labels, new_labels] =
            [old, new].map(|it| it.map_or(&none, |it| &it.derived.labels));
        let taints = |node: Option<&Node>| {
            node.map(|node| node.derived.taints_by_slot()).unwrap_or_default()
        };
        let digests = |node, other| {
            let sections = Node::sections_not_in(node, other);
            sections.map(|section| (section.id.kind.clone(), section.id.digest)).collect()
        };
        Some(NodeDiff {
            labels: compare(old_labels, new_labels),
            taints: diff_maps(&taints(old), &taints(new)),
            sections: diff_maps(&digests(old, new), &digests(new, old)),
            events: super::story::events(old, new, &self.origin),
        })
    }
}

/// Its serde form is stored, and views read it.
#[derive(Default, Serialize, Deserialize)]
pub struct NodeDiff {
    pub labels: Vec<LabelChange>,
    pub taints: Vec<model::Change<String, Sourced<LabelValue>>>,
    pub sections: Vec<model::Change<ArcStr, Digest>>,
    #[serde(default)]
    pub events: Vec<NodeEvent>,
}
