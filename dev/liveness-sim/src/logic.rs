//! What the simulation asks of an aggregator's liveness, so that it can run two releases of it.

use muster_liveness::{
    AlreadyAttached, Attached, Dismissal, Millis, Renewal, Stream, Timing, Tracker, Verdict,
};

pub type Node = usize;
/// New at each start of an aggregator.
pub type Process = usize;

pub trait Logic {
    type Stream: Copy;
    /// Whether one loop renews the lease and commits verdicts, whatever state the writer is in.
    const HAS_ONE_LOOP: bool;

    fn start(id: Process, timing: Timing, now: Millis) -> Self;
    fn observe(&mut self, node: Node, attached: Option<Attached<&Process>>, now: Millis);
    fn reached(&mut self, revision: u64);

    /// Silent nodes and refusals.
    fn lease(&self) -> (usize, u64);
    fn renewed(&mut self, renewal: Renewal<'_, Process>, is_stale: bool, now: Millis);
    fn renewal_failed(&mut self, now: Millis);
    fn overdue(&mut self, now: Millis) -> Vec<(Node, u64)>;
    fn confirm(&mut self, node: Node, epoch: u64, now: Millis) -> Option<Verdict>;

    fn hello(&mut self, node: Node, now: Millis) -> Result<Self::Stream, AlreadyAttached>;
    fn overloaded(&mut self, now: Millis);
    /// An attachment failed or was slow.
    fn kept_out(&mut self, now: Millis);
    fn welcome(&mut self, node: Node, stream: &mut Self::Stream, epoch: u64, now: Millis);
    fn beat(&mut self, node: Node, stream: &mut Self::Stream, now: Millis)
    -> Result<(), Dismissal>;
    fn closed(&mut self, node: Node, stream: &Self::Stream);
}

/// The tracker that the aggregator runs.
pub struct Current(Tracker<Node, Process>);

impl Logic for Current {
    type Stream = Stream;
    const HAS_ONE_LOOP: bool = false;

    fn start(id: Process, timing: Timing, now: Millis) -> Self {
        Self(Tracker::new(id, timing, now))
    }

    fn observe(&mut self, node: Node, attached: Option<Attached<&Process>>, now: Millis) {
        self.0.observe(&node, attached, now);
    }

    fn reached(&mut self, revision: u64) {
        self.0.reached(revision);
    }

    fn lease(&self) -> (usize, u64) {
        (self.0.silent_nodes(), self.0.refusals())
    }

    fn renewed(&mut self, renewal: Renewal<'_, Process>, _: bool, now: Millis) {
        self.0.renewed(renewal, now);
    }

    fn renewal_failed(&mut self, now: Millis) {
        self.0.renewal_failed(now);
    }

    fn overdue(&mut self, now: Millis) -> Vec<(Node, u64)> {
        self.0.overdue(usize::MAX, now)
    }

    fn confirm(&mut self, node: Node, epoch: u64, now: Millis) -> Option<Verdict> {
        self.0.confirm(&node, epoch, now)
    }

    fn hello(&mut self, node: Node, now: Millis) -> Result<Stream, AlreadyAttached> {
        self.0.hello(&node, true, now)
    }

    fn overloaded(&mut self, now: Millis) {
        self.0.kept_out(now);
    }

    fn kept_out(&mut self, now: Millis) {
        self.0.kept_out(now);
    }

    fn welcome(&mut self, node: Node, stream: &mut Stream, epoch: u64, now: Millis) {
        self.0.welcome(&node, stream, epoch, now);
    }

    fn beat(&mut self, node: Node, stream: &mut Stream, now: Millis) -> Result<(), Dismissal> {
        self.0.heartbeat(&node, stream, now)
    }

    fn closed(&mut self, node: Node, stream: &Stream) {
        self.0.closed(&node, stream);
    }
}
