//! Exchanges last-seen times with the database, for dashboards and for the other aggregators.

use std::sync::Arc;

use crate::aggregator::Shared;
use crate::error::Result;

/// The most rows written, and read, in a tenth of a heartbeat. A larger fleet gets older times,
/// not more load.
const ROWS_PER_STEP: usize = 1000;
const ROWS_PER_CATCH_UP: usize = 50_000;

pub async fn share(shared: Arc<Shared>) {
    let mut cursor = String::new();
    for step in (0..10).cycle() {
        tokio::time::sleep(shared.config.heartbeat.mul_f64(0.08 + fastrand::f64() / 50.0)).await;
        let exchange = async {
            write_some(&shared, ROWS_PER_STEP).await?;
            // A pass over all nodes starts at most once a heartbeat.
            if step == 0 || !cursor.is_empty() {
                read_some(&shared, &mut cursor, ROWS_PER_STEP).await?;
            }
            Result::<()>::Ok(())
        };
        if let Err(error) = exchange.await {
            tracing::debug!("last-seen times are not exchanged: {error}");
        }
        let state = shared.view.read();
        shared.sessions.prune(state.nodes.len().max(state.attachments.len()), |name| {
            state.nodes.contains_key(name) || state.attachments.contains_key(name)
        });
    }
}

pub async fn read_all(shared: &Shared) -> Result<()> {
    let mut cursor = String::new();
    loop {
        read_some(shared, &mut cursor, ROWS_PER_CATCH_UP).await?;
        if cursor.is_empty() {
            return Ok(());
        }
    }
}

pub async fn write_all(shared: &Shared) -> Result<()> {
    while write_some(shared, ROWS_PER_CATCH_UP).await? {}
    Ok(())
}

/// Returns whether there was any news.
async fn write_some(shared: &Shared, rows: usize) -> Result<bool> {
    let news = shared.sessions.take_news(rows);
    if !news.is_empty() {
        shared.store.flush_last_seen(&news).await?;
    }
    Ok(!news.is_empty())
}

/// Moves `cursor` on through the nodes' names, and empties it at their end.
async fn read_some(shared: &Shared, cursor: &mut String, rows: usize) -> Result<()> {
    let seen = shared.store.last_seen_after(cursor, rows).await?;
    *cursor = seen.get(rows - 1).map(|(name, _)| name.to_string()).unwrap_or_default();
    shared.sessions.learn(seen);
    Ok(())
}
