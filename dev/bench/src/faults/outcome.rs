//! Lets the system settle, and records where it ended.

use std::time::Duration;

use anyhow::Result;
use muster_proto::v1::node_service_client::NodeServiceClient;
use muster_proto::v1::placement_service_client::PlacementServiceClient;
use muster_proto::v1::rule_service_client::RuleServiceClient;
use muster_proto::v1::{GetNodeRequest, GetRolloutRequest, ListBindingsRequest, ListNodesRequest};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::time::sleep;

use super::clients::call;
use super::history::{DEAD_NODE, History};
use super::system::{System, persist};
use super::{PATIENCE, Recorder};
use crate::measure::until;
use crate::rig::message;

pub async fn record(system: &System, recorder: &Recorder) -> Result<History> {
    let head = || query::<u64>(system, "SELECT revision FROM muster_store.head");
    let channels = system.channels(0);
    let quiet_from = head()?;
    // Where one of these waits runs out, a checker will say what is wrong.
    let _ = until("the rollout is done", PATIENCE, async || {
        let rollout = call!(&channels, RuleServiceClient::get_rollout, GetRolloutRequest, {
            "minRevision": quiet_from,
        });
        rollout.await.is_ok_and(|rollout| rollout.done)
    })
    .await;
    let _ = until("the dead node is tainted", PATIENCE, async || {
        sleep(Duration::from_millis(200)).await;
        let dead =
            call!(&channels, NodeServiceClient::get_node, GetNodeRequest, {"name": DEAD_NODE});
        dead.await.is_ok_and(|answer| answer.node.is_some_and(|node| !node.ready))
    })
    .await;

    // What is acknowledged from here on may be missing from the reads below.
    let mut history = recorder.lock().clone();
    let (start, end) = (history.start_revision, head()?);
    for channel in channels.chunks(1) {
        let list =
            call!(channel, NodeServiceClient::list_nodes, ListNodesRequest, {"minRevision": end});
        history.nodes.push(list.await?.nodes);
    }
    let bindings = call!(&channels, PlacementServiceClient::list_bindings, ListBindingsRequest, {
        "minRevision": end, "pageSize": 5000,
    });
    history.stored_bindings = bindings.await?.bindings;
    let since_start = |column: &str, from: &str| {
        format!(
            "SELECT coalesce(json_agg({column} ORDER BY revision), '[]') FROM {from} AS row
             WHERE revision > {start} AND revision <= {end}"
        )
    };
    let ending = [
        "SELECT json_object_agg(name, labels) FROM muster.nodes".into(),
        since_start("row", "muster.label_changes"),
        since_start("row", "muster.taint_changes"),
        since_start("revision", "(SELECT revision FROM muster_store.log WHERE kind = 'node')"),
    ];
    (history.stored_labels, history.label_changes, history.taint_changes, history.node_revisions) =
        query(system, &format!("SELECT json_build_array(({}))", ending.join("), (")))?;

    let last = history.node_revisions.last().copied();
    let have_seen_it =
        async || recorder.lock().watched.iter().all(|seen| seen.last().copied() >= last);
    let _ = until("watchers have caught up", PATIENCE, have_seen_it).await;
    history.watched = recorder.lock().watched.clone();
    history.watched.iter_mut().for_each(|seen| seen.retain(|revision| *revision <= end));
    Ok(history)
}

/// Runs a query whose one value is JSON.
fn query<T: DeserializeOwned>(system: &System, sql: &str) -> Result<T> {
    Ok(serde_json::from_str(&system.database.primary.sql(sql)?)?)
}
