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
const REMOVALS_PER_COMMAND: usize = 2000;

pub async fn run(shared: Arc<Shared>) {
    let period = shared.config.retention.clamp(Duration::from_secs(1), Duration::from_secs(60));
    loop {
        tokio::time::sleep(period.mul_f64(0.5 + fastrand::f64())).await;
        if let Err(error) = sweep(&shared).await {
            tracing::debug!("cleaning up must wait: {error}");
        }
    }
}

async fn sweep(shared: &Shared) -> Result<()> {
    while shared.writer.submit(Origin::system(Cause::EXPIRY), expire_receipts).await? {}
    shared.writer.submit(Origin::system(Cause::EXPIRY), expire_claimants).await?;
    shared.writer.submit(Origin::system(Cause::EXPIRY), tokens::expire).await?;
    while shared.store.compact(shared.config.retention).await? {}
    Ok(shared.store.forget_the_gone().await?)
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
