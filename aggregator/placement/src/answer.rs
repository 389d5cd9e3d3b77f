//! What a query gives back.

use muster_model::Name;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    /// The nodes that the first replica fits.
    pub feasible_count: usize,
    /// The best of them, best first and ties by name.
    pub candidates: Vec<Candidate>,
    pub requested_replicas: usize,
    /// The node of each replica that fits, in turn.
    pub assignments: Vec<Name>,
    /// kube-scheduler's message for the first replica that fits nowhere.
    pub message: Option<String>,
    /// The rejected nodes, if asked for: of the replica that fits nowhere, or else of the first.
    pub rejections: Vec<Rejection>,
    /// When a replica fits nowhere, the nodes that come closest.
    pub nearest: Vec<Rejection>,
    /// When a replica fits nowhere, the one constraint whose removal frees the most nodes.
    pub relief: Option<Relief>,
    pub warnings: Vec<String>,
}

impl Answer {
    pub fn all_fit(&self) -> bool {
        self.assignments.len() == self.requested_replicas
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub node: Name,
    pub score: u32,
    /// Weighted, by kube-scheduler's plugin name. A plugin with nothing to say is left out.
    pub scores: Vec<(&'static str, u32)>,
}

/// Nodes that fail the same constraints.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    /// The first of them by name.
    pub nodes: Vec<Name>,
    pub node_count: usize,
    /// In kube-scheduler's order, with what the first node has.
    pub failures: Vec<Failure>,
}

/// One constraint that a node fails.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Failure {
    /// In kube-scheduler's words.
    pub reason: String,
    pub wanted: String,
    pub actual: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relief {
    pub constraint: String,
    /// The nodes that fail nothing else.
    pub node_count: usize,
}
