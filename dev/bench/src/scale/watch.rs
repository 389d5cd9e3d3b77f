//! The time from a change on a machine to a watcher on another aggregator.

use std::time::{Duration, Instant};

use anstream::println;
use anyhow::{Context, Result};
use muster_proto::v1::node_service_client::NodeServiceClient;
use muster_proto::v1::{ListNodesRequest, WatchNodesRequest};
use serde_json::json;
use tokio::time::{interval, timeout};

use super::{Bench, PATIENCE};
use crate::measure::Latencies;
use crate::rig::{Aggregator, channel};

const CHANGES_PER_SECOND: u32 = 500;
pub const CHANGES: usize = 10_000;
const LABEL: &str = "feature.node.kubernetes.io/changed-at";

pub async fn measure(bench: &Bench) -> Result<()> {
    let other = Aggregator::start(&bench.postgres.url(), &[], bench.directory.path()).await?;
    // Postgres is still writing out the whole fleet's relabelling, which stalls commits.
    bench.postgres.sql("VACUUM; CHECKPOINT")?;
    let mut nodes = NodeServiceClient::new(channel(other.address));
    let now = nodes.list_nodes(ListNodesRequest { page_size: 1, ..Default::default() }).await?;
    let after_revision = Some(now.get_ref().revision);
    let request = WatchNodesRequest { after_revision, ..Default::default() };
    let mut events = nodes.watch_nodes(request).await?.into_inner();

    // Each change carries its own time, as a label, and no machine changes twice.
    let (start, changes) = (Instant::now(), CHANGES.min(bench.agents.len()));
    let changing = async {
        let mut ticks = interval(Duration::from_secs(1) / CHANGES_PER_SECOND);
        for agent in &bench.agents[..changes] {
            ticks.tick().await;
            let micros = start.elapsed().as_micros().to_string();
            agent.change(|machine| machine.change(json!({"local": {"labels": {LABEL: micros}}})));
        }
    };
    let watching = async {
        let mut latencies = Vec::new();
        while latencies.len() < changes {
            let event = events.message().await?.context("the watch ended")?;
            if let Some(micros) = event.node.and_then(|mut node| node.labels.remove(LABEL)) {
                latencies.push(start.elapsed() - Duration::from_micros(micros.parse()?));
            }
        }
        anyhow::Ok(Latencies::from(latencies))
    };
    let ((), latencies) = tokio::join!(changing, timeout(PATIENCE, watching));
    println!("report to watcher elsewhere, {CHANGES_PER_SECOND} a second: {}", latencies??);
    Ok(())
}
