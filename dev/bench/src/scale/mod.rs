//! The cost of a large fleet. One fleet goes through every phase, and each prints a line.

mod rollout;
mod upgrade;
mod watch;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anstream::println;
use anyhow::Result;
use muster_postgres::Cluster;
use muster_proto::v1::EditNodesRequest;
use muster_proto::v1::node_service_client::NodeServiceClient;
use parking_lot::Mutex;
use serde_json::json;
use tempfile::TempDir;
use tokio::time::{interval, sleep};

use crate::fleet::{Agent, Catalog, Event, Observer};
use crate::measure::until;
use crate::rig::{Aggregator, channel, message, tuned_postgres};

/// One process has too few descriptors and ports to give each agent a connection.
const AGENTS_PER_CONNECTION: usize = 200;
/// Agents of one connection that beat together. A packet for each heartbeat would spend a quarter
/// of a core on loopback TCP.
const AGENTS_PER_PACKET: usize = 20;
const JOINING_AT_ONCE: usize = 900;
const NODES_PER_RACK: usize = 40;
const CHURN_PER_SECOND: u32 = 100;
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Options {
    /// The size of the fleet
    #[arg(long, default_value_t = 10_000, value_parser = crate::at_least_one())]
    nodes: usize,
    /// How long to change 100 nodes a second while sampling memory
    #[arg(long, default_value = "1m", value_parser = humantime::parse_duration)]
    churn: Duration,
    /// Chooses the machines
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How much they have in common
    #[arg(long, value_enum, default_value_t = Likeness::Alike)]
    fleet: Likeness,
    /// The time between heartbeats; the grace is five times that
    #[arg(long, default_value = "10s", value_parser = humantime::parse_duration)]
    heartbeat: Duration,
    /// At the end, migrate to this aggregator and compare the views
    #[arg(long, value_name = "PROGRAM")]
    upgrade_to: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Likeness {
    /// A few dozen models, each machine with its own serials
    Alike,
    /// Each also has its own MemTotal, addresses and PCI details, and a rack
    Real,
    /// Each also has a label that no other has
    Unlike,
}

#[derive(Default)]
struct Counts {
    attachments: AtomicUsize,
    reports: AtomicUsize,
    failures: Mutex<BTreeMap<String, usize>>,
}

struct Bench {
    agents: Vec<Agent>,
    aggregator: Aggregator,
    postgres: Cluster,
    directory: TempDir,
    counts: Arc<Counts>,
}

pub async fn run(options: Options) -> Result<()> {
    let directory = TempDir::with_prefix("muster-bench-")?;
    let postgres = tuned_postgres(directory.path())?;
    let timing = [("heartbeat", 1), ("grace", 5)]
        .map(|(flag, times)| format!("--{flag}={}ms", options.heartbeat.as_millis() * times));
    let flags = timing.each_ref().map(String::as_str);
    let aggregator = Aggregator::start(&postgres.url(), &flags, directory.path()).await?;
    let mut bench =
        Bench { agents: Vec::new(), aggregator, postgres, directory, counts: Arc::default() };

    bench.first_reports(&options).await?;
    if options.fleet != Likeness::Alike {
        bench.label_racks().await?;
    }
    rollout::measure(&bench).await?;
    watch::measure(&bench).await?;
    bench.restart().await?;
    bench.churn(options.churn).await?;
    let size = bench.postgres.sql("SELECT pg_size_pretty(pg_database_size(current_database()))")?;
    let tainted = bench.postgres.sql("SELECT count(*) FROM muster.taint_changes")?;
    println!("database: {size}; taint changes: {tainted}");
    println!("agents' failed calls: {:?}", bench.counts.failures.lock());
    match options.upgrade_to {
        Some(program) => upgrade::measure(bench, &program).await,
        None => Ok(()),
    }
}

impl Bench {
    fn resident_mib(&self) -> Result<u64> {
        Ok(self.aggregator.resident_kib()? / 1024)
    }

    async fn first_reports(&mut self, options: &Options) -> Result<()> {
        let catalog = Catalog::new(options.seed);
        let machine = |index| {
            let mut machine = catalog.machine(index);
            if options.fleet != Likeness::Alike {
                machine.individualise(index);
            }
            if options.fleet == Likeness::Unlike {
                machine.change(json!({"local": {"labels": {"asset": index.to_string()}}}));
            }
            machine
        };
        let machines: Vec<_> = (0..options.nodes).map(machine).collect();
        let bytes = machines.iter().map(|machine| machine.bytes()).sum::<usize>() / options.nodes;
        let counts = self.counts.clone();
        let observer: Observer = Arc::new(move |event| match event {
            Event::Attached => drop(counts.attachments.fetch_add(1, Relaxed)),
            Event::Acknowledged => drop(counts.reports.fetch_add(1, Relaxed)),
            Event::Failed(status) => {
                *counts.failures.lock().entry(format!("{:?}", status.code())).or_default() += 1;
            }
        });
        let connections = options.nodes.div_ceil(AGENTS_PER_CONNECTION);
        let channels: Vec<_> = (0..connections).map(|_| channel(self.aggregator.address)).collect();

        let (start, reports) = (Instant::now(), || self.counts.reports.load(Relaxed));
        for (index, machine) in machines.into_iter().enumerate() {
            until("a report is stored", PATIENCE, async || index < reports() + JOINING_AT_ONCE)
                .await?;
            let channels = vec![channels[index / AGENTS_PER_CONNECTION].clone()];
            self.agents.push(Agent::start_in_phase(
                (index - index % AGENTS_PER_PACKET) as f64 / options.nodes as f64,
                machine,
                channels,
                Duration::from_secs(20),
                observer.clone(),
            ));
        }
        until("all have reported", PATIENCE, async || reports() >= options.nodes).await?;
        let rate = options.nodes as f64 / start.elapsed().as_secs_f64();
        let labels = "SELECT count(*) FROM muster.node_labels WHERE node = 'node-000000'";
        println!(
            "first reports: {rate:.0} a second ({} nodes of {} KiB; the first has {} labels); {} MiB resident",
            options.nodes,
            bytes / 1024,
            self.postgres.sql(labels)?,
            self.resident_mib()?
        );
        Ok(())
    }

    async fn label_racks(&self) -> Result<()> {
        let mut nodes = NodeServiceClient::new(channel(self.aggregator.address));
        let names = Vec::from_iter((0..self.agents.len()).map(|index| format!("node-{index:06}")));
        for (rack, names) in names.chunks(NODES_PER_RACK).enumerate() {
            let edit = json!({"names": names, "labels": [format!("rack=r{rack}")]});
            nodes.edit_nodes(message::<EditNodesRequest>(edit)).await?;
        }
        Ok(())
    }

    /// Changes link speeds, and replaces feature files with content never seen before. Only nodes
    /// that have a file get a new one, so the fleet's facts stay the same size.
    async fn churn(&self, duration: Duration) -> Result<()> {
        let (start, mut ticks) =
            (Instant::now(), interval(Duration::from_secs(1) / CHURN_PER_SECOND));
        let mut samples = vec![self.resident_mib()?];
        for count in 0u64.. {
            ticks.tick().await;
            let among = if count % 2 == 0 { usize::MAX } else { watch::CHANGES };
            let agent = &self.agents[fastrand::usize(..among.min(self.agents.len()))];
            agent.change(|machine| match count % 2 {
                0 => machine.set_link_speed([1000, 2500, 10_000][fastrand::usize(..3)]),
                _ => machine.change(json!({"local": {"labels": {"job": count.to_string()}}})),
            });
            if start.elapsed() >= duration * samples.len() as u32 / 10 {
                samples.push(self.resident_mib()?);
            }
            if start.elapsed() >= duration {
                break;
            }
        }
        println!("churn for {duration:?}: MiB resident at each tenth: {samples:?}");
        Ok(())
    }

    async fn restart(&mut self) -> Result<()> {
        let reports = || self.counts.reports.load(Relaxed);
        until("the fleet is quiet", PATIENCE, async || {
            let before = reports();
            sleep(Duration::from_secs(2)).await;
            before == reports()
        })
        .await?;
        let (reports_before, last) =
            (reports(), self.postgres.sql("SELECT max(revision) FROM muster.nodes")?);
        self.counts.attachments.store(0, Relaxed);

        let serving = self.aggregator.restart().await?;
        let all_back = async || self.counts.attachments.load(Relaxed) >= self.agents.len();
        let attached = serving + until("all are attached again", PATIENCE, all_back).await?;
        println!(
            "restart: serving after {serving:.1?}, all attached after {attached:.1?}; {} reports \
             resent, {} nodes rewritten; {} MiB resident",
            reports() - reports_before,
            self.postgres
                .sql(&format!("SELECT count(*) FROM muster.nodes WHERE revision > {last}"))?,
            self.resident_mib()?
        );
        Ok(())
    }
}
