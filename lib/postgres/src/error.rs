//! What can go wrong, and what to do about it.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "Postgres is not installed; install it (on Debian or Ubuntu: sudo apt-get install \
         postgresql), or set MUSTER_POSTGRES_BIN to the directory that holds initdb"
    )]
    NotInstalled,
    #[error("MUSTER_POSTGRES_BIN is {0}, which does not hold initdb, postgres and psql")]
    BadOverride(PathBuf),
    #[error(
        "the data in {data} was made by Postgres {version}, which was not found; install \
         postgresql-{version}, or set MUSTER_POSTGRES_BIN to its bin directory"
    )]
    VersionMissing { data: PathBuf, version: u32 },
    #[error("Postgres {0} is too old; install version 14 or later")]
    TooOld(u32),
    #[error("{0} is in use by another process; stop it, or choose another data directory")]
    InUse(PathBuf),
    #[error("an earlier Postgres is still shutting down in {0}; try again in a moment")]
    StillRunning(PathBuf),
    #[error("Postgres does not run as root, and there is no user postgres or nobody to run it as")]
    NoAccount,
    #[error("{program} {problem}:\n{output}")]
    Failed { program: &'static str, problem: &'static str, output: String },
    #[error("cannot {action} {path}")]
    Io { action: &'static str, path: PathBuf, source: io::Error },
}

pub type Result<T> = std::result::Result<T, Error>;

/// For `map_err`: names the step that failed.
pub(crate) fn cannot(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    let path = path.to_owned();
    move |source| Error::Io { action, path, source }
}
