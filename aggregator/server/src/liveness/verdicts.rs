//! Marks as unreachable the nodes whose grace has run out.

use muster_fleet::Draft;
use muster_fleet::error::Result;
use muster_fleet::state::{Cause, Kind, Node, Origin};
use muster_liveness::Verdict;
use muster_model::Name;

use super::Liveness;
use super::tracking::Tracking;

const VERDICTS_PER_COMMAND: usize = 200;

impl Liveness {
    pub(super) async fn commit_verdicts(&self) {
        loop {
            match self.commit_some().await {
                Ok(VERDICTS_PER_COMMAND) => continue,
                Ok(_) => {}
                Err(error) => tracing::debug!("verdicts must wait: {error}"),
            }
            self.renewed.notified().await;
        }
    }

    async fn commit_some(&self) -> Result<usize> {
        let overdue = self.tracking.with(|tracker, now| tracker.overdue(VERDICTS_PER_COMMAND, now));
        if overdue.is_empty() {
            return Ok(0);
        }
        // A command is decided before the wait for the write lock, so an empty one does the waiting.
        self.writer.submit(Origin::system(Cause::LIVENESS), |_| Ok(())).await?;
        let tracking = self.tracking.clone();
        let command = move |draft: &mut Draft<'_>| {
            Ok(overdue.iter().filter(|(name, epoch)| mark(name, *epoch, &tracking, draft)).count())
        };
        self.writer.submit(Origin::system(Cause::LIVENESS), command).await
    }
}

/// The command may have waited long, so both the state and the tracker are asked again. Returns
/// whether the verdict stands.
fn mark(name: &Name, epoch: u64, tracking: &Tracking, draft: &mut Draft<'_>) -> bool {
    if draft.state().attachments.get(name).is_none_or(|attachment| attachment.epoch != epoch) {
        return false;
    }
    let Some(verdict) = tracking.with(|tracker, now| tracker.confirm(name, epoch, now)) else {
        return false;
    };
    let in_mass_silence = verdict == Verdict::Spare;
    match draft.state().nodes.get(name) {
        Some(node) if node.unreachable && (in_mass_silence || !node.is_spared()) => return false,
        Some(node) => {
            draft.put_node(Node { unreachable: true, in_mass_silence, ..(**node).clone() })
        }
        None => draft.remove(Kind::Attachment, name),
    }
    true
}
