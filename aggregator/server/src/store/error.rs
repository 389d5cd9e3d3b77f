//! What goes wrong with the database, and what to do about it.

use std::time::Duration;

use sqlx::migrate::MigrateError;
use sqlx::postgres::PgConnectOptions;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("--database-url is not valid: {0}; write postgres://USER:PASSWORD@HOST/DATABASE")]
    Url(String),
    #[error("cannot read --database-password-file {}: {cause}", .path.display())]
    PasswordFile { path: std::path::PathBuf, cause: std::io::Error },
    #[error("cannot connect to {target}: {cause}; {advice}")]
    Connect { target: String, cause: Box<StoreError>, advice: String },
    #[error("the database has migration {0}, from a newer Muster; upgrade this aggregator")]
    NewerSchema(i64),
    #[error("Postgres is a read-only standby; point --database-url at the primary")]
    Standby,
    #[error("cannot set up the schema: {0}; the user must own the database")]
    Migrate(MigrateError),
    #[error("Postgres did not answer within {0:?}")]
    Timeout(Duration),
    #[error("{}", .0.as_database_error().map_or(.0.to_string(), |error| error.message().into()))]
    Query(#[from] sqlx::Error),
    #[error("the commit was interrupted")]
    Interrupted,
    #[error("cannot read the stored {what}: {cause}")]
    Unreadable { what: String, cause: String },
}

impl StoreError {
    pub(super) fn connecting(options: &PgConnectOptions, cause: StoreError) -> Self {
        let database = options.get_database().unwrap_or(options.get_username());
        let place = match options.get_socket() {
            Some(socket) => socket.display().to_string(),
            None => format!("{}:{}", options.get_host(), options.get_port()),
        };
        let advice = match cause.code().as_deref() {
            Some("3D000") => {
                format!("create it with `createdb --owner {} {database}`", options.get_username())
            }
            Some("28000" | "28P01") => {
                "check the user and password in --database-url, and pg_hba.conf".into()
            }
            _ if cause.is_about_tls() => {
                "check sslmode, sslrootcert and the host name in --database-url".into()
            }
            _ => "start Postgres or correct --database-url (`muster up` runs a private one)".into(),
        };
        let target = format!("database {database:?} at {place}");
        Self::Connect { target, cause: Box::new(cause), advice }
    }

    pub(super) fn unreadable(what: impl Into<String>, cause: impl ToString) -> Self {
        Self::Unreadable { what: what.into(), cause: cause.to_string() }
    }

    fn is_about_tls(&self) -> bool {
        match self {
            Self::Query(sqlx::Error::Io(error)) => {
                error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>())
            }
            other => matches!(other, Self::Query(sqlx::Error::Tls(_))),
        }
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
            error => Self::Migrate(error),
        }
    }
}

impl From<StoreError> for crate::error::Error {
    fn from(error: StoreError) -> Self {
        if error.is_bad_data() {
            Self::Internal(format!("the database refused the change: {error}"))
        } else {
            Self::Unavailable(format!("the aggregator cannot use its database: {error}"))
        }
    }
}
