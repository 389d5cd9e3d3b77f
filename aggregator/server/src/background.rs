//! Runs work that grows with the fleet, or with a request, off the threads that serve other calls.

use muster_fleet::error::{Error, Result};
use tokio::sync::Semaphore;

/// Each kind of slow work has a few turns of its own, so that it waits for no other kind.
pub struct Turns(Semaphore);

impl Turns {
    pub const fn new(at_once: usize) -> Self {
        Self(Semaphore::const_new(at_once))
    }

    pub async fn run<T: Send + 'static>(
        &'static self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.0.acquire().await;
        // The turn goes with the work, which carries on even if the caller leaves.
        let task = tokio::task::spawn_blocking(move || (work(), turn).0);
        task.await.map_err(|_| Error::Internal("a bug; see the aggregator's log".into()))?
    }
}

/// For reading, previewing and explaining rules.
pub static RULE_WORK: Turns = Turns::new(2);
/// For lists and counts of nodes.
pub static SURVEYS: Turns = Turns::new(4);

/// For a loop over nodes. A thread that wakes to serve a call may otherwise wait milliseconds for this core.
pub fn give_way(nodes_done: usize) {
    if nodes_done % 64 == 63 {
        std::thread::yield_now();
    }
}
