//! Decides which aggregator an agent tries next, and how long it waits for what.
//!
//! It does no I/O and reads no clock, so a simulation can drive it as the agent does.

use std::time::Duration;

use fastrand::Rng;

const FIRST_WAIT: Duration = Duration::from_millis(200);
/// Keeps the fleet's return within seconds of an aggregator's.
pub const LONGEST_WAIT: Duration = Duration::from_secs(3);
/// A refusal waits on a person, and each attempt makes work for the aggregator.
const LONGEST_WAIT_WHEN_REFUSED: Duration = Duration::from_secs(15);
const WELCOME_DEADLINE: Duration = Duration::from_secs(10);
const REPLY_DEADLINE: Duration = Duration::from_secs(5);
/// However short the grace is.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);
/// An attachment that ends sooner counts as a failed attempt, so that a loop of them slows down.
const STEADY_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    /// How long to wait first.
    pub after: Duration,
    /// Its place in the list of addresses.
    pub aggregator: usize,
    pub welcome_within: Duration,
}

/// How to keep an attachment up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    pub first_heartbeat: Duration,
    pub heartbeat: Duration,
    pub reply_within: Duration,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug)]
pub enum Ending {
    /// No welcome came.
    Failed,
    /// The aggregator will have none of this agent until a person steps in.
    Refused,
    /// The aggregator went away, or sent the agent elsewhere.
    Lost { held_for: Duration },
    /// The aggregator is well, and the attachment must begin again.
    Over { held_for: Duration },
    /// The agent has a new certificate to attach with.
    Renewed,
}

pub struct Reconnect {
    /// Each agent has its own, so a fleet spreads over its aggregators, and so do the agents of one
    /// that dies.
    order: Vec<usize>,
    place: usize,
    failures: usize,
    was_refused: bool,
    /// As last told.
    grace: Option<Duration>,
    rng: Rng,
}

impl Reconnect {
    /// Returns the first attempt too.
    pub fn start(aggregators: usize, mut rng: Rng) -> (Self, Attempt) {
        let mut order: Vec<_> = (0..aggregators.max(1)).collect();
        rng.shuffle(&mut order);
        let this = Self { order, place: 0, failures: 0, was_refused: false, grace: None, rng };
        let first = this.attempt(Duration::ZERO);
        (this, first)
    }

    /// An aggregator of release 0.1.0 tells no `grace`.
    pub fn welcomed(&mut self, heartbeat: Duration, grace: Option<Duration>) -> Pace {
        self.grace = grace;
        let heartbeat = heartbeat.clamp(Duration::from_millis(10), Duration::from_secs(600));
        // Agents that attached together drift apart at the first beat.
        let first_heartbeat = heartbeat.mul_f64(0.5 + self.rng.f64() / 2.0);
        Pace { first_heartbeat, heartbeat, reply_within: self.within_grace(REPLY_DEADLINE, 4) }
    }

    /// Returns the next attempt.
    pub fn ended(&mut self, ending: Ending) -> Attempt {
        let (was_steady, is_well) = match ending {
            Ending::Failed | Ending::Refused => (false, false),
            Ending::Lost { held_for } => (held_for >= STEADY_AFTER, false),
            Ending::Over { held_for } => (held_for >= STEADY_AFTER, true),
            Ending::Renewed => (true, true),
        };
        if !(was_steady && is_well) {
            self.place = (self.place + 1) % self.order.len();
        }
        let wait = if was_steady {
            (self.failures, self.was_refused) = (0, false);
            backoff(0, LONGEST_WAIT, &mut self.rng)
        } else {
            self.was_refused |= matches!(ending, Ending::Refused);
            self.wait_after_failure()
        };
        self.attempt(wait)
    }

    /// There is none until each aggregator has been tried.
    fn wait_after_failure(&mut self) -> Duration {
        self.failures += 1;
        if !self.failures.is_multiple_of(self.order.len()) {
            return Duration::ZERO;
        }
        let longest = match std::mem::take(&mut self.was_refused) {
            true => self.within_grace(LONGEST_WAIT_WHEN_REFUSED, 4),
            false => self.within_grace(LONGEST_WAIT, 8),
        };
        let earlier_rounds = u32::try_from(self.failures / self.order.len() - 1);
        backoff(earlier_rounds.unwrap_or(u32::MAX), longest, &mut self.rng)
    }

    fn attempt(&self, after: Duration) -> Attempt {
        let welcome_within = self.within_grace(WELCOME_DEADLINE, 4);
        Attempt { after, aggregator: self.order[self.place], welcome_within }
    }

    /// No one wait may use up a short grace, or the node is tainted while its agent is being patient.
    fn within_grace(&self, usual: Duration, parts: u32) -> Duration {
        self.grace.map_or(usual, |grace| (grace / parts).clamp(LEAST_PATIENCE, usual))
    }
}

/// A wait that doubles with each failure, and is spread so that a fleet does not act in step.
pub fn backoff(failures: u32, longest: Duration, rng: &mut Rng) -> Duration {
    let ceiling = (FIRST_WAIT * (1 << failures.min(10))).min(longest);
    ceiling.mul_f64(0.25 + 0.75 * rng.f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn a_fleet_spreads_and_so_do_the_agents_of_a_dead_aggregator() {
        let (mut first, mut next) = ([0; 3], [0; 3]);
        for seed in 0..3000 {
            let (mut agent, attempt) = Reconnect::start(3, Rng::with_seed(seed));
            first[attempt.aggregator] += 1;
            if attempt.aggregator == 0 {
                next[agent.ended(Ending::Lost { held_for: HOUR }).aggregator] += 1;
            }
        }
        assert!(first.iter().all(|agents| (900..1100).contains(agents)), "{first:?}");
        assert!(next[0] == 0 && next[1] > 400 && next[2] > 400, "{next:?}");
    }

    #[test]
    fn each_round_tries_every_aggregator_and_then_waits_up_to_a_limit() {
        for (ending, limit) in [(Ending::Failed, 3), (Ending::Refused, 15)] {
            let (mut agent, _) = Reconnect::start(3, Rng::with_seed(1));
            let mut longest = Duration::ZERO;
            for _ in 0..50 {
                let round = [(); 3].map(|()| agent.ended(ending));
                assert_eq!(round.iter().map(|it| 1 << it.aggregator).sum::<u8>(), 0b111);
                assert_eq!(round.map(|it| it.after.is_zero()), [true, true, false]);
                longest = longest.max(round[2].after);
            }
            assert!((limit * SECOND / 2..=limit * SECOND).contains(&longest), "{longest:?}");
        }
    }

    #[test]
    fn an_agent_stays_with_a_well_aggregator_unless_that_keeps_ending_it() {
        let (mut agent, first) = Reconnect::start(2, Rng::with_seed(1));
        assert_eq!(agent.ended(Ending::Over { held_for: HOUR }).aggregator, first.aggregator);
        assert_ne!(agent.ended(Ending::Over { held_for: SECOND }).aggregator, first.aggregator);
    }

    #[test]
    fn a_short_grace_shortens_its_patience() {
        for (grace, reply, welcome) in
            [(None, 5, 10), (Some(50), 5, 10), (Some(8), 2, 2), (Some(0), 1, 1)]
        {
            let (mut agent, _) = Reconnect::start(2, Rng::with_seed(1));
            let pace = agent.welcomed(SECOND, grace.map(Duration::from_secs));
            let found = (pace.reply_within, agent.ended(Ending::Failed).welcome_within);
            assert_eq!(found, (reply * SECOND, welcome * SECOND));
        }
    }
}
