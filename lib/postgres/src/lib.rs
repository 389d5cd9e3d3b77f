//! A private Postgres cluster, run from the system's binaries, for `muster up` and for tests.
//!
//! It works as root or not, and stops with this process, even one that is killed. Every call blocks.

mod copies;
mod create;
mod dashboard;
mod error;
mod home;
mod install;
mod process;

use std::io::{Seek, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use error::cannot;
pub use error::{Error, Result};
use home::{Home, PATIENCE};
use process::{IMMEDIATE_STOP, Process, wait_for};
use tempfile::TempDir;

/// An owner that was just killed takes a moment to let go of its lock.
const OWNER_EXIT_TIME: Duration = Duration::from_secs(1);
/// Below the ports of outgoing connections, any of which could take ours between two runs.
const PORTS: std::ops::Range<u16> = 15_000..32_000;

#[derive(Clone, Copy, PartialEq)]
enum Durability {
    Durable,
    /// Survives a crash of Postgres, but not one of the machine.
    Disposable,
}

/// A running cluster. Dropping it stops it cleanly.
pub struct Cluster {
    // Fields are dropped in this order.
    server: Option<Process>,
    home: Home,
    port: u16,
    temporary: Option<TempDir>,
}

impl Cluster {
    /// Starts the cluster in `data_dir`, which is created if need be and made private.
    pub fn start(data_dir: &Path) -> Result<Self> {
        let home = Home::claim(data_dir, OWNER_EXIT_TIME)?;
        create::if_missing(&home, Durability::Durable)?;
        Self::serve(home, None)
    }

    /// Starts an empty cluster that is removed on drop. It never flushes, so it suits tests and
    /// not benchmarks.
    pub fn temporary() -> Result<Self> {
        Self::temporary_with(create::from_template)
    }

    fn temporary_with(make_data: impl FnOnce(&Home) -> Result<()>) -> Result<Self> {
        let directory = TempDir::with_prefix("muster-postgres-");
        let directory = directory.map_err(cannot("write in", &env::temp_dir()))?;
        let home = Home::claim(directory.path(), OWNER_EXIT_TIME)?;
        make_data(&home)?;
        Self::serve(home, Some(directory))
    }

    fn serve(home: Home, temporary: Option<TempDir>) -> Result<Self> {
        drop(home.vacant()?);
        let kept = home.recall("port").and_then(|port| port.parse().ok());
        let port = kept.unwrap_or_else(|| fastrand::u16(PORTS));
        let mut cluster = Self { server: None, home, port, temporary };
        let mut ports_left = 20;
        while let Err(error) = cluster.restart() {
            if ports_left == 0 || TcpListener::bind((Ipv4Addr::LOCALHOST, cluster.port)).is_ok() {
                return Err(error);
            }
            (cluster.port, ports_left) = (fastrand::u16(PORTS), ports_left - 1);
        }
        cluster.home.remember("port", &cluster.port.to_string())?;
        Ok(cluster)
    }

    /// The superuser's URL, for sqlx or psql. It works for this user, while this value lives.
    pub fn url(&self) -> String {
        let (host, port) = self.socket();
        format!("postgres:///postgres?host={host}&port={port}&user=postgres&sslmode=disable")
    }

    /// The directory of its socket, and its port.
    pub fn socket(&self) -> (String, u16) {
        (self.home.socket_dir(), self.port)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.home.path.join("postgres.log")).unwrap_or_default()
    }

    /// The path of one of Postgres's programs, such as `pg_dump`, in this cluster's version.
    pub fn program(&self, name: &str) -> PathBuf {
        self.home.install.bin.join(name)
    }

    /// Runs statements as the superuser. Returns a line for each row, with `|` between columns.
    pub fn sql(&self, statements: &str) -> Result<String> {
        let run = || {
            // Not an argument, since any user can read those.
            let mut input = tempfile::tempfile_in(&self.home.path)?;
            input.write_all(statements.as_bytes())?;
            input.rewind()?;
            let mut psql = self.home.command("psql");
            psql.env("PGCONNECT_TIMEOUT", "30").env("PGOPTIONS", "-c lock_timeout=30s");
            psql.args(["-XAtq", "--set=ON_ERROR_STOP=1", &self.url()]).stdin(input).output()
        };
        let output = run().map_err(cannot("run", &self.program("psql")))?;
        let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
        if output.status.success() {
            return Ok(text(&output.stdout));
        }
        Err(Error::Failed { program: "psql", problem: "failed", output: text(&output.stderr) })
    }

    /// Fails, with the end of the log, if Postgres has stopped.
    pub fn check(&mut self) -> Result<()> {
        match self.server.as_mut().map(Process::exit_status) {
            Some(None) => Ok(()),
            _ => Err(self.home.failure("Postgres", "has stopped")),
        }
    }

    /// Stops Postgres at once, with no checkpoint and no farewell to clients.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.stop(IMMEDIATE_STOP);
        }
    }

    /// Starts Postgres on the same address, after stopping it cleanly if it runs.
    pub fn restart(&mut self) -> Result<()> {
        self.server = None;
        let mut server = self.home.spawn("postgres", |server| {
            let mut arguments = vec![
                format!("-D{server}/data"),
                format!("--unix_socket_directories={server}"),
                format!("--port={}", self.port),
            ];
            let fixed = ["--listen_addresses=127.0.0.1", "--log_checkpoints=off", "--jit=off"];
            arguments.extend(fixed.map(String::from));
            if self.temporary.is_some() {
                arguments.extend(["--fsync=off", "--shared_buffers=32MB"].map(String::from));
            }
            arguments
        })?;
        let status_file = self.home.data().join("postmaster.pid");
        let is_ready = wait_for(PATIENCE, || {
            let status = fs::read_to_string(&status_file).unwrap_or_default();
            match server.exit_status() {
                Some(_) => Some(false),
                None => (status.lines().nth(7)?.trim() == "ready").then_some(true),
            }
        });
        if is_ready != Some(true) {
            return Err(self.home.failure("Postgres", "did not start"));
        }
        self.server = Some(server);
        Ok(())
    }
}
