//! Decides whose grace has run out. It is given the time, and only ever a monotonic one.

use std::time::{Duration, Instant};

use muster_model::{ArcStr, Name};
use rustc_hash::FxHashMap;

use crate::state::Attachment;
use crate::store::PeerLease;

/// When more of a fleet than this is silent, the fault is likelier in the network than the nodes.
const MASS_SILENCE_PERCENT: usize = 55;
const SMALLEST_GUARDED_FLEET: usize = 10;

pub struct Judge {
    own_id: ArcStr,
    heartbeat: Duration,
    grace: Duration,
    /// No silence before this counts: the aggregator was not there to hear.
    listening_since: Instant,
    last_ruling: Instant,
    in_mass_silence: bool,
    peers: FxHashMap<ArcStr, Peer>,
    /// Attachments to this aggregator that it has no stream for, as when a commit went
    /// unacknowledged, and when each was noticed.
    unheard: FxHashMap<u64, Instant>,
}

#[derive(Clone, Copy)]
struct Peer {
    renewals: i64,
    lapses_at: Instant,
}

#[derive(Default)]
pub struct Ruling {
    /// Nodes to mark as unreachable, with the epoch that was judged.
    pub expired: Vec<(Name, u64)>,
    pub own_silent_nodes: usize,
    pub mass_silence: bool,
}

impl Judge {
    pub fn new(own_id: ArcStr, heartbeat: Duration, grace: Duration, now: Instant) -> Self {
        Self {
            own_id,
            heartbeat,
            grace,
            listening_since: now,
            last_ruling: now,
            in_mass_silence: false,
            peers: FxHashMap::default(),
            unheard: FxHashMap::default(),
        }
    }

    pub fn give_fresh_grace(&mut self, now: Instant) {
        self.listening_since = now;
    }

    pub fn open(&mut self, now: Instant, leases: &[PeerLease]) -> Hearing<'_> {
        let was_frozen = now - std::mem::replace(&mut self.last_ruling, now) > self.grace / 3;
        if was_frozen {
            self.give_fresh_grace(now);
        }
        let (known_peers, known_unheard) =
            (std::mem::take(&mut self.peers), std::mem::take(&mut self.unheard));
        let silent = self.note_leases(now, leases, &known_peers);
        let (ruling, fleet) = (Ruling::default(), 0);
        Hearing { judge: self, now, known_peers, known_unheard, fleet, silent, ruling }
    }

    /// Returns how many silent nodes the living peers report.
    fn note_leases(
        &mut self,
        now: Instant,
        leases: &[PeerLease],
        known: &FxHashMap<ArcStr, Peer>,
    ) -> usize {
        let mut silent = 0;
        for lease in leases {
            let unchanged = known.get(&lease.aggregator).filter(|p| p.renewals == lease.renewals);
            let renewed = Peer { renewals: lease.renewals, lapses_at: now + 2 * self.heartbeat };
            let peer = *unchanged.unwrap_or(&renewed);
            if peer.lapses_at > now {
                silent += lease.silent_nodes;
            }
            self.peers.insert(lease.aggregator.clone(), peer);
        }
        silent
    }
}

/// One pass over the ready nodes.
pub struct Hearing<'a> {
    judge: &'a mut Judge,
    now: Instant,
    known_peers: FxHashMap<ArcStr, Peer>,
    known_unheard: FxHashMap<u64, Instant>,
    fleet: usize,
    silent: usize,
    ruling: Ruling,
}

impl Hearing<'_> {
    /// A peer's node is judged only once that peer's lease has lapsed.
    pub fn weigh(
        &mut self,
        name: &Name,
        Attachment { aggregator, epoch, .. }: &Attachment,
        last_heard: impl FnOnce() -> Option<Instant>,
    ) {
        let (judge, now) = (&mut *self.judge, self.now);
        let is_own = *aggregator == judge.own_id;
        let silent_since = if is_own {
            last_heard().unwrap_or_else(|| {
                let noticed = *self.known_unheard.get(epoch).unwrap_or(&now);
                *judge.unheard.entry(*epoch).or_insert(noticed)
            })
        } else {
            let gone = Peer { renewals: -1, lapses_at: now };
            let peer = *self.known_peers.get(aggregator).unwrap_or(&gone);
            judge.peers.entry(aggregator.clone()).or_insert(peer).lapses_at
        };
        let silence = now.saturating_duration_since(silent_since.max(judge.listening_since));
        // Heartbeats are staggered, so nodes that fell silent together are counted well before the
        // first of them expires.
        let is_silent = silence > judge.grace / 2;
        self.fleet += 1;
        self.silent += usize::from(is_silent);
        self.ruling.own_silent_nodes += usize::from(is_silent && is_own);
        if silence > judge.grace {
            self.ruling.expired.push((name.clone(), *epoch));
        }
    }

    pub fn close(self) -> Ruling {
        let Self { judge, now, fleet, silent, mut ruling, .. } = self;
        ruling.mass_silence =
            fleet >= SMALLEST_GUARDED_FLEET && silent * 100 > fleet * MASS_SILENCE_PERCENT;
        let was_mass_silence = std::mem::replace(&mut judge.in_mass_silence, ruling.mass_silence);
        if ruling.mass_silence || was_mass_silence {
            ruling.expired.clear();
        }
        if was_mass_silence && !ruling.mass_silence {
            // The first nodes to return must not condemn those a moment behind them.
            judge.give_fresh_grace(now);
        }
        ruling
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Court {
        judge: Judge,
        start: Instant,
        fleet: Vec<(Name, Attachment)>,
    }

    impl Court {
        fn new(nodes: u64, aggregator: &str) -> Self {
            let (start, second) = (Instant::now(), Duration::from_secs(1));
            let node = |epoch| {
                let attachment =
                    Attachment { aggregator: aggregator.into(), epoch, ..Default::default() };
                (format!("n{epoch}").parse().unwrap(), attachment)
            };
            let judge = Judge::new("me".into(), 10 * second, 50 * second, start);
            Self { judge, start, fleet: (0..nodes).map(node).collect() }
        }

        /// Rules at each of `seconds`, with the first `silent` nodes never heard after the start.
        /// Returns the first second at which any node expired, and how many did.
        fn first_expiry(
            &mut self,
            seconds: impl IntoIterator<Item = u64>,
            silent: u64,
            peer_renews_until: u64,
        ) -> Option<(u64, usize)> {
            seconds.into_iter().find_map(|second| {
                let now = self.start + Duration::from_secs(second);
                let renewals = second.min(peer_renews_until) as i64;
                let leases = [PeerLease { aggregator: "peer".into(), renewals, silent_nodes: 0 }];
                let mut hearing = self.judge.open(now, &leases);
                for (name, attachment) in &self.fleet {
                    let last_heard = if attachment.epoch < silent { self.start } else { now };
                    hearing.weigh(name, attachment, || Some(last_heard));
                }
                let expired = hearing.close().expired.len();
                (expired > 0).then_some((second, expired))
            })
        }
    }

    #[test]
    fn a_minority_expires_after_its_grace() {
        assert_eq!(Court::new(20, "me").first_expiry(0..200, 11, 200), Some((51, 11)));
    }

    #[test]
    fn mass_silence_taints_nobody_and_ends_with_fresh_grace() {
        let mut court = Court::new(20, "me");
        assert_eq!(court.first_expiry(0..200, 12, 400), None);
        assert_eq!(court.first_expiry(200..400, 3, 400), Some((251, 3)));
    }

    #[test]
    fn a_small_fleet_has_no_guard() {
        assert_eq!(Court::new(9, "me").first_expiry(0..200, 9, 200), Some((51, 9)));
    }

    #[test]
    fn a_frozen_aggregator_gives_fresh_grace() {
        let seconds = (0..5).chain(100..200);
        assert_eq!(Court::new(3, "me").first_expiry(seconds, 3, 200), Some((151, 3)));
    }

    #[test]
    fn a_peers_nodes_are_judged_only_once_its_lease_lapses() {
        assert_eq!(Court::new(3, "peer").first_expiry(0..300, 3, 100), Some((171, 3)));
        assert_eq!(Court::new(3, "gone").first_expiry(0..300, 3, 300), Some((51, 3)));
    }
}
