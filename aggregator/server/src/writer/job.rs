//! One command on its way through the writer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::oneshot;

use muster_fleet::error::{Error, Result};
use muster_fleet::state::{Change, Origin, State};
use muster_fleet::{Draft, undo};
use muster_rules::DERIVER_VERSION;

/// A command that took longer must hurry if it runs again under the lock.
const LONGEST_QUICK_COMMAND: Duration = Duration::from_millis(20);
/// How often a command that could not hurry gets another run away from the lock.
const MOST_POSTPONEMENTS: u32 = 8;

/// An older release would put back the labels that a newer one has corrected.
pub fn refuse_if_outdated(state: &State) -> Result<()> {
    if state.rollout.deriver_version > DERIVER_VERSION {
        let message = "a newer Muster derives this fleet's labels; upgrade this aggregator";
        return Err(Error::Unavailable(message.into()));
    }
    Ok(())
}

/// A command with its caller, whatever the type of its answer.
pub trait Job: Send {
    fn is_abandoned(&self) -> bool;
    /// Applies the command to `state`, and remembers its answer.
    fn decide(&mut self, state: &mut State, holds_lock: bool) -> Vec<Change>;
    /// Whether it asked for more time, and may have it.
    fn postpone(&mut self) -> bool;
    fn answer(self: Box<Self>, commit: Result<()>);
}

pub struct Pending<T, F> {
    origin: Arc<Origin>,
    command: F,
    decision: Result<T>,
    is_slow: bool,
    postponements: u32,
    caller: oneshot::Sender<Result<T>>,
}

impl<T, F> Pending<T, F> {
    pub fn new(origin: Origin, command: F) -> (Self, oneshot::Receiver<Result<T>>) {
        let (caller, answer) = oneshot::channel();
        let decision = Err(Error::shutting_down());
        let origin = Arc::new(origin);
        (Self { origin, command, decision, is_slow: false, postponements: 0, caller }, answer)
    }
}

impl<T: Send, F: Fn(&mut Draft<'_>) -> Result<T> + Send> Job for Pending<T, F> {
    fn is_abandoned(&self) -> bool {
        self.caller.is_closed()
    }

    fn decide(&mut self, state: &mut State, holds_lock: bool) -> Vec<Change> {
        if let Err(refusal) = refuse_if_outdated(state) {
            self.decision = Err(refusal);
            return Vec::new();
        }
        let (start, must_hurry) = (Instant::now(), holds_lock && self.is_slow);
        let mut draft =
            Draft::new(state, self.origin.clone(), SystemTime::now().into(), must_hurry);
        // A bug that one node's data sets off must not stop every other write.
        self.decision = catch_unwind(AssertUnwindSafe(|| (self.command)(&mut draft)))
            .unwrap_or_else(|_| Err(Error::Internal("a bug; see the aggregator's log".into())));
        self.is_slow |= start.elapsed() > LONGEST_QUICK_COMMAND;
        let changes = draft.into_changes();
        if self.decision.is_ok() {
            return changes;
        }
        undo(state, changes);
        Vec::new()
    }

    fn postpone(&mut self) -> bool {
        self.postponements += 1;
        matches!(self.decision, Err(Error::NeedsTime)) && self.postponements <= MOST_POSTPONEMENTS
    }

    fn answer(self: Box<Self>, commit: Result<()>) {
        let _ = self.caller.send(commit.and(self.decision));
    }
}
