//! The objects that workloads refer to by name: device classes, claims, priorities and runtimes.

use std::fmt;
use std::sync::Arc;

use muster_devices::{ClaimSpec, Expression, Traits};
use muster_model::{ArcStr, Name};
use muster_units::count;
use serde::{Deserialize, Serialize};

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

/// Each kind with its API group, and whether it lies in a namespace.
pub const KINDS: [(&str, &str, bool); 9] = [
    (DEVICE_CLASS, "resource.k8s.io", false),
    (SLICE, "resource.k8s.io", false),
    (CLAIM, "resource.k8s.io", true),
    (CLAIM_TEMPLATE, "resource.k8s.io", true),
    (PRIORITY_CLASS, "scheduling.k8s.io", false),
    (RUNTIME, "trainer.kubeflow.org", true),
    (CLUSTER_RUNTIME, "trainer.kubeflow.org", false),
    (INSTANCE_TYPE, "instancetype.kubevirt.io", true),
    (CLUSTER_INSTANCE_TYPE, "instancetype.kubevirt.io", false),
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
        }
    }
}
