//! The writer's copy of the state, and how it keeps up with the database.

use std::sync::Arc;
use std::time::Instant;

use tokio::task::{JoinError, JoinHandle};

use super::job::refuse_if_outdated;
use crate::metrics::METRICS;
use crate::store::{Connection, Head, Rows, Store, StoreError, Vouched};
use crate::view::View;
use muster_fleet::state::{Change, SectionCache, State};
use muster_fleet::undo;

/// Further behind than this, loading a snapshot is quicker than replaying the log.
const LONGEST_REPLAY: u64 = 100_000;
/// Further behind than this, catching up would keep other aggregators waiting for the lock.
const LONGEST_LOCKED_REPLAY: u64 = 2000;

type Result<T> = std::result::Result<T, StoreError>;
/// The connection, and the new head if there was a commit.
type Attempt = Result<(Connection, Option<Head>)>;

pub struct Replica {
    /// The state at `head`, plus the changes of the batches that are not yet committed.
    pub state: State,
    head: Head,
    view: Arc<View>,
    store: Store,
    connection: Option<Connection>,
    sections: Arc<SectionCache>,
    /// Dropped whenever rows were made and not committed.
    vouched: Vouched,
}

impl Replica {
    pub fn new(store: Store, view: Arc<View>, sections: Arc<SectionCache>) -> Self {
        Self {
            state: State::default(),
            head: Head::default(),
            view,
            store,
            connection: None,
            sections,
            vouched: Vouched::default(),
        }
    }

    /// The connection is put back only after success, so a failed one is never used again.
    async fn take_connection(&mut self) -> Result<Connection> {
        reuse_or_connect(self.connection.take(), &self.store).await
    }

    pub async fn load(&mut self) -> Result<()> {
        let mut connection = self.take_connection().await?;
        if connection.mark_restore(self.head).await? {
            tracing::warn!(
                "the database was restored; watchers will list again, and agents resend"
            );
        }
        let snapshot = connection.snapshot(&self.sections, self.view.history_limits).await?;
        self.connection = Some(connection);
        (self.head, self.state) = (snapshot.head, snapshot.state.clone());
        self.vouched = Vouched::default();
        self.view.reset(snapshot.state, snapshot.history);
        Ok(())
    }

    /// Catches up, and tells readers whether that works.
    pub async fn refresh(&mut self, expects_news: bool) {
        let had_connection = self.connection.is_some();
        let mut outcome = self.catch_up(expects_news).await;
        if had_connection && matches!(outcome, Err(StoreError::Query(_))) {
            // A connection that was closed while idle says nothing about the database.
            outcome = self.catch_up(expects_news).await;
        }
        let outcome = outcome.map_err(|error| error.to_string());
        let outcome =
            outcome.and_then(|()| refuse_if_outdated(&self.state).map_err(|it| it.to_string()));
        if self.view.set_outage(outcome.clone().err()) {
            match outcome {
                Ok(()) => tracing::info!("the database is back"),
                Err(error) => {
                    tracing::error!("answering from memory, and refusing writes: {error}")
                }
            }
        }
    }

    async fn catch_up(&mut self, expects_news: bool) -> Result<()> {
        let mut connection = self.take_connection().await?;
        let mut is_current = !expects_news && connection.head().await? == self.head;
        if !is_current {
            let head = connection.begin_reading().await?;
            is_current = self.replay(&mut connection, head, LONGEST_REPLAY).await?;
            connection.roll_back().await?;
        }
        self.connection = Some(connection);
        if !is_current {
            tracing::info!("loading afresh: the log does not lead on from {}", self.head.revision);
            self.load().await?;
        }
        METRICS.caught_up_with_log();
        Ok(())
    }

    /// Returns false if the log cannot lead to `head` within `limit`.
    async fn replay(
        &mut self,
        connection: &mut Connection,
        head: Head,
        limit: u64,
    ) -> Result<bool> {
        if connection.are_far_apart(self.head, head, limit).await? {
            return Ok(false);
        }
        let Self { state, head: reached, view, sections, .. } = self;
        let ends = (*reached, head);
        let publish = |head, state: &State, changes| {
            *reached = head;
            view.publish(state.clone(), changes);
        };
        connection.replay(ends, state, sections, publish).await
    }

    /// For the last changes made to the state.
    pub fn rows(&mut self, changes: &[Change]) -> Rows {
        Rows::new(changes, &self.state, &mut self.vouched)
    }

    /// Commits `changes`, which are the last made to the state. If another aggregator got in first,
    /// they are taken back, and `decide` makes them anew on the newest state.
    pub async fn write(
        &mut self,
        mut changes: Vec<Change>,
        decide: impl FnMut(&mut State) -> Vec<Change>,
    ) -> Result<()> {
        let outcome = self.lock_and_commit(&mut changes, decide).await;
        match outcome {
            Ok(()) if changes.is_empty() => {}
            Ok(()) => self.view.publish(self.state.clone(), changes),
            // If the commit went through unacknowledged, the log will bring these back.
            Err(_) => {
                self.vouched = Vouched::default();
                undo(&mut self.state, changes);
            }
        }
        outcome
    }

    async fn lock_and_commit(
        &mut self,
        changes: &mut Vec<Change>,
        mut decide: impl FnMut(&mut State) -> Vec<Change>,
    ) -> Result<()> {
        let (mut connection, mut head) = self.lock().await?;
        if head != self.head {
            // The rules remember a result for as long as something holds it.
            let _results: Vec<_> = changes.iter().map(|change| change.new.clone()).collect();
            undo(&mut self.state, std::mem::take(changes));
            while !self.replay(&mut connection, head, LONGEST_LOCKED_REPLAY).await? {
                connection.roll_back().await?;
                self.connection = Some(connection);
                self.catch_up(true).await?;
                (connection, head) = self.lock().await?;
            }
            *changes = decide(&mut self.state);
        }
        if changes.is_empty() {
            connection.roll_back().await?;
        } else {
            self.head = connection.commit(self.rows(changes)).await?;
        }
        self.connection = Some(connection);
        METRICS.caught_up_with_log();
        Ok(())
    }

    async fn lock(&mut self) -> Result<(Connection, Head)> {
        lock(self.connection.take(), &self.store).await
    }

    /// Commits on another thread, unless another aggregator got in first.
    pub fn start_commit(&mut self, rows: Rows) -> JoinHandle<Attempt> {
        let (connection, store, expected) = (self.connection.take(), self.store.clone(), self.head);
        tokio::spawn(async move {
            let (mut connection, head) = lock(connection, &store).await?;
            let committed = match head == expected {
                true => Some(connection.commit(rows).await?),
                false => connection.roll_back().await.map(|()| None)?,
            };
            Ok((connection, committed))
        })
    }

    /// Returns whether the attempt was committed. If so, it takes and publishes its `changes`.
    pub fn end_commit(
        &mut self,
        attempt: std::result::Result<Attempt, JoinError>,
        state: State,
        changes: &mut Vec<Change>,
    ) -> Result<bool> {
        let vouched = std::mem::take(&mut self.vouched);
        let (connection, committed) = attempt.map_err(|_| StoreError::Interrupted)??;
        self.connection = Some(connection);
        if let Some(head) = committed {
            (self.head, self.vouched) = (head, vouched);
            self.view.publish(state, std::mem::take(changes));
            METRICS.caught_up_with_log();
        }
        Ok(committed.is_some())
    }
}

async fn reuse_or_connect(kept: Option<Connection>, store: &Store) -> Result<Connection> {
    match kept {
        Some(connection) => Ok(connection),
        None => store.connect().await,
    }
}

async fn lock(kept: Option<Connection>, store: &Store) -> Result<(Connection, Head)> {
    let mut connection = reuse_or_connect(kept, store).await?;
    let start = Instant::now();
    let head = connection.lock().await?;
    METRICS.write_lock_taken(start.elapsed());
    Ok((connection, head))
}
