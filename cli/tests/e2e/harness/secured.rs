//! A secured aggregator, with an admin logged in.

use std::fs;
use std::process::Command;

use muster_postgres::Cluster;
use tempfile::TempDir;

use super::{Background, Machine, Outcome, free_address, program, run};

/// Commands run in one directory, which is also the home of the login.
pub struct Secured {
    pub aggregator: Background,
    pub address: String,
    pub postgres: Cluster,
    pub home: TempDir,
    machine: Machine,
}

impl Secured {
    pub fn start(flags: &str) -> Self {
        let (postgres, home) = (Cluster::temporary().unwrap(), TempDir::new().unwrap());
        let address = free_address();
        let aggregator = |arguments: &str| {
            let mut command = program("muster-aggregator", arguments);
            command.env("MUSTER_DATABASE_URL", postgres.url()).current_dir(&home);
            command
        };
        assert_eq!(run(&mut aggregator("init --token-file admin.token"), "").ok(), "");
        let mut aggregator = Background::start(&mut aggregator(&format!(
            "--listen {address} --log-level debug {flags}"
        )));
        aggregator.wait_for("serving on");
        let site = Self { aggregator, address, postgres, home, machine: Machine::new() };
        let login = site.muster(&format!("login {} --token-file admin.token", site.address)).ok();
        assert_eq!(login, format!("Logged in to https://{} as admin (role admin)\n", site.address));
        site
    }

    pub fn command(&self, name: &str, arguments: &str) -> Command {
        let mut command = program(name, arguments);
        command.current_dir(&self.home).env("XDG_CONFIG_HOME", self.home.path());
        command
    }

    pub fn muster(&self, arguments: &str) -> Outcome {
        run(&mut self.command("muster", arguments), "")
    }

    /// Runs a subcommand of `muster-aggregator` on the database.
    pub fn administer(&self, arguments: &str) -> Outcome {
        let mut command = self.command("muster-aggregator", arguments);
        run(command.env("MUSTER_DATABASE_URL", self.postgres.url()), "")
    }

    pub fn token(&self, flags: &str) -> String {
        self.muster(&format!("token create {flags}")).ok()
    }

    pub fn with_token(&self, token: &str, arguments: &str) -> Outcome {
        run(self.command("muster", arguments).env("MUSTER_TOKEN", token), "")
    }

    pub fn join(&self, name: &str, state_dir: &str, token: &str) -> Outcome {
        let arguments =
            format!("join {} --name {name} --state-dir {state_dir} --token-file -", self.address);
        run(self.command("muster-agent", &arguments).arg("--root").arg(self.machine.root()), token)
    }

    pub fn agent(&self, flags: &str) -> Background {
        let mut command = self.command("muster-agent", &format!("run {flags} --root"));
        Background::start(command.arg(self.machine.root()))
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.home.path().join(path)).unwrap()
    }
}
