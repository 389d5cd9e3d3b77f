//! Decides which nodes have gone silent.
//!
//! Each aggregator has a [`Tracker`]. It is told the time, what the log says of attachments, what
//! agents say, and what the other aggregators' leases say. It does no I/O and reads no clock, so a
//! simulation can drive it as the server does.
//!
//! Two rules, one for each side of a lease, keep a live node from being tainted:
//!
//! - An aggregator answers heartbeats only within a [term](Timing::lease_term) of renewing its lease.
//! - Another judges its nodes only on a reading of that lease from a term and a grace later.

mod lease;
mod roster;
mod streams;
mod timing;
mod tracker;

pub use lease::{AggregatorLease, Renewal};
pub use roster::Attached;
pub use streams::{AlreadyAttached, Dismissal, Stream};
pub use timing::{Millis, Timing};
pub use tracker::{Tracker, Verdict};

/// The name of a node, or the id of an aggregator.
pub trait Id: Clone + Ord + std::hash::Hash {}

impl<T: Clone + Ord + std::hash::Hash> Id for T {}
