//! Temporary copies of a cluster, for tests of restores and failover.

use std::fs::OpenOptions;
use std::io::Write;

use crate::dashboard::new_password;
use crate::error::cannot;
use crate::home::PATIENCE;
use crate::process::wait_for;
use crate::{Cluster, Result, create};

const REPLICATION_RULE: &str = "host replication replica 127.0.0.1/32 scram-sha-256\n";

impl Cluster {
    /// Stops this cluster, copies its files, and starts both.
    pub fn copy(&mut self) -> Result<Self> {
        self.server = None;
        let copy = Self::temporary_with(|home| create::copy(&self.home.data(), home))?;
        self.restart()?;
        Ok(copy)
    }

    /// Starts a standby that streams from this cluster, which does not wait for it.
    pub fn standby(&self) -> Result<Self> {
        let rules = self.home.data().join("pg_hba.conf");
        let file = OpenOptions::new().append(true).open(&rules);
        let added = file.and_then(|mut file| file.write_all(REPLICATION_RULE.as_bytes()));
        added.map_err(cannot("write", &rules))?;
        let (password, port) = (new_password()?, self.port);
        self.sql(&format!(
            "DROP ROLE IF EXISTS replica; CREATE ROLE replica LOGIN REPLICATION PASSWORD '{password}';
             SELECT pg_reload_conf()"
        ))?;
        Self::temporary_with(|home| {
            let mut backup = home.spawn("pg_basebackup", |server| {
                let source = format!("--dbname=postgres://replica:{password}@127.0.0.1:{port}");
                let fixed =
                    ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"];
                fixed
                    .map(String::from)
                    .into_iter()
                    .chain([source, format!("--pgdata={server}/data")])
                    .collect()
            })?;
            match wait_for(PATIENCE, || backup.exit_status()) {
                Some(status) if status.success() => Ok(()),
                _ => Err(home.failure("pg_basebackup", "failed")),
            }
        })
    }

    /// Returns once the standby has every commit, and no later one is acknowledged without it.
    pub fn wait_for_standby_from_now_on(&self) -> Result<()> {
        self.sql("ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()")?;
        let is_in_step = || {
            self.sql("SELECT sync_state FROM pg_stat_replication").ok().filter(|it| it == "sync")
        };
        wait_for(PATIENCE, is_in_step)
            .ok_or_else(|| self.home.failure("Postgres", "has no standby"))?;
        self.sql("COMMENT ON ROLE replica IS 'A commit, which waits for the standby'").map(drop)
    }

    /// Makes a standby the primary.
    pub fn promote(&self) -> Result<()> {
        match self.sql("SELECT pg_promote()")?.as_str() {
            "t" => Ok(()),
            _ => Err(self.home.failure("Postgres", "was not promoted")),
        }
    }
}
