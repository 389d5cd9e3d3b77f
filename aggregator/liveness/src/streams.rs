//! What agents say to this aggregator, and whether they are answered.

use crate::roster::{Entry, OWN, StreamState};
use crate::{Id, Millis, Tracker};

/// One agent's stream, from its hello on. Whoever serves the stream keeps this.
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    epoch: u64,
    heard_at: Millis,
    generation: u32,
}

/// The same machine is heard on another stream.
#[derive(Debug, PartialEq, Eq)]
pub struct AlreadyAttached;

/// Why a heartbeat ends its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dismissal {
    /// The agent should attach again.
    AttachmentOver,
    /// The agent should go elsewhere, since peers will judge the nodes that stay.
    LeaseLapsed,
}

impl<N: Id, A: Id> Tracker<N, A> {
    /// An agent asks to attach. If it is the machine that holds the node, that is a sign of life,
    /// whatever becomes of the request.
    pub fn hello(
        &mut self,
        node: &N,
        is_holder: bool,
        now: Millis,
    ) -> Result<Stream, AlreadyAttached> {
        if let Some(entry) = self.roster.get(node).filter(|_| is_holder) {
            self.roster.put(node, Entry { silent_since: entry.silent_since.max(now), ..entry });
            let silence = Millis::from((now as u32).wrapping_sub(entry.heard_at));
            if entry.stream == StreamState::Open && silence < self.timing.heartbeat * 3 / 2 {
                return Err(AlreadyAttached);
            }
        }
        Ok(Stream { epoch: 0, heard_at: now, generation: self.generation })
    }

    /// The node's epoch, if its stream was here and has closed. Another machine may then take over.
    pub fn closed_epoch(&self, node: &N) -> Option<u64> {
        let entry = self.roster.get(node)?;
        (entry.stream == StreamState::Closed).then_some(entry.epoch)
    }

    /// An agent was turned away or kept waiting, through no fault of its own. There may be more
    /// that never got this far, so every node gets fresh grace, on every aggregator.
    pub fn kept_out(&mut self, now: Millis) {
        self.refusals += 1;
        self.give_fresh_grace(now);
    }

    /// The attachment is committed, and has been observed.
    pub fn welcome(&mut self, node: &N, stream: &mut Stream, epoch: u64, now: Millis) {
        stream.epoch = epoch;
        if let Some(entry) = self.entry_of(node, stream) {
            // The hello may be an old one, whose agent has gone elsewhere. So this lowers nothing.
            self.hear(node, entry, entry.silent_since.max(now), now);
        }
    }

    pub fn heartbeat(
        &mut self,
        node: &N,
        stream: &mut Stream,
        now: Millis,
    ) -> Result<(), Dismissal> {
        let entry = self.entry_of(node, stream).ok_or(Dismissal::AttachmentOver)?;
        self.hear(node, entry, now, now);
        let may_be_judged = stream.heard_at + self.timing.grace < self.lease.resumed_at;
        if may_be_judged || stream.generation != self.generation {
            return Err(Dismissal::AttachmentOver);
        }
        if !self.lease.is_held(self.timing, now) {
            return Err(Dismissal::LeaseLapsed);
        }
        stream.heard_at = now;
        Ok(())
    }

    pub fn closed(&mut self, node: &N, stream: &Stream) {
        if let Some(entry) = self.entry_of(node, stream) {
            self.roster.put(node, Entry { stream: StreamState::Closed, ..entry });
        }
    }

    fn entry_of(&self, node: &N, stream: &Stream) -> Option<Entry> {
        self.roster.get(node).filter(|entry| {
            (entry.holder, entry.epoch) == (OWN, stream.epoch)
                && entry.stream != StreamState::Dismissed
                && !entry.is_spared
        })
    }

    fn hear(&mut self, node: &N, entry: Entry, silent_since: Millis, now: Millis) {
        let (stream, heard_at) = (StreamState::Open, now as u32);
        self.roster.put(node, Entry { silent_since, heard_at, stream, ..entry });
    }
}
