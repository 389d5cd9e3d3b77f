//! What readers see: the committed state, and the changes that led to it lately.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{RwLock, RwLockReadGuard};
use tokio::sync::watch;

use crate::error::{Error, Result};
use crate::state::{Change, Kind, State};
use crate::trust::Wakers;

/// The kinds whose changes are kept for watchers.
pub const WATCHED: &[Kind] = &[Kind::Node, Kind::Binding];
const CATCH_UP_DEADLINE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Status {
    pub revision: u64,
    /// Rises each time the state is loaded afresh, as after a restore. What watchers and agents
    /// learnt before that no longer holds.
    pub loads: u64,
    /// True while the database is out of reach.
    pub stale: bool,
}

#[derive(Default)]
pub struct History {
    changes: VecDeque<Arc<Change>>,
    /// Every watched change after this revision is in `changes`.
    start: u64,
    /// And none after this one.
    end: u64,
}

impl History {
    pub fn empty(start: u64, end: u64) -> Self {
        Self { changes: VecDeque::new(), start, end }
    }

    pub fn prepend(&mut self, change: Change) {
        self.changes.push_front(Arc::new(change));
    }

    fn keep_last(&mut self, count: usize) {
        let excess = self.changes.len().saturating_sub(count);
        if let Some(last_dropped) = self.changes.drain(..excess).next_back() {
            self.start = last_dropped.revision;
        }
    }
}

#[derive(Default)]
pub struct View {
    /// A watcher that falls this many changes behind must list again.
    changes_kept: usize,
    state: RwLock<State>,
    history: RwLock<History>,
    status: watch::Sender<Status>,
    pub credentials: Wakers,
}

impl View {
    pub fn new(changes_kept: usize) -> Self {
        Self { changes_kept, ..Self::default() }
    }

    /// Commits wait while the guard is held, so long work copies out the `Arc`s that it needs.
    pub fn read(&self) -> RwLockReadGuard<'_, State> {
        self.state.read()
    }

    pub fn status(&self) -> Status {
        *self.status.borrow()
    }

    pub fn subscribe(&self) -> watch::Receiver<Status> {
        self.status.subscribe()
    }

    /// Waits until reads include `revision`.
    pub async fn reach(&self, revision: u64) -> Result<()> {
        let mut status = self.subscribe();
        let reached = status.wait_for(|status| status.revision >= revision);
        match tokio::time::timeout(CATCH_UP_DEADLINE, reached).await {
            Ok(Ok(_)) => Ok(()),
            _ => Err(Error::Unavailable(format!(
                "this aggregator is at revision {}, and has not reached {revision}",
                self.status().revision
            ))),
        }
    }

    /// Up to `limit` watched changes after `revision`, and the revision that they are complete to.
    pub fn changes_after(&self, revision: u64, limit: usize) -> Result<(Vec<Arc<Change>>, u64)> {
        let history = self.history.read();
        if revision < history.start {
            return Err(Error::Relist(revision));
        }
        let first = history.changes.partition_point(|change| change.revision <= revision);
        let changes: Vec<_> = history.changes.range(first..).take(limit).cloned().collect();
        let end = match changes.last() {
            Some(last) if changes.len() == limit => last.revision,
            _ => history.end.max(revision),
        };
        Ok((changes, end))
    }

    /// Shows committed changes, all at once.
    pub fn publish(&self, changes: Vec<Change>) {
        let Some(revision) = changes.last().map(|change| change.revision) else { return };
        let mut state = self.state.write();
        for change in &changes {
            state.set(&change.key, change.new.clone());
        }
        state.revision = revision;
        drop(state);
        for change in &changes {
            match change.key.kind {
                Kind::Token | Kind::Enrolment => {
                    self.credentials.slot(&change.key.name).notify_waiters();
                }
                Kind::Authority => self.credentials.wake_all(),
                _ => {}
            }
        }

        let mut history = self.history.write();
        let watched = changes.into_iter().filter(|change| WATCHED.contains(&change.key.kind));
        history.changes.extend(watched.map(Arc::new));
        history.keep_last(self.changes_kept);
        history.end = revision;
        drop(history);
        self.status.send_modify(|status| status.revision = revision);
    }

    /// Starts again from a state that does not follow from the last one.
    pub fn reset(&self, state: State, mut history: History) {
        history.keep_last(self.changes_kept);
        let revision = state.revision;
        // Watchers stop on this before they can read a change of the new history.
        self.status.send_modify(|status| status.loads += 1);
        let _dropped_outside_the_lock = std::mem::replace(&mut *self.state.write(), state);
        self.credentials.wake_all();
        *self.history.write() = history;
        self.status.send_modify(|status| {
            status.revision = revision;
            status.loads += 1;
        });
    }

    /// Returns whether this is news.
    pub fn set_stale(&self, stale: bool) -> bool {
        self.status.send_if_modified(|status| std::mem::replace(&mut status.stale, stale) != stale)
    }
}
