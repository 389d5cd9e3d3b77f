//! What a query gives back.

use muster_model::{LabelKey, LabelValue, Name};

use crate::{Blocker, Grant, Lack, WorkloadKey};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    /// The nodes that the first replica fits.
    pub feasible_count: usize,
    /// The best of them, best first and ties by name.
    pub candidates: Vec<Candidate>,
    pub requested_replicas: usize,
    /// The replicas that fit, by role and number.
    pub seats: Vec<Seat>,
    /// Asked how many fit: those that do, beyond the ones listed.
    pub unlisted_count: usize,
    /// kube-scheduler's message for the first replica that fits nowhere.
    pub message: Option<String>,
    /// The rejected nodes, if asked for: of the replica that fits nowhere, or else of the first.
    pub rejections: Vec<Rejection>,
    /// When a replica fits nowhere, the nodes that come closest.
    pub nearest: Vec<Rejection>,
    /// When a replica fits nowhere, the one constraint whose removal is the smallest change that helps.
    pub relief: Option<Relief>,
    /// When no domain has room for what is packed, those that come closest.
    pub domains: Vec<Shortfall>,
    /// When it does not fit, how it could by evicting others.
    pub preemption: Option<Preemption>,
    /// If the message is about an object that may only have been left out of an export.
    pub lack: Option<Lack>,
    /// If the message says why the API server would not let the pod be created.
    pub is_forbidden: bool,
    pub warnings: Vec<String>,
}

impl Answer {
    pub(crate) fn blocked(blocker: &Blocker, requested_replicas: usize) -> Self {
        Self {
            message: Some(blocker.why.clone()),
            lack: blocker.lack,
            is_forbidden: blocker.is_forbidden,
            requested_replicas,
            ..Self::default()
        }
    }

    pub fn placed_replicas(&self) -> usize {
        self.seats.len() + self.unlisted_count
    }

    pub fn all_fit(&self) -> bool {
        self.placed_replicas() == self.requested_replicas
    }

    pub fn nodes(&self) -> Vec<Name> {
        self.seats.iter().map(|seat| seat.node.clone()).collect()
    }
}

/// Where one replica goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seat {
    /// Its role's place in the workload.
    pub role: usize,
    /// Its number in that role.
    pub number: u32,
    pub node: Name,
    pub grants: Vec<Grant>,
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

/// What one domain lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortfall {
    pub key: LabelKey,
    pub value: LabelValue,
    pub placed: usize,
    pub wanted: usize,
    /// Why the next replica fits none of its nodes.
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Preemption {
    pub victims: Vec<Victim>,
    /// All the replicas, once the victims are gone.
    pub seats: Vec<Seat>,
}

/// One bound replica.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Victim {
    pub workload: WorkloadKey,
    pub position: usize,
    pub name: String,
    pub node: Name,
    pub priority: i32,
}
