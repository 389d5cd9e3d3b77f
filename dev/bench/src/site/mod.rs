//! The time and size of the site's pages, and what browsing costs a commit.

mod pages;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anstream::println;
use anyhow::{Context, Result};
use muster_proto::v1::node_service_client::NodeServiceClient;
use muster_proto::v1::placement_service_client::PlacementServiceClient;
use muster_proto::v1::rule_service_client::RuleServiceClient;
use muster_proto::v1::{ApplyRulesRequest, BindRequest, EditNodesRequest};
use serde_json::json;
use tempfile::TempDir;
use tokio::time::sleep;
use tonic::transport::Channel;

use self::pages::{NODE_LISTS, OTHERS, fetch};
use crate::dashboards::populate;
use crate::measure::Latencies;
use crate::rig::{Aggregator, channel, message, program, tuned_postgres};

const RUNS: usize = 9;
const LARGEST_PAGE: usize = 300_000;
const REPLICAS: usize = 100;
const NODES_PER_WORKLOAD: usize = 1000;
const BETWEEN_COMMITS: Duration = Duration::from_millis(20);
/// Far quicker than a person reads.
const BETWEEN_CLICKS: Duration = Duration::from_millis(100);
/// The conditions take turns, so that a drift of the machine's speed falls on all alike.
const ROUNDS: usize = 5;
const RULE: &str = "
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata: {name: avx}
spec:
  rules:
    - name: avx
      labels: {avx: 'true'}
      matchFeatures: [{feature: cpu.cpuid, matchExpressions: {AVX2: {op: Exists}}}]
";

#[derive(clap::Args)]
pub struct Options {
    /// The size of the fleet
    #[arg(long, default_value_t = 10_000, value_parser = crate::at_least_one())]
    nodes: usize,
    /// First give this aggregator the same fleet, and compare each page with its list of nodes
    #[arg(long, value_name = "PROGRAM")]
    beside: Option<PathBuf>,
    /// How long to time commits in each round
    #[arg(long, default_value = "3s", value_parser = humantime::parse_duration)]
    round: Duration,
}

struct Timing {
    path: &'static str,
    first: Duration,
    median: Duration,
    bytes: usize,
}

pub async fn run(options: Options) -> Result<()> {
    let mut yardstick = None;
    if let Some(other) = &options.beside {
        yardstick = Some(measure(other, &NODE_LISTS, &options).await?[0].median);
    }
    let paths = [&NODE_LISTS[..], &OTHERS].concat();
    let timings = measure(&program("muster-aggregator")?, &paths, &options).await?;
    let largest = timings.iter().max_by_key(|it| it.bytes).context("no page")?;
    let verdict = if largest.bytes <= LARGEST_PAGE { "met" } else { "MISSED" };
    println!("The largest page is {}, of {} kB: {verdict}", largest.path, largest.bytes / 1000);
    let Some(yardstick) = yardstick else { return Ok(()) };
    type Figure = fn(&Timing) -> Duration;
    let figures: [(_, Figure); 2] = [("median", |it| it.median), ("first fetch", |it| it.first)];
    for (name, figure) in figures {
        let slowest = timings.iter().max_by_key(|it| figure(it)).context("no page")?;
        let ratio = figure(slowest).div_duration_f64(yardstick);
        println!("The slowest {name} is {ratio:.2} times the other's list: {}", slowest.path);
        for it in timings.iter().filter(|it| figure(it) > yardstick) {
            println!("  MISSED: {:.2} {}", figure(it).div_duration_f64(yardstick), it.path);
        }
    }
    Ok(())
}

async fn measure(program: &Path, paths: &[&'static str], options: &Options) -> Result<Vec<Timing>> {
    let directory = TempDir::with_prefix("muster-bench-")?;
    let postgres = tuned_postgres(directory.path())?;
    // The agents stop once they have reported, so that their heartbeats take no core from the pages.
    let flags = ["--http=127.0.0.1:0", "--grace=1h"];
    let mut aggregator =
        Aggregator::prepare_other(program, &postgres.url(), &flags, directory.path())?;
    aggregator.restart().await?;
    let (to, start) = (channel(aggregator.address), Instant::now());
    let rule = ApplyRulesRequest { manifest: RULE.into(), ..Default::default() };
    RuleServiceClient::new(to.clone()).apply_rules(rule).await?;
    drop(populate(&aggregator, options.nodes, true).await?);
    bind_work(&to, options.nodes.div_ceil(NODES_PER_WORKLOAD)).await?;
    postgres.sql("VACUUM ANALYZE")?;
    postgres.sql("CHECKPOINT")?;
    println!("{}: {} nodes, made in {:.0?}", program.display(), options.nodes, start.elapsed());

    let log = aggregator.log();
    let site = log.lines().find_map(|line| Some(line.split_once("the site is on ")?.1));
    let site = site.context("the aggregator serves no site")?.parse()?;
    // A fleet that stood still would let every kept answer be up to date.
    let timings = tokio::select! {
        timings = time_pages(site, paths) => timings?,
        Err(error) = commit(&to, options.nodes, Duration::MAX) => return Err(error),
    };
    time_commits(&to, site, paths, options).await?;
    println!("{} MiB resident\n", aggregator.resident_kib()? / 1024);
    Ok(timings)
}

async fn bind_work(to: &Channel, workloads: usize) -> Result<()> {
    for number in 0..workloads {
        let pod = json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": 1}}}]});
        let request: BindRequest = message(json!({"object": {
            "kind": "Deployment", "metadata": {"name": format!("work-{number}")},
            "spec": {"replicas": REPLICAS, "template": {"spec": pod}},
        }}));
        PlacementServiceClient::new(to.clone()).bind(request).await?;
    }
    Ok(())
}

async fn time_pages(site: SocketAddr, paths: &[&'static str]) -> Result<Vec<Timing>> {
    println!("   median     first      size");
    let mut timings = Vec::new();
    for path in paths {
        let (first, bytes) = fetch(site, path).await?;
        let mut times = vec![first];
        while times.len() < RUNS {
            times.push(fetch(site, path).await?.0);
        }
        times.sort();
        let median = times[RUNS / 2];
        println!("{median:>9.1?} {first:>9.1?} {:>6} kB  {path}", bytes / 1000);
        timings.push(Timing { path, first, median, bytes });
    }
    Ok(timings)
}

async fn time_commits(
    to: &Channel,
    site: SocketAddr,
    paths: &[&str],
    options: &Options,
) -> Result<()> {
    let conditions = [
        ("nobody browses", None),
        ("someone opens page after page", Some(BETWEEN_CLICKS)),
        ("pages are fetched without a pause", Some(Duration::ZERO)),
    ];
    let (mut samples, mut paths) = (conditions.map(|_| Vec::new()), paths.iter().copied().cycle());
    for _ in 0..ROUNDS {
        for ((_, pause), samples) in conditions.iter().zip(&mut samples) {
            tokio::select! {
                times = commit(to, options.nodes, options.round) => samples.extend(times?),
                Err(error) = browse(site, &mut paths, pause.unwrap_or_default()), if pause.is_some() => {
                    return Err(error);
                }
            }
        }
    }
    for ((condition, _), samples) in conditions.iter().zip(samples) {
        println!("A commit while {condition}: {}", Latencies::from(samples));
    }
    Ok(())
}

async fn browse(
    site: SocketAddr,
    paths: &mut impl Iterator<Item = &str>,
    pause: Duration,
) -> Result<Infallible> {
    loop {
        fetch(site, paths.next().context("no page")?).await?;
        sleep(pause).await;
    }
}

/// Labels one node after another, and returns how long each took.
async fn commit(to: &Channel, nodes: usize, duration: Duration) -> Result<Vec<Duration>> {
    let (start, mut times) = (Instant::now(), Vec::new());
    while start.elapsed() < duration {
        let request: EditNodesRequest = message(json!({
            "names": [format!("node-{:06}", fastrand::usize(..nodes))],
            "labels": [format!("touched={}", fastrand::u16(..))], "overwrite": true,
        }));
        let sent = Instant::now();
        NodeServiceClient::new(to.clone()).edit_nodes(request).await?;
        times.push(sent.elapsed());
        sleep(BETWEEN_COMMITS).await;
    }
    Ok(times)
}
