//! The lock that puts all aggregators' commits in one order.

use sqlx::Row;

use super::{Connection, Head, MIGRATIONS, QUICK_DEADLINE, Result, StoreError, within};

pub(super) const LOCK_NOT_AVAILABLE: &str = "55P03";
/// Each waits for a second.
const LOCK_ATTEMPTS: u32 = 20;

macro_rules! select_head {
    () => {
        "SELECT revision, batch_id, pg_is_in_recovery(),
             (SELECT max(version) FROM muster_store.migrations),
             postgres_started_at IS DISTINCT FROM pg_postmaster_start_time()
         FROM muster_store.head"
    };
}

/// A server that is tuned to acknowledge commits early would lose the last ones in a crash.
const LOCK_HEAD: &str = concat!(
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '1s';
     SELECT set_config('synchronous_commit', 'on', true)
     WHERE current_setting('synchronous_commit') = 'off';",
    select_head!(),
    " FOR UPDATE OF head"
);
const BEGIN_READING: &str =
    concat!("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY;", select_head!());

/// A client that froze in the middle of a message outlasts all of Postgres's own time-outs.
const END_FROZEN_HOLDER: &str = "
    SELECT pg_terminate_backend(pid)
    FROM pg_stat_activity, muster_store.head
    WHERE backend_xid = head.xmax
      AND application_name = 'muster-aggregator'
      AND wait_event_type = 'Client'
      AND state_change < clock_timestamp() - interval '3 seconds'";

impl Connection {
    pub async fn head(&mut self) -> Result<Head> {
        Ok(self.read_head(select_head!()).await?.0)
    }

    /// Begins a transaction that sees the database as it is at the returned head.
    pub async fn begin_reading(&mut self) -> Result<Head> {
        Ok(self.read_head(BEGIN_READING).await?.0)
    }

    /// Begins a transaction that no other writer can pass. `commit` or `roll_back` ends it.
    pub async fn lock(&mut self) -> Result<Head> {
        let mut attempts = 1;
        loop {
            match self.read_head(LOCK_HEAD).await {
                Ok((head, false)) => return Ok(head),
                Ok((_, true)) => {
                    self.skip_revisions().await?;
                    continue;
                }
                Err(error)
                    if error.code().as_deref() == Some(LOCK_NOT_AVAILABLE)
                        && attempts < LOCK_ATTEMPTS => {}
                Err(error) => return Err(error),
            }
            attempts += 1;
            self.roll_back().await?;
            let ended = sqlx::raw_sql(END_FROZEN_HOLDER).fetch_all(&mut self.0);
            if !within(QUICK_DEADLINE, ended).await?.is_empty() {
                tracing::warn!("ended the transaction of an aggregator that seems to be frozen");
            }
        }
    }

    pub async fn roll_back(&mut self) -> Result<()> {
        within(QUICK_DEADLINE, sqlx::raw_sql("ROLLBACK").execute(&mut self.0)).await.map(drop)
    }

    /// Also says whether Postgres has restarted since the lock was last taken.
    async fn read_head(&mut self, sql: &'static str) -> Result<(Head, bool)> {
        let rows = within(QUICK_DEADLINE, sqlx::raw_sql(sql).fetch_all(&mut self.0)).await?;
        let row = rows.last().ok_or(sqlx::Error::RowNotFound)?;
        let (is_standby, schema_version) = (row.try_get(2)?, row.try_get(3)?);
        if is_standby {
            // A standby that lags would look like a restore.
            return Err(StoreError::Standby);
        }
        if !MIGRATIONS.version_exists(schema_version) {
            return Err(StoreError::NewerSchema(schema_version));
        }
        let head = Head { revision: row.try_get::<i64, _>(0)? as u64, batch_id: row.try_get(1)? };
        Ok((head, row.try_get(4)?))
    }
}
