//! An aggregator: its liveness logic, and a model of the streams and the lease loop around it.

use muster_liveness::{AggregatorLease, Millis, Renewal};

use crate::agent::{Answer, Call};
use crate::logic::{Logic, Process};
use crate::world::{Event, World};
use crate::writer::{Job, Writer};

/// How long a statement may take.
pub const STATEMENT_DEADLINE: Millis = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AggregatorEvent {
    Hello(Call),
    Heartbeat(Call),
    Close(Call),
    /// Time to see whether the hello is still waiting.
    SlowWelcome(Call),
    Renew,
    /// The renewal gets to Postgres.
    WriteLease,
    Renewed,
    RenewalFailed,
    /// The writer looks for work, and reads the log.
    Work,
    Acknowledged,
}

pub struct Aggregator<L> {
    pub logic: L,
    pub host: usize,
    pub writer: Writer,
    pub awaits_verdicts: bool,
    renewal_started: Millis,
    head: u64,
    peers: Vec<AggregatorLease<Process>>,
}

impl<L: Logic> World<'_, L> {
    pub fn start_aggregator(&mut self, host: usize) {
        let until = self.hosts[host].down_until.max(self.hosts[host].no_database_until);
        if self.is_held_up(until, Event::StartAggregator(host)) {
            return;
        }
        let process = self.aggregators.len();
        self.aggregators.push(Aggregator {
            logic: L::start(process, self.schedule.timing, self.now),
            host,
            writer: Writer::default(),
            awaits_verdicts: false,
            renewal_started: 0,
            head: 0,
            peers: Vec::new(),
        });
        self.hosts[host].process = Some(process);
        self.hosts[host].stale_until = self.now;
        self.read_log(process);
        self.aggregator_event(process, AggregatorEvent::Renew);
    }

    pub fn kill_aggregator(&mut self, host: usize) {
        let Some(process) = self.hosts[host].process.take() else { return };
        // If the whole machine died, its agents find out only by their deadlines.
        if self.rng.bool() {
            for call in 0..self.calls.len() {
                if self.calls[call].process == Some(process) {
                    self.answer(call, Answer::Unavailable);
                }
            }
        }
        self.at(self.hosts[host].down_until, Event::StartAggregator(host));
    }

    pub fn aggregator_event(&mut self, process: Process, event: AggregatorEvent) {
        use AggregatorEvent::*;
        let (host, now) = (&self.hosts[self.aggregators[process].host], self.now);
        let until = match event {
            Hello(call) | Heartbeat(call) | Close(call) => {
                host.frozen_until.max(host.cut_until[self.calls[call].node])
            }
            Work => host.frozen_until.max(host.writer_blocked_until),
            _ => host.frozen_until,
        };
        if host.process != Some(process)
            || self.is_held_up(until, Event::Aggregator(process, event))
        {
            return;
        }
        match event {
            Hello(call) => self.hello(process, call),
            Heartbeat(call) => self.heartbeat(process, call),
            Close(call) => self.close(process, call),
            SlowWelcome(call) => {
                if self.calls[call].stream.is_some() && !self.calls[call].is_welcomed {
                    self.aggregators[process].logic.kept_out(now);
                }
            }
            Renew => self.renew(process),
            WriteLease => self.write_lease(process),
            Renewed => self.renewed(process),
            RenewalFailed => {
                self.aggregators[process].logic.renewal_failed(now);
                self.pause_renewals(process);
            }
            Work => self.work(process),
            Acknowledged => self.acknowledged(process),
        }
    }

    /// A hello may arrive after its agent has hung up, as when a frozen aggregator thaws.
    fn hello(&mut self, process: Process, call: Call) {
        let (aggregator, state) = (&mut self.aggregators[process], &mut self.calls[call]);
        if self.hosts[aggregator.host].overloaded_until > self.now {
            aggregator.logic.overloaded(self.now);
            return self.answer(call, Answer::Unavailable);
        }
        let Ok(stream) = aggregator.logic.hello(state.node, self.now) else {
            return self.answer(call, Answer::AlreadyAttached);
        };
        state.stream = Some(stream);
        let slow = self.now + self.schedule.timing.slow_welcome();
        self.at(slow, Event::Aggregator(process, AggregatorEvent::SlowWelcome(call)));
        self.submit(process, Job::Attach(call));
    }

    /// Its attachment has been committed with this epoch, or has failed.
    pub fn end_hello(&mut self, process: Process, call: Call, epoch: Option<u64>) {
        let (logic, state) = (&mut self.aggregators[process].logic, &mut self.calls[call]);
        let Some(stream) = &mut state.stream else { return };
        let Some(epoch) = epoch else {
            logic.kept_out(self.now);
            state.stream = None;
            return self.answer(call, Answer::Unavailable);
        };
        logic.welcome(state.node, stream, epoch, self.now);
        state.is_welcomed = true;
        self.accept(call, Answer::Welcome);
    }

    fn heartbeat(&mut self, process: Process, call: Call) {
        let state = &mut self.calls[call];
        let Some(stream) = &mut state.stream else { return };
        match self.aggregators[process].logic.beat(state.node, stream, self.now) {
            Ok(()) => self.accept(call, Answer::Heartbeat),
            Err(dismissal) => {
                self.close(process, call);
                self.answer(call, dismissal.into());
            }
        }
    }

    fn accept(&mut self, call: Call, answer: Answer) {
        let answered_at = &mut self.agents[self.calls[call].node].answered_at;
        *answered_at = self.calls[call].sent_at.max(*answered_at);
        self.answer(call, answer);
    }

    fn close(&mut self, process: Process, call: Call) {
        let state = &mut self.calls[call];
        if let Some(stream) = state.stream.take().filter(|_| state.is_welcomed) {
            self.aggregators[process].logic.closed(state.node, &stream);
        }
    }

    fn renew(&mut self, process: Process) {
        let aggregator = &mut self.aggregators[process];
        aggregator.renewal_started = self.now;
        let host = &self.hosts[aggregator.host];
        let is_stale = aggregator.writer.is_stale;
        if host.no_database_until > self.now && !is_stale {
            // The writer's own poll is about to notice.
            self.wake_writer(process);
        }
        let next = match is_stale && !L::HAS_ONE_LOOP {
            true => AggregatorEvent::RenewalFailed,
            false => AggregatorEvent::WriteLease,
        };
        self.soon(Event::Aggregator(process, next));
    }

    fn write_lease(&mut self, process: Process) {
        let aggregator = &mut self.aggregators[process];
        let host = &self.hosts[aggregator.host];
        let blocked_until = host.no_database_until.max(host.lease_blocked_until);
        if blocked_until > self.now {
            let deadline = aggregator.renewal_started + STATEMENT_DEADLINE;
            let (time, next) = match blocked_until < deadline && self.rng.bool() {
                true => (blocked_until, AggregatorEvent::WriteLease),
                false => (deadline, AggregatorEvent::RenewalFailed),
            };
            return self.soon_after(time, Event::Aggregator(process, next));
        }
        let leases = &mut self.database.leases;
        let own =
            leases.iter().position(|lease| lease.aggregator == process).unwrap_or_else(|| {
                leases.push(AggregatorLease { aggregator: process, ..Default::default() });
                leases.len() - 1
            });
        leases[own].renewals += 1;
        (leases[own].silent_nodes, leases[own].refusals) = aggregator.logic.lease();
        aggregator.head = self.database.revision;
        aggregator.peers.clone_from(leases);
        aggregator.peers.swap_remove(own);
        self.soon(Event::Aggregator(process, AggregatorEvent::Renewed));
    }

    fn renewed(&mut self, process: Process) {
        let Aggregator { logic, writer, awaits_verdicts, renewal_started, head, peers, .. } =
            &mut self.aggregators[process];
        let renewal = Renewal { started: *renewal_started, head: *head, peers };
        logic.renewed(renewal, writer.is_stale, self.now);
        let overdue = if *awaits_verdicts { Vec::new() } else { logic.overdue(self.now) };
        if overdue.is_empty() || !L::HAS_ONE_LOOP {
            self.pause_renewals(process);
        }
        if !overdue.is_empty() {
            self.aggregators[process].awaits_verdicts = true;
            self.submit(process, Job::Verdicts(overdue));
        }
    }

    pub fn pause_renewals(&mut self, process: Process) {
        let pause = self.rng.u64(self.schedule.timing.renewal_pause());
        self.at(self.now + pause, Event::Aggregator(process, AggregatorEvent::Renew));
    }
}
