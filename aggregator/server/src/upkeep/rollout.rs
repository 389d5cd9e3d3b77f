//! Brings the fleet up to date after the rules, the label settings or the deriver have changed.
//!
//! Progress is committed with each step, so any aggregator resumes where another died. A node goes
//! from its old result to its new one in a single change.

use std::ops::Bound;
use std::sync::Arc;
use std::time::{Duration, Instant};

use muster_rules::DERIVER_VERSION;

use crate::background::give_way;
use crate::view::View;
use crate::writer::Writer;
use muster_fleet::Draft;
use muster_fleet::error::Result;
use muster_fleet::state::{Cause, Node, Origin, Progress, Rollout};

/// A step ends at either limit, so that other writes get their turn.
const NODES_PER_STEP: usize = 1000;
const TIME_PER_STEP: Duration = Duration::from_millis(15);

/// Starts a rollout if this aggregator derives differently from those before it. An older release
/// fails here.
pub async fn adopt(writer: &Writer) -> Result<()> {
    let command = |draft: &mut Draft<'_>| {
        let current = &draft.state().rollout;
        if current.deriver_version < DERIVER_VERSION {
            draft
                .start_rollout(Rollout { deriver_version: DERIVER_VERSION, ..(**current).clone() });
        }
        Ok(())
    };
    writer.submit(Origin::system(Cause::UPGRADE).because("new release"), command).await
}

pub async fn run(view: Arc<View>, writer: Writer) {
    // With two steps queued, the writer derives one while Postgres writes the other.
    tokio::join!(take_steps(&view, &writer), take_steps(&view, &writer));
}

async fn take_steps(view: &View, writer: &Writer) {
    let mut status = view.subscribe();
    loop {
        status.mark_unchanged();
        let rollout = view.read().rollout.clone();
        if rollout.progress.is_none() || rollout.deriver_version > DERIVER_VERSION {
            let _ = status.changed().await;
            continue;
        }
        let generation = rollout.generation;
        let stepped = writer.submit(rollout.origin.clone(), move |draft| {
            step(generation, draft);
            Ok(())
        });
        if let Err(error) = stepped.await {
            tracing::debug!("the rollout is paused: {error}");
            tokio::time::sleep(Duration::from_millis(fastrand::u64(200..600))).await;
        }
    }
}

fn step(generation: u64, draft: &mut Draft<'_>) {
    let rollout = draft.state().rollout.clone();
    let Some(mut progress) = rollout.progress.clone().filter(|_| rollout.generation == generation)
    else {
        return;
    };
    let deadline = Instant::now() + TIME_PER_STEP;
    for done in 0..NODES_PER_STEP {
        give_way(done);
        let Some(node) = next_node(&progress, draft) else { break };
        let derived = node.derive(draft.state().rule_set());
        progress =
            Progress { last_node: Some(node.name.clone()), nodes_done: progress.nodes_done + 1 };
        if derived != node.derived {
            draft.put_derived_node(Node { derived, ..Node::clone(&node) });
        }
        if Instant::now() > deadline {
            break;
        }
    }
    let progress = next_node(&progress, draft).map(|_| progress);
    draft.put(Rollout::KEY, Rollout { progress, ..Arc::unwrap_or_clone(rollout) });
}

fn next_node(progress: &Progress, draft: &Draft<'_>) -> Option<Arc<Node>> {
    let start = progress.last_node.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
    let mut later = draft.state().nodes.range::<_, str>((start, Bound::Unbounded));
    later.next().map(|(_, node)| node.clone())
}
