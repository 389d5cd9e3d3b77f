//! A workload: a pod, how many of it, and what it is called.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use muster_model::{Invalid, Name};
use serde::{Deserialize, Serialize};

use crate::Pod;

/// The most replicas that a workload may ask for. A DaemonSet has no such limit.
pub const MOST_REPLICAS: u32 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Kind {
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    Pod,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
}

impl Kind {
    /// Each kind with its name and kubectl's abbreviation.
    pub(crate) const ALL: [(Self, &str, &str); 8] = [
        (Self::CronJob, "CronJob", "cj"),
        (Self::DaemonSet, "DaemonSet", "ds"),
        (Self::Deployment, "Deployment", "deploy"),
        (Self::Job, "Job", "job"),
        (Self::Pod, "Pod", "po"),
        (Self::ReplicaSet, "ReplicaSet", "rs"),
        (Self::ReplicationController, "ReplicationController", "rc"),
        (Self::StatefulSet, "StatefulSet", "sts"),
    ];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().map(|(kind, ..)| kind)
    }

    pub fn as_str(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}

/// Reads a kind as kubectl's command line does: `Deployment`, `deployments.apps`, `deploy`.
impl FromStr for Kind {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let word = text.split('.').next().unwrap_or(text);
        let singular = word.strip_suffix('s').unwrap_or(word);
        let known = Self::ALL
            .into_iter()
            .find(|(_, name, short)| name.eq_ignore_ascii_case(singular) || *short == word);
        known.map(|(kind, ..)| kind).ok_or_else(|| {
            let kinds = Self::ALL.map(|(_, name, _)| name).join(", ");
            Invalid::new("kind", text, format!("use one of {kinds}"))
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// What tells one workload from another. Its text form is `NAMESPACE/KIND/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WorkloadKey {
    pub namespace: Name,
    pub kind: Kind,
    pub name: Name,
}

impl fmt::Display for WorkloadKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.namespace, self.kind, self.name)
    }
}

impl FromStr for WorkloadKey {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let [namespace, kind, name] = text.split('/').collect::<Vec<_>>()[..] else {
            return Err(Invalid::new("workload", text, "write NAMESPACE/KIND/NAME"));
        };
        Ok(Self { namespace: namespace.parse()?, kind: kind.parse()?, name: name.parse()? })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replicas {
    Count(u32),
    /// One on each node that the pod selects and tolerates.
    PerNode,
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub key: WorkloadKey,
    /// False if the name in `key` is a stand-in, under which nothing should be bound.
    pub is_named: bool,
    pub replicas: Replicas,
    pub pod: Arc<Pod>,
    /// What the manifest says that would bear on placement, but is not modelled.
    pub warnings: Vec<String>,
}
