//! Changes that the aggregator makes of its own accord.

pub mod cards;
pub mod drift;
pub mod holds;
pub mod janitor;
pub mod leases;
pub mod promises;
pub mod rollout;
