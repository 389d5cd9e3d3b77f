//! Walks the whole fleet, away from the view's lock and from the threads that serve.

use std::ops::Bound;
use std::sync::Arc;

use tokio::sync::Semaphore;

use super::Site;
use crate::error::{Error, Result};
use crate::state::Node;
use crate::view::View;

/// Commits wait while nodes are copied out of the view, so it is done a few at a time.
const NODES_PER_LOCK: usize = 1000;

/// Gives `work` every node, in order of name.
pub async fn survey<T: Send + 'static>(
    site: &Site,
    work: impl FnOnce(Vec<Arc<Node>>) -> T + Send + 'static,
) -> Result<T> {
    static TURNS: Semaphore = Semaphore::const_new(2);
    let (view, turn) = (site.shared.view.clone(), TURNS.acquire().await);
    // The turn goes with the work, which carries on even if the visitor leaves.
    let outcome = tokio::task::spawn_blocking(move || (work(copy_nodes(&view)), turn)).await;
    Ok(outcome.map_err(|error| Error::Internal(error.to_string()))?.0)
}

fn copy_nodes(view: &View) -> Vec<Arc<Node>> {
    let mut nodes = Vec::<Arc<Node>>::new();
    loop {
        let (before, last) = (nodes.len(), nodes.last().map(|node| node.name.clone()));
        let later = (Bound::Excluded(last.as_deref().unwrap_or_default()), Bound::Unbounded);
        let state = view.read();
        nodes
            .extend(state.nodes.range::<str, _>(later).take(NODES_PER_LOCK).map(|it| it.1.clone()));
        if nodes.len() == before {
            return nodes;
        }
    }
}
