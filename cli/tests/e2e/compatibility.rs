//! What each release stored must open whole: see `cli/tests/releases`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use muster_postgres::Cluster;
use muster_proto::v1::Inventory;
use muster_simulated::demo::gpu_server;
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::harness::{Background, Machine, Outcome, eventually, free_address, peer, program, run};

const RELEASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/releases");
const BUILT_IN_MODULES: &str = "lib/modules/6.1.0-test/modules.builtin";

/// Between them they show every kind of stored object.
const QUESTIONS: [&str; 17] = [
    "get node old",
    "history old --since 100years",
    "get drift",
    "get rules",
    "get rule nic-speed",
    "get bindings -A",
    "get token alice",
    "get enrolments",
    "why old feature.node.kubernetes.io/network-2.5G",
    "get node gpu",
    "get findings",
    "get holds",
    "get awaited",
    "get specs",
    "get priorityclasses",
    "get resourceclaimtemplates -A",
    "settings",
];
/// Loading a dump moves revisions on, and time passes.
const UNSTORED_FIELDS: [&str; 2] = ["revision", "lastSeenTime"];

const WORKLOADS: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: sales}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeSelector: {rack: r7}
      tolerations: [{key: new, operator: Exists}]
      containers: [{name: web, image: web, resources: {requests: {cpu: 500m}}}]
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: card}
spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com}}]}}}
---
apiVersion: v1
kind: Pod
metadata: {name: serve}
spec:
  priorityClassName: urgent
  resourceClaims: [{name: card, resourceClaimTemplateName: card}]
  containers: [{name: serve, image: serve, resources: {limits: {nvidia.com/gpu: 2}}}]
";

const ESTATE: &str = "
{apiVersion: v1, kind: Node, metadata: {name: gpu, labels: {owner: research}, annotations: {note: on loan}}}
---
{apiVersion: v1, kind: Node, metadata: {name: ordered, labels: {rack: r8}}}
---
apiVersion: muster/v1
kind: HardwareSpec
metadata: {name: large}
spec:
  selector: owner=research
  requirements:
    - name: memory
      matchFeatures: [{feature: memory.info, matchExpressions: {total_gib: {op: Gt, value: ['9000']}}}]
";

/// A secured aggregator. Commands run in `home`, which holds what a release's directory does.
struct Installation {
    _aggregator: Background,
    address: String,
    home: TempDir,
}

impl Installation {
    fn start(postgres: &Cluster, home: TempDir) -> Self {
        let address = free_address();
        let flags = format!(
            "--listen {address} --retention 100years --grace 1h --node-certificate-lifetime 3660d"
        );
        let mut command = program("muster-aggregator", &flags);
        let mut aggregator = Background::start(command.env("MUSTER_DATABASE_URL", postgres.url()));
        aggregator.wait_for("serving on");
        Self { _aggregator: aggregator, address: format!("https://{address}"), home }
    }

    fn muster(&self, arguments: &str, input: &str) -> Outcome {
        let token = fs::read_to_string(self.home.path().join("admin.token")).unwrap();
        let mut command = program("muster", arguments);
        run(command.env("MUSTER_SERVER", &self.address).env("MUSTER_TOKEN", token.trim()), input)
    }

    fn agent(&self, arguments: &str, machine: &Machine) -> Command {
        let mut command = program("muster-agent", &format!("{arguments} --state-dir agent --root"));
        command.arg(machine.root()).current_dir(&self.home);
        command
    }

    /// Registers a GPU server with a sick part, as a script would.
    fn report_gpu_server(&self) {
        let mut inventory = gpu_server("gpu", "a");
        let finding = json!({"check": "site/fan", "severity": "warning", "message": "it is slow"});
        inventory["health"] = json!({"findings": [finding]});
        // This drops nulls, which grpcurl refuses.
        let inventory: Inventory = serde_json::from_value(inventory).unwrap();
        let report = json!({"name": "gpu", "nextReportSeconds": u32::MAX, "inventory": inventory});
        let token = fs::read_to_string(self.home.path().join("admin.token")).unwrap();
        let mut grpcurl = peer("grpcurl").expect("a recording needs grpcurl");
        grpcurl.args([
            "-insecure",
            "-d",
            "@",
            "-H",
            &format!("authorization: Bearer {}", token.trim()),
        ]);
        grpcurl.args([&self.address["https://".len()..], "muster.v1.AgentService/ReportInventory"]);
        run(&mut grpcurl, &report.to_string()).ok();
    }

    fn wait_for_label(&self, label: &str) {
        let list = format!("get nodes -o name -l {label}");
        eventually(label, || self.muster(&list, "").ok() == "old\n");
    }

    fn ask(&self, question: &str) -> Value {
        self.muster(&format!("{question} -o json"), "").json()
    }
}

fn machine(speed_mbps: u32) -> Machine {
    let machine = Machine::new().nic("eth0", speed_mbps).nic("eth1", 10_000);
    machine.write("etc/machine-id", "5f0c2a7be1d94c3b8a6e01f2d3c4b5a6");
    machine
}

fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.file_type().unwrap().is_dir() {
            true => copy_files(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

/// A later release may say more, but nothing less or different.
fn assert_includes(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            for (key, then) in fields.iter().filter(|(key, _)| !UNSTORED_FIELDS.contains(&&***key))
            {
                assert_includes(&now[key], then, &format!("{path}.{key}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            for (index, (now, then)) in now.iter().zip(then).enumerate() {
                assert_includes(now, then, &format!("{path}[{index}]"));
            }
        }
        // A device's attributes, as `{a=1, b=2}`.
        (Value::String(now), Value::String(then)) if path.contains(".elements[") => {
            let fields =
                |text: &str| Vec::from_iter(text.split(['{', ',', '}']).map(str::to_owned));
            assert!(fields(then).iter().all(|field| fields(now).contains(field)), "{path}: {now}");
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

#[test]
fn every_release_s_database_and_agent_state_open_whole() {
    let entries = fs::read_dir(RELEASES).unwrap().map(|entry| entry.unwrap().path());
    let releases: Vec<PathBuf> = entries.filter(|path| path.is_dir()).collect();
    assert!(!releases.is_empty());
    for release in releases {
        let (postgres, home) = (Cluster::temporary().unwrap(), TempDir::new().unwrap());
        copy_files(&release, home.path());
        let mut restore = Command::new(postgres.program("pg_restore"));
        restore.args(["--exit-on-error", "--dbname", &postgres.url()]);
        run(restore.arg(release.join("database.dump")), "").ok();
        let installation = Installation::start(&postgres, home);

        let answers = fs::read(release.join("answers.json")).unwrap();
        let answers: Map<String, Value> = serde_json::from_slice(&answers).unwrap();
        for (question, then) in &answers {
            assert_includes(&installation.ask(question), then, question);
        }

        // The tree lacks the list of built-in modules, so only the agent's state has it.
        let machine = machine(5000);
        let run = format!("run --aggregator {}", installation.address);
        let _agent = Background::start(&mut installation.agent(&run, &machine));
        installation.wait_for_label("feature.node.kubernetes.io/network-5G");
        let (now, then) = (installation.ask("get node old"), &answers["get node old"]);
        assert_eq!(now["uid"], then["uid"]);
        assert_eq!(now["inventory"]["modules"]["builtin"][0], "ext4");
    }
}

#[test]
#[ignore = "run once for each release, to add its directory"]
fn record_this_release() {
    let (postgres, home) = (Cluster::temporary().unwrap(), TempDir::new().unwrap());
    let mut init = program("muster-aggregator", "init --token-file admin.token");
    run(init.env("MUSTER_DATABASE_URL", postgres.url()).current_dir(&home), "").ok();
    let installation = Installation::start(&postgres, home);
    let muster = |arguments: &str, input: &str| installation.muster(arguments, input).ok();

    let machine = machine(1000);
    machine.write(BUILT_IN_MODULES, "kernel/fs/ext4/ext4.ko");
    let token = muster("token create rack-7 --label rack=r7 --taint new:NoSchedule", "");
    let join = format!("join {} --name old --token-file -", installation.address);
    run(&mut installation.agent(&join, &machine), &token).ok();
    muster("token create alice --role viewer", "");
    muster("apply -f -", include_str!("../../../deploy/rules/nic-speed.yaml"));
    let mut agent = Background::start(&mut installation.agent("run", &machine));
    installation.wait_for_label("feature.node.kubernetes.io/network-1G");
    agent.kill();
    machine.set_speed("eth0", 2500);
    machine.set_speed("eth1", 100);
    let mut agent = Background::start(&mut installation.agent("run", &machine));
    installation.wait_for_label("muster/hardware-drift=true");
    agent.kill();
    muster("label node old size=Large --reason 'for the database'", "");
    muster("reserve node old memory=1Gi", "");
    installation.report_gpu_server();
    muster("apply -f - --source estate", ESTATE);
    muster("apply -f -", WORKLOADS);
    muster("cordon gpu --hold fans --reason 'a new fan is due'", "");

    let release = Path::new(RELEASES).join(env!("CARGO_PKG_VERSION"));
    copy_files(installation.home.path(), &release);
    let answers: Map<_, _> =
        QUESTIONS.iter().map(|q| (q.to_string(), installation.ask(q))).collect();
    fs::write(release.join("answers.json"), format!("{:#}\n", Value::Object(answers))).unwrap();
    let mut dump = Command::new(postgres.program("pg_dump"));
    dump.args(["--format=custom", "--no-owner", &postgres.url(), "--file"]);
    run(dump.arg(release.join("database.dump")), "").ok();
}
