//! The one write path. Every change is a command, decided in turn and committed in a batch.

mod batch;
mod job;
mod replica;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use muster_fleet::Draft;

use crate::store::{Store, StoreError};
use crate::view::View;
use job::{Job, Pending, refuse_if_outdated};
use muster_fleet::error::{Error, Result};
use muster_fleet::state::{Origin, SectionCache};
use replica::Replica;

const QUEUE_LENGTH: usize = 4096;
/// Announcements of others' commits may be lost, so the log is also polled.
const POLL_MILLIS: std::ops::Range<u64> = 200..300;
/// Following a busy peer commit by commit would cost as much as its writing.
const SHORTEST_LOOK_PERIOD: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub struct Writer {
    queue: mpsc::Sender<Box<dyn Job>>,
    view: Arc<View>,
}

impl Writer {
    /// Loads the stored state into `view`, and keeps it current until `stop`.
    pub async fn start(
        store: Store,
        view: Arc<View>,
        sections: Arc<SectionCache>,
        stop: CancellationToken,
    ) -> Result<(Self, JoinHandle<()>), StoreError> {
        let (queue, jobs) = mpsc::channel(QUEUE_LENGTH);
        let (report_loaded, loaded) = oneshot::channel();
        let mut replica = Replica::new(store.clone(), view.clone(), sections);
        let writer = Self { queue, view: view.clone() };
        let work = async move {
            let load = replica.load().await;
            let is_loaded = load.is_ok();
            if report_loaded.send(load).is_ok() && is_loaded {
                let commits = Notify::new();
                tokio::select! {
                    () = serve(replica, batch::Queue::new(jobs), &commits) => {}
                    () = announce_commits(&store, &view, &commits) => {}
                    () = stop.cancelled() => {}
                }
            }
        };
        // A thread of its own, because deriving a batch would hold up a worker that serves reads.
        let runtime = tokio::runtime::Handle::current();
        let thread = tokio::task::spawn_blocking(move || runtime.block_on(work));
        loaded.await.expect("loading does not panic")?;
        Ok((writer, thread))
    }

    /// Runs `command` on the newest state, and returns its answer once its changes are committed
    /// and readable. If it fails, nothing that it did is kept.
    ///
    /// It runs again if another aggregator commits first, so it must have no effect but on the
    /// draft. It holds up every other write, so slow work belongs before the call.
    pub async fn submit<T: Send + 'static>(
        &self,
        origin: Origin,
        command: impl Fn(&mut Draft<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if let Some(why) = self.view.outage() {
            refuse_if_outdated(&self.view.read())?;
            let message = "the aggregator cannot reach its database, so nothing was changed";
            return Err(Error::Unavailable(format!("{message}: {why}")));
        }
        let (job, answer) = Pending::new(origin, command);
        self.queue.try_send(Box::new(job)).map_err(|error| match error {
            mpsc::error::TrySendError::Full(_) => Error::Overloaded,
            mpsc::error::TrySendError::Closed(_) => Error::shutting_down(),
        })?;
        answer.await.map_err(|_| Error::shutting_down())?
    }
}

async fn serve(mut replica: Replica, mut queue: batch::Queue, commits: &Notify) {
    let mut next_look = Instant::now();
    loop {
        let announcement = async {
            tokio::time::sleep_until(next_look).await;
            commits.notified().await;
        };
        let poll = tokio::time::sleep(Duration::from_millis(fastrand::u64(POLL_MILLIS)));
        tokio::select! {
            biased;
            job = queue.recv() => match job {
                Some(job) => batch::run(&mut replica, job, &mut queue).await,
                None => return,
            },
            () = announcement => {
                replica.refresh(true).await;
                next_look = Instant::now() + SHORTEST_LOOK_PERIOD;
            }
            () = poll => replica.refresh(false).await,
        }
    }
}

/// Wakes the writer when another aggregator commits.
async fn announce_commits(store: &Store, view: &View, commits: &Notify) {
    loop {
        let on_commit = |revision| {
            if revision > view.status().revision {
                commits.notify_one();
            }
        };
        if let Err(error) = store.listen(on_commit).await {
            tracing::debug!("not listening for commits: {error}");
        }
        tokio::time::sleep(Duration::from_millis(fastrand::u64(1000..3000))).await;
    }
}
