//! Holds back the changes of a flapping link, and of no other.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use muster_proto::v1::NetworkInterface;

/// A link that changes `changes` times `within` a period is held until it has been `quiet`.
struct Limit {
    changes: usize,
    within: Duration,
    quiet: Duration,
}

const BURST: Limit =
    Limit { changes: 5, within: Duration::from_secs(3), quiet: Duration::from_secs(2) };
const CHRONIC: Limit =
    Limit { changes: 120, within: Duration::from_secs(600), quiet: Duration::from_secs(30) };
/// A link that never settles is still reported this often.
const LONGEST_HOLD: Duration = Duration::from_secs(60);

/// The part of an interface that flaps.
#[derive(Clone, PartialEq)]
struct LinkState {
    operstate: String,
    speed_mbps: Option<u32>,
    speed_unknown: bool,
    duplex: String,
}

impl LinkState {
    fn of(interface: &NetworkInterface) -> Self {
        let NetworkInterface { operstate, speed_mbps, speed_unknown, duplex, .. } =
            interface.clone();
        Self { operstate, speed_mbps, speed_unknown, duplex }
    }

    fn impose_on(self, interface: &mut NetworkInterface) {
        interface.operstate = self.operstate;
        interface.speed_mbps = self.speed_mbps;
        interface.speed_unknown = self.speed_unknown;
        interface.duplex = self.duplex;
    }
}

struct Link {
    seen: LinkState,
    reported: LinkState,
    reported_at: Instant,
    /// The times of its latest changes, newest first.
    changes: VecDeque<Instant>,
    held_until: Instant,
}

impl Link {
    fn observe(&mut self, state: LinkState, now: Instant) {
        if state != self.seen {
            self.seen = state;
            self.changes.truncate(CHRONIC.changes - 1);
            self.changes.push_front(now);
            if now < self.held_until {
                self.held_until = self.held_until.max(now + BURST.quiet);
            }
            for limit in [BURST, CHRONIC] {
                if self.changes.get(limit.changes - 1).is_some_and(|at| now - *at <= limit.within) {
                    self.held_until = self.held_until.max(now + limit.quiet);
                }
            }
        }
        if now >= self.held_until || now - self.reported_at >= LONGEST_HOLD {
            (self.reported, self.reported_at) = (self.seen.clone(), now);
        }
    }
}

#[derive(Default)]
pub struct Damper {
    links: BTreeMap<String, Link>,
}

impl Damper {
    /// Gives each flapping interface the state last reported for it. Returns their names, each
    /// with the time after which to look again.
    pub fn steady(
        &mut self,
        interfaces: &mut [NetworkInterface],
        now: Instant,
    ) -> Vec<(String, Duration)> {
        let (mut before, mut held) = (std::mem::take(&mut self.links), Vec::new());
        for interface in interfaces {
            let state = LinkState::of(interface);
            let mut link = before.remove(&interface.name).unwrap_or_else(|| Link {
                seen: state.clone(),
                reported: state.clone(),
                reported_at: now,
                changes: VecDeque::new(),
                held_until: now,
            });
            link.observe(state, now);
            if now < link.held_until {
                link.reported.clone().impose_on(interface);
                held.push((interface.name.clone(), link.held_until - now));
            }
            self.links.insert(interface.name.clone(), link);
        }
        held
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Shows a damper one link's states, `step` apart, and returns those that it lets through.
    fn reported(states: &str, step: Duration) -> String {
        let (mut damper, start) = (Damper::default(), Instant::now());
        let report = |(index, state): (usize, char)| {
            let link = |name: &str, operstate| NetworkInterface {
                name: name.into(),
                operstate,
                ..NetworkInterface::default()
            };
            let mut links = [link("a", state.into()), link("b", (index / 9).to_string())];
            damper.steady(&mut links, start + step * index as u32);
            assert_eq!(links[1].operstate, (index / 9).to_string(), "a calm link is never held");
            links[0].operstate.clone()
        };
        states.chars().enumerate().map(report).collect()
    }

    #[test]
    fn a_burst_is_held_until_the_link_is_quiet() {
        assert_eq!(reported("UdUdUdUdUddddd", Duration::from_millis(500)), "UdUdUUUUUUUUUd");
        assert_eq!(reported("UdUdUdUdUd", Duration::from_secs(1)), "UdUdUdUdUd");
    }

    #[test]
    fn a_link_that_never_settles_is_reported_once_a_minute() {
        let reported = reported(&"abcdefg".repeat(60), Duration::from_secs(1));
        let changes = reported.as_bytes()[120..].windows(2).filter(|pair| pair[0] != pair[1]);
        assert_eq!(changes.count(), 5);
    }
}
