//! What must hold in every schedule. The checks read the world, never the logic under test.

use std::fmt;

use muster_liveness::{Millis, Verdict};

use crate::logic::{Logic, Node};
use crate::world::{Event, Host, Stored, World};

/// Within this many graces of the last fault, every node must be known for what it is.
const GRACES_TO_SETTLE: Millis = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Broken {
    TaintedThoughAnswered,
    TaintedThoughInReach,
    DeadButReady,
    AliveButUnreachable,
}

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TaintedThoughAnswered => {
                "a node was found unreachable within a grace of being answered"
            }
            Self::TaintedThoughInReach => {
                "a node was found unreachable with a working aggregator in reach"
            }
            Self::DeadButReady => "a dead node was not tainted",
            Self::AliveButUnreachable => "a live node did not recover",
        })
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub schedules: usize,
    pub faults: usize,
    pub events: usize,
    pub tainted: usize,
    pub spared: usize,
    pub dead: usize,
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { schedules, faults, events, tainted, spared, dead } = self;
        write!(
            f,
            "{schedules} schedules, {faults} faults, {events} events; {dead} nodes died for good, \
             {tainted} were tainted and {spared} spared in a mass silence"
        )
    }
}

impl<L: Logic> World<'_, L> {
    /// Whether the node's agent has been running, with one and the same aggregator in reach, for a
    /// grace and a half. That aggregator may be overloaded, and its commits may be stuck.
    pub fn could_attach(&self, node: Node) -> bool {
        let grace = self.schedule.timing.grace;
        let is_long_ago = |time: Millis| time.saturating_add(grace + grace / 2) <= self.now;
        let works = |host: &Host| {
            let faults = [host.frozen_until, host.no_database_until, host.lease_blocked_until];
            host.process.is_some()
                && faults
                    .into_iter()
                    .chain([host.stale_until, host.cut_until[node]])
                    .all(is_long_ago)
        };
        self.agents[node].informed_at.is_some_and(is_long_ago) && self.hosts.iter().any(works)
    }

    /// A verdict is being committed.
    pub fn check_verdict(&mut self, node: Node, verdict: Verdict, could_attach: bool) {
        match verdict {
            Verdict::Taint => self.totals.tainted += 1,
            Verdict::Spare => self.totals.spared += 1,
        }
        if self.now <= self.agents[node].answered_at + self.schedule.timing.grace {
            self.outcome = Some(Err(Broken::TaintedThoughAnswered));
        } else if could_attach {
            self.outcome = Some(Err(Broken::TaintedThoughInReach));
        }
    }

    /// Ends the run once all is as it should be, or should have been.
    pub fn check_end(&mut self) {
        let is_dead = |node: Node| self.agents[node].down_until == Millis::MAX;
        let nodes = || self.database.nodes.iter().enumerate();
        let untainted = || nodes().filter(|(_, it)| it.attached.is_some() && !it.is_tainted);
        let (fleet, dead) = (untainted().count(), untainted().filter(|(n, _)| is_dead(*n)).count());
        let is_mass_silence = fleet >= 10 && dead * 100 > fleet * 55;

        let wrong = nodes().find_map(|(node, &Stored { attached, is_tainted, .. })| {
            let is_spared = attached.is_some_and(|it| it.is_spared);
            let is_known_dead = is_tainted || attached.is_none() || (is_spared && is_mass_silence);
            match is_dead(node) {
                true => (!is_known_dead).then_some(Broken::DeadButReady),
                false => (is_known_dead || is_spared).then_some(Broken::AliveButUnreachable),
            }
        });
        let grace = self.schedule.timing.grace;
        if wrong.is_some() && self.now < self.calm_from() + GRACES_TO_SETTLE * grace {
            return self.at(self.now + grace / 2, Event::CheckEnd);
        }
        self.totals.dead += (0..self.agents.len()).filter(|node| is_dead(*node)).count();
        self.outcome = Some(wrong.map_or(Ok(()), Err));
    }
}
