//! Follows the log and the leases, and says whose grace has run out.

use crate::lease::OwnLease;
use crate::roster::{Entry, OWN, Roster, StreamState};
use crate::{Attached, Id, Millis, Renewal, Timing};

/// When more of a fleet than this is silent, the fault is likelier in the network than the nodes.
const MASS_SILENCE_PERCENT: usize = 55;
const SMALLEST_GUARDED_FLEET: usize = 10;

/// What becomes of a node that has been silent past its grace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Taint,
    /// It is unreachable with most of the fleet, which earns no taint.
    Spare,
}

/// One aggregator's knowledge of who is alive. `N` names a node, and `A` an aggregator.
///
/// The times that it is given must never go back.
pub struct Tracker<N, A> {
    pub(crate) timing: Timing,
    pub(crate) roster: Roster<N, A>,
    pub(crate) lease: OwnLease,
    /// Rises when what agents were told in their welcome no longer holds.
    pub(crate) generation: u32,
    pub(crate) refusals: u64,
    /// No silence before this counts: agents may have had nobody to talk to.
    listening_since: Millis,
    own_silent_nodes: usize,
    in_mass_silence: bool,
}

impl<N: Id, A: Id> Tracker<N, A> {
    pub fn new(own_id: A, timing: Timing, now: Millis) -> Self {
        Self {
            timing,
            roster: Roster::new(own_id),
            lease: OwnLease::new(now),
            generation: 0,
            refusals: 0,
            listening_since: now,
            own_silent_nodes: 0,
            in_mass_silence: false,
        }
    }

    pub fn timing(&self) -> Timing {
        self.timing
    }

    pub fn in_mass_silence(&self) -> bool {
        self.in_mass_silence
    }

    /// For the own lease: its nodes that have been silent for half their grace and have no taint.
    pub fn silent_nodes(&self) -> usize {
        self.own_silent_nodes
    }

    /// For the own lease.
    pub fn refusals(&self) -> u64 {
        self.refusals
    }

    pub fn set_timing(&mut self, timing: Timing, now: Millis) {
        if timing != self.timing {
            // Agents learn of a new heartbeat only at their next one.
            self.give_fresh_grace(now + self.timing.heartbeat.saturating_sub(timing.heartbeat));
            self.generation += u32::from(timing.heartbeat != self.timing.heartbeat);
            self.timing = timing;
        }
    }

    /// Takes in a state that does not follow from the last one. Every agent must attach again.
    pub fn load<'a>(&mut self, nodes: impl Iterator<Item = (N, Attached<&'a A>)>, now: Millis)
    where
        A: 'a,
    {
        self.roster.load(nodes, now);
        self.generation += 1;
        self.give_fresh_grace(now);
    }

    /// Takes in a committed change to a node or its attachment. `None` needs no watching.
    pub fn observe(&mut self, node: &N, attached: Option<Attached<&A>>, now: Millis) {
        let Some(Attached { aggregator, epoch, is_spared }) = attached else {
            return self.roster.remove(node);
        };
        let holder = self.roster.holder(aggregator, now);
        let stream = StreamState::Absent;
        let new = Entry { epoch, silent_since: now, heard_at: 0, holder, stream, is_spared };
        let entry = match self.roster.get(node) {
            None => new,
            Some(old) if old.epoch != epoch => {
                // A peer may answer the replaced stream for one more term before it learns of this.
                let overlap = if old.holder == OWN { 0 } else { self.timing.lease_term() };
                Entry { silent_since: old.silent_since.max(now + overlap), ..new }
            }
            Some(old) if old.is_spared == is_spared => return,
            Some(old) if is_spared => Entry { is_spared, ..old },
            Some(_) => new,
        };
        self.roster.put(node, entry);
    }

    /// Every change up to `revision` has been observed.
    pub fn reached(&mut self, revision: u64) {
        self.lease.reached(revision);
    }

    pub fn renewal_failed(&mut self, now: Millis) {
        self.give_fresh_grace(now);
    }

    pub fn renewed(&mut self, Renewal { started, head, peers }: Renewal<'_, A>, now: Millis) {
        let mut deserves_grace = !self.is_listening(now);
        self.lease.renewed(started, head, self.timing, now);
        // One that lags behind the log cannot tell a silent node from one that has moved.
        deserves_grace |= !self.lease.is_held(self.timing, now);
        for holder in &mut self.roster.holders {
            holder.lease.is_listed &= peers.iter().any(|peer| peer.aggregator == holder.id);
        }
        for peer in peers {
            let place = usize::from(self.roster.holder(&peer.aggregator, now));
            deserves_grace |= self.roster.holders[place].lease.update(peer, now);
        }
        if deserves_grace {
            self.give_fresh_grace(now);
        }
        self.count_the_silent(now);
    }

    /// Up to `limit` nodes that are due for a verdict, with their epochs.
    pub fn overdue(&self, limit: usize, now: Millis) -> Vec<(N, u64)> {
        let mut overdue = Vec::new();
        for (place, holder) in self.roster.holders.iter().enumerate() {
            let Some(cutoff) = self.verdict_cutoff(place, now) else { continue };
            let spared = Some(&holder.spared).filter(|_| !self.in_mass_silence);
            for queue in [&holder.ready].into_iter().chain(spared) {
                let due = queue.iter().take_while(|(since, _)| *since < cutoff);
                let with_epoch =
                    |(_, node): &(_, N)| Some((node.clone(), self.roster.get(node)?.epoch));
                overdue.extend(due.take(limit - overdue.len()).filter_map(with_epoch));
            }
        }
        overdue
    }

    /// The verdict on an overdue node, in the light of all that has been heard since. It is asked
    /// for at the last moment before the commit, and ends the node's stream.
    pub fn confirm(&mut self, node: &N, epoch: u64, now: Millis) -> Option<Verdict> {
        let entry = self.roster.get(node).filter(|entry| entry.epoch == epoch)?;
        if entry.silent_since >= self.verdict_cutoff(entry.holder.into(), now)? {
            return None;
        }
        self.roster.put(node, Entry { stream: StreamState::Dismissed, ..entry });
        Some(if self.in_mass_silence { Verdict::Spare } else { Verdict::Taint })
    }

    pub(crate) fn give_fresh_grace(&mut self, from: Millis) {
        self.listening_since = self.listening_since.max(from);
    }

    fn is_listening(&self, now: Millis) -> bool {
        now <= self.lease.read_at + self.timing.longest_gap()
    }

    /// When a holder's lease runs out. This aggregator needs none to know whom it hears.
    fn lapses_at(&self, place: usize) -> Millis {
        match place == usize::from(OWN) {
            true => 0,
            false => self.roster.holders[place].lease.renewed_at + self.timing.lease_term(),
        }
    }

    /// Those of a holder's nodes whose silence began before the returned time have been silent for
    /// `length`. It is measured up to the last reading of the leases, since nothing later is known.
    fn cutoff(&self, place: usize, length: Millis) -> Option<Millis> {
        let cutoff = self.lease.read_at.checked_sub(length)?;
        (self.listening_since.max(self.lapses_at(place)) < cutoff).then_some(cutoff)
    }

    fn verdict_cutoff(&self, place: usize, now: Millis) -> Option<Millis> {
        self.cutoff(place, self.timing.grace).filter(|_| self.is_listening(now))
    }

    fn count_the_silent(&mut self, now: Millis) {
        let mut silent = 0;
        for (place, holder) in self.roster.holders.iter().enumerate() {
            // Heartbeats are staggered, so nodes that fell silent together are counted well before
            // the first of them is overdue.
            let late = self.cutoff(place, self.timing.grace / 2).map_or(0, |cutoff| {
                holder.ready.iter().take_while(|(since, _)| *since < cutoff).count()
            });
            let seen = late + holder.spared.len();
            let reported = if self.lapses_at(place) > now { holder.lease.silent_nodes } else { 0 };
            silent += seen.max(reported);
            if place == usize::from(OWN) {
                self.own_silent_nodes = seen;
            }
        }
        let fleet = self.roster.len();
        let is_mass =
            fleet >= SMALLEST_GUARDED_FLEET && silent * 100 > fleet * MASS_SILENCE_PERCENT;
        if std::mem::replace(&mut self.in_mass_silence, is_mass) && !is_mass {
            // The first nodes to return must not condemn those a moment behind them.
            self.give_fresh_grace(now);
        }
    }
}
