//! Whose each of Muster's rules is. An imported one is labelled with where it came from.

use std::collections::BTreeMap;

use kube::ResourceExt;
use kube::api::DynamicObject;
use muster_proto::v1::RuleMetadata;
use serde_json::json;

use crate::nfd::{API_GROUP, API_VERSION, Kind};

const CLUSTER_LABEL: &str = "muster/from-cluster";
const DEFINITION_LABEL: &str = "muster/from-crd";

/// The uids of the namespace `kube-system`, and of the definition of the objects' kind.
pub struct Source {
    pub cluster: String,
    pub definition: String,
}

pub struct Snapshot {
    pub kind: Kind,
    pub source: Source,
    pub objects: Vec<DynamicObject>,
}

#[derive(Debug, PartialEq)]
pub enum Origin {
    ThisCluster,
    AnotherCluster,
    Muster,
}

impl Snapshot {
    pub fn origin(&self, stored: &RuleMetadata) -> Origin {
        match stored.labels.get(CLUSTER_LABEL) {
            Some(cluster) if *cluster == self.source.cluster => Origin::ThisCluster,
            Some(_) => Origin::AnotherCluster,
            None => Origin::Muster,
        }
    }

    /// An object that went with an earlier definition was not deleted by anyone.
    pub fn has_deleted(&self, stored: &RuleMetadata) -> bool {
        self.origin(stored) == Origin::ThisCluster
            && stored.labels.get(DEFINITION_LABEL) == Some(&self.source.definition)
            && !self.objects.iter().any(|object| name_in_muster(object) == stored.name)
    }

    /// What Muster is to store for `object`.
    pub fn manifest(&self, object: &DynamicObject) -> String {
        let mut labels = object.labels().clone();
        labels.insert(CLUSTER_LABEL.into(), self.source.cluster.clone());
        labels.insert(DEFINITION_LABEL.into(), self.source.definition.clone());
        manifest(self.kind, object, &labels, &BTreeMap::new())
    }
}

/// Muster has no namespaces, and a group has one.
pub fn name_in_muster(object: &DynamicObject) -> String {
    let name = object.name_any();
    object.namespace().map_or(name.clone(), |namespace| format!("{name}.{namespace}"))
}

/// The rules of `object`, under other metadata.
pub fn manifest(
    kind: Kind,
    object: &DynamicObject,
    labels: &BTreeMap<String, String>,
    annotations: &BTreeMap<String, String>,
) -> String {
    let manifest = json!({
        "apiVersion": format!("{API_GROUP}/{API_VERSION}"),
        "kind": kind.name,
        "metadata": {
            "name": name_in_muster(object), "labels": labels, "annotations": annotations,
            // This tells Muster that the rule is from a cluster. Unlike the version, it outlasts a new status.
            "resourceVersion": object.uid(),
        },
        "spec": object.data.get("spec"),
    });
    manifest.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_rule_that_left_this_very_list_counts_as_deleted() {
        let objects = serde_json::from_value(json!([{"metadata": {"name": "kept"}}])).unwrap();
        let source = Source { cluster: "here".into(), definition: "new".into() };
        let snapshot = Snapshot { kind: crate::nfd::RULES, source, objects };
        let stored = |name: &str, uids: &[&str]| {
            let labels = [CLUSTER_LABEL, DEFINITION_LABEL].into_iter().zip(uids);
            let labels = labels.map(|(key, uid)| (key.to_string(), uid.to_string())).collect();
            RuleMetadata { name: name.into(), labels, ..Default::default() }
        };
        assert!(snapshot.has_deleted(&stored("gone", &["here", "new"])));
        assert!(!snapshot.has_deleted(&stored("kept", &["here", "new"])));
        assert!(!snapshot.has_deleted(&stored("gone", &["here", "old"])));
        assert!(!snapshot.has_deleted(&stored("gone", &["elsewhere", "new"])));
        assert!(!snapshot.has_deleted(&stored("gone", &[])));
    }
}
