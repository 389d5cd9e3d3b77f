//! A `NodeFeature`, as it is read from the cluster.

use std::collections::BTreeMap;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use muster_model::ArcStr;
use muster_proto::v1::{self, FeatureElements, FeatureInstance};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::nfd::{API_GROUP, API_VERSION, FEATURES};

const NODE_NAME: &str = "nfd.node.kubernetes.io/node-name";
/// NFD's worker signs its objects so. The agent tells the same, and would be contradicted by them.
const WORKER_VERSION: &str = "nfd.node.kubernetes.io/worker.version";

type Texts = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Wire")]
pub struct NodeFeature {
    /// Only its name, namespace and version.
    metadata: ObjectMeta,
    /// Its Node and what it says, unless it names no Node or is a worker's.
    pub content: Option<(ArcStr, v1::NodeFeature)>,
}

impl NodeFeature {
    pub fn key(&self) -> ArcStr {
        let ObjectMeta { namespace, name, .. } = &self.metadata;
        [namespace, name].map(|part| part.as_deref().unwrap_or_default()).join("/").into()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: WireMetadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireMetadata {
    name: String,
    namespace: String,
    resource_version: Option<String>,
    labels: Texts,
    annotations: BTreeMap<String, IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    labels: Texts,
    features: Shapes,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Shapes {
    flags: BTreeMap<String, Set<BTreeMap<String, IgnoredAny>>>,
    attributes: BTreeMap<String, Set<Texts>>,
    instances: BTreeMap<String, Set<Vec<Instance>>>,
}

#[derive(Deserialize)]
struct Set<T> {
    elements: Option<T>,
}

#[derive(Deserialize)]
struct Instance {
    attributes: Option<Texts>,
}

impl From<Wire> for NodeFeature {
    fn from(Wire { metadata, spec }: Wire) -> Self {
        let WireMetadata { name, namespace, resource_version, labels, annotations } = metadata;
        let node = labels.get(NODE_NAME).filter(|_| !annotations.contains_key(WORKER_VERSION));
        let content = node.map(|node| {
            let (namespace, name) = (namespace.clone(), name.clone());
            let (labels, features) = (spec.labels, spec.features.by_feature());
            (
                node.into(),
                v1::NodeFeature { namespace, name, labels, features, ..Default::default() },
            )
        });
        let (name, namespace) = (Some(name), Some(namespace));
        Self {
            metadata: ObjectMeta { name, namespace, resource_version, ..Default::default() },
            content,
        }
    }
}

impl Shapes {
    fn by_feature(self) -> BTreeMap<String, FeatureElements> {
        let mut all = BTreeMap::<_, FeatureElements>::new();
        for (name, Set { elements }) in self.flags {
            all.entry(name).or_default().flags = elements.unwrap_or_default().into_keys().collect();
        }
        for (name, Set { elements }) in self.attributes {
            all.entry(name).or_default().attributes = elements.unwrap_or_default();
        }
        for (name, Set { elements }) in self.instances {
            let instance =
                |it: Instance| FeatureInstance { attributes: it.attributes.unwrap_or_default() };
            all.entry(name).or_default().instances =
                elements.into_iter().flatten().map(instance).collect();
        }
        all
    }
}

impl k8s_openapi::Resource for NodeFeature {
    const API_VERSION: &str = "nfd.k8s-sigs.io/v1alpha1";
    const GROUP: &str = API_GROUP;
    const KIND: &str = FEATURES.name;
    const VERSION: &str = API_VERSION;
    const URL_PATH_SEGMENT: &str = "nodefeatures";
    type Scope = NamespaceResourceScope;
}

impl k8s_openapi::Metadata for NodeFeature {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
