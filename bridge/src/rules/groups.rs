//! Fills in the status of the cluster's `NodeFeatureGroup` objects.

use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use muster_model::ArcStr;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::cluster::{REQUEST_TIME, explain};
use crate::decide::NodeNames;
use crate::nfd::{GROUPS, has_code};

/// `members` are Muster's nodes. A Node that Muster does not know stays in the group, as it keeps its labels.
pub fn new_status(group: &DynamicObject, members: &[String], names: &NodeNames) -> Option<Value> {
    let listed = group.data["status"]["nodes"].as_array();
    let mut old: Vec<_> =
        listed.into_iter().flatten().filter_map(|node| node["name"].as_str()).collect();
    let kept = old.iter().copied().filter(|node| names.unknown.contains(*node));
    let members = members.iter().filter_map(|member| names.nodes.get(member.as_str()));
    let mut new: Vec<_> = members.map(ArcStr::as_str).chain(kept).collect();
    old.sort_unstable();
    new.sort_unstable();
    let nodes: Vec<_> = new.iter().map(|name| json!({"name": name})).collect();
    (listed.is_none() || old != new).then(|| json!({"nodes": nodes}))
}

pub async fn write_status(
    client: &Client,
    group: &DynamicObject,
    status: Value,
) -> Result<(), String> {
    let namespace = group.namespace().unwrap_or_default();
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &GROUPS.resource());
    let patch =
        json!({"metadata": {"resourceVersion": group.resource_version()}, "status": status});
    let params = PatchParams { field_manager: Some("muster-kube".into()), ..Default::default() };
    match timeout(REQUEST_TIME, api.patch_status(&group.name_any(), &params, &Patch::Merge(patch)))
        .await
    {
        Ok(Ok(_)) => Ok(()),
        // It has changed or gone since it was listed, which calls for another look.
        Ok(Err(error)) if has_code(&error, 409) || has_code(&error, 404) => Ok(()),
        Ok(Err(error)) => Err(explain(&error)),
        Err(_) => Err("there is no answer".into()),
    }
}
