//! Paces a storm of attaching agents.
//!
//! They wait in line, because an agent that is refused tries again, and at some number of them the
//! refusals alone take all of the processor.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::error::{Error, Result};

/// Over two batches, so the writer is kept busy and other writes wait behind little.
const ATTACHING_AT_ONCE: usize = 512;
/// An agent waits 10 s for its welcome.
const LONGEST_WAIT: Duration = Duration::from_secs(8);

pub struct Admission {
    turns: Semaphore,
    longest_wait: Duration,
    has_refused: AtomicBool,
}

impl Default for Admission {
    fn default() -> Self {
        let turns = Semaphore::new(ATTACHING_AT_ONCE);
        Self { turns, longest_wait: LONGEST_WAIT, has_refused: AtomicBool::default() }
    }
}

impl Admission {
    pub async fn turn(&self) -> Result<SemaphorePermit<'_>> {
        let turn = tokio::time::timeout(self.longest_wait, self.turns.acquire()).await;
        turn.ok().and_then(Result::ok).ok_or_else(|| {
            self.has_refused.store(true, Ordering::Relaxed);
            Error::Overloaded
        })
    }

    /// Whether agents have been kept out since the last call. Their silence is not their fault.
    pub fn has_kept_out(&self) -> bool {
        self.has_refused.swap(false, Ordering::Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_agent_waits_for_a_turn_and_a_refusal_is_remembered_once() {
        let admission =
            Admission { longest_wait: Duration::from_millis(100), ..Admission::default() };
        let mut turns = Vec::new();
        for _ in 0..ATTACHING_AT_ONCE {
            turns.push(admission.turn().await.unwrap());
        }
        assert!(!admission.has_kept_out());
        assert!(matches!(admission.turn().await, Err(Error::Overloaded)));
        assert_eq!([admission.has_kept_out(), admission.has_kept_out()], [true, false]);

        let (waited, ()) = tokio::join!(admission.turn(), async {
            turns.pop();
        });
        assert!(waited.is_ok());
    }
}
