//! Simulated machines, and agents that report them through the real protocol.

mod agent;

pub use agent::{Agent, Event, Observer};
pub use muster_simulated::{Catalog, Encoded, Machine};
