//! A fleet, and what goes wrong with it when.

use fastrand::Rng;
use muster_liveness::{Millis, Timing};

/// The default, that of a very large fleet, and that of the fault runs.
const TIMINGS: [Timing; 4] = [
    Timing { heartbeat: 10_000, grace: 50_000 },
    Timing { heartbeat: 10_000, grace: 50_000 },
    Timing { heartbeat: 60_000, grace: 300_000 },
    Timing { heartbeat: 1000, grace: 8000 },
];

/// A set of nodes, a bit for each.
pub type Nodes = u16;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// It then starts again, with a new id.
    Kill,
    Freeze,
    CutOffDatabase,
    /// Bytes wait, and nothing is refused.
    CutOffAgents(Nodes),
    /// Its writer is busy with other work.
    BlockWriter,
    /// Its renewals time out, though its writer works.
    BlockLease,
    /// It turns every hello away.
    Overload,
    /// The rest strike no aggregator in particular.
    CrashPostgres,
    StallCommits,
    RestartAgents(Nodes),
    /// For good.
    SwitchOff(Nodes),
}

#[derive(Clone, Copy, Debug)]
pub struct Strike {
    pub fault: Fault,
    pub aggregator: usize,
    pub from: Millis,
    pub until: Millis,
}

#[derive(Clone, Debug)]
pub struct Schedule {
    /// For the delays, and the agents' own choices.
    pub seed: u64,
    pub timing: Timing,
    pub aggregators: usize,
    pub nodes: usize,
    /// They may overlap.
    pub strikes: Vec<Strike>,
}

impl Schedule {
    pub fn draw(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let timing = TIMINGS[rng.usize(..TIMINGS.len())];
        let aggregators = [1, 2, 2, 2, 3, 3][rng.usize(..6)];
        // Only a fleet of ten can fall into a mass silence.
        let nodes = if rng.u8(..10) == 0 { rng.usize(10..=13) } else { rng.usize(1..=4) };
        let mut strikes = Vec::<Strike>::new();
        for _ in 0..rng.usize(1..=7) {
            let grace = timing.grace;
            // Races lie where one fault begins as another begins or ends.
            let from = match strikes.last().filter(|_| rng.bool()) {
                Some(last) => [last.from, last.until][rng.usize(..2)] + rng.u64(..grace / 5),
                None => rng.u64(..2 * grace),
            };
            let length = [grace / 10, grace, 3 * grace][rng.usize(..3)];
            let (fault, aggregator) = (Fault::draw(rng), rng.usize(..aggregators));
            strikes.push(Strike { fault, aggregator, from, until: from + rng.u64(1..length) });
        }
        Self { seed: rng.u64(..), timing, aggregators, nodes, strikes }
    }
}

impl Fault {
    fn draw(rng: &mut Rng) -> Self {
        let some = [rng.u16(..) & rng.u16(..), rng.u16(..), Nodes::MAX][rng.usize(..3)];
        match rng.u8(..15) {
            0 => Self::Kill,
            1 | 2 => Self::Freeze,
            3 | 4 => Self::CutOffDatabase,
            5..=7 => Self::CutOffAgents(some),
            8 => Self::BlockWriter,
            9 => Self::BlockLease,
            10 => Self::Overload,
            11 => Self::CrashPostgres,
            12 => Self::StallCommits,
            13 => Self::RestartAgents(some),
            _ => Self::SwitchOff(some),
        }
    }
}
