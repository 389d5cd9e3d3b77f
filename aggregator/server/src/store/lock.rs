//! The lock that puts all aggregators' commits in one order.

use sqlx::Row;
use sqlx::postgres::PgRow;

use super::{Connection, Head, QUICK_DEADLINE, Result, within};

const LOCK_NOT_AVAILABLE: &str = "55P03";
/// Each waits for a second.
const LOCK_ATTEMPTS: u32 = 20;

const LOCK_HEAD: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL lock_timeout = '1s';
    SELECT revision, batch_id FROM muster_store.head FOR UPDATE";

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
        let query = sqlx::query("SELECT revision, batch_id FROM muster_store.head");
        read_head(&within(QUICK_DEADLINE, query.fetch_one(&mut self.0)).await?)
    }

    /// Begins a transaction that no other writer can pass. `commit` or `unlock` ends it.
    pub async fn lock(&mut self) -> Result<Head> {
        let mut attempts = 1;
        loop {
            match within(QUICK_DEADLINE, sqlx::raw_sql(LOCK_HEAD).fetch_all(&mut self.0)).await {
                Ok(rows) => return read_head(rows.first().ok_or(sqlx::Error::RowNotFound)?),
                Err(error)
                    if error.code().as_deref() == Some(LOCK_NOT_AVAILABLE)
                        && attempts < LOCK_ATTEMPTS => {}
                Err(error) => return Err(error),
            }
            attempts += 1;
            self.unlock().await?;
            let ended = sqlx::raw_sql(END_FROZEN_HOLDER).fetch_all(&mut self.0);
            if !within(QUICK_DEADLINE, ended).await?.is_empty() {
                tracing::warn!("ended the transaction of an aggregator that seems to be frozen");
            }
        }
    }

    pub async fn unlock(&mut self) -> Result<()> {
        within(QUICK_DEADLINE, sqlx::raw_sql("ROLLBACK").execute(&mut self.0)).await.map(drop)
    }
}

fn read_head(row: &PgRow) -> Result<Head> {
    Ok(Head { revision: row.try_get::<i64, _>(0)? as u64, batch_id: row.try_get(1)? })
}
