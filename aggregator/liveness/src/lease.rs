//! Aggregators' leases, by which each knows that the others still hear their nodes.

use crate::{Millis, Timing};

/// What an aggregator says of itself in the database.
#[derive(Clone, Debug, Default)]
pub struct AggregatorLease<A> {
    pub aggregator: A,
    /// Peers watch this change instead of comparing clocks.
    pub renewals: u64,
    pub silent_nodes: usize,
    /// Rises whenever it keeps an agent out.
    pub refusals: u64,
}

/// One renewal of the own lease, and what was read with it.
pub struct Renewal<'a, A> {
    /// When it was sent. What it read is no older than this.
    pub started: Millis,
    /// The end of the log.
    pub head: u64,
    pub peers: &'a [AggregatorLease<A>],
}

/// Whether this aggregator may answer heartbeats.
pub(crate) struct OwnLease {
    /// The start of the last renewal.
    pub read_at: Millis,
    /// When it last came back from a gap in which peers may have judged its nodes.
    pub resumed_at: Millis,
    held_from: Option<Millis>,
    /// A renewal counts only once the log has been read as far as it saw. An aggregator that lags
    /// would otherwise go on answering a stream whose attachment has been replaced.
    unconfirmed: Option<(Millis, u64)>,
    revision: u64,
}

impl OwnLease {
    pub fn new(now: Millis) -> Self {
        Self { read_at: now, resumed_at: 0, held_from: None, unconfirmed: None, revision: 0 }
    }

    pub fn is_held(&self, timing: Timing, now: Millis) -> bool {
        self.held_from.is_some_and(|from| now <= from + timing.lease_term())
    }

    pub fn renewed(&mut self, started: Millis, head: u64, timing: Timing, now: Millis) {
        if now > self.read_at + timing.grace {
            self.resumed_at = now;
        }
        self.read_at = started;
        // An older one is kept, or a busy log would never be caught up with.
        if head <= self.revision || self.unconfirmed.is_none() {
            self.unconfirmed = Some((started, head));
        }
        self.reached(self.revision);
    }

    pub fn reached(&mut self, revision: u64) {
        self.revision = revision;
        if let Some((started, _)) = self.unconfirmed.take_if(|(_, head)| *head <= revision) {
            self.held_from = Some(started);
        }
    }
}

/// What has been seen of another aggregator's lease.
pub(crate) struct PeerLease {
    /// When it was last seen to change, or else when the aggregator was first heard of.
    pub renewed_at: Millis,
    pub silent_nodes: usize,
    /// Whether the last reading had it.
    pub is_listed: bool,
    renewals: Option<u64>,
    refusals: u64,
}

impl PeerLease {
    pub fn new(now: Millis) -> Self {
        Self { renewed_at: now, silent_nodes: 0, is_listed: false, renewals: None, refusals: 0 }
    }

    /// Returns whether the peer has kept agents out since the last reading.
    pub fn update<A>(&mut self, lease: &AggregatorLease<A>, now: Millis) -> bool {
        if self.renewals.replace(lease.renewals) != Some(lease.renewals) {
            self.renewed_at = now;
        }
        (self.silent_nodes, self.is_listed) = (lease.silent_nodes, true);
        std::mem::replace(&mut self.refusals, lease.refusals) != lease.refusals
    }
}
