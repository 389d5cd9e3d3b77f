//! Removes what has outlived its use: old history, receipts, tokens and name conflicts.

use std::sync::Arc;
use std::time::Duration;

use crate::store::Store;
use crate::view::View;
use crate::writer::Writer;
use muster_fleet::Draft;
use muster_fleet::commands::attach::CLAIM_REFRESH_SECONDS;
use muster_fleet::commands::tokens;
use muster_fleet::error::Result;
use muster_fleet::state::{Cause, Kind, Origin, Settings};

const LONGEST_PERIOD: Duration = Duration::from_secs(60);
const RECEIPT_SECONDS: i64 = 600;
const SWEEPS_PER_DEEP_SWEEP: u32 = 60;
const REMOVALS_PER_COMMAND: usize = 2000;

pub async fn run(view: Arc<View>, writer: Writer, store: Store) {
    for round in (1..=SWEEPS_PER_DEEP_SWEEP).cycle() {
        let period = |settings: &Settings| {
            let usual = settings.retention.unwrap_or(LONGEST_PERIOD);
            usual.clamp(Duration::from_secs(1), LONGEST_PERIOD).mul_f64(0.5 + fastrand::f64())
        };
        view.sleep(period).await;
        if let Err(error) = sweep(&view, &writer, &store, round == 1).await {
            tracing::debug!("cleaning up must wait: {error}");
        }
    }
}

async fn sweep(view: &View, writer: &Writer, store: &Store, is_deep: bool) -> Result<()> {
    while writer.submit(Origin::system(Cause::EXPIRY), expire_receipts).await? {}
    writer.submit(Origin::system(Cause::EXPIRY), expire_claimants).await?;
    writer.submit(Origin::system(Cause::EXPIRY), tokens::expire).await?;
    while let Some(retention) = view.settings().retention
        && store.compact(retention).await?
    {}
    if is_deep {
        while store.collect_pieces().await? {}
        store.forget_deleted_nodes().await?;
    }
    Ok(store.forget_dead_aggregators().await?)
}

/// Returns whether there may be more.
fn expire_receipts(draft: &mut Draft<'_>) -> Result<bool> {
    let oldest_kept = draft.now().seconds - RECEIPT_SECONDS;
    let receipts = draft.state().receipts.iter();
    let expired = receipts.filter(|(_, receipt)| receipt.created.seconds < oldest_kept);
    let keys: Vec<_> = expired.map(|(key, _)| key.clone()).take(REMOVALS_PER_COMMAND).collect();
    keys.iter().for_each(|key| draft.remove(Kind::Receipt, key));
    Ok(keys.len() == REMOVALS_PER_COMMAND)
}

/// A conflict stops showing once its claimant has stopped trying. That machine stays refused.
fn expire_claimants(draft: &mut Draft<'_>) -> Result<()> {
    let oldest_kept = draft.now().seconds - 2 * CLAIM_REFRESH_SECONDS;
    let nodes = draft.state().contested.iter().filter_map(|name| draft.state().nodes.get(name));
    let settled = nodes
        .filter(|node| node.claimants.iter().any(|c| c.last_claim.seconds < oldest_kept))
        .take(REMOVALS_PER_COMMAND);
    for mut node in settled.map(|node| (**node).clone()).collect::<Vec<_>>() {
        node.claimants.retain(|claimant| claimant.last_claim.seconds >= oldest_kept);
        draft.put_derived_node(node);
    }
    Ok(())
}
