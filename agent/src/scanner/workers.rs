//! Threads for jobs that are quick but may block for ever.
//!
//! One thread works through a batch, since starting a thread costs more than most probes. Another
//! starts whenever jobs have been left waiting, so there are never more threads than jobs.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_millis(50);

type Queue = Mutex<VecDeque<Box<dyn FnOnce() + Send>>>;

#[derive(Default)]
pub struct Workers {
    queue: Arc<Queue>,
    /// When to start another thread, if jobs are still waiting then.
    next_start: Option<Instant>,
}

impl Workers {
    pub fn submit(&mut self, job: impl FnOnce() + Send + 'static) {
        lock(&self.queue).push_back(Box::new(job));
        self.next_start = None;
    }

    /// Starts a thread if one is needed. Returns when to call again, if jobs are waiting.
    pub fn attend(&mut self, now: Instant) -> io::Result<Option<Instant>> {
        if lock(&self.queue).is_empty() {
            return Ok(None);
        }
        if self.next_start.is_none_or(|start| now >= start) {
            let queue = self.queue.clone();
            let next_job = move || lock(&queue).pop_front();
            let work = move || std::iter::from_fn(next_job).for_each(|job| job());
            std::thread::Builder::new().name("probe".into()).spawn(work)?;
            self.next_start = Some(now + PATIENCE);
        }
        Ok(self.next_start)
    }
}

fn lock(queue: &Queue) -> MutexGuard<'_, VecDeque<Box<dyn FnOnce() + Send>>> {
    queue.lock().unwrap_or_else(PoisonError::into_inner)
}
