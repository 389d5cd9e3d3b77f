//! Breaks one thing at a time, and mends it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use muster_proto::v1::EditNodesRequest;
use muster_proto::v1::node_service_client::NodeServiceClient;
use nix::sys::signal::Signal;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::history::{EDIT_PREFIX, Fault, SCRIPT_NODE};
use super::system::{LONG_FAULT, Member, System, persist_for};
use super::{PATIENCE, Recorder};
use crate::rig::message;

pub async fn strike(system: &mut System, rng: &mut Rng, recorder: &Recorder) -> Result<()> {
    sleep(Duration::from_millis(rng.u64(200..800))).await;
    let (fault, victim) = (Fault::ALL[rng.usize(..Fault::ALL.len())], rng.usize(..2));
    let length =
        if rng.u8(..5) == 0 { LONG_FAULT } else { Duration::from_millis(rng.u64(100..2000)) };
    if fault == Fault::FailOver {
        system.database.add_standby()?;
    }
    let (mend_at, old_primary) = (Instant::now() + length, system.database.primary_host());
    let address = system.members[victim].aggregator.address;
    system.check_aggregators()?;

    let member = &mut system.members[victim];
    match fault {
        Fault::KillAggregator => member.aggregator.kill(),
        Fault::FreezeAggregator => member.aggregator.signal(Signal::SIGSTOP)?,
        Fault::CutOffDatabase => cut_off_database(member, true),
        Fault::CutOffClients => member.client_link.set_cut(true),
        Fault::CrashPostgres => system.database.primary.crash(),
        Fault::FailOver => {
            // The victim hears nothing more from the old primary, as when that has lost power.
            member.database_links[old_primary].set_cut(true);
            system.database.primary.crash();
        }
    }
    system.logbook.note(format_args!("FAULT {fault:?} for {length:?}; the victim is {address}"));
    let blocked_for = match fault {
        Fault::CrashPostgres | Fault::FailOver => Duration::ZERO,
        _ => time_to_write(system, 1 - victim).await,
    };
    recorder.lock().faults.push((fault, blocked_for));
    tokio::time::sleep_until(mend_at.into()).await;

    let member = &mut system.members[victim];
    match fault {
        Fault::KillAggregator => drop(member.aggregator.restart().await?),
        Fault::FreezeAggregator => member.aggregator.signal(Signal::SIGCONT)?,
        Fault::CutOffDatabase => cut_off_database(member, false),
        Fault::CutOffClients => member.client_link.set_cut(false),
        Fault::CrashPostgres => system.database.primary.restart()?,
        Fault::FailOver => system.database.promote_standby()?,
    }
    system.logbook.note(format_args!("MENDED {fault:?}"));
    for index in 0..system.members.len() {
        system.check_aggregators()?;
        ensure!(time_to_write(system, index).await < PATIENCE, "an aggregator has not recovered");
    }
    cut_off_database(&system.members[victim], false);
    Ok(())
}

fn cut_off_database(member: &Member, is_cut: bool) {
    member.database_links.iter().for_each(|link| link.set_cut(is_cut));
}

/// How long an aggregator takes to commit. Only a real change needs the write lock.
async fn time_to_write(system: &System, member: usize) -> Duration {
    let start = Instant::now();
    let label = format!("{EDIT_PREFIX}probe-{}=set", fastrand::u64(..));
    let request: EditNodesRequest =
        message(json!({"names": [SCRIPT_NODE], "labels": [label], "overwrite": true}));
    let channels = system.channels(member);
    // Giving up on a slow write would send it to the back of the queue, and time only the retries.
    let write = persist_for(PATIENCE, &channels[..1], |channel| {
        let request = request.clone();
        async move { NodeServiceClient::new(channel).edit_nodes(request).await }
    });
    match timeout(PATIENCE, write).await {
        Ok(Ok(_)) => start.elapsed(),
        _ => PATIENCE,
    }
}
