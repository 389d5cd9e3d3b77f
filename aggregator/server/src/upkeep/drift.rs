//! Confirms the losses that no later report has explained, and ends the waits for drivers.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use muster_proto::Timestamp;

use crate::view::View;
use crate::writer::Writer;
use muster_fleet::Draft;
use muster_fleet::state::{Cause, Node, Origin, State};

const NODES_PER_COMMAND: usize = 500;

pub async fn confirm_losses(view: Arc<View>, writer: Writer) {
    loop {
        tokio::time::sleep(Duration::from_millis(fastrand::u64(250..750))).await;
        while !overdue(&view.read(), SystemTime::now().into()).is_empty() {
            let confirmed = writer.submit(Origin::system(Cause::DRIFT), |draft| Ok(confirm(draft)));
            if !matches!(confirmed.await, Ok(NODES_PER_COMMAND)) {
                break;
            }
        }
    }
}

fn overdue(state: &State, now: Timestamp) -> Vec<Arc<Node>> {
    let doubts = state.doubts.iter().take_while(|(review_time, _)| *review_time <= now);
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
