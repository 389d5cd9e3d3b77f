//! The small kinds of object. Their serde form is stored, so they may only gain defaulted fields.

use std::collections::BTreeSet;

use muster_model::{ArcStr, Name};
use muster_proto::Timestamp;
use muster_rules::LabelSettings;
use serde::{Deserialize, Serialize};

use super::Origin;

/// The one agent that may speak for a node. It is kept apart from the node, so that a reconnect
/// changes nothing that watchers see.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Attachment {
    /// The id of the aggregator that holds its stream.
    pub aggregator: ArcStr,
    /// The revision at which it began.
    pub epoch: u64,
    pub fingerprint: String,
    pub boot_id: String,
    pub agent_version: String,
    /// The id of the agent's enrolment, if it has one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub enrolment: String,
    /// The fingerprints of the machines that were refused the name. They need an operator's consent.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub refused: BTreeSet<String>,
}

impl Attachment {
    /// Past this many, every other machine counts as refused.
    const MOST_REFUSED: usize = 64;

    pub fn has_refused(&self, fingerprint: &str) -> bool {
        fingerprint != self.fingerprint
            && (self.refused.contains(fingerprint) || self.refused.len() >= Self::MOST_REFUSED)
    }

    pub fn refuse(&mut self, fingerprint: &str) {
        if !self.has_refused(fingerprint) {
            self.refused.insert(fingerprint.into());
        }
    }
}

/// A script's word that it will report a node again. It is kept apart from the node, so that a report
/// which changes nothing else wakes no watcher.
#[derive(Clone, Serialize, Deserialize)]
pub struct Promise {
    pub seconds: u32,
    pub due: Timestamp,
}

/// What nodes are derived with, and how far the fleet has been brought up to it. There is one.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Rollout {
    /// The revision at which it began.
    pub generation: u64,
    pub deriver_version: u32,
    pub settings: LabelSettings,
    pub origin: Origin,
    /// Absent once every node is up to date.
    pub progress: Option<Progress>,
}

impl Rollout {
    pub const KEY: &str = "current";
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    /// Nodes up to this name are up to date. So is any that has changed since the rollout began.
    pub last_node: Option<Name>,
    pub nodes_done: u64,
}

/// The answer to a write that carried a request id, kept for its retries.
#[derive(Clone, Serialize, Deserialize)]
pub struct Receipt {
    pub created: Timestamp,
    /// Tells a retry from another request that reuses the id.
    pub request_digest: super::Digest,
    /// The encoded response.
    #[serde(with = "hex")]
    pub response: Vec<u8>,
}
