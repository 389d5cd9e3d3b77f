//! Hard constraints. Each holds the set of nodes that fail it, and can say why one does.

mod anti_affinity;
mod cordon;
pub(crate) mod node_affinity;
mod node_name;
pub(crate) mod nominated;
mod pod_affinity;
mod ports;
mod resources;
mod silence;
pub(crate) mod spread;
mod taints;

use std::fmt;

use crate::index::{NodeSet, Slot};
use crate::place::Query;

pub(crate) type Constraints<'a> = Vec<Box<dyn Constraint + 'a>>;

/// The constraints of a query in kube-scheduler's order, which decides whose reason is counted.
pub(crate) fn constraints<'a>(query: &Query<'a>) -> Constraints<'a> {
    let filters: [for<'q> fn(&Query<'q>, &mut Constraints<'q>); _] = [
        node_name::add,
        silence::add,
        cordon::add,
        taints::add,
        node_affinity::add,
        ports::add,
        resources::add,
        spread::add,
        pod_affinity::add,
        anti_affinity::add,
        nominated::add,
    ];
    let mut constraints = Vec::new();
    filters.iter().for_each(|add| add(query, &mut constraints));
    constraints
}

pub(crate) trait Constraint {
    fn reason(&self) -> Reason<'_>;
    /// It may also hold slots without a node.
    fn failing(&self) -> &NodeSet;
    fn wanted(&self) -> String;
    /// What a failing node has instead.
    fn actual(&self, slot: Slot) -> String;

    /// How far a failing node is from passing, up to 1.
    fn distance(&self, _slot: Slot) -> f64 {
        1.0
    }

    /// What it would take for a failing node to pass.
    fn effort(&self, _slot: Slot) -> Effort {
        match self.reason() {
            Reason::NodeName | Reason::NotNamed | Reason::NamesConflict => Effort::OtherHardware,
            Reason::NodeAffinity | Reason::Hardware | Reason::SpreadLabel => Effort::OtherWish,
            Reason::VolumeAffinity | Reason::VolumeZone | Reason::NoVolume => Effort::OtherWish,
            Reason::Silence => Effort::Repair,
            _ => Effort::Waiting,
        }
    }

    /// Takes in that a replica of the pod has been placed.
    fn assume(&mut self, _slot: Slot) {}
}

/// How much must change. The numbers add up over a node's failures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Effort {
    Toleration = 1,
    /// For other work to end, or for a cordon to be lifted.
    Waiting = 2,
    OtherWish = 3,
    Repair = 4,
    OtherHardware = 12,
}

/// A constraint that replicas do not affect.
struct Fixed<Wanted, Actual> {
    reason: Reason<'static>,
    failing: NodeSet,
    wanted: Wanted,
    actual: Actual,
}

pub(crate) fn fixed<'a>(
    reason: Reason<'static>,
    failing: NodeSet,
    wanted: impl Fn() -> String + 'a,
    actual: impl Fn(Slot) -> String + 'a,
) -> Box<dyn Constraint + 'a> {
    Box::new(Fixed { reason, failing, wanted, actual })
}

impl<Wanted: Fn() -> String, Actual: Fn(Slot) -> String> Constraint for Fixed<Wanted, Actual> {
    fn reason(&self) -> Reason<'_> {
        self.reason
    }

    fn failing(&self) -> &NodeSet {
        &self.failing
    }

    fn wanted(&self) -> String {
        (self.wanted)()
    }

    fn actual(&self, slot: Slot) -> String {
        (self.actual)(slot)
    }
}

/// In the order of kube-scheduler's filters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reason<'a> {
    NodeName,
    /// Left out by `matchFields` before any filter ran.
    NotNamed,
    /// `matchFields` leaves no name at all.
    NamesConflict,
    Silence,
    Cordon,
    Taint,
    NodeAffinity,
    Hardware,
    Ports,
    Resource(&'a str),
    DiskConflict,
    ClaimInUse,
    AttachLimit,
    VolumeAffinity,
    NoVolume,
    NoStorage,
    VolumeZone,
    SpreadLabel,
    Spread,
    PodAffinity,
    AntiAffinity,
    ExistingAntiAffinity,
    Claims,
    ClaimsOutOfTime,
    ClaimElsewhere,
    /// Only of a replica that is bound.
    DeviceLost,
}

impl Reason<'_> {
    /// The same for reasons that one filter gives together, where a node has more than one.
    pub fn stage(self) -> Self {
        match self {
            Self::Resource(_) => Self::Resource(""),
            Self::NoVolume | Self::NoStorage => Self::VolumeAffinity,
            other => other,
        }
    }

    pub fn is_of_volumes(self) -> bool {
        (Self::DiskConflict..=Self::VolumeZone).contains(&self)
    }

    /// Whether a DaemonSet passes over a node that fails this, as opposed to not fitting it.
    pub fn decides_eligibility(self) -> bool {
        use Reason::*;
        matches!(
            self,
            NodeName
                | NotNamed
                | NamesConflict
                | Silence
                | Cordon
                | Taint
                | NodeAffinity
                | Hardware
        )
    }
}

/// kube-scheduler's words, which people search for and scripts match.
impl fmt::Display for Reason<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NodeName => "node(s) didn't match the requested node name",
            Self::NotNamed => "node(s) didn't satisfy plugin(s) [NodeAffinity]",
            Self::NamesConflict => "pod affinity terms conflict",
            Self::Silence => "node(s) were unreachable (silent past their grace)",
            Self::Cordon => "node(s) were unschedulable",
            Self::Taint => "node(s) had untolerated taint(s)",
            Self::NodeAffinity => "node(s) didn't match Pod's node affinity/selector",
            Self::Hardware => "node(s) didn't match the requested hardware features",
            Self::Ports => "node(s) didn't have free ports for the requested pod ports",
            Self::Resource(crate::pod::PODS) => "Too many pods",
            Self::Resource(resource) => return write!(f, "Insufficient {resource}"),
            Self::DiskConflict => "node(s) had no available disk",
            Self::ClaimInUse => {
                "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
            }
            Self::AttachLimit => "node(s) exceed max volume count",
            Self::VolumeAffinity => "node(s) didn't match PersistentVolume's node affinity",
            Self::NoVolume => "node(s) didn't find available persistent volumes to bind",
            Self::NoStorage => "node(s) did not have enough free storage",
            Self::VolumeZone => "node(s) had no available volume zone",
            Self::SpreadLabel => {
                "node(s) didn't match pod topology spread constraints (missing required label)"
            }
            Self::Spread => "node(s) didn't match pod topology spread constraints",
            Self::PodAffinity => "node(s) didn't match pod affinity rules",
            Self::AntiAffinity => "node(s) didn't match pod anti-affinity rules",
            Self::Claims => "cannot allocate all claims",
            Self::DeviceLost => "its device is lost or sick",
            Self::ClaimsOutOfTime => "timed out trying to allocate devices",
            Self::ClaimElsewhere => "resourceclaim not available on the node",
            Self::ExistingAntiAffinity => {
                "node(s) didn't satisfy existing pods anti-affinity rules"
            }
        })
    }
}

/// A node's label, or its lack, in words.
pub(crate) fn label_text(key: &str, value: Option<&muster_model::LabelValue>) -> String {
    let key = muster_model::text::printable(key);
    value.map_or_else(|| format!("no label {key}"), |value| format!("{key}={value}"))
}

pub(crate) fn joined(parts: impl IntoIterator<Item: ToString>, separator: &str) -> String {
    parts.into_iter().map(|part| part.to_string()).collect::<Vec<_>>().join(separator)
}
