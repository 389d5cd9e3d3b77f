//! Lets the system settle, and records where it ended.

use anyhow::Result;
use muster_proto::v1::node_service_client::NodeServiceClient;
use muster_proto::v1::placement_service_client::PlacementServiceClient;
use muster_proto::v1::rule_service_client::RuleServiceClient;
use muster_proto::v1::{GetRolloutRequest, ListBindingsRequest, ListNodesRequest};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::clients::call;
use super::history::{DEAD_NODE, History};
use super::system::{System, persist};
use super::{PATIENCE, Recorder};
use crate::measure::until;
use crate::rig::message;

pub async fn record(system: &System, recorder: &Recorder) -> Result<History> {
    let head = || query::<u64>(system, "SELECT revision FROM muster_store.head");
    let channels = system.channels(0);
    // Where one of these waits runs out, a checker will say what is wrong.
    let _ = until("the rollout is done", PATIENCE, async || {
        let rollout = call!(&channels, RuleServiceClient::get_rollout, GetRolloutRequest, {
            "minRevision": head().ok(),
        });
        rollout.await.is_ok_and(|rollout| rollout.done)
    })
    .await;
    let is_tainted =
        format!("SELECT to_json(NOT ready) FROM muster.nodes WHERE name = '{DEAD_NODE}'");
    let _ = until("it is tainted", PATIENCE, async || query(system, &is_tainted).unwrap_or(false))
        .await;
    let _ =
        until("the noisy node is refused", PATIENCE, async || recorder.lock().noisy_refusals > 0)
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
    history.stored_labels =
        query(system, "SELECT json_object_agg(name, labels) FROM muster.nodes")?;
    let since_start = |column: &str, from: &str| {
        format!(
            "SELECT coalesce(json_agg({column} ORDER BY revision), '[]') FROM {from} AS row
             WHERE revision > {start} AND revision <= {end}"
        )
    };
    history.label_changes = query(system, &since_start("row", "muster.label_changes"))?;
    history.taint_changes = query(system, &since_start("row", "muster.taint_changes"))?;
    let node_log = "(SELECT revision FROM muster_store.log WHERE kind = 'node')";
    history.node_revisions = query(system, &since_start("revision", node_log))?;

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
    Ok(serde_json::from_str(&system.postgres.sql(sql)?)?)
}
