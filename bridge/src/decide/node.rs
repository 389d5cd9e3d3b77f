//! The little of a Kubernetes Node that is kept.

use k8s_openapi::ClusterResourceScope;
use k8s_openapi::api::core::v1::{NodeSpec, Taint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use muster_model::ArcStr;
use serde::Deserialize;

use super::conditions::{self, WireCondition};
use super::entries::{Entries, Subject, amount, taint_slot};
use super::map::Map;
use super::record;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Wire")]
pub struct Node {
    /// Only its name, uid and version.
    metadata: ObjectMeta,
    pub entries: Entries,
    /// A patch replaces the whole list, so other writers' taints must go back as they came.
    pub taints: Vec<Taint>,
    /// Annotations of the record that an earlier version had, and someone has deleted.
    pub lost_record: Map,
}

impl Node {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn version(&self) -> &str {
        self.metadata.resource_version.as_deref().unwrap_or_default()
    }

    /// The answer to a write and the events of a watch arrive in either order.
    pub fn is_older_than(&self, other: &Node) -> bool {
        let number = |node: &Node| node.version().parse::<u64>().ok();
        number(self).zip(number(other)).is_some_and(|(own, other)| own < other)
    }

    /// Carries over what is needed to repair a deleted record.
    pub fn remember(&mut self, earlier: &Node) {
        if self.metadata.uid == earlier.metadata.uid {
            let known =
                earlier.lost_record.iter().chain(earlier.entries[Subject::Annotation].iter());
            let now = &self.entries[Subject::Annotation];
            let lost = known.filter(|(key, _)| record::is_part(key) && !now.contains_key(key));
            self.lost_record = lost.map(|(key, value)| (key.clone(), value.clone())).collect();
        }
    }
}

/// Passes over managed fields and images, which are most of a Node.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: WireMetadata,
    spec: NodeSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireMetadata {
    name: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    labels: Map,
    annotations: Map,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStatus {
    capacity: Map,
    allocatable: Map,
    conditions: Vec<WireCondition>,
}

impl From<Wire> for Node {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let WireMetadata { name, uid, resource_version, labels, annotations } = metadata;
        let taints = spec.taints.unwrap_or_default();
        let slot = |it: &Taint| {
            (taint_slot(&it.key, &it.effect), it.value.as_deref().unwrap_or_default().into())
        };
        let mut entries = Entries::default();
        entries[Subject::Label] = labels;
        entries[Subject::Annotation] = annotations;
        entries[Subject::Taint] = taints.iter().map(slot).collect();
        entries[Subject::Resource] = status.extended_resources().collect();
        entries[Subject::Condition] = conditions::on_node(status.conditions);
        let metadata = ObjectMeta { name, uid, resource_version, ..ObjectMeta::default() };
        Self { metadata, entries, taints, lost_record: Map::default() }
    }
}

impl WireStatus {
    /// The scheduler reads only what is allocatable, so a resource is right only if the two agree.
    fn extended_resources(&self) -> impl Iterator<Item = (ArcStr, ArcStr)> {
        let keys = self.capacity.keys().chain(self.allocatable.keys());
        keys.filter(|key| key.contains('/')).map(|key| {
            let [capacity, allocatable] = [&self.capacity, &self.allocatable]
                .map(|amounts| amounts.get(key).map_or("none".into(), |text| amount(text)));
            match capacity == allocatable {
                true => (key.clone(), capacity),
                false => (key.clone(), format!("{capacity} ({allocatable} allocatable)").into()),
            }
        })
    }
}

impl k8s_openapi::Resource for Node {
    const API_VERSION: &str = "v1";
    const GROUP: &str = "";
    const KIND: &str = "Node";
    const VERSION: &str = "v1";
    const URL_PATH_SEGMENT: &str = "nodes";
    type Scope = ClusterResourceScope;
}

impl k8s_openapi::Metadata for Node {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
