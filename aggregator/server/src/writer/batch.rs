//! Decides commands in batches, each seeing the ones before, and answers their callers.

use std::collections::VecDeque;
use std::mem::{replace, take};
use std::time::{Duration, Instant};

use muster_fleet::error::Error;
use muster_fleet::state::{Change, Node, State};
use muster_fleet::undo;
use tokio::sync::mpsc;

use super::job::Job;
use super::replica::Replica;
use crate::store::{Rows, StoreError};

/// Of commands, or of changes.
const FULL_BATCH: usize = 400;
/// With this many commands, more are likely to come while it is written.
const BUSY_BATCH: usize = 16;
/// Of deciding. It bounds what a batch may do again under the lock.
const FULL_BATCH_TIME: Duration = Duration::from_millis(40);
/// Of sections that are new to the fleet.
const FULL_BATCH_BYTES: usize = 8 << 20;

type Jobs = Vec<Box<dyn Job>>;

pub struct Queue {
    new: mpsc::Receiver<Box<dyn Job>>,
    /// They come from a batch and go first into the next, so they are few.
    postponed: VecDeque<Box<dyn Job>>,
}

impl Queue {
    pub fn new(new: mpsc::Receiver<Box<dyn Job>>) -> Self {
        Self { new, postponed: VecDeque::new() }
    }

    pub async fn recv(&mut self) -> Option<Box<dyn Job>> {
        match self.postponed.pop_front() {
            None => self.new.recv().await,
            job => job,
        }
    }

    fn try_recv(&mut self) -> Option<Box<dyn Job>> {
        self.postponed.pop_front().or_else(|| self.new.try_recv().ok())
    }

    fn conclude(&mut self, committed: Jobs) {
        for mut job in committed {
            if job.postpone() { self.postponed.push_back(job) } else { job.answer(Ok(())) }
        }
    }
}

#[derive(Default)]
struct Batch {
    jobs: Jobs,
    changes: Vec<Change>,
    time: Duration,
    bytes: usize,
}

impl Batch {
    fn is_full(&self) -> bool {
        self.jobs.len().max(self.changes.len()) >= FULL_BATCH
            || self.time >= FULL_BATCH_TIME
            || self.bytes >= FULL_BATCH_BYTES
    }

    /// Decides `first`, and as many waiting commands as fit.
    fn fill(&mut self, first: Box<dyn Job>, queue: &mut Queue, state: &mut State) {
        let mut next = Some(first);
        while let Some(mut job) = next {
            if !job.is_abandoned() {
                let start = Instant::now();
                let changes = job.decide(state, false);
                self.time += start.elapsed();
                let gained = changes
                    .iter()
                    .flat_map(|it| Node::sections_not_in(it.new_node(), it.old_node()));
                let unknown = gained.filter(|section| state.section_uses(section) <= 1);
                self.bytes += unknown.map(|section| section.data.len()).sum::<usize>();
                self.changes.extend(changes);
                self.jobs.push(job);
            }
            next = if self.is_full() { None } else { queue.try_recv() };
        }
    }

    /// The rows of a batch that is worth committing in the background, and the state after it.
    fn close_if_busy(&self, replica: &mut Replica) -> Option<(Rows, State)> {
        ((self.is_full() || self.jobs.len() >= BUSY_BATCH) && !self.changes.is_empty())
            .then(|| (replica.rows(&self.changes), replica.state.clone()))
    }
}

/// While batches are busy, each is decided as Postgres writes the one before.
pub async fn run(replica: &mut Replica, first: Box<dyn Job>, queue: &mut Queue) {
    let mut batch = Batch::default();
    batch.fill(first, queue, &mut replica.state);
    let mut closed = batch.close_if_busy(replica);
    while let Some((rows, state)) = closed.take() {
        let (mut commit, mut next) = (replica.start_commit(rows), Batch::default());
        let attempt = loop {
            tokio::select! {
                biased;
                attempt = &mut commit => break attempt,
                Some(job) = queue.recv(), if !next.is_full() => {
                    next.fill(job, queue, &mut replica.state);
                    closed = next.is_full().then(|| next.close_if_busy(replica)).flatten();
                }
            }
        };
        let outcome = replica.end_commit(attempt, state, &mut batch.changes);
        if let Ok(true) = outcome {
            queue.conclude(replace(&mut batch, next).jobs);
            closed = closed.or_else(|| batch.close_if_busy(replica));
            continue;
        }
        undo(&mut replica.state, next.changes);
        next.jobs.into_iter().rev().for_each(|job| queue.postponed.push_front(job));
        match outcome {
            // It may have been committed, so it must not be tried again.
            Err(error) if !error.is_bad_data() => {
                undo(&mut replica.state, batch.changes);
                return fail(replica, batch.jobs, error).await;
            }
            _ => break,
        }
    }
    commit_in_turn(replica, batch, queue).await;
}

fn decide(jobs: &mut Jobs, state: &mut State, holds_lock: bool) -> Vec<Change> {
    jobs.iter_mut().flat_map(|job| job.decide(state, holds_lock)).collect()
}

async fn commit_in_turn(replica: &mut Replica, mut batch: Batch, queue: &mut Queue) {
    let (mut batches, mut decided) = (vec![take(&mut batch.jobs)], Some(batch.changes));
    while let Some(mut jobs) = batches.pop().filter(|jobs| !jobs.is_empty()) {
        let changes =
            decided.take().unwrap_or_else(|| decide(&mut jobs, &mut replica.state, false));
        match replica.write(changes, |state| decide(&mut jobs, state, true)).await {
            // Halving finds the command that Postgres refuses, so that it fails alone.
            Err(error) if error.is_bad_data() && jobs.len() > 1 => {
                let later = jobs.split_off(jobs.len() / 2);
                batches.extend([later, jobs]);
            }
            Err(error) => fail(replica, jobs, error).await,
            Ok(()) => queue.conclude(jobs),
        }
    }
}

async fn fail(replica: &mut Replica, jobs: Jobs, error: StoreError) {
    tracing::warn!("a batch of {} commands failed: {error}", jobs.len());
    let error = Error::from(error);
    jobs.into_iter().for_each(|job| job.answer(Err(error.clone())));
    replica.refresh(false).await;
}
