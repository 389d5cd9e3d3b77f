//! The part of a watch that is the same for every kind of object.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::Stream;
use crate::api::Backend;
use muster_fleet::error::{Error, Result};
use muster_fleet::state::{Change, State};

const BOOKMARK_PERIOD: Duration = Duration::from_secs(5);
const CHANGES_PER_READ: usize = 64;

/// What one watch wants, and how its events are spelled.
pub trait Watch: Send + Sync + 'static {
    type Object: Send;
    type Event: Send + 'static;

    /// The objects of the opening list.
    fn list(&self, state: &State) -> Vec<Self::Object>;
    fn listed(&self, object: Self::Object) -> Self::Event;
    /// The event for a change, if the watcher should see it.
    fn changed(&self, change: &Change) -> Option<Self::Event>;
    fn bookmark(&self, revision: u64) -> Self::Event;
}

/// Names an event by whether its object was, and is, among those watched.
pub fn event_type(was_selected: bool, is_selected: bool) -> Option<&'static str> {
    match (was_selected, is_selected) {
        (false, true) => Some("ADDED"),
        (true, true) => Some("MODIFIED"),
        (true, false) => Some("DELETED"),
        (false, false) => None,
    }
}

/// Each watcher reads the shared history at its own pace, so a slow one queues nothing and slows
/// nobody: it falls off the end, and is told to list again.
pub async fn stream<W: Watch>(
    backend: Arc<Backend>,
    after_revision: Option<u64>,
    watch: W,
) -> Result<Stream<W::Event>> {
    let mut status = backend.view.subscribe();
    let loads = status.borrow().loads;
    let (opening_list, mut revision) = match after_revision {
        None => {
            let state = backend.view.read();
            (Some(watch.list(&state)), state.revision)
        }
        Some(revision) => match backend.view.reach(revision).await {
            // A revision that the database does not have is from before a restore.
            Err(_) if !backend.view.status().stale => return Err(Error::Relist(revision)),
            reached => reached.map(|()| (None, revision))?,
        },
    };

    Ok(Box::pin(async_stream::try_stream! {
        if let Some(objects) = opening_list {
            for object in objects {
                yield watch.listed(object);
            }
            yield watch.bookmark(revision);
        }
        let mut bookmark_due = Instant::now() + BOOKMARK_PERIOD;
        loop {
            status.mark_unchanged();
            let (changes, end) = backend.view.changes_after(revision, CHANGES_PER_READ)?;
            if backend.view.status().loads != loads {
                Err(Error::Relist(revision))?;
            }
            for event in changes.iter().filter_map(|change| watch.changed(change)) {
                yield event;
            }
            revision = end;
            if Instant::now() >= bookmark_due {
                bookmark_due = Instant::now() + BOOKMARK_PERIOD;
                yield watch.bookmark(revision);
            }
            if changes.len() < CHANGES_PER_READ {
                let news = timeout_at(bookmark_due, status.changed());
                let _ = backend.stopping.run_until_cancelled(news).await.ok_or_else(Error::shutting_down)?;
            }
        }
    }))
}
