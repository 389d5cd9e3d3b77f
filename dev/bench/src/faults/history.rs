//! What clients saw during a run, and what was stored at its end.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use muster_proto::v1::{Binding, Node};
use tonic::Code;

/// Machines that keep changing. They are `node-000000` and up.
pub const BUSY_NODES: usize = 8;
/// Machines that never change, and follow the busy ones.
pub const QUIET_NODES: usize = 4;
/// Reports once, and is switched off.
pub const DEAD_NODE: &str = "dead";
/// Floods its aggregator as the fleet joins, and then keeps sending awkward bytes.
pub const NOISY_NODE: &str = "noisy";
pub const SCRIPT_NODE: &str = "script";
pub const FLEET_SIZE: usize = BUSY_NODES + QUIET_NODES + 3;

/// A busy machine counts its changes in this label.
pub const COUNTER_LABEL: &str = "faults.example.com/counter";
/// Each edit and each rule adds one label of its own, under these prefixes.
pub const EDIT_PREFIX: &str = "faults.example.com/edit-";
pub const RULE_PREFIX: &str = "faults.example.com/rule-";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    KillAggregator,
    FreezeAggregator,
    CutOffDatabase,
    CutOffClients,
    CrashPostgres,
    /// The primary crashes, and its streaming standby is promoted.
    FailOver,
}

impl Fault {
    pub const ALL: [Self; 6] = [
        Self::KillAggregator,
        Self::FreezeAggregator,
        Self::CutOffDatabase,
        Self::CutOffClients,
        Self::CrashPostgres,
        Self::FailOver,
    ];
}

#[derive(Clone)]
pub struct Edit {
    pub node: String,
    pub label: String,
    /// What the answer said. A retry that is not recognised would say false.
    pub changed: bool,
    /// Whether the other aggregator showed the label, when asked for the edit's revision.
    pub seen_elsewhere: bool,
}

/// A row of `muster.label_changes` or `muster.taint_changes`.
#[derive(Clone, Debug, serde::Deserialize)]
pub struct Diff {
    pub node: String,
    pub key: String,
    pub old_value: Option<String>,
    pub new_value: Option<String>,
}

#[derive(Clone, Default)]
pub struct History {
    /// Each fault, and how long the other aggregator then took to write.
    pub faults: Vec<(Fault, Duration)>,
    /// The revision once the fleet had joined, before any fault.
    pub start_revision: u64,

    // What was acknowledged.
    pub counters: BTreeMap<String, u64>,
    pub reports: usize,
    pub edits: Vec<Edit>,
    pub rules: Vec<String>,
    /// Workloads and their nodes.
    pub bindings: BTreeMap<String, String>,

    // What else clients saw.
    pub listed_fleet_sizes: BTreeSet<usize>,
    /// For each watcher, the revisions of its events.
    pub watched: Vec<Vec<u64>>,
    pub clone_refusals: usize,
    pub clone_attachments: usize,
    pub noisy_refusals: usize,
    pub oversize_answer: Option<Code>,
    /// Failures that no fault explains.
    pub surprises: Vec<String>,

    // The end.
    /// The fleet as each aggregator shows it.
    pub nodes: Vec<Vec<Node>>,
    /// Each is a workload, a node and a device, as an answer gave them.
    pub devices: Vec<(String, String, String)>,
    pub stored_bindings: Vec<Binding>,
    pub stored_labels: BTreeMap<String, BTreeMap<String, String>>,
    /// These three are from after the start revision.
    pub label_changes: Vec<Diff>,
    pub taint_changes: Vec<Diff>,
    pub node_revisions: Vec<u64>,
}

impl History {
    pub fn counts(&self) -> Vec<(String, usize)> {
        let work = [
            ("reports", self.reports),
            ("edits", self.edits.len()),
            ("rules", self.rules.len()),
            ("bindings", self.bindings.len()),
            ("watch events", self.watched.iter().map(Vec::len).sum()),
        ];
        let faults = self.faults.iter().map(|(fault, _)| (format!("{fault:?}"), 1));
        faults.chain(work.map(|(what, count)| (what.into(), count))).collect()
    }
}
