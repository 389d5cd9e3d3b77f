//! All the SQL. Operations take and return Muster's own types.

mod commit;
mod error;
mod history;
mod json;
mod load;
mod lock;
mod presence;
mod sections;

use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};
use sqlx::{ConnectOptions, Connection as _, PgConnection, PgPool};

pub use error::StoreError;
pub use presence::{Lease, PeerLease};

type Result<T> = std::result::Result<T, StoreError>;

const CONNECT_DEADLINE: Duration = Duration::from_secs(3);
/// For a statement whose work does not grow with the fleet.
const QUICK_DEADLINE: Duration = Duration::from_secs(5);
const BULK_DEADLINE: Duration = Duration::from_secs(25);
const LOAD_DEADLINE: Duration = Duration::from_secs(600);
const COMMIT_CHANNEL: &str = "muster_commits";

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
    pub async fn open(url: &str) -> Result<Self> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(StoreError::Url("it does not start with postgres://".into()));
        }
        let options: PgConnectOptions =
            url.parse().map_err(|error: sqlx::Error| StoreError::Url(error.to_string()))?;
        let options = options.application_name("muster-aggregator").disable_statement_logging();
        let pool = PgPoolOptions::new().max_connections(6).acquire_timeout(CONNECT_DEADLINE);
        let store = Self { pool: pool.connect_lazy_with(options) };

        let Connection(mut connection) = store.connect().await?;
        let mut migrator = sqlx::migrate!("../../migrations");
        migrator.create_schema("muster_store");
        migrator.dangerous_set_table_name("muster_store.migrations");
        within(LOAD_DEADLINE, migrator.run_direct(None, &mut connection, false)).await?;
        within(QUICK_DEADLINE, connection.close()).await?;
        Ok(store)
    }

    pub async fn connect(&self) -> Result<Connection> {
        let options = self.pool.connect_options();
        let connection = within(CONNECT_DEADLINE, options.connect()).await;
        connection.map(Connection).map_err(|error| StoreError::connecting(&options, error))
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
