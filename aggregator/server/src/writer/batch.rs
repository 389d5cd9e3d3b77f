//! Decides commands in batches, each seeing the ones before, and answers their callers.

use tokio::sync::mpsc;

use super::job::Job;
use super::replica::{Replica, undo};
use crate::error::Error;
use crate::state::{Change, State};
use crate::store::{Rows, StoreError};

/// Of commands, or of changes. Readers wait while a batch is published.
pub const FULL_BATCH: usize = 200;

type Jobs = Vec<Box<dyn Job>>;
pub type Queue = mpsc::Receiver<Box<dyn Job>>;

#[derive(Default)]
struct Batch {
    jobs: Jobs,
    changes: Vec<Change>,
}

impl Batch {
    fn is_full(&self) -> bool {
        self.jobs.len().max(self.changes.len()) >= FULL_BATCH
    }

    /// Decides `first`, and as many waiting commands as fit.
    fn fill(&mut self, first: Box<dyn Job>, queue: &mut Queue, state: &mut State) {
        let mut next = Some(first);
        while let Some(mut job) = next {
            if !job.is_abandoned() {
                self.changes.extend(job.decide(state));
                self.jobs.push(job);
            }
            next = if self.is_full() { None } else { queue.try_recv().ok() };
        }
    }

    /// The rows of a batch that is worth committing in the background.
    fn rows_if_full(&self, state: &State) -> Option<Rows> {
        (self.is_full() && !self.changes.is_empty()).then(|| Rows::new(&self.changes, state))
    }
}

/// While batches are full, each is decided as Postgres writes the one before.
pub async fn run(replica: &mut Replica, first: Box<dyn Job>, queue: &mut Queue) {
    let mut batch = Batch::default();
    batch.fill(first, queue, &mut replica.state);
    let mut rows = batch.rows_if_full(&replica.state);
    while let Some(ready) = rows.take() {
        let (mut commit, mut next) = (replica.start_commit(ready), Batch::default());
        let attempt = loop {
            tokio::select! {
                biased;
                attempt = &mut commit => break attempt,
                Some(job) = queue.recv(), if !next.is_full() => {
                    next.fill(job, queue, &mut replica.state);
                    rows = next.rows_if_full(&replica.state);
                }
            }
        };
        let outcome = replica.end_commit(attempt, &mut batch.changes);
        if let Ok(true) = outcome {
            std::mem::replace(&mut batch, next).jobs.into_iter().for_each(|job| job.answer(Ok(())));
            continue;
        }
        undo(&mut replica.state, next.changes);
        undo(&mut replica.state, batch.changes);
        let mut jobs = batch.jobs;
        match outcome {
            // It may have been committed, so it must not be tried again.
            Err(error) if !error.is_bad_data() => {
                fail(replica, std::mem::take(&mut jobs), error).await
            }
            _ => replica.refresh().await,
        }
        jobs.extend(next.jobs);
        batch = Batch { changes: decide(&mut jobs, &mut replica.state), jobs };
        break;
    }
    commit_in_turn(replica, batch).await;
}

fn decide(jobs: &mut Jobs, state: &mut State) -> Vec<Change> {
    jobs.iter_mut().flat_map(|job| job.decide(state)).collect()
}

async fn commit_in_turn(replica: &mut Replica, Batch { jobs, changes }: Batch) {
    let (mut batches, mut decided) = (vec![jobs], Some(changes));
    while let Some(mut jobs) = batches.pop().filter(|jobs| !jobs.is_empty()) {
        let changes = decided.take().unwrap_or_else(|| decide(&mut jobs, &mut replica.state));
        match replica.write(changes, |state| decide(&mut jobs, state)).await {
            // Halving finds the command that Postgres refuses, so that it fails alone.
            Err(error) if error.is_bad_data() && jobs.len() > 1 => {
                let later = jobs.split_off(jobs.len() / 2);
                batches.extend([later, jobs]);
            }
            Err(error) => fail(replica, jobs, error).await,
            Ok(()) => jobs.into_iter().for_each(|job| job.answer(Ok(()))),
        }
    }
}

async fn fail(replica: &mut Replica, jobs: Jobs, error: StoreError) {
    tracing::warn!("a batch of {} commands failed: {error}", jobs.len());
    let error = Error::from(error);
    jobs.into_iter().for_each(|job| job.answer(Err(error.clone())));
    replica.refresh().await;
}
