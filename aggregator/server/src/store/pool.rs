//! Connections for short transactions.
//!
//! sqlx's own pool knows one host, and answers every refusal of a connection with a bare time-out.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sqlx::{Connection as _, PgConnection};
use tokio::sync::Semaphore;

use super::link::Link;
use super::{CONNECT_DEADLINE, QUICK_DEADLINE, Result, StoreError, within};

/// The time-out frees the row locks of an aggregator that froze.
const BEGIN: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '3s'";

pub struct Pool {
    link: Arc<Link>,
    turns: Semaphore,
    idle: Mutex<Vec<PgConnection>>,
}

impl Pool {
    pub fn new(link: Arc<Link>, size: usize) -> Self {
        Self { link, turns: Semaphore::new(size), idle: Mutex::default() }
    }

    /// Runs `work` in a transaction of its own. A connection is kept only after a success.
    pub async fn transact<T>(
        &self,
        deadline: Duration,
        work: impl AsyncFnOnce(&mut PgConnection) -> sqlx::Result<T>,
    ) -> Result<T> {
        let turn = tokio::time::timeout(CONNECT_DEADLINE, self.turns.acquire()).await;
        let _turn = turn.map_err(|_| StoreError::Timeout(CONNECT_DEADLINE))?;
        let mut connection = self.begin().await?;
        let transaction = async {
            let value = work(&mut connection).await?;
            sqlx::raw_sql("COMMIT").execute(&mut connection).await.map(|_| value)
        };
        let value = within(deadline, transaction).await?;
        self.idle.lock().push(connection);
        Ok(value)
    }

    async fn begin(&self) -> Result<PgConnection> {
        let kept = self.idle.lock().pop();
        if let Some(mut connection) = kept {
            if within(CONNECT_DEADLINE, sqlx::raw_sql(BEGIN).execute(&mut connection)).await.is_ok()
            {
                return Ok(connection);
            }
            // What ended one has most likely ended the others.
            self.idle.lock().clear();
        }
        let mut connection = self.link.connect().await?;
        within(QUICK_DEADLINE, sqlx::raw_sql(BEGIN).execute(&mut connection)).await?;
        Ok(connection)
    }

    pub async fn close(&self) {
        let idle = std::mem::take(&mut *self.idle.lock());
        for connection in idle {
            let _ = connection.close().await;
        }
    }
}
