//! Runs the aggregators' liveness and the agents' reconnection through seeded faults, on virtual time.
//!
//! Those two state machines are the product's own. The network, the writer and Postgres are models.
//! A seed fixes everything, so a failure can be run again.

mod agent;
mod aggregator;
mod logic;
mod promises;
mod release_0_1;
mod schedule;
mod world;
mod writer;

pub use logic::{Current, Logic};
pub use promises::{Broken, Totals};
pub use release_0_1::Release01;
pub use schedule::{Fault, Schedule, Strike};

/// Runs one schedule and adds it to `totals`. With `trace`, prints each event.
pub fn run<L: Logic>(schedule: &Schedule, totals: &mut Totals, trace: bool) -> Result<(), Broken> {
    world::World::<L>::new(schedule, totals).run(trace)
}
