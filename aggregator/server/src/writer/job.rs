//! One command on its way through the writer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use tokio::sync::oneshot;

use super::Draft;
use super::replica::undo;
use crate::error::{Error, Result};
use crate::state::{Change, Origin, State};

/// A command with its caller, whatever the type of its answer.
pub trait Job: Send {
    fn is_abandoned(&self) -> bool;
    /// Applies the command to `state`, and remembers its answer.
    fn decide(&mut self, state: &mut State) -> Vec<Change>;
    fn answer(self: Box<Self>, commit: Result<()>);
}

pub struct Pending<T, F> {
    origin: Arc<Origin>,
    command: F,
    decision: Result<T>,
    caller: oneshot::Sender<Result<T>>,
}

impl<T, F> Pending<T, F> {
    pub fn new(origin: Origin, command: F) -> (Self, oneshot::Receiver<Result<T>>) {
        let (caller, answer) = oneshot::channel();
        let decision = Err(Error::shutting_down());
        (Self { origin: Arc::new(origin), command, decision, caller }, answer)
    }
}

impl<T: Send, F: Fn(&mut Draft<'_>) -> Result<T> + Send> Job for Pending<T, F> {
    fn is_abandoned(&self) -> bool {
        self.caller.is_closed()
    }

    fn decide(&mut self, state: &mut State) -> Vec<Change> {
        let mut draft = Draft::new(state, self.origin.clone());
        // A bug that one node's data sets off must not stop every other write.
        self.decision = catch_unwind(AssertUnwindSafe(|| (self.command)(&mut draft)))
            .unwrap_or_else(|_| Err(Error::Internal("a bug; see the aggregator's log".into())));
        let changes = draft.into_changes();
        if self.decision.is_ok() {
            return changes;
        }
        undo(state, changes);
        Vec::new()
    }

    fn answer(self: Box<Self>, commit: Result<()>) {
        let _ = self.caller.send(commit.and(self.decision));
    }
}
