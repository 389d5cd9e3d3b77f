//! A model of the writer: it decides a command on the newest state that it has read, and decides it
//! again if another aggregator commits first.

use std::collections::VecDeque;

use muster_liveness::{Attached, Millis, Verdict};

use crate::agent::Call;
use crate::aggregator::{Aggregator, AggregatorEvent, STATEMENT_DEADLINE};
use crate::logic::{Logic, Node, Process};
use crate::world::{Event, Host, Stored, World};

/// The longest time between two looks at the log.
const POLL: Millis = 300;

pub enum Job {
    Attach(Call),
    Verdicts(Vec<(Node, u64)>),
}

#[derive(Clone, Copy)]
enum Write {
    Attach(Node),
    Verdict { node: Node, verdict: Verdict, could_attach: bool },
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Step {
    #[default]
    Idle,
    Waking,
    Committing,
    /// With the revision that the commit ended at.
    Committed(u64),
    Overtaken,
    Failed,
}

#[derive(Default)]
pub struct Writer {
    pub is_stale: bool,
    revision: u64,
    jobs: VecDeque<Job>,
    /// What the first job decided.
    writes: Vec<Write>,
    step: Step,
}

impl<L: Logic> World<'_, L> {
    pub fn submit(&mut self, process: Process, job: Job) {
        if self.aggregators[process].writer.is_stale {
            return self.finish(process, job, None);
        }
        self.aggregators[process].writer.jobs.push_back(job);
        self.wake_writer(process);
    }

    pub fn wake_writer(&mut self, process: Process) {
        let step = &mut self.aggregators[process].writer.step;
        if *step == Step::Idle {
            *step = Step::Waking;
            self.soon(Event::Aggregator(process, AggregatorEvent::Work));
        }
    }

    pub fn read_log(&mut self, process: Process) {
        let aggregator = &mut self.aggregators[process];
        for (node, stored) in self.database.nodes.iter().enumerate() {
            if stored.revision > aggregator.writer.revision {
                let attached = stored.attached.as_ref().filter(|_| !stored.is_tainted);
                let attached = attached.map(|it| Attached {
                    aggregator: &it.aggregator,
                    epoch: it.epoch,
                    is_spared: it.is_spared,
                });
                aggregator.logic.observe(node, attached, self.now);
            }
        }
        aggregator.writer.revision = self.database.revision;
        aggregator.logic.reached(self.database.revision);
    }

    pub fn work(&mut self, process: Process) {
        let Aggregator { host, writer, .. } = &mut self.aggregators[process];
        let Host { no_database_until, stale_until, .. } = &mut self.hosts[*host];
        let (no_database_until, is_stale) = (*no_database_until, *no_database_until > self.now);
        if std::mem::replace(&mut writer.is_stale, is_stale) != is_stale {
            *stale_until = if is_stale { Millis::MAX } else { self.now };
        }
        if is_stale {
            while let Some(job) = self.aggregators[process].writer.jobs.pop_front() {
                self.finish(process, job, None);
            }
            let back = no_database_until + self.rng.u64(..POLL);
            return self.at(back, Event::Aggregator(process, AggregatorEvent::Work));
        }
        self.read_log(process);
        while let Some(job) = self.aggregators[process].writer.jobs.pop_front() {
            let writes = self.decide(process, &job);
            if writes.is_empty() {
                self.finish(process, job, None);
                continue;
            }
            let writer = &mut self.aggregators[process].writer;
            writer.jobs.push_front(job);
            (writer.writes, writer.step) = (writes, Step::Committing);
            return self.soon(Event::Commit(process));
        }
        self.aggregators[process].writer.step = Step::Idle;
    }

    fn decide(&mut self, process: Process, job: &Job) -> Vec<Write> {
        match job {
            Job::Attach(call) => {
                let call = &self.calls[*call];
                call.stream.iter().map(|_| Write::Attach(call.node)).collect()
            }
            Job::Verdicts(overdue) => {
                let decide = |&(node, epoch): &(Node, u64)| {
                    let Stored { attached, is_tainted, .. } = self.database.nodes[node];
                    let attached = attached.filter(|it| it.epoch == epoch && !is_tainted)?;
                    let verdict = self.aggregators[process].logic.confirm(node, epoch, self.now)?;
                    let write =
                        Write::Verdict { node, verdict, could_attach: self.could_attach(node) };
                    (verdict == Verdict::Taint || !attached.is_spared).then_some(write)
                };
                overdue.iter().filter_map(decide).collect()
            }
        }
    }

    pub fn commit(&mut self, process: Process) {
        if self.is_held_up(self.database.stalled_until, Event::Commit(process)) {
            return;
        }
        let host = &self.hosts[self.aggregators[process].host];
        let is_cut_off = host.process != Some(process) || host.no_database_until > self.now;
        let is_first = self.aggregators[process].writer.revision == self.database.revision;
        // A commit may go through and never be acknowledged.
        if is_first && (!is_cut_off || self.rng.bool()) {
            for write in std::mem::take(&mut self.aggregators[process].writer.writes) {
                self.apply(process, write);
            }
            for host in 0..self.hosts.len() {
                self.hosts[host].process.inspect(|peer| self.wake_writer(*peer));
            }
        }
        let (step, delay) = match (is_cut_off, is_first) {
            (true, _) => (Step::Failed, self.rng.u64(..STATEMENT_DEADLINE)),
            (false, true) => (Step::Committed(self.database.revision), 0),
            (false, false) => (Step::Overtaken, 0),
        };
        self.aggregators[process].writer.step = step;
        self.soon_after(
            self.now + delay,
            Event::Aggregator(process, AggregatorEvent::Acknowledged),
        );
    }

    fn apply(&mut self, aggregator: Process, write: Write) {
        self.database.revision += 1;
        let revision = self.database.revision;
        match write {
            Write::Attach(node) => {
                let attached = Some(Attached { aggregator, epoch: revision, is_spared: false });
                self.database.nodes[node] = Stored { attached, is_tainted: false, revision };
            }
            Write::Verdict { node, verdict, could_attach } => {
                self.check_verdict(node, verdict, could_attach);
                let stored = &mut self.database.nodes[node];
                (stored.is_tainted, stored.revision) = (verdict == Verdict::Taint, revision);
                stored.attached.iter_mut().for_each(|it| it.is_spared = verdict == Verdict::Spare);
            }
        }
    }

    pub fn acknowledged(&mut self, process: Process) {
        let writer = &mut self.aggregators[process].writer;
        let step = std::mem::take(&mut writer.step);
        if step != Step::Overtaken
            && let Some(job) = writer.jobs.pop_front()
        {
            let revision = if let Step::Committed(revision) = step { Some(revision) } else { None };
            if revision.is_some() {
                self.read_log(process);
            }
            self.finish(process, job, revision);
        }
        self.wake_writer(process);
    }

    fn finish(&mut self, process: Process, job: Job, revision: Option<u64>) {
        match job {
            Job::Attach(call) => self.end_hello(process, call, revision),
            Job::Verdicts(_) => {
                self.aggregators[process].awaits_verdicts = false;
                if L::HAS_ONE_LOOP {
                    self.pause_renewals(process);
                }
            }
        }
    }
}
