//! What Kubernetes' storage objects say that bears on placement.
//!
//! The serde forms here are stored, so they may only gain defaulted fields.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_model::{ArcStr, Labels, Name, Quantity, Selector};
use serde::{Deserialize, Serialize};

use crate::pod::NodeTerm;

/// Each label that ties a volume to a place, and the newer one that a node may have in its stead.
pub(crate) const ZONE_LABELS: [(&str, &str); 4] = [
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
];

/// One of a pod's volumes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Volume {
    Claim {
        name: Name,
        is_ephemeral: bool,
    },
    /// Each replica has a claim of its own, named by `stem` and the first number from `first` that no other has.
    Own {
        stem: ArcStr,
        first: u32,
        claim: Arc<VolumeClaim>,
        is_ephemeral: bool,
    },
    Inline(Disk),
}

/// A disk that a pod or a volume names by itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Disk {
    /// Two pods on one node conflict if they share one of these, unless both only read.
    pub ids: Vec<ArcStr>,
    pub is_read_only: bool,
    pub attachment: Option<Attachment>,
}

/// What counts against a node's limit for a CSI driver.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Attachment {
    pub driver: ArcStr,
    pub handle: ArcStr,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct VolumeClaim {
    /// Absent for the default class.
    pub(crate) class: Option<ArcStr>,
    pub(crate) size: Quantity,
    pub(crate) modes: BTreeSet<ArcStr>,
    pub(crate) is_block: bool,
    pub(crate) attributes_class: ArcStr,
    pub(crate) selector: Selector,
    pub(crate) volume: Option<Name>,
    /// The node for which it is being provisioned.
    pub(crate) node: Option<Name>,
    pub(crate) uid: ArcStr,
    /// A cluster has it already, as opposed to a manifest that is still to be applied.
    pub(crate) exists: bool,
    pub(crate) is_bound: bool,
    pub(crate) is_lost: bool,
    pub(crate) is_deleted: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PersistentVolume {
    pub(crate) class: ArcStr,
    pub(crate) size: Quantity,
    pub(crate) modes: BTreeSet<ArcStr>,
    pub(crate) is_block: bool,
    pub(crate) attributes_class: ArcStr,
    pub(crate) labels: Labels,
    /// A node must match one of them, if they are given.
    pub(crate) affinity: Option<Vec<NodeTerm>>,
    pub(crate) attachment: Option<Attachment>,
    /// The `NAMESPACE/NAME` of its claim, and that claim's uid if it says.
    pub(crate) claim: Option<(ArcStr, ArcStr)>,
    pub(crate) is_available: bool,
    pub(crate) is_deleted: bool,
}

impl PersistentVolume {
    /// Whether it could be the claim's volume, whatever their classes.
    pub(crate) fn suits(&self, claim: &VolumeClaim) -> bool {
        self.size >= claim.size
            && (self.is_block, &self.attributes_class) == (claim.is_block, &claim.attributes_class)
            && self.modes.is_superset(&claim.modes)
            && !self.is_deleted
    }

    /// Whether it would be chosen for a claim of its class that does not name it.
    pub(crate) fn is_on_offer_to(&self, claim: &VolumeClaim) -> bool {
        self.is_available && self.suits(claim) && claim.selector.matches(|key| self.labels.get(key))
    }

    pub(crate) fn is_kept_for(&self, title: &str, claim: &VolumeClaim) -> bool {
        self.claim
            .as_ref()
            .is_some_and(|(own, uid)| own == title && (uid.is_empty() || *uid == claim.uid))
    }
}

/// A StorageClass.
#[derive(Debug)]
pub(crate) struct Class {
    /// Absent if volumes are made by hand.
    pub provisioner: Option<ArcStr>,
    /// `WaitForFirstConsumer`.
    pub waits: bool,
    pub topologies: Option<Vec<NodeTerm>>,
    /// When it was made, if it is marked as the default.
    pub default_since: Option<String>,
}

/// A CSIStorageCapacity: the largest volume that some nodes can get.
#[derive(Debug)]
pub(crate) struct Capacity {
    pub nodes: Selector,
    pub largest: Quantity,
}

/// The storage objects that only a cluster has.
#[derive(Debug, Default)]
pub(crate) struct Provisioning {
    pub classes: BTreeMap<ArcStr, Class>,
    /// By class.
    pub capacities: BTreeMap<ArcStr, Vec<Capacity>>,
    /// The drivers that publish those.
    pub measuring: BTreeSet<ArcStr>,
    /// The provisioners of which the cluster shows some sign: a driver, or a volume.
    pub installed: BTreeSet<ArcStr>,
    /// By driver, how many volumes each node can attach.
    pub limits: BTreeMap<ArcStr, Vec<(Name, usize)>>,
    /// By node and driver, the handles that VolumeAttachments hold, with or without a pod.
    pub attached: BTreeMap<(Name, ArcStr), BTreeSet<ArcStr>>,
}

impl Provisioning {
    /// The newest of those that are marked, and of equals the first by name.
    pub fn default_class(&self) -> Option<&ArcStr> {
        let marked = self.classes.iter().filter(|it| it.1.default_since.is_some());
        marked.rev().max_by_key(|it| &it.1.default_since).map(|it| it.0)
    }
}
