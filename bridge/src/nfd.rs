//! NFD's kinds of object, and their definitions in the cluster.

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client, ResourceExt};

pub const API_GROUP: &str = "nfd.k8s-sigs.io";
pub const API_VERSION: &str = "v1alpha1";

#[derive(Clone, Copy, PartialEq)]
pub struct Kind {
    pub name: &'static str,
    /// What Muster calls it.
    pub noun: &'static str,
}

pub const RULES: Kind = Kind { name: "NodeFeatureRule", noun: "rule" };
pub const GROUPS: Kind = Kind { name: "NodeFeatureGroup", noun: "group" };
pub const FEATURES: Kind = Kind { name: "NodeFeature", noun: "feature" };

impl Kind {
    pub fn resource(self) -> ApiResource {
        resource(API_GROUP, API_VERSION, self.name)
    }

    pub fn objects(self, client: &Client) -> Api<DynamicObject> {
        Api::all_with(client.clone(), &self.resource())
    }

    /// The uid of its definition, unless there is none or that is being deleted. Read it after the
    /// objects: deleting the definition deletes them, which must withdraw nothing.
    pub async fn definition(self, client: &Client) -> kube::Result<Option<String>> {
        let kind = resource("apiextensions.k8s.io", "v1", "CustomResourceDefinition");
        let name = format!("{}.{API_GROUP}", self.resource().plural);
        match Api::<DynamicObject>::all_with(client.clone(), &kind).get_metadata(&name).await {
            Ok(found) => Ok(found.uid().filter(|_| found.metadata.deletion_timestamp.is_none())),
            Err(error) if has_code(&error, 404) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

pub fn namespaces(client: &Client) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &resource("", "v1", "Namespace"))
}

pub fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

fn resource(group: &str, version: &str, kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}
