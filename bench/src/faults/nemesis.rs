//! Breaks one thing at a time, and mends it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use muster_proto::v1::node_service_client::NodeServiceClient;
use muster_proto::v1::{EditNodesRequest, ListNodesRequest};
use nix::sys::signal::Signal;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::history::Fault;
use super::system::{System, persist};
use super::{PATIENCE, Recorder};
use crate::measure::until;
use crate::rig::message;

pub async fn strike(system: &mut System, rng: &mut Rng, recorder: &Recorder) -> Result<()> {
    sleep(Duration::from_millis(rng.u64(200..800))).await;
    let (fault, victim) = (Fault::ALL[rng.usize(..Fault::ALL.len())], rng.usize(..2));
    // One fault in five outlasts the nodes' grace.
    let millis = if rng.u8(..5) == 0 { 10_000 } else { rng.u64(100..2000) };
    let mend_at = Instant::now() + Duration::from_millis(millis);

    let member = &mut system.members[victim];
    match fault {
        Fault::KillAggregator => member.aggregator.kill(),
        Fault::FreezeAggregator => member.aggregator.signal(Signal::SIGSTOP)?,
        Fault::CutOffDatabase => member.database_link.set_cut(true),
        Fault::CutOffClients => member.client_link.set_cut(true),
        Fault::CrashPostgres => system.postgres.crash(),
    }
    let blocked_for = match fault {
        Fault::CrashPostgres => Duration::ZERO,
        _ => time_to_write(system, 1 - victim).await,
    };
    recorder.lock().faults.push((fault, blocked_for));
    tokio::time::sleep_until(mend_at.into()).await;

    let member = &mut system.members[victim];
    match fault {
        Fault::KillAggregator => drop(member.aggregator.restart().await?),
        Fault::FreezeAggregator => member.aggregator.signal(Signal::SIGCONT)?,
        Fault::CutOffDatabase => member.database_link.set_cut(false),
        Fault::CutOffClients => member.client_link.set_cut(false),
        Fault::CrashPostgres => system.postgres.restart()?,
    }
    for member in &mut system.members {
        ensure!(
            !member.aggregator.has_exited(),
            "an aggregator died:\n{}",
            member.aggregator.log()
        );
        let mut nodes = NodeServiceClient::new(member.channel.clone());
        let request = ListNodesRequest { page_size: 1, ..Default::default() };
        let is_well =
            async || nodes.list_nodes(request.clone()).await.is_ok_and(|l| !l.get_ref().stale);
        until("the aggregator recovers", PATIENCE, is_well).await?;
    }
    Ok(())
}

/// How long the `survivor` takes to get the write lock.
async fn time_to_write(system: &System, survivor: usize) -> Duration {
    let start = Instant::now();
    let request: EditNodesRequest =
        message(json!({"all": true, "unschedulable": false, "validateOnly": true}));
    let channels = system.channels(survivor);
    let write = persist(&channels[..1], |channel| {
        let request = request.clone();
        async move { NodeServiceClient::new(channel).edit_nodes(request).await }
    });
    match timeout(PATIENCE, write).await {
        Ok(Ok(_)) => start.elapsed(),
        _ => PATIENCE,
    }
}
