//! Brings the schema up to date, without holding up the aggregators that still run.

use std::time::{Duration, Instant};

use sqlx::Connection as _;
use sqlx::migrate::Migrator;

use super::lock::LOCK_NOT_AVAILABLE;
use super::{
    BULK_DEADLINE, Connection, LOAD_DEADLINE, MIGRATIONS, QUICK_DEADLINE, Result, Store,
    StoreError, within,
};

const DEADLOCK: &str = "40P01";

/// Aggregators that start together take turns, so only the first migrates. The others' writes queue
/// behind a lock that it waits for, so it waits only as long as Postgres needs to cancel an autovacuum.
const BEGIN_MIGRATION: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '5s';
    SET LOCAL client_min_messages = warning;
    SELECT pg_advisory_xact_lock(7447);
    SET LOCAL lock_timeout = '2s'";

impl Store {
    pub(super) async fn migrate(&self) -> Result<()> {
        let deadline = Instant::now() + LOAD_DEADLINE;
        loop {
            let start = Instant::now();
            match self.migrate_once().await {
                Err(error) if is_blocked(&error) && Instant::now() < deadline => tracing::warn!(
                    "the upgrade of the schema waits for an open transaction, such as a dashboard's \
                     or pg_dump's; Postgres's pg_stat_activity lists them"
                ),
                outcome => return outcome,
            }
            // The others get most of the time.
            let pause = (start.elapsed() * 2).clamp(Duration::from_secs(1), BULK_DEADLINE);
            tokio::time::sleep(pause.mul_f64(1.0 + fastrand::f64() / 2.0)).await;
        }
    }

    /// A failure drops the connection, and so all its locks.
    async fn migrate_once(&self) -> Result<()> {
        let Connection(mut connection) = self.connect().await?;
        let mut migrator = Migrator::with_migrations(MIGRATIONS.iter().cloned().collect());
        migrator.set_locking(false).create_schema("muster_store");
        migrator.dangerous_set_table_name("muster_store.migrations");
        let mut transaction = within(LOAD_DEADLINE, connection.begin_with(BEGIN_MIGRATION)).await?;
        within(LOAD_DEADLINE, migrator.run_direct(None, &mut *transaction, false)).await?;
        within(BULK_DEADLINE, transaction.commit()).await?;
        within(QUICK_DEADLINE, connection.close()).await
    }
}

fn is_blocked(error: &StoreError) -> bool {
    let StoreError::Migrate(cause) = error else { return false };
    matches!(cause.code().as_deref(), Some(LOCK_NOT_AVAILABLE | DEADLOCK))
}
