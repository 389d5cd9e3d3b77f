//! Postgres on two hosts, of which one is the primary and the other empty or its standby.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use anyhow::{Context, Result};
use muster_postgres::Cluster;

use super::logbook::Logbook;
use crate::rig::Proxy;

const SOCKET: &str = ".s.PGSQL.5432";

pub struct Database {
    pub primary: Cluster,
    standby: Option<Cluster>,
    /// Even while the primary is on the first host.
    failovers: usize,
    logbook: Logbook,
}

impl Database {
    pub fn start(logbook: Logbook) -> Result<Self> {
        let this = Self { primary: Cluster::temporary()?, standby: None, failovers: 0, logbook };
        this.install(&this.primary, this.primary_host())?;
        Ok(this)
    }

    /// A link to each host, and the URL that lists them.
    pub fn links_for(&self, client: &str) -> Result<([Proxy; 2], String)> {
        let directories =
            [0, 1].map(|host| self.logbook.directory.join(format!("{client}-{host}")));
        let link = |host: usize| {
            fs::create_dir(&directories[host])?;
            Proxy::to_socket(&directories[host].join(SOCKET), self.socket(host))
        };
        let hosts = directories.each_ref().map(|path| path.to_string_lossy()).join(",");
        Ok((
            [link(0)?, link(1)?],
            format!("postgres:///postgres?user=postgres&port=5432&host={hosts}"),
        ))
    }

    pub fn primary_host(&self) -> usize {
        self.failovers % 2
    }

    /// It is synchronous, since a failover to any other may lose what was acknowledged.
    pub fn add_standby(&mut self) -> Result<()> {
        let standby = self.primary.standby()?;
        self.install(&standby, 1 - self.primary_host())?;
        self.standby = Some(standby);
        Ok(self.primary.wait_for_standby_from_now_on()?)
    }

    /// The primary must have crashed.
    pub fn promote_standby(&mut self) -> Result<()> {
        let standby = self.standby.take().context("there is no standby")?;
        standby.promote()?;
        self.keep_log();
        fs::remove_file(self.socket(self.primary_host()))?;
        (self.primary, self.failovers) = (standby, self.failovers + 1);
        Ok(())
    }

    fn socket(&self, host: usize) -> PathBuf {
        self.logbook.directory.join(format!("postgres-{host}.socket"))
    }

    fn install(&self, cluster: &Cluster, host: usize) -> Result<()> {
        let (directory, port) = cluster.socket();
        Ok(symlink(format!("{directory}/.s.PGSQL.{port}"), self.socket(host))?)
    }

    fn keep_log(&self) {
        let name = format!("postgres-{}.log", self.failovers + 1);
        let _ = fs::write(self.logbook.directory.join(name), self.primary.log());
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.keep_log();
        // Its data is about to be removed, so a checkpoint would be wasted.
        self.primary.crash();
    }
}
