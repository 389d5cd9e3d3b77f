//! A running `muster up`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use muster_postgres::Cluster;
use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::{Background, Outcome, eventually, program, run};

pub struct Up {
    pub process: Background,
    pub server: String,
    pub site: String,
    pub sql_url: String,
    data: Option<TempDir>,
}

impl Up {
    pub fn command(data_dir: &Path, flags: &str) -> Command {
        let mut command = program("muster", &format!("up {flags} --data-dir"));
        command.arg(data_dir).env("MUSTER_LISTEN", "127.0.0.1:0");
        command
    }

    pub fn demo(flags: &str) -> Self {
        let data = TempDir::new().unwrap();
        let up = Self::start(&mut Self::command(data.path(), &format!("--demo {flags}")));
        Self { data: Some(data), ..up }
    }

    /// The data directory of a demo.
    pub fn data(&self) -> &Path {
        self.data.as_ref().unwrap().path()
    }

    pub fn start(command: &mut Command) -> Self {
        let mut process = Background::start(command);
        process.wait_for("Ctrl-C");
        let banner = process.stdout();
        let mut urls = banner.split_whitespace().filter(|word| word.contains("://"));
        let [server, site, sql_url] = [(); 3].map(|()| urls.next().unwrap().into());
        Self { process, server, site, sql_url, data: None }
    }

    pub fn muster(&self, arguments: &str) -> Outcome {
        self.muster_with(arguments, "")
    }

    pub fn muster_with(&self, arguments: &str, input: &str) -> Outcome {
        run(program("muster", arguments).env("MUSTER_SERVER", &self.server), input)
    }

    pub fn with_token(&self, token: &str, arguments: &str) -> Outcome {
        let mut command = program("muster", arguments);
        run(command.env("MUSTER_SERVER", &self.server).env("MUSTER_TOKEN", token), "")
    }

    pub fn psql(&self) -> &Path {
        static PSQL: LazyLock<PathBuf> =
            LazyLock::new(|| Cluster::temporary().unwrap().program("psql"));
        &PSQL
    }

    /// Runs a query as the read-only login.
    pub fn sql(&self, query: &str) -> Outcome {
        run(Command::new(self.psql()).args(["-XAtc", query, &self.sql_url]), "")
    }

    /// The processes that it started.
    pub fn children(&self) -> Vec<i32> {
        let parent = format!("\nPPid:\t{}\n", self.process.id());
        let ids = fs::read_dir("/proc").unwrap();
        let ids = ids.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        ids.filter(|id| status(*id).contains(&parent)).collect()
    }

    /// Sends `signal`, and waits until nothing of it is left.
    pub fn stop(mut self, signal: Signal) -> Outcome {
        let children = self.children();
        assert!(!children.is_empty());
        self.process.signal(signal);
        let outcome = self.process.wait();
        let is_gone = |id: &i32| status(*id).is_empty() || status(*id).contains("(zombie)");
        eventually("its children end", || children.iter().all(is_gone));
        outcome
    }
}

fn status(process: i32) -> String {
    fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default()
}
