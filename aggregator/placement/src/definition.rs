//! The objects that workloads refer to by name: device classes, claims, volumes, priorities and runtimes.

use std::fmt;
use std::sync::Arc;

use muster_devices::{ClaimSpec, Expression, Traits};
use muster_model::{ArcStr, Name};
use muster_units::count;
use serde::{Deserialize, Serialize};

use crate::admission::{LimitRange, RuntimeClass};
use crate::filters::joined;
use crate::storage::{PersistentVolume, VolumeClaim};
use crate::{Grant, Reach};

pub const DEVICE_CLASS: &str = "DeviceClass";
pub const SLICE: &str = "ResourceSlice";
pub const CLAIM: &str = "ResourceClaim";
pub const CLAIM_TEMPLATE: &str = "ResourceClaimTemplate";
pub const PRIORITY_CLASS: &str = "PriorityClass";
pub const RUNTIME: &str = "TrainingRuntime";
pub const CLUSTER_RUNTIME: &str = "ClusterTrainingRuntime";
pub const INSTANCE_TYPE: &str = "VirtualMachineInstancetype";
pub const CLUSTER_INSTANCE_TYPE: &str = "VirtualMachineClusterInstancetype";
pub const LIMIT_RANGE: &str = "LimitRange";
pub const RUNTIME_CLASS: &str = "RuntimeClass";
pub const VOLUME: &str = "PersistentVolume";
pub const VOLUME_CLAIM: &str = "PersistentVolumeClaim";

/// Each kind with its API group, and whether it lies in a namespace.
pub const KINDS: [(&str, &str, bool); 13] = [
    (DEVICE_CLASS, "resource.k8s.io", false),
    (SLICE, "resource.k8s.io", false),
    (CLAIM, "resource.k8s.io", true),
    (CLAIM_TEMPLATE, "resource.k8s.io", true),
    (PRIORITY_CLASS, "scheduling.k8s.io", false),
    (RUNTIME, "trainer.kubeflow.org", true),
    (CLUSTER_RUNTIME, "trainer.kubeflow.org", false),
    (INSTANCE_TYPE, "instancetype.kubevirt.io", true),
    (CLUSTER_INSTANCE_TYPE, "instancetype.kubevirt.io", false),
    (LIMIT_RANGE, "", true),
    (RUNTIME_CLASS, "node.k8s.io", false),
    (VOLUME, "", false),
    (VOLUME_CLAIM, "", true),
];

/// Its text form is `KIND/NAME`, or `KIND/NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DefinitionKey {
    pub kind: ArcStr,
    pub namespace: Option<Name>,
    pub name: Name,
}

impl DefinitionKey {
    /// `None` unless `kind` is one of [`KINDS`], in any case.
    pub fn new(kind: &str, namespace: &Name, name: Name) -> Option<Self> {
        let (kind, _, is_namespaced) = KINDS.iter().find(|it| it.0.eq_ignore_ascii_case(kind))?;
        Some(Self {
            kind: (*kind).into(),
            namespace: is_namespaced.then(|| namespace.clone()),
            name,
        })
    }
}

impl fmt::Display for DefinitionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{}/{namespace}/{}", self.kind, self.name),
            None => write!(f, "{}/{}", self.kind, self.name),
        }
    }
}

/// Its serde form is stored, so it may only gain defaulted fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub key: DefinitionKey,
    pub body: Body,
    /// What it says that is ignored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// Definitions that are looked for together, and not by name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Shelf {
    /// Those of a namespace.
    LimitRanges(Name),
    /// Those of a class that have no claim.
    FreeVolumes(ArcStr),
    /// Those that name this `NAMESPACE/NAME` as their claim.
    KeptVolumes(ArcStr),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Body {
    Class(Vec<Expression>),
    Slice(Arc<Slice>),
    /// With the devices that its `status` gives it, if any.
    Claim(Arc<ClaimSpec>, Option<Grant>),
    ClaimTemplate(Arc<ClaimSpec>),
    Priority {
        value: i32,
        is_default: bool,
        never_preempts: bool,
    },
    /// The JSON of its `spec`, which is read together with the workload that names it.
    Document(Arc<str>),
    Limits(Box<LimitRange>),
    Runtime(Box<RuntimeClass>),
    Volume(Box<PersistentVolume>),
    VolumeClaim(Box<VolumeClaim>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    pub driver: ArcStr,
    pub pool: ArcStr,
    pub generation: i64,
    /// How many slices its pool has.
    pub slice_count: usize,
    pub reach: Reach,
    pub devices: Vec<(ArcStr, Traits)>,
}

impl Definition {
    pub(crate) fn shelf(&self) -> Option<Shelf> {
        match &self.body {
            Body::Limits(_) => self.key.namespace.clone().map(Shelf::LimitRanges),
            Body::Volume(volume) => Some(match &volume.claim {
                Some((claim, _)) => Shelf::KeptVolumes(claim.clone()),
                None => Shelf::FreeVolumes(volume.class.clone()),
            }),
            _ => None,
        }
    }

    /// Its warnings, for an answer that it bears on.
    pub(crate) fn notes(&self) -> impl Iterator<Item = String> {
        self.warnings.iter().map(|warning| format!("{}: {warning}", self.key))
    }

    /// What it says, in a line.
    pub fn summary(&self) -> String {
        let requests = |spec: &ClaimSpec| {
            Vec::from_iter(spec.requests.iter().map(crate::devices::request_in_words)).join(", ")
        };
        match &self.body {
            Body::Class(selectors) => {
                Vec::from_iter(selectors.iter().map(ToString::to_string)).join(" and ")
            }
            Body::Slice(it) => {
                format!("{} of {} in {}", count(it.devices.len(), "device"), it.driver, it.pool)
            }
            Body::Claim(spec, _) | Body::ClaimTemplate(spec) => requests(spec),
            Body::Priority { value, is_default: true, .. } => format!("{value}, the default"),
            Body::Priority { value, .. } => value.to_string(),
            Body::Document(_) => String::new(),
            Body::Limits(range) => pairs("default requests ", &range.default_requests),
            Body::Runtime(class) => {
                let parts = [
                    pairs("overhead ", &class.overhead),
                    pairs("nodes with ", &class.node_selector),
                ];
                joined(parts.iter().filter(|it| !it.is_empty()), "; ")
            }
            Body::Volume(volume) => match &volume.affinity {
                Some(terms) => format!("{} on nodes with {}", volume.size, joined(terms, " or ")),
                None => volume.size.to_string(),
            },
            Body::VolumeClaim(claim) => match &claim.volume {
                Some(volume) => format!("{} of {volume}", claim.size),
                None => claim.size.to_string(),
            },
        }
    }
}

/// Empty if there are none.
fn pairs(
    title: &str,
    map: &std::collections::BTreeMap<impl fmt::Display, impl fmt::Display>,
) -> String {
    let pairs = joined(map.iter().map(|(key, value)| format!("{key}={value}")), ",");
    if pairs.is_empty() { pairs } else { format!("{title}{pairs}") }
}
