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
mod link;
mod listing;
mod load;
mod lock;
mod migrate;
mod moves;
mod past;
mod pieces;
mod pool;
mod presence;
mod replay;
mod restore;
mod sections;
mod view_facts;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sqlx::migrate::Migrator;
use sqlx::postgres::{PgArguments, PgListener, PgPoolOptions};
use sqlx::query::Query;
use sqlx::{PgConnection, Postgres};

pub use commit::Rows;
pub use error::StoreError;
pub use history::{ChangeFilter, Sieve};
pub use moves::PartMove;
pub use past::Past;
pub use pieces::Vouched;
pub use presence::LeaseUpdate;

use link::Link;
use pool::Pool;

type Result<T> = std::result::Result<T, StoreError>;

const CONNECT_DEADLINE: Duration = Duration::from_secs(3);
/// For a statement whose work does not grow with the fleet.
const QUICK_DEADLINE: Duration = Duration::from_secs(5);
const BULK_DEADLINE: Duration = Duration::from_secs(25);
const LOAD_DEADLINE: Duration = Duration::from_secs(600);
const POOLED_CONNECTIONS: usize = 4;
/// The writer, the lease and the listener each have their own.
const CONNECTIONS: usize = POOLED_CONNECTIONS + 3;
const COMMIT_CHANNEL: &str = "muster_commits";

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
    link: Arc<Link>,
    pool: Arc<Pool>,
    /// So that no other work can keep the lease from being renewed.
    lease_connection: Arc<Pool>,
}

/// The writer's own connection. After an error it must be dropped, which ends its transaction.
pub struct Connection(PgConnection);

impl Store {
    /// Connects, and brings the schema up to date.
    pub async fn open(url: &str, password_file: Option<&Path>) -> Result<Self> {
        let read = |path: &Path| {
            std::fs::read_to_string(path)
                .map_err(|cause| StoreError::PasswordFile { path: path.into(), cause })
        };
        let text = password_file.map(read).transpose()?;
        let password = text
            .as_ref()
            .map(|it| it.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']));
        let link = Arc::new(Link::new(url, password)?);
        let pool = |size| Arc::new(Pool::new(link.clone(), size));
        let store = Self { pool: pool(POOLED_CONNECTIONS), lease_connection: pool(1), link };
        store.migrate().await?;
        store.renew_view_facts().await?;
        Ok(store)
    }

    pub async fn connect(&self) -> Result<Connection> {
        Ok(Connection(self.link.connect().await?))
    }

    /// Runs `work` in a transaction of its own.
    async fn transact<T>(
        &self,
        deadline: Duration,
        work: impl AsyncFnOnce(&mut PgConnection) -> sqlx::Result<T>,
    ) -> Result<T> {
        self.pool.transact(deadline, work).await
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
    /// connection fails or the primary moves. Announcements only save time: they may be lost.
    pub async fn listen(&self, on_commit: impl Fn(u64)) -> Result<()> {
        // sqlx listens only through a pool, which must not try to use the connection again.
        let pool = PgPoolOptions::new()
            .max_connections(1)
            .acquire_timeout(CONNECT_DEADLINE)
            .after_release(|_, _| Box::pin(async { Ok(false) }))
            .connect_lazy_with(self.link.options().clone());
        let mut listener = within(QUICK_DEADLINE, PgListener::connect_with(&pool)).await?;
        listener.eager_reconnect(false);
        within(QUICK_DEADLINE, listener.listen(COMMIT_CHANNEL)).await?;
        while let Some(notification) = listener.try_recv().await? {
            on_commit(notification.payload().parse().unwrap_or(u64::MAX));
        }
        Ok(())
    }

    pub async fn close(&self) {
        let both = async { tokio::join!(self.pool.close(), self.lease_connection.close()) };
        let _ = tokio::time::timeout(Duration::from_secs(1), both).await;
    }
}

async fn within<T, E: Into<StoreError>>(
    deadline: Duration,
    work: impl Future<Output = std::result::Result<T, E>>,
) -> Result<T> {
    let outcome = tokio::time::timeout(deadline, work).await;
    outcome.map_err(|_| StoreError::Timeout(deadline))?.map_err(Into::into)
}
