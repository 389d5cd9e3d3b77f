//! Paces a storm of attaching agents.
//!
//! They wait in line, because an agent that is refused tries again, and at some number of them the
//! refusals alone take all of the processor.

use std::time::Duration;

use muster_fleet::error::{Error, Result};
use tokio::sync::{Semaphore, SemaphorePermit};

/// Over two batches, so the writer is kept busy and other writes wait behind little.
const ATTACHING_AT_ONCE: usize = 1024;
/// Waiting costs little more memory than being attached.
const WAITING_AT_ONCE: usize = 200_000;

pub struct Admission {
    turns: Semaphore,
    places_in_line: Semaphore,
}

impl Default for Admission {
    fn default() -> Self {
        let [turns, places_in_line] = [ATTACHING_AT_ONCE, WAITING_AT_ONCE].map(Semaphore::new);
        Self { turns, places_in_line }
    }
}

impl Admission {
    pub fn has_a_line(&self) -> bool {
        self.turns.available_permits() == 0
    }

    pub async fn turn(&self, longest_wait: Duration) -> Result<SemaphorePermit<'_>> {
        let _place = self.places_in_line.try_acquire().map_err(|_| Error::Overloaded)?;
        let turn = tokio::time::timeout(longest_wait, self.turns.acquire()).await;
        turn.ok().and_then(Result::ok).ok_or(Error::Overloaded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_agent_waits_for_a_turn_but_not_for_ever() {
        let (admission, wait) = (Admission::default(), Duration::from_millis(100));
        let mut turns = Vec::new();
        for _ in 0..ATTACHING_AT_ONCE {
            turns.push(admission.turn(wait).await.unwrap());
        }
        assert!(matches!(admission.turn(wait).await, Err(Error::Overloaded)));

        let (waited, ()) = tokio::join!(admission.turn(wait), async {
            turns.pop();
        });
        assert!(waited.is_ok());
    }
}
