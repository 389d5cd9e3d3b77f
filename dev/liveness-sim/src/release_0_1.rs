//! A model of liveness as release 0.1.0 had it, which shows that the simulation can find a false
//! taint. It has that release's rules for streams, leases and grace, and no mass silence.

use std::collections::BTreeMap;

use muster_liveness::{AlreadyAttached, Attached, Dismissal, Millis, Renewal, Timing, Verdict};

use crate::logic::{Logic, Node, Process};

pub struct Release01 {
    id: Process,
    timing: Timing,
    listening_since: Millis,
    last_pass: Millis,
    renewed_at: Millis,
    has_refused: bool,
    attachments: BTreeMap<Node, (Process, u64)>,
    /// By epoch: when it was last heard or first missed, and whether it is open.
    streams: BTreeMap<u64, (Millis, bool)>,
    /// Renewals, and when the lease lapses.
    peers: BTreeMap<Process, (Option<u64>, Millis)>,
}

impl Logic for Release01 {
    type Stream = u64;
    const HAS_ONE_LOOP: bool = true;

    fn start(id: Process, timing: Timing, now: Millis) -> Self {
        let (attachments, streams, peers) = Default::default();
        let [listening_since, last_pass, renewed_at] = [now; 3];
        let has_refused = false;
        Self {
            id,
            timing,
            listening_since,
            last_pass,
            renewed_at,
            has_refused,
            attachments,
            streams,
            peers,
        }
    }

    fn observe(&mut self, node: Node, attached: Option<Attached<&Process>>, _: Millis) {
        match attached {
            Some(it) => self.attachments.insert(node, (*it.aggregator, it.epoch)),
            None => self.attachments.remove(&node),
        };
    }

    fn reached(&mut self, _: u64) {}

    fn lease(&self) -> (usize, u64) {
        (0, 0)
    }

    fn renewed(&mut self, renewal: Renewal<'_, Process>, is_stale: bool, now: Millis) {
        let was_frozen = now - std::mem::replace(&mut self.last_pass, now) > self.timing.grace / 3;
        if std::mem::take(&mut self.has_refused) || is_stale || was_frozen {
            self.listening_since = now;
        }
        if !is_stale {
            self.renewed_at = now;
        }
        for lease in renewal.peers {
            let peer = self.peers.entry(lease.aggregator).or_default();
            if peer.0 != Some(lease.renewals) {
                *peer = (Some(lease.renewals), now + 2 * self.timing.heartbeat);
            }
        }
    }

    fn renewal_failed(&mut self, now: Millis) {
        self.listening_since = now;
    }

    fn overdue(&mut self, now: Millis) -> Vec<(Node, u64)> {
        let mut overdue = Vec::new();
        for (&node, &(aggregator, epoch)) in &self.attachments {
            let silent_since = match aggregator == self.id {
                true => self.streams.entry(epoch).or_insert((now, false)).0,
                // However young the attachment is.
                false => self.peers.entry(aggregator).or_insert((None, now)).1,
            };
            if now > silent_since.max(self.listening_since) + self.timing.grace {
                overdue.push((node, epoch));
            }
        }
        overdue
    }

    fn confirm(&mut self, _: Node, _: u64, _: Millis) -> Option<Verdict> {
        Some(Verdict::Taint)
    }

    fn hello(&mut self, node: Node, now: Millis) -> Result<u64, AlreadyAttached> {
        match self.attachments.get(&node).and_then(|(_, epoch)| self.streams.get(epoch)) {
            Some((heard, true)) if now - heard < self.timing.heartbeat * 3 / 2 => {
                Err(AlreadyAttached)
            }
            _ => Ok(0),
        }
    }

    fn overloaded(&mut self, _: Millis) {
        self.has_refused = true;
    }

    fn kept_out(&mut self, _: Millis) {}

    fn welcome(&mut self, _: Node, stream: &mut u64, epoch: u64, now: Millis) {
        *stream = epoch;
        self.streams.insert(epoch, (now, true));
    }

    fn beat(&mut self, node: Node, stream: &mut u64, now: Millis) -> Result<(), Dismissal> {
        let is_late = |(heard, _): &(Millis, bool)| now - heard > self.timing.grace;
        if self.attachments.get(&node) != Some(&(self.id, *stream))
            || self.streams.get(stream).is_some_and(is_late)
        {
            return Err(Dismissal::AttachmentOver);
        }
        if now - self.renewed_at > self.timing.grace / 2 {
            return Err(Dismissal::LeaseLapsed);
        }
        self.streams.insert(*stream, (now, true));
        Ok(())
    }

    fn closed(&mut self, _: Node, stream: &u64) {
        self.streams.entry(*stream).and_modify(|(_, is_open)| *is_open = false);
    }
}
