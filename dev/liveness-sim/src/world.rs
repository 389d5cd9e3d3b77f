//! Virtual time, and the faults that hold events up.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fastrand::Rng;
use muster_liveness::{AggregatorLease, Attached, Millis};

use crate::agent::{Agent, AgentEvent, Call};
use crate::aggregator::{Aggregator, AggregatorEvent};
use crate::logic::{Logic, Node, Process};
use crate::promises::{Broken, Totals};
use crate::schedule::{Fault, Nodes, Schedule, Strike};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    Strike(usize),
    StartAggregator(usize),
    StartAgent(Node),
    /// It is dropped if the agent has given up that call.
    Agent(Call, AgentEvent),
    /// It is dropped if the process has died.
    Aggregator(Process, AggregatorEvent),
    /// Postgres finishes this process's commit, whatever has become of the process.
    Commit(Process),
    CheckEnd,
}

/// What the log says of a node.
#[derive(Clone, Copy, Default)]
pub struct Stored {
    pub attached: Option<Attached<Process>>,
    pub is_tainted: bool,
    pub revision: u64,
}

#[derive(Default)]
pub struct Database {
    pub revision: u64,
    pub nodes: Vec<Stored>,
    pub leases: Vec<AggregatorLease<Process>>,
    pub stalled_until: Millis,
}

/// An aggregator's machine. Each time is the end of its latest fault of that kind.
#[derive(Clone, Default)]
pub struct Host {
    pub process: Option<Process>,
    pub down_until: Millis,
    pub frozen_until: Millis,
    pub no_database_until: Millis,
    /// It has yet to start, or to find that the database is back.
    pub stale_until: Millis,
    pub writer_blocked_until: Millis,
    pub lease_blocked_until: Millis,
    pub overloaded_until: Millis,
    /// By node.
    pub cut_until: [Millis; Nodes::BITS as usize],
}

pub struct World<'a, L: Logic> {
    pub schedule: &'a Schedule,
    pub totals: &'a mut Totals,
    pub now: Millis,
    pub rng: Rng,
    pub database: Database,
    pub hosts: Vec<Host>,
    /// Every one that has run, by its id.
    pub aggregators: Vec<Aggregator<L>>,
    pub agents: Vec<Agent>,
    pub calls: Vec<crate::agent::CallState<L::Stream>>,
    pub outcome: Option<Result<(), Broken>>,
    /// By time, and then in the order of their making.
    queue: BinaryHeap<Reverse<(Millis, usize)>>,
    events: Vec<Event>,
}

impl<'a, L: Logic> World<'a, L> {
    pub fn new(schedule: &'a Schedule, totals: &'a mut Totals) -> Self {
        Self {
            schedule,
            totals,
            now: 0,
            rng: Rng::with_seed(schedule.seed),
            database: Database {
                nodes: vec![Stored::default(); schedule.nodes],
                ..Database::default()
            },
            hosts: vec![Host::default(); schedule.aggregators],
            aggregators: Vec::new(),
            agents: (0..schedule.nodes).map(|_| Agent::default()).collect(),
            calls: Vec::new(),
            outcome: None,
            queue: BinaryHeap::new(),
            events: Vec::with_capacity(1024),
        }
    }

    pub fn run(mut self, trace: bool) -> Result<(), Broken> {
        let schedule = self.schedule;
        (0..schedule.aggregators).for_each(|host| self.at(0, Event::StartAggregator(host)));
        (0..schedule.nodes).for_each(|node| self.soon(Event::StartAgent(node)));
        for (index, strike) in schedule.strikes.iter().enumerate() {
            self.at(strike.from, Event::Strike(index));
        }
        self.at(self.calm_from() + schedule.timing.grace, Event::CheckEnd);
        while let Some(Reverse((time, index))) = self.queue.pop().filter(|_| self.outcome.is_none())
        {
            let event = self.events[index];
            self.now = time;
            if trace {
                println!("{time:>8} {event:?}");
            }
            match event {
                Event::Strike(index) => self.strike(schedule.strikes[index]),
                Event::StartAggregator(host) => self.start_aggregator(host),
                Event::StartAgent(node) => self.start_agent(node),
                Event::Agent(call, event) => self.agent_event(call, event),
                Event::Aggregator(process, event) => self.aggregator_event(process, event),
                Event::Commit(process) => self.commit(process),
                Event::CheckEnd => self.check_end(),
            }
        }
        self.totals.schedules += 1;
        self.totals.faults += schedule.strikes.len();
        self.totals.events += self.events.len();
        self.outcome.unwrap_or(Ok(()))
    }

    /// When the last fault ends.
    pub fn calm_from(&self) -> Millis {
        self.schedule.strikes.iter().map(|strike| strike.until).max().unwrap_or(0)
    }

    pub fn at(&mut self, time: Millis, event: Event) {
        self.queue.push(Reverse((time, self.events.len())));
        self.events.push(event);
    }

    pub fn soon(&mut self, event: Event) {
        self.soon_after(self.now, event);
    }

    /// Events that one fault held up are let go in any order.
    pub fn soon_after(&mut self, time: Millis, event: Event) {
        let longest = if self.rng.u8(..8) == 0 { self.schedule.timing.grace / 100 } else { 10 };
        let delay = self.rng.u64(..=longest);
        self.at(time.max(self.now) + delay, event);
    }

    /// Returns whether `event` must wait for the end of a fault, and if so has it come again.
    pub fn is_held_up(&mut self, until: Millis, event: Event) -> bool {
        if until > self.now {
            self.soon_after(until, event);
        }
        until > self.now
    }

    fn strike(&mut self, Strike { fault, aggregator, until, .. }: Strike) {
        let extend = |end: &mut Millis| *end = until.max(*end);
        let fleet = self.schedule.nodes;
        let each = |nodes: Nodes| (0..fleet).filter(move |node| nodes >> node & 1 == 1);
        let host = &mut self.hosts[aggregator];
        match fault {
            Fault::Kill => {
                extend(&mut host.down_until);
                self.kill_aggregator(aggregator);
            }
            Fault::Freeze => extend(&mut host.frozen_until),
            Fault::CutOffDatabase => extend(&mut host.no_database_until),
            Fault::CutOffAgents(nodes) => each(nodes).for_each(|n| extend(&mut host.cut_until[n])),
            Fault::BlockWriter => extend(&mut host.writer_blocked_until),
            Fault::BlockLease => extend(&mut host.lease_blocked_until),
            Fault::Overload => extend(&mut host.overloaded_until),
            Fault::CrashPostgres => {
                self.hosts.iter_mut().for_each(|host| extend(&mut host.no_database_until));
            }
            Fault::StallCommits => extend(&mut self.database.stalled_until),
            Fault::RestartAgents(nodes) => {
                each(nodes).for_each(|node| self.stop_agent(node, until))
            }
            Fault::SwitchOff(nodes) => {
                each(nodes).for_each(|node| self.stop_agent(node, Millis::MAX))
            }
        }
    }
}
