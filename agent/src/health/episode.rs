//! Tells a fault that happens again from one that merely stands, in few writes.

use std::time::{Duration, Instant};

/// A fault that goes on and on begins a new episode this often, after the first few.
const PERIOD: Duration = Duration::from_secs(600);
const FREE_EPISODES: u32 = 3;

pub struct Episode {
    pub number: u64,
    last_mark: u64,
    /// When it will have earned all the episodes that it has had.
    paid_at: Instant,
}

impl Episode {
    pub fn new(mark: u64, now: Instant) -> Self {
        Self { number: mark, last_mark: mark, paid_at: now }
    }

    /// `mark` differs for each occurrence. Returns whether this one begins an episode.
    pub fn observe(&mut self, mark: u64, now: Instant) -> bool {
        let is_new = std::mem::replace(&mut self.last_mark, mark) != mark;
        let begins = is_new && self.paid_at <= now + PERIOD * (FREE_EPISODES - 1);
        if begins {
            (self.number, self.paid_at) = (mark, self.paid_at.max(now) + PERIOD);
        }
        begins
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_storm_has_few_episodes_and_a_later_fault_has_its_own() {
        let start = Instant::now();
        let mut episode = Episode::new(0, start);
        let at = |seconds| start + Duration::from_secs(seconds);
        let begun = (1..500).filter(|second| episode.observe(*second, at(*second)));
        assert_eq!(begun.collect::<Vec<_>>(), [1, 2, 3]);
        assert!(!episode.observe(499, at(5000)), "nothing has happened since");
        assert!(episode.observe(500, at(5000)) && episode.number == 500);
    }
}
