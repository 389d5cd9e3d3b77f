//! A workload: its roles, each a pod and how many of it, and what it is called.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use muster_model::{ArcStr, Invalid, LabelKey, Name};
use serde::{Deserialize, Serialize};

use crate::admission::Charge;
use crate::pod::Spread;
use crate::template::Template;
use crate::{Kind, Lack, Pod};

/// The most replicas that a workload may ask for. A DaemonSet has no such limit.
pub const MOST_REPLICAS: u32 = 10_000;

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
    /// As many as fit.
    Most,
}

#[derive(Clone, Debug)]
pub struct Role {
    /// Empty if the workload's kind has only one.
    pub name: ArcStr,
    pub replicas: Replicas,
    pub pod: Arc<Pod>,
    /// Absent unless it comes from a manifest.
    pub(crate) template: Option<Arc<Template>>,
    /// These are no part of the pod, so that a binding stays as it is when they change.
    pub(crate) default_spreads: Vec<Spread>,
    /// Absent unless its namespace has a quota.
    pub(crate) charge: Option<Charge>,
    /// A DaemonSet's pod before admission, by which its controller chooses nodes.
    pub(crate) as_written: Option<Arc<Pod>>,
}

impl Role {
    pub(crate) fn new(name: &str, replicas: Replicas, pod: Arc<Pod>) -> Self {
        let (template, default_spreads, charge, as_written) = Default::default();
        Self { name: name.into(), replicas, pod, template, default_spreads, charge, as_written }
    }

    pub fn only(pod: Pod, replicas: Replicas) -> Vec<Self> {
        vec![Self::new("", replicas, pod.into())]
    }

    /// 0 unless it is given.
    pub fn count(&self) -> u32 {
        if let Replicas::Count(count) = self.replicas { count } else { 0 }
    }
}

/// A wish for replicas to share one value of a node label.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pack {
    pub key: LabelKey,
    /// Otherwise they take as few values as they can.
    pub is_required: bool,
    /// Whether the value must be another than those of the squads beside it.
    pub is_exclusive: bool,
}

impl Pack {
    pub fn by(key: LabelKey, is_required: bool) -> Self {
        Self { key, is_required, is_exclusive: false }
    }
}

/// Some replicas that are packed as one. Its serde form is stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Squad {
    pub pack: Option<Pack>,
    /// Each is a role's place in the workload, and numbers of its replicas.
    pub members: Vec<(usize, Range<u32>)>,
    /// If there are any, they divide the members among them.
    pub inner: Vec<Squad>,
}

impl Squad {
    pub fn of(members: Vec<(usize, Range<u32>)>, pack: Option<Pack>) -> Self {
        Self { pack, members, inner: Vec::new() }
    }

    pub fn around(inner: Vec<Self>, pack: Option<Pack>) -> Self {
        let mut members: Vec<_> = inner.iter().flat_map(|it| it.members.clone()).collect();
        members.sort_by_key(|(role, numbers)| (*role, numbers.start));
        members.dedup_by(|next, last| {
            let follows = (next.0, next.1.start) == (last.0, last.1.end);
            last.1.end = if follows { next.1.end } else { last.1.end };
            follows
        });
        let is_plain = inner.iter().all(|it| it.pack.is_none() && it.inner.is_empty());
        Self { pack, members, inner: if is_plain { Vec::new() } else { inner } }
    }
}

/// Who may evict whom.
#[derive(Clone, Debug, Default)]
pub struct Priority {
    /// Unknown until the class has been looked up.
    pub value: Option<i32>,
    pub class: Option<Name>,
    pub never_preempts: bool,
}

/// Why a pod can go nowhere, whatever the nodes have.
#[derive(Clone, Debug)]
pub struct Blocker {
    pub why: String,
    /// If it is for want of an object that may only have been left out of an export.
    pub lack: Option<Lack>,
    /// If the API server would not let the pod be created.
    pub is_forbidden: bool,
}

impl Blocker {
    /// In the API server's words.
    pub(crate) fn forbidden(key: &WorkloadKey, why: impl fmt::Display) -> Self {
        Self {
            why: format!("pods \"{}\" is forbidden: {why}", key.name),
            lack: None,
            is_forbidden: true,
        }
    }
}

impl From<String> for Blocker {
    fn from(why: String) -> Self {
        Self { why, lack: None, is_forbidden: false }
    }
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub key: WorkloadKey,
    /// False if the name in `key` is a stand-in, under which nothing should be bound.
    pub is_named: bool,
    /// All are bound together, or none is.
    pub roles: Vec<Role>,
    /// Absent if nothing is packed.
    pub squad: Option<Squad>,
    /// Those that a caller asks for beside the manifest's, the innermost first.
    pub packs: Vec<Pack>,
    pub priority: Priority,
    /// For a kind whose pods another object describes: its JSON, until that object is at hand.
    pub unfinished: Option<Arc<str>>,
    pub blocker: Option<Blocker>,
    /// Whether all that it names has been looked up.
    pub is_resolved: bool,
    /// What the manifest says that would bear on placement, but is not modelled.
    pub warnings: Vec<String>,
}

impl Workload {
    pub fn new(key: WorkloadKey, roles: Vec<Role>) -> Self {
        let (squad, packs, priority, unfinished, blocker, warnings) = Default::default();
        let (is_named, is_resolved) = (true, false);
        Self {
            key,
            is_named,
            roles,
            squad,
            packs,
            priority,
            unfinished,
            blocker,
            is_resolved,
            warnings,
        }
    }

    /// One replica that needs nothing looked up, so that it is placed in microseconds.
    pub fn is_light(&self) -> bool {
        matches!(&self.roles[..], [role] if role.replicas == Replicas::Count(1))
            && self.asks_only_for_amounts()
            && self.squad.is_none()
            && self.packs.is_empty()
    }

    /// Whether it is free of hardware terms and claims, which must be tried on every kind of node.
    pub fn asks_only_for_amounts(&self) -> bool {
        self.unfinished.is_none()
            && self.roles.iter().all(|it| it.pod.hardware.is_none() && it.pod.claims.is_empty())
    }

    /// The scheduling gates of its pods.
    pub(crate) fn gates(&self) -> impl Iterator<Item = &ArcStr> {
        self.roles.iter().flat_map(|role| &role.template).flat_map(|template| &template.gates)
    }

    /// All of it, as its manifest packs it.
    pub(crate) fn whole(&self) -> Squad {
        let members = self.roles.iter().enumerate().map(|(place, role)| (place, 0..role.count()));
        self.squad.clone().unwrap_or_else(|| Squad::of(members.collect(), None))
    }
}
