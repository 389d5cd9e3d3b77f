//! How fast a fault becomes a taint, and what a storm of errors costs, with the real agent.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anstream::println;
use anyhow::{Context, Result};
use muster_postgres::Cluster;
use muster_proto::v1::node_service_client::NodeServiceClient;
use muster_proto::v1::rule_service_client::RuleServiceClient;
use muster_proto::v1::{ApplyRulesRequest, Node, WatchNodesRequest, WatchNodesResponse};
use nix::sys::stat::Mode;
use tempfile::TempDir;
use tokio::time::{sleep, timeout};
use tonic::Streaming;

use crate::measure::Latencies;
use crate::rig::{Aggregator, channel, program, resident_kib};

const PATIENCE: Duration = Duration::from_secs(60);
const RULES: &str = include_str!("../../../deploy/rules/health.yaml");
const FAULT: &str = "79, GPU has fallen off the bus.";
const RECOVERY: &str =
    "154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)";
const MODULE: &str = "sys/devices/system/edac/mc/mc0/dimm0";
const STORM_STEPS: u64 = 1000;

#[derive(clap::Args)]
pub struct Options {
    /// How many faults to write to the kernel's log
    #[arg(long, default_value_t = 200, value_parser = crate::at_least_one())]
    faults: usize,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn start_agent(root: &Path, arguments: &[&str]) -> Result<Process> {
    let mut command = Command::new(program("muster-agent")?);
    Ok(Process(command.args(arguments).arg("--root").arg(root).stderr(Stdio::null()).spawn()?))
}

fn write(root: &Path, path: &str, text: &str) -> Result<()> {
    fs::create_dir_all(root.join(path).parent().context("no directory")?)?;
    fs::write(root.join("draft"), text)?;
    Ok(fs::rename(root.join("draft"), root.join(path))?)
}

/// A watcher hears only of what is committed.
async fn until(
    watch: &mut Streaming<WatchNodesResponse>,
    holds: impl Fn(&Node) -> bool,
) -> Result<()> {
    loop {
        let change = timeout(PATIENCE, watch.message()).await??.context("the watch has ended")?;
        if change.node.is_some_and(|node| holds(&node)) {
            return Ok(());
        }
    }
}

pub async fn run(options: Options) -> Result<()> {
    let (directory, postgres) = (TempDir::with_prefix("muster-bench-")?, Cluster::temporary()?);
    let aggregator = Aggregator::start(&postgres.url(), &[], directory.path()).await?;
    let (channel, root) = (channel(aggregator.address), directory.path());
    let rules = ApplyRulesRequest { manifest: RULES.into(), ..Default::default() };
    RuleServiceClient::new(channel.clone()).apply_rules(rules).await?;
    let watch = NodeServiceClient::new(channel).watch_nodes(WatchNodesRequest::default()).await?;
    let mut watch = watch.into_inner();

    write(root, "proc/meminfo", "MemTotal: 16777216 kB\n")?;
    write(root, &format!("{MODULE}/dimm_ce_count"), "0\n")?;
    fs::create_dir(root.join("dev"))?;
    // A reader waits on a pipe as it does on the kernel's log.
    nix::unistd::mkfifo(&root.join("dev/kmsg"), Mode::S_IRWXU)?;
    let mut log = File::options().read(true).write(true).open(root.join("dev/kmsg"))?;
    let checks = start_agent(root, &["checks"])?;
    let run = ["run", "--name=a", &format!("--aggregator={}", aggregator.address)];
    let agent = start_agent(root, &run)?;
    until(&mut watch, |node| node.capacity.contains_key("memory")).await?;

    let mut samples = Vec::new();
    for (number, xid) in (1..=2 * options.faults).zip([FAULT, RECOVERY].into_iter().cycle()) {
        sleep(Duration::from_millis(fastrand::u64(100..400))).await;
        let start = Instant::now();
        writeln!(log, "4,{number},{number},-;NVRM: Xid (PCI:0000:10:00): {xid}")?;
        until(&mut watch, |node| node.taints.is_empty() == (xid == RECOVERY)).await?;
        samples.extend((xid == FAULT).then(|| start.elapsed()));
    }
    println!("From the kernel's log to a committed taint: {}", Latencies::from(samples));
    let [agent_kib, checks_kib] = [&agent, &checks].map(|it| resident_kib(it.0.id()));
    println!("Resident: the agent {} KiB, the privileged unit {} KiB", agent_kib?, checks_kib?);

    // This one looks far more often than by default, so that it sees each step.
    drop(agent);
    let _agent = start_agent(root, &[&run[..], &["--interval=10ms"]].concat())?;
    sleep(Duration::from_secs(2)).await;
    let rows =
        || anyhow::Ok(postgres.sql("SELECT count(*) FROM muster_store.log")?.parse::<u64>()?);
    let before = rows()?;
    for step in 1..=STORM_STEPS {
        write(root, &format!("{MODULE}/dimm_ce_count"), &format!("{}\n", step * 1000))?;
        sleep(Duration::from_millis(20)).await;
    }
    until(&mut watch, |node| !node.findings.is_empty()).await?;
    println!(
        "Writes for a million correctable errors in {STORM_STEPS} steps: {}",
        rows()? - before
    );
    Ok(())
}
