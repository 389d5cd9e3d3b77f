//! Makes a new cluster's data.

use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

use nix::unistd::geteuid;

use crate::error::cannot;
use crate::home::{Home, PATIENCE};
use crate::process::wait_for;
use crate::{Durability, Result};

/// The socket is guarded by its directory. TCP admits the dashboard login alone.
const ACCESS_RULES: &str = "\
local all all trust
host postgres dashboard 127.0.0.1/32 scram-sha-256
";

/// Runs initdb unless there is data already.
pub(crate) fn if_missing(home: &Home, durability: Durability) -> Result<()> {
    if home.data().exists() {
        return Ok(());
    }
    let draft = home.data().with_extension("new");
    drop(home.vacant()?);
    let _ = fs::remove_dir_all(&draft);
    let mut initdb = home.spawn("initdb", |server| {
        let mut arguments = vec![format!("--pgdata={server}/data.new")];
        let fixed = ["--username=postgres", "--auth=reject", "--encoding=UTF8", "--no-locale"];
        arguments.extend(fixed.map(String::from));
        if durability == Durability::Disposable {
            arguments.extend(["--no-sync", "--wal-segsize=1"].map(String::from));
        }
        arguments
    })?;
    if !wait_for(PATIENCE, || initdb.exit_status()).is_some_and(|status| status.success()) {
        return Err(home.failure("initdb", "failed"));
    }
    let finish = || {
        let rules = draft.join("pg_hba.conf");
        fs::write(&rules, ACCESS_RULES)?;
        fs::File::open(rules)?.sync_all()?;
        fs::rename(&draft, home.data())?;
        fs::File::open(home.path.join("server"))?.sync_all()
    };
    finish().map_err(cannot("create", &home.data()))
}

/// Copies empty data that is made once for each user and version: a tenth of initdb's work.
pub(crate) fn from_template(home: &Home) -> Result<()> {
    let (user, version) = (geteuid(), home.install.version);
    let path = env::temp_dir().join(format!("muster-postgres-{version}-template-{user}"));
    let _ = fs::DirBuilder::new().mode(0o700).create(&path);
    if !fs::symlink_metadata(&path).is_ok_and(|it| it.is_dir() && it.uid() == user.as_raw()) {
        return if_missing(home, Durability::Disposable);
    }
    let data = path.join("server/data");
    if !data.exists() {
        if_missing(&Home::claim(&path, PATIENCE)?, Durability::Disposable)?;
    }
    copy(&data, home)
}

pub(crate) fn copy(data: &Path, home: &Home) -> Result<()> {
    match Command::new("cp").arg("-a").arg(data).arg(home.data()).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(io::Error::other(status.to_string())),
        Err(error) => Err(error),
    }
    .map_err(cannot("copy", data))
}
