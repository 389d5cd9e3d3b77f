//! Notices nodes that have gone silent. Heartbeats stay in memory; only verdicts reach the log.

mod judge;
pub mod last_seen;
mod sessions;

use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use muster_model::Name;

pub use sessions::Sessions;

use crate::aggregator::Shared;
use crate::error::Result;
use crate::state::{Cause, Kind, Node, Origin};
use crate::store::Lease;
use crate::writer::Draft;
use judge::{Hearing, Judge};

pub const MASS_SILENCE: &str = "over 55% of the fleet has gone silent at once, so no node is being \
    tainted; check the network between the agents and the aggregators";
const VERDICTS_PER_COMMAND: usize = 256;
/// Commits wait while the view is read, so the fleet is gone through in parts.
const NODES_PER_LOOK: usize = 500;

/// Renews this aggregator's lease, and marks as unreachable the nodes whose grace has run out.
pub async fn watch_over_nodes(shared: Arc<Shared>) {
    let config = &shared.config;
    let mut judge = Judge::new(shared.id.clone(), config.heartbeat, config.grace, Instant::now());
    let mut lease = Lease {
        aggregator: shared.id.clone(),
        address: shared.address.to_string(),
        silent_nodes: 0,
        mass_silence: false,
    };
    loop {
        if let Err(error) = hold_court(&shared, &mut judge, &mut lease).await {
            tracing::debug!("no node is judged for now: {error}");
            judge.give_fresh_grace(Instant::now());
        }
        tokio::time::sleep(config.heartbeat.mul_f64(0.15 + fastrand::f64() / 10.0)).await;
    }
}

async fn hold_court(shared: &Shared, judge: &mut Judge, lease: &mut Lease) -> Result<()> {
    let peers = shared.store.renew_lease(lease).await?;
    let stale = shared.view.status().stale;
    if shared.admission.has_kept_out() || stale {
        judge.give_fresh_grace(Instant::now());
    }
    if !stale {
        *shared.lease_renewed_at.lock() = Instant::now();
    }
    let mut hearing = judge.open(Instant::now(), &peers);
    hear_the_fleet(shared, &mut hearing).await;
    let ruling = hearing.close();
    match (lease.mass_silence, ruling.mass_silence) {
        (false, true) => tracing::error!("{MASS_SILENCE}"),
        (true, false) => tracing::info!("most of the fleet is heard from again"),
        _ => {}
    }
    (lease.silent_nodes, lease.mass_silence) = (ruling.own_silent_nodes, ruling.mass_silence);
    shared.mass_silence.store(ruling.mass_silence, Ordering::Relaxed);

    for expired in ruling.expired.chunks(VERDICTS_PER_COMMAND).map(<[_]>::to_vec) {
        let command = move |draft: &mut Draft<'_>| {
            expired.iter().for_each(|(name, epoch)| mark_unreachable(name, *epoch, draft));
            Ok(())
        };
        shared.writer.submit(Origin::system(Cause::LIVENESS), command).await?;
    }
    Ok(())
}

async fn hear_the_fleet(shared: &Shared, hearing: &mut Hearing<'_>) {
    let mut start = Bound::Unbounded;
    loop {
        {
            let state = shared.view.read();
            let part = state.attachments.range((start, Bound::Unbounded)).take(NODES_PER_LOOK);
            let mut last = None;
            for (name, attachment) in part {
                if !state.unreachable.contains(name) {
                    let last_heard = || shared.sessions.last_heard(name, attachment.epoch);
                    hearing.weigh(name, attachment, last_heard);
                }
                last = Some(name);
            }
            let Some(last) = last else { return };
            start = Bound::Excluded(last.clone());
        }
        tokio::task::yield_now().await;
    }
}

fn mark_unreachable(name: &Name, epoch: u64, draft: &mut Draft<'_>) {
    // It may have attached again, here or elsewhere, since it was judged.
    if draft.state().attachments.get(name).is_none_or(|attachment| attachment.epoch != epoch) {
        return;
    }
    match draft.state().nodes.get(name) {
        Some(node) if node.unreachable => {}
        Some(node) => draft.put_node(Node { unreachable: true, ..(**node).clone() }),
        None => draft.remove(Kind::Attachment, name),
    }
}
