//! What readers see: the committed state, and the changes that led to it lately.

mod cursor;
mod wakers;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use muster_fleet::error::{Error, Result};
use muster_fleet::state::{Change, Kind, Settings, State};
use muster_fleet::{History, HistoryLimits};
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

pub use cursor::{Changed, Cursor};
use wakers::Wakers;

/// The memory that changes may hold for watchers, however few they are.
const HISTORY_BYTES: usize = 64 << 20;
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

/// Sees every commit, before its callers are answered. It holds up the writer, so it must be quick.
pub trait Follower: Send + Sync {
    /// The state does not follow from the last one.
    fn loaded(&self, state: &State);
    fn changed(&self, state: &State, changes: &[Change]);
}

#[derive(Default)]
pub struct View {
    /// A watcher that falls further behind must list again.
    pub history_limits: HistoryLimits,
    state: ArcSwap<State>,
    history: RwLock<History>,
    status: watch::Sender<Status>,
    /// Apart from the state, so that a change can be waited for.
    settings: watch::Sender<Settings>,
    outage: Mutex<Option<String>>,
    followers: Mutex<Vec<Arc<dyn Follower>>>,
    pub credentials: Wakers,
}

impl View {
    pub fn new(changes_kept: usize) -> Self {
        let history_limits = HistoryLimits { changes: changes_kept, bytes: HISTORY_BYTES };
        Self { history_limits, ..Self::default() }
    }

    /// A snapshot. Holding it delays nothing.
    pub fn read(&self) -> Arc<State> {
        self.state.load_full()
    }

    pub fn follow(&self, follower: Arc<dyn Follower>) {
        let mut followers = self.followers.lock();
        follower.loaded(&self.read());
        followers.push(follower);
    }

    pub fn status(&self) -> Status {
        *self.status.borrow()
    }

    pub fn subscribe(&self) -> watch::Receiver<Status> {
        self.status.subscribe()
    }

    pub fn settings(&self) -> Settings {
        *self.settings.borrow()
    }

    /// Sleeps for a time that follows from the settings, or until they change.
    pub async fn sleep(&self, length: impl FnOnce(&Settings) -> Duration) {
        let mut settings = self.settings.subscribe();
        let length = length(&settings.borrow());
        let _ = tokio::time::timeout(length, settings.changed()).await;
    }

    fn show_settings(&self, new: Settings) {
        self.settings.send_if_modified(|old| std::mem::replace(old, new) != new);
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
        self.history.read().after(revision, limit)
    }

    /// Shows committed changes, all at once, with the state that they led to.
    pub fn publish(&self, state: State, changes: Vec<Change>) {
        let (revision, settings) = (state.revision, *state.settings);
        let state = Arc::new(state);
        let _replaced = self.state.swap(state.clone());
        self.followers.lock().iter().for_each(|follower| follower.changed(&state, &changes));
        self.show_settings(settings);
        for change in &changes {
            match change.key.kind {
                Kind::Token | Kind::Enrolment => {
                    self.credentials.slot(&change.key.name).notify_waiters();
                }
                Kind::Authority => self.credentials.wake_all(),
                _ => {}
            }
        }

        self.history.write().append(changes);
        self.status.send_modify(|status| status.revision = revision);
    }

    /// Starts again from a state that does not follow from the last one.
    pub fn reset(&self, state: State, history: History) {
        let revision = state.revision;
        // Watchers stop on this before they can read a change of the new history.
        self.status.send_modify(|status| status.loads += 1);
        self.show_settings(*state.settings);
        self.state.store(Arc::new(state));
        self.followers.lock().iter().for_each(|follower| follower.loaded(&self.read()));
        self.credentials.wake_all();
        *self.history.write() = history;
        self.status.send_modify(|status| {
            status.revision = revision;
            status.loads += 1;
        });
    }

    /// Why the status is stale.
    pub fn outage(&self) -> Option<String> {
        self.outage.lock().clone()
    }

    /// Returns whether one has begun or ended.
    pub fn set_outage(&self, why: Option<String>) -> bool {
        let stale = why.is_some();
        *self.outage.lock() = why;
        self.status.send_if_modified(|status| std::mem::replace(&mut status.stale, stale) != stale)
    }
}
