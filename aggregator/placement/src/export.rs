//! What a cluster's export holds beside its nodes and definitions.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::{ArcStr, LabelValue, Name, Selector};

use crate::admission::Quota;
use crate::storage::Provisioning;
use crate::{Bound, Index, Tenancy, Tenants, WorkloadKey};

/// Each kind that can bear on an answer: its name, the path that lists it, and kubectl's name for it.
pub const EXPORTED_KINDS: [(&str, &str, &str); 23] = [
    ("Namespace", "api/v1/namespaces", "ns"),
    ("Node", "api/v1/nodes", "nodes"),
    ("Pod", "api/v1/pods", "pods"),
    ("LimitRange", "api/v1/limitranges", "limitranges"),
    ("ResourceQuota", "api/v1/resourcequotas", "quota"),
    ("Service", "api/v1/services", "services"),
    ("ReplicationController", "api/v1/replicationcontrollers", "rc"),
    ("ReplicaSet", "apis/apps/v1/replicasets", "replicasets"),
    ("StatefulSet", "apis/apps/v1/statefulsets", "statefulsets"),
    ("RuntimeClass", "apis/node.k8s.io/v1/runtimeclasses", "runtimeclasses"),
    ("PriorityClass", "apis/scheduling.k8s.io/v1/priorityclasses", "priorityclasses"),
    ("PersistentVolumeClaim", "api/v1/persistentvolumeclaims", "pvc"),
    ("PersistentVolume", "api/v1/persistentvolumes", "pv"),
    ("StorageClass", "apis/storage.k8s.io/v1/storageclasses", "storageclasses"),
    ("CSINode", "apis/storage.k8s.io/v1/csinodes", "csinodes"),
    ("CSIDriver", "apis/storage.k8s.io/v1/csidrivers", "csidrivers"),
    ("CSIStorageCapacity", "apis/storage.k8s.io/v1/csistoragecapacities", "csistoragecapacities"),
    ("VolumeAttachment", "apis/storage.k8s.io/v1/volumeattachments", "volumeattachments"),
    ("DeviceClass", "apis/resource.k8s.io/v1/deviceclasses", "deviceclasses"),
    ("ResourceSlice", "apis/resource.k8s.io/v1/resourceslices", "resourceslices"),
    ("ResourceClaim", "apis/resource.k8s.io/v1/resourceclaims", "resourceclaims"),
    (
        "ResourceClaimTemplate",
        "apis/resource.k8s.io/v1/resourceclaimtemplates",
        "resourceclaimtemplates",
    ),
    ("ControllerRevision", "apis/apps/v1/controllerrevisions", "controllerrevisions"),
];

#[derive(Debug, Default)]
pub(crate) struct Export {
    /// The pods that have a node, each with the digits of its start time.
    pub pods: Vec<(WorkloadKey, Bound, i64)>,
    /// Pending pods, each on the node where victims are making room for it.
    pub nominated: Vec<(WorkloadKey, Bound)>,
    /// Those of [`EXPORTED_KINDS`] that it lists, even if the list is empty.
    pub kinds: BTreeSet<&'static str>,
    /// The namespaces with a pod to which a LimitRange has given something.
    pub limited: BTreeSet<ArcStr>,
    /// Whether a pod or a Service selects by a label that numbers replicas.
    pub selects_by_number: bool,
    /// By namespace, and then by name.
    pub quotas: BTreeMap<ArcStr, BTreeMap<Name, Quota>>,
    pub services: BTreeMap<ArcStr, BTreeMap<Name, Selector>>,
    /// The selector of each controller whose pods the scheduler spreads.
    pub controllers: BTreeMap<WorkloadKey, Selector>,
    /// The hash that a workload's pods have, by their template's fingerprint.
    pub revisions: BTreeMap<(WorkloadKey, LabelValue), LabelValue>,
    pub provisioning: Provisioning,
    /// What was ignored in its ResourceSlices.
    pub slice_warnings: Vec<String>,
}

impl Tenants for Export {
    fn tenancies(&self) -> Box<dyn Iterator<Item = Tenancy<'_>> + '_> {
        let tenancy = |(key, bound, started)| Tenancy { key, bound, started };
        Box::new(self.pods.iter().map(|it| (&it.0, &it.1, it.2)).map(tenancy))
    }
}

/// A kind of which an export holds nothing, so that it may have been left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lack {
    kind: &'static str,
    /// As kubectl names it.
    pub resource: &'static str,
}

impl Lack {
    pub(crate) fn warning(self, consequence: &str) -> String {
        let Self { kind, resource } = self;
        format!("the export holds no {kind}, so {consequence}; add {resource} to what kubectl gets")
    }
}

impl Index {
    pub(crate) fn lack(&self, kind: &str) -> Option<Lack> {
        let export = self.export.as_ref()?;
        let (kind, _, resource) = EXPORTED_KINDS.into_iter().find(|it| it.0 == kind)?;
        (!export.kinds.contains(kind)).then_some(Lack { kind, resource })
    }
}
