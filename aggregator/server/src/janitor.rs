//! Removes what has outlived its use: old history, receipts, tokens and name conflicts.

use std::sync::Arc;
use std::time::Duration;

use crate::aggregator::Shared;
use crate::commands::attach::CLAIM_REFRESH_SECONDS;
use crate::commands::tokens;
use crate::error::Result;
use crate::state::{Cause, Kind, Origin};
use crate::writer::Draft;

const RECEIPT_SECONDS: i64 = 600;
const SWEEPS_PER_DEEP_SWEEP: u32 = 60;
const REMOVALS_PER_COMMAND: usize = 2000;

pub async fn run(shared: Arc<Shared>) {
    let period = shared.config.retention.clamp(Duration::from_secs(1), Duration::from_secs(60));
    for round in (1..=SWEEPS_PER_DEEP_SWEEP).cycle() {
        tokio::time::sleep(period.mul_f64(0.5 + fastrand::f64())).await;
        if let Err(error) = sweep(&shared, round == SWEEPS_PER_DEEP_SWEEP).await {
            tracing::debug!("cleaning up must wait: {error}");
        }
    }
}

async fn sweep(shared: &Shared, is_deep: bool) -> Result<()> {
    while shared.writer.submit(Origin::system(Cause::EXPIRY), expire_receipts).await? {}
    shared.writer.submit(Origin::system(Cause::EXPIRY), expire_claimants).await?;
    shared.writer.submit(Origin::system(Cause::EXPIRY), tokens::expire).await?;
    while shared.store.compact(shared.config.retention).await? {}
    if is_deep {
        shared.store.forget_deleted_nodes().await?;
    }
    Ok(shared.store.forget_dead_aggregators().await?)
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

/// A conflict is over once its claimant has stopped trying.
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
