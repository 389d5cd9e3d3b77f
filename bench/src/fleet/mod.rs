//! Simulated machines, and agents that report them through the real protocol.

mod agent;
mod machines;

pub use agent::{Agent, Event, Observer};
pub use machines::{Catalog, Encoded, Machine};
