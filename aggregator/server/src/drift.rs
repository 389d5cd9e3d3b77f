//! Confirms the losses that no later report has explained.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use muster_hardware::Baseline;
use muster_proto::Timestamp;

use crate::aggregator::Shared;
use crate::state::{Cause, Node, Origin, State};
use crate::writer::Draft;

const NODES_PER_COMMAND: usize = 500;

pub async fn confirm_losses(shared: Arc<Shared>) {
    loop {
        tokio::time::sleep(Duration::from_millis(fastrand::u64(250..750))).await;
        while !overdue(&shared.view.read(), SystemTime::now().into()).is_empty() {
            let confirmed =
                shared.writer.submit(Origin::system(Cause::DRIFT), |draft| Ok(confirm(draft)));
            if !matches!(confirmed.await, Ok(NODES_PER_COMMAND)) {
                break;
            }
        }
    }
}

fn overdue(state: &State, now: Timestamp) -> Vec<Arc<Node>> {
    let doubts = state.doubts.iter().take_while(|(since, _)| Baseline::is_overdue(*since, now));
    doubts.filter_map(|(_, name)| state.nodes.get(name).cloned()).take(NODES_PER_COMMAND).collect()
}

/// Returns how many nodes it changed.
fn confirm(draft: &mut Draft<'_>) -> usize {
    let nodes = overdue(draft.state(), draft.now());
    for node in &nodes {
        draft.put_node(Node { baseline: node.baseline.settled(draft.now()), ..(**node).clone() });
    }
    nodes.len()
}
