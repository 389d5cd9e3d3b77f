//! A cluster's directory, and running Postgres's programs in it.
//!
//! ```text
//! lock            held by the process that owns the cluster
//! port, password  of the dashboard login
//! postgres.log
//! server/         belongs to the account that Postgres runs as; holds the socket
//! server/data/    appears only once it is complete
//! ```

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::time::Duration;
use std::{env, io};

use nix::unistd::{User, geteuid};

use crate::error::cannot;
use crate::install::Install;
use crate::process::{Process, wait_for};
use crate::{Error, Result};

/// Long enough for a slow disk, or for replaying a full log after a crash.
pub(crate) const PATIENCE: Duration = Duration::from_secs(300);
const LOG_LINES_SHOWN: usize = 8;

pub(crate) struct Home {
    pub path: PathBuf,
    pub install: Install,
    /// The user and group that Postgres runs as when this process is root.
    account: Option<(u32, u32)>,
    server: File,
    _lock: File,
}

impl Home {
    /// Takes the directory over, waiting up to `wait` for another owner to leave.
    pub fn claim(path: &Path, wait: Duration) -> Result<Self> {
        let path = std::path::absolute(path).map_err(cannot("find", path))?;
        let server = path.join("server");
        let install = Install::find(&server.join("data"))?;
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&server);
        made.map_err(cannot("create", &path))?;
        // Whoever reaches the socket is a superuser.
        let private = fs::set_permissions(&path, Permissions::from_mode(0o700));
        private.map_err(cannot("take ownership of", &path))?;

        let lock = File::create(path.join("lock")).map_err(cannot("write in", &path))?;
        wait_for(wait, || lock.try_lock().ok()).ok_or_else(|| Error::InUse(path.clone()))?;
        let account = if geteuid().is_root() { Some(account_for(&server)?) } else { None };
        let server = File::open(&server).map_err(cannot("open", &server))?;
        let _ = fs::rename(path.join("postgres.log"), path.join("postgres.log.old"));
        Ok(Self { path, install, account, server, _lock: lock })
    }

    pub fn data(&self) -> PathBuf {
        self.path.join("server/data")
    }

    /// A name for `server/` that fits a socket address, however long the real one is.
    pub fn socket_dir(&self) -> String {
        format!("/proc/{}/fd/{}", process::id(), self.server.as_raw_fd())
    }

    /// Opens `server/` once no Postgres program runs in it. Each of them inherits this lock, so
    /// that covers the leftovers of an owner that was killed.
    pub fn vacant(&self) -> Result<File> {
        let path = self.path.join("server");
        let server = File::open(&path).map_err(cannot("open", &path))?;
        let locked = wait_for(PATIENCE, || server.try_lock().ok());
        locked.map(|()| server).ok_or(Error::StillRunning(path))
    }

    /// Starts `program`. `arguments` is given the child's name for `server/`: a descriptor, since
    /// its account may be unable to walk the real path, as under /root.
    pub fn spawn(
        &self,
        program: &str,
        arguments: impl FnOnce(&str) -> Vec<String>,
    ) -> Result<Process> {
        let server = self.vacant()?;
        // Nothing runs, and Postgres would refuse to start if the old number were another's by now.
        for entry in fs::read_dir(self.path.join("server")).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(".s.PGSQL.") {
                let _ = fs::remove_file(entry.path());
            }
        }
        let _ = fs::remove_file(self.data().join("postmaster.pid"));

        let log = self.path.join("postgres.log");
        let open_log = || File::options().create(true).append(true).open(&log);
        let mut command = self.command(program);
        command.args(arguments(&format!("/proc/self/fd/{}", server.as_raw_fd())));
        command.stdout(open_log().map_err(cannot("write", &log))?);
        command.stderr(open_log().map_err(cannot("write", &log))?);
        if let Some((user, group)) = self.account {
            command.uid(user).gid(group);
        }
        let action = if self.account.is_some() { "run, as an unprivileged user," } else { "run" };
        Process::spawn(command, server.into())
            .map_err(cannot(action, &self.install.bin.join(program)))
    }

    /// `program`, shielded from the user's own Postgres settings.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.install.bin.join(program));
        command.env_clear().env("TZ", "UTC").current_dir("/").stdin(Stdio::null());
        command.envs(env::vars_os().filter(|(key, _)| key == "PATH" || key == "LD_LIBRARY_PATH"));
        command
    }

    /// An error that quotes the end of the log.
    pub fn failure(&self, program: &'static str, problem: &'static str) -> Error {
        let path = self.path.join("postgres.log");
        let log = fs::read(&path).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        let end = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
        Error::Failed { program, problem, output: format!("{end}\n(from {})", path.display()) }
    }

    /// What [`Home::remember`] stored.
    pub fn recall(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.path.join(name)).ok().filter(|value| !value.is_empty())
    }

    pub fn remember(&self, name: &str, value: &str) -> Result<()> {
        let path = self.path.join(name);
        let write = || -> io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
            file.write_all(value.as_bytes())?;
            Ok(file.persist(&path).map(drop)?)
        };
        write().map_err(cannot("write", &path))
    }
}

/// The owner of `server`, after giving it away if it was root's.
fn account_for(server: &Path) -> Result<(u32, u32)> {
    let metadata = fs::metadata(server).map_err(cannot("read", server))?;
    if metadata.uid() != 0 {
        return Ok((metadata.uid(), metadata.gid()));
    }
    let user = ["postgres", "nobody"].iter().find_map(|name| User::from_name(name).ok()?);
    let account =
        user.map(|user| (user.uid.as_raw(), user.gid.as_raw())).ok_or(Error::NoAccount)?;
    give_away(server, account).map_err(cannot("change the owner of", server))?;
    Ok(account)
}

/// The top comes last, so that an interrupted run is done again.
fn give_away(path: &Path, (user, group): (u32, u32)) -> io::Result<()> {
    if fs::symlink_metadata(path)?.is_dir() {
        for entry in fs::read_dir(path)? {
            give_away(&entry?.path(), (user, group))?;
        }
    }
    lchown(path, Some(user), Some(group))
}
