//! All the SQL. Operations take and return Muster's own types.
//!
//! PgBouncer may hand each transaction to another server session. So no statement is kept
//! prepared, and one with parameters always runs inside a transaction.

mod authority;
mod commit;
mod error;
mod history;
mod json;
mod labels;
mod load;
mod lock;
mod past;
mod presence;
mod replay;
mod restore;
mod sections;

use std::path::Path;
use std::time::Duration;

use sqlx::migrate::Migrator;
use sqlx::postgres::{PgArguments, PgConnectOptions, PgListener, PgPoolOptions};
use sqlx::query::Query;
use sqlx::{ConnectOptions, Connection as _, PgConnection, PgPool, Postgres};

pub use commit::Rows;
pub use error::StoreError;
pub use past::Past;
pub use presence::{Lease, PeerLease};

type Result<T> = std::result::Result<T, StoreError>;

const CONNECT_DEADLINE: Duration = Duration::from_secs(3);
/// For a statement whose work does not grow with the fleet.
const QUICK_DEADLINE: Duration = Duration::from_secs(5);
const BULK_DEADLINE: Duration = Duration::from_secs(25);
const LOAD_DEADLINE: Duration = Duration::from_secs(600);
const COMMIT_CHANNEL: &str = "muster_commits";

/// The time-out frees the row locks of an aggregator that froze.
const BEGIN: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '3s'";
/// Aggregators that start together take turns, so only the first migrates.
const BEGIN_MIGRATION: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '5s';
    SET LOCAL client_min_messages = warning;
    SELECT pg_advisory_xact_lock(7447)";

static MIGRATIONS: Migrator = sqlx::migrate!("../../migrations");

/// The end of the log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    pub revision: u64,
    pub batch_id: i64,
}

/// The database, for work outside the write path.
#[derive(Clone)]
pub struct Store {
    pool: PgPool,
}

/// The writer's own connection. After an error it must be dropped, which ends its transaction.
pub struct Connection(PgConnection);

impl Store {
    /// Connects, and brings the schema up to date.
    pub async fn open(url: &str, password_file: Option<&Path>) -> Result<Self> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(StoreError::Url("it does not start with postgres://".into()));
        }
        let mut options: PgConnectOptions =
            url.parse().map_err(|error: sqlx::Error| StoreError::Url(error.to_string()))?;
        if let Some(path) = password_file {
            let text = std::fs::read_to_string(path)
                .map_err(|cause| StoreError::PasswordFile { path: path.into(), cause })?;
            options = options
                .password(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']));
        }
        let options = options
            .application_name("muster-aggregator")
            .statement_cache_capacity(0)
            .extra_float_digits(None)
            .disable_statement_logging();
        let pool = PgPoolOptions::new().max_connections(6).acquire_timeout(CONNECT_DEADLINE);
        let store = Self { pool: pool.connect_lazy_with(options) };

        let Connection(mut connection) = store.connect().await?;
        let mut migrator = Migrator::with_migrations(MIGRATIONS.iter().cloned().collect());
        migrator.set_locking(false).create_schema("muster_store");
        migrator.dangerous_set_table_name("muster_store.migrations");
        let mut transaction = within(LOAD_DEADLINE, connection.begin_with(BEGIN_MIGRATION)).await?;
        within(LOAD_DEADLINE, migrator.run_direct(None, &mut *transaction, false)).await?;
        within(BULK_DEADLINE, transaction.commit()).await?;
        within(QUICK_DEADLINE, connection.close()).await?;
        Ok(store)
    }

    pub async fn connect(&self) -> Result<Connection> {
        let options = self.pool.connect_options();
        let connection = within(CONNECT_DEADLINE, options.connect()).await;
        connection.map(Connection).map_err(|error| StoreError::connecting(&options, error))
    }

    /// Runs `work` in a transaction of its own.
    async fn transact<T>(
        &self,
        deadline: Duration,
        work: impl AsyncFnOnce(&mut PgConnection) -> sqlx::Result<T>,
    ) -> Result<T> {
        let mut pooled = within(CONNECT_DEADLINE, self.pool.acquire()).await?;
        let transaction = async {
            let mut transaction = pooled.begin_with(BEGIN).await?;
            let value = work(&mut transaction).await?;
            transaction.commit().await.map(|()| value)
        };
        let outcome = within(deadline, transaction).await;
        if outcome.is_err() {
            // The pool would wait without limit for a connection whose peer is gone.
            drop(pooled.detach());
        }
        outcome
    }

    /// Runs one statement, and returns how many rows it changed.
    async fn execute(
        &self,
        deadline: Duration,
        query: Query<'_, Postgres, PgArguments>,
    ) -> Result<u64> {
        Ok(self.transact(deadline, async |db| query.execute(db).await).await?.rows_affected())
    }

    /// Calls `on_commit` with the revision of each commit that Postgres announces, until the
    /// connection fails. Announcements only save time: they may be lost.
    pub async fn listen(&self, on_commit: impl Fn(u64)) -> Result<()> {
        let mut listener = within(QUICK_DEADLINE, PgListener::connect_with(&self.pool)).await?;
        within(QUICK_DEADLINE, listener.listen(COMMIT_CHANNEL)).await?;
        while let Some(notification) = listener.try_recv().await? {
            on_commit(notification.payload().parse().unwrap_or(u64::MAX));
        }
        Ok(())
    }

    pub async fn close(&self) {
        let _ = tokio::time::timeout(Duration::from_secs(1), self.pool.close()).await;
    }
}

async fn within<T, E: Into<StoreError>>(
    deadline: Duration,
    work: impl Future<Output = std::result::Result<T, E>>,
) -> Result<T> {
    let outcome = tokio::time::timeout(deadline, work).await;
    outcome.map_err(|_| StoreError::Timeout(deadline))?.map_err(Into::into)
}
