//! The fleet's heartbeat and grace, and every length of time that follows from them.

use std::ops::RangeInclusive;

/// A length of time, or a reading of a monotonic clock.
pub type Millis = u64;

/// So that a busy moment does not end every stream where the grace is short.
const SHORTEST_LEASE_TERM: Millis = 2000;
/// An agent waits a quarter of the grace for its welcome, within these bounds.
const AGENTS_PATIENCE: [Millis; 2] = [1000, 10_000];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    pub heartbeat: Millis,
    pub grace: Millis,
}

impl Timing {
    /// How long a renewal lets an aggregator answer heartbeats.
    pub fn lease_term(self) -> Millis {
        (self.grace / 2).max(SHORTEST_LEASE_TERM)
    }

    /// The pause between two renewals is drawn from this.
    pub fn renewal_pause(self) -> RangeInclusive<Millis> {
        self.heartbeat.div_ceil(6)..=self.heartbeat.div_ceil(4)
    }

    /// An agent that waits this long for its welcome is being kept out.
    pub fn slow_welcome(self) -> Millis {
        self.agents_patience() / 2
    }

    /// An agent that has waited this long for its turn would hang up before its welcome.
    pub fn longest_queue(self) -> Millis {
        self.agents_patience() * 4 / 5
    }

    fn agents_patience(self) -> Millis {
        (self.grace / 4).clamp(AGENTS_PATIENCE[0], AGENTS_PATIENCE[1])
    }

    /// An aggregator that reads no lease for longer than this was frozen or cut off.
    pub(crate) fn longest_gap(self) -> Millis {
        self.grace / 3
    }
}
