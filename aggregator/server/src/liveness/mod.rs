//! Notices nodes that have gone silent. Heartbeats stay in memory; only verdicts reach the log.

mod judge;
mod sessions;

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
use judge::Judge;

pub const MASS_SILENCE: &str = "over 55% of the fleet has gone silent at once, so no node is being \
    tainted; check the network between the agents and the aggregators";
const VERDICTS_PER_COMMAND: usize = 256;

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
    *shared.lease_renewed_at.lock() = Instant::now();
    if shared.view.status().stale {
        judge.give_fresh_grace(Instant::now());
    }
    let ruling = {
        let state = shared.view.read();
        let is_judged = |name: &Name| state.nodes.get(name).is_none_or(|node| !node.unreachable);
        let attachments = state.attachments.iter().filter(|(name, _)| is_judged(name));
        let heard = |name: &Name, epoch| shared.sessions.last_heard(name, epoch);
        judge.rule(Instant::now(), &peers, attachments.map(|(name, a)| (name, &**a)), heard)
    };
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

/// Exchanges last-seen times with the database, once for each heartbeat period.
pub async fn share_last_seen(shared: Arc<Shared>) {
    loop {
        tokio::time::sleep(shared.config.heartbeat.mul_f64(0.8 + fastrand::f64() / 5.0)).await;
        if let Err(error) = exchange_last_seen(&shared).await {
            tracing::debug!("last-seen times are not exchanged: {error}");
        }
    }
}

pub async fn exchange_last_seen(shared: &Shared) -> Result<()> {
    let news = shared.sessions.take_news();
    if !news.is_empty() {
        shared.store.flush_last_seen(&shared.id, &news).await?;
    }
    shared.sessions.learn(shared.store.seen_by_others(&shared.id).await?);
    let state = shared.view.read();
    shared
        .sessions
        .retain(|name| state.nodes.contains_key(name) || state.attachments.contains_key(name));
    Ok(())
}
