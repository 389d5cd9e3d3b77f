//! What goes wrong with the database, and what to do about it.

use std::time::Duration;

use sqlx::migrate::MigrateError;
use sqlx::postgres::PgConnectOptions;

const PROMOTE: &str = "; list the primary in --database-url, or promote the standby";
const READ_ONLY: &str = "; a managed service makes it so when its disk is full, and otherwise see \
    default_transaction_read_only";

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("--database-url is not valid: {0}; write postgres://USER@HOST/DATABASE")]
    Url(String),
    #[error("cannot read --database-password-file {}: {cause}", .path.display())]
    PasswordFile { path: std::path::PathBuf, cause: std::io::Error },
    #[error("cannot set up TLS to Postgres: {0}")]
    Tls(String),
    #[error("cannot connect to database {database:?} {failures}{advice}")]
    Connect { database: String, failures: String, advice: String },
    #[error("the database has migration {0}, from a newer Muster; upgrade this aggregator")]
    NewerSchema(i64),
    #[error("Postgres is a standby{PROMOTE}")]
    Standby,
    #[error("Postgres is read-only{READ_ONLY}")]
    ReadOnly,
    #[error("cannot set up the schema: {0}")]
    Migrate(Box<StoreError>),
    #[error("{0}")]
    MigrationRecord(MigrateError),
    #[error("Postgres did not answer within {0:?}")]
    Timeout(Duration),
    #[error("{}{}", message(.0), advice(.0).unwrap_or_default())]
    Query(#[from] sqlx::Error),
    #[error("the commit was interrupted")]
    Interrupted,
    #[error("cannot read the stored {what}: {cause}")]
    Unreadable { what: String, cause: String },
}

fn message(error: &sqlx::Error) -> String {
    error.as_database_error().map_or_else(|| error.to_string(), |error| error.message().into())
}

/// For what may strike any connection or statement.
fn advice(error: &sqlx::Error) -> Option<String> {
    Some(match &*error.as_database_error()?.code()? {
        "53100" => "; free some space on Postgres's disk, or enlarge it".into(),
        "53300" => format!(
            "; each aggregator needs {} connections, so raise max_connections or the role's limit, \
             or close others",
            super::CONNECTIONS
        ),
        "25006" => READ_ONLY.into(),
        "42501" => "; the user must own the database".into(),
        _ => return None,
    })
}

impl StoreError {
    /// `failures` has the place of each host, and what came of trying it.
    pub(super) fn connecting(
        options: &PgConnectOptions,
        failures: Vec<(&str, StoreError)>,
    ) -> Self {
        let database = options.get_database().unwrap_or(options.get_username());
        let cure = |cause: &Self| match (cause, cause.code().as_deref()) {
            (Self::Standby | Self::ReadOnly, _) | (_, Some(super::link::CANNOT_SECURE)) => {
                Some(String::new())
            }
            (Self::Query(error), _) if advice(error).is_some() => Some(String::new()),
            (_, Some("3D000")) => Some(format!(
                "; create it with `createdb --owner {} {database}`",
                options.get_username()
            )),
            (_, Some("28000" | "28P01")) => {
                Some("; check the user and password in --database-url, and pg_hba.conf".into())
            }
            (_, Some("57P03")) => Some("; wait until Postgres has started".into()),
            _ => None,
        };
        // An empty cure is one that the cause holds itself. A host that answered knows best.
        let advice =
            failures.iter().filter_map(|(_, cause)| cure(cause)).max().unwrap_or_else(|| {
                "; start Postgres or correct --database-url (`muster up` runs a private one)".into()
            });
        let failures: Vec<_> =
            failures.iter().map(|(place, cause)| format!("at {place}: {cause}")).collect();
        Self::Connect { database: database.into(), failures: failures.join("; nor "), advice }
    }

    pub(super) fn unreadable(what: impl Into<String>, cause: impl ToString) -> Self {
        Self::Unreadable { what: what.into(), cause: cause.to_string() }
    }

    /// Postgres's SQLSTATE.
    pub(super) fn code(&self) -> Option<String> {
        let Self::Query(error) = self else { return None };
        Some(error.as_database_error()?.code()?.into_owned())
    }

    /// Whether Postgres refused what was written, rather than being unable to write at all.
    pub fn is_bad_data(&self) -> bool {
        self.code().is_some_and(|code| ["22", "23", "54"].iter().any(|c| code.starts_with(c)))
    }
}

impl From<MigrateError> for StoreError {
    fn from(error: MigrateError) -> Self {
        match error {
            MigrateError::VersionMissing(version) => Self::NewerSchema(version),
            MigrateError::Execute(cause) | MigrateError::ExecuteMigration(cause, _) => {
                Self::Migrate(Box::new(cause.into()))
            }
            error => Self::Migrate(Box::new(Self::MigrationRecord(error))),
        }
    }
}

impl From<StoreError> for muster_fleet::error::Error {
    fn from(error: StoreError) -> Self {
        if error.is_bad_data() {
            Self::Internal(format!("the database refused the change: {error}"))
        } else {
            Self::Unavailable(format!("the aggregator cannot use its database: {error}"))
        }
    }
}
