//! A database, an aggregator on it, and agents.

use std::path::Path;
use std::process::Command;

use muster_postgres::Cluster;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Background, Machine, Outcome, eventually, free_address, program, run};

pub struct Fleet {
    pub aggregator: Background,
    /// The aggregator's `HOST:PORT`.
    pub address: String,
    pub postgres: Cluster,
    flags: String,
}

/// A running agent. Its node stays when it is dropped.
pub struct Agent {
    pub process: Background,
    command: Command,
    _state: TempDir,
    _machine: Option<Machine>,
}

impl Fleet {
    pub fn start() -> Self {
        Self::with_flags("")
    }

    /// With more flags for `muster-aggregator`.
    pub fn with_flags(flags: &str) -> Self {
        let (postgres, address) = (Cluster::temporary().unwrap(), free_address());
        let aggregator = start_aggregator(&postgres, &address, flags);
        Self { aggregator, address, postgres, flags: flags.into() }
    }

    /// Kills the aggregator if it runs, and starts another at the same address.
    pub fn restart_aggregator(&mut self) {
        self.aggregator.kill();
        self.aggregator = self.start_aggregator_at(&self.address);
    }

    /// Another aggregator on the same database.
    pub fn start_aggregator_at(&self, address: &str) -> Background {
        start_aggregator(&self.postgres, address, &self.flags)
    }

    /// Another on the same database, at any address, with its own flags.
    pub fn start_other_aggregator(&self, flags: &str) -> Background {
        start_aggregator(&self.postgres, &free_address(), flags)
    }

    /// Starts an agent on `machine`, and waits until its node has an inventory.
    pub fn join(&self, name: &str, machine: &Machine) -> Agent {
        Agent { _machine: Some(machine.clone()), ..self.join_tree(name, machine.root()) }
    }

    /// The same for any captured tree.
    pub fn join_tree(&self, name: &str, root: &Path) -> Agent {
        let state = TempDir::new().unwrap();
        let mut command =
            program("muster-agent", &format!("run --name {name} --interval 200ms --aggregator"));
        command.arg(format!("http://{}", self.address));
        command.arg("--root").arg(root).arg("--state-dir").arg(state.path());
        let process = Background::start(&mut command);
        let reported = format!("get node {name} -o jsonpath={{.inventory.system}}");
        eventually(&format!("{name} reports"), || !self.muster(&reported).stdout.is_empty());
        Agent { process, command, _state: state, _machine: None }
    }

    /// Runs `muster ARGUMENTS`, split as a shell would.
    pub fn muster(&self, arguments: &str) -> Outcome {
        self.muster_with(arguments, "")
    }

    /// The same with `input` on standard input, for `-f -`.
    pub fn muster_with(&self, arguments: &str, input: &str) -> Outcome {
        run(&mut self.command(arguments), input)
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = program("muster", arguments);
        command.env("MUSTER_SERVER", &self.address);
        command
    }

    /// `get node NAME -o json`.
    #[track_caller]
    pub fn node(&self, name: &str) -> Value {
        self.muster(&format!("get node {name} -o json")).json()
    }

    /// The names of the nodes that match `selector`, separated by spaces.
    #[track_caller]
    pub fn select(&self, selector: &str) -> String {
        let names = run(self.command("get nodes -o name -l").arg(selector), "").ok();
        names.trim().replace('\n', " ")
    }

    /// A line for each row, with `|` between columns.
    #[track_caller]
    pub fn sql(&self, query: &str) -> String {
        self.postgres.sql(query).unwrap()
    }

    /// Registers nodes that run no agent, which is much quicker. `inventory` is as `scan` prints it.
    pub fn register(&self, names: impl IntoIterator<Item = impl Into<String>>, inventory: &Value) {
        self.report(
            names.into_iter().map(|name| json!({"name": name.into(), "inventory": inventory})),
        );
    }

    /// Registers one that promises its next report within `seconds`.
    pub fn promise(&self, name: &str, seconds: u32, inventory: &Value) {
        self.report([json!({"name": name, "nextReportSeconds": seconds, "inventory": inventory})]);
    }

    fn report(&self, requests: impl IntoIterator<Item = Value>) {
        use muster_proto::v1::agent_service_client::AgentServiceClient;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let endpoint = tonic::transport::Endpoint::new(format!("http://{}", self.address));
            let client = AgentServiceClient::new(endpoint.unwrap().connect().await.unwrap());
            let mut calls = tokio::task::JoinSet::new();
            for request in requests {
                let request: muster_proto::v1::ReportInventoryRequest =
                    serde_json::from_value(request).unwrap();
                let mut client = client.clone();
                calls.spawn(async move { client.report_inventory(request).await.unwrap() });
                if calls.len() >= 32 {
                    calls.join_next().await.unwrap().unwrap();
                }
            }
            calls.join_all().await;
        });
    }

    /// Runs `muster ARGUMENTS` in a directory that holds just these files, each a name and a text.
    pub fn muster_on(&self, files: &[(&str, &str)], arguments: &str) -> Outcome {
        let directory = TempDir::new().unwrap();
        for (name, text) in files {
            std::fs::write(directory.path().join(name), text).unwrap();
        }
        run(self.command(arguments).current_dir(&directory), "")
    }

    /// A fleet of like nodes without agents, each with 4 CPUs and 8 GiB.
    pub fn of(names: &[&str]) -> Self {
        let fleet = Self::start();
        let inventory = json!({
            "cpu": {"architecture": "amd64", "cores": 2, "threads": 4},
            "memory": {"totalBytes": 8_u64 << 30},
            "system": {"os": "linux"},
        });
        fleet.register(names.iter().copied(), &inventory);
        fleet
    }
}

impl Agent {
    /// Kills it if it runs, and starts it again with the same state.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = Background::start(&mut self.command);
    }
}

pub fn start_aggregator(postgres: &Cluster, address: &str, flags: &str) -> Background {
    let mut command = program("muster-aggregator", &format!("--listen {address} {flags}"));
    let mut aggregator = Background::start(command.arg("--database-url").arg(postgres.url()));
    aggregator.wait_for("serving on");
    aggregator
}
