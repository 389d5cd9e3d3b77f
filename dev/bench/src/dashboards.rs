//! The time that the questions in `docs/sql.md`, Grafana's panels and the surveys take.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anstream::println;
use anyhow::Result;
use muster_postgres::Cluster;
use muster_proto::v1::EditNodesRequest;
use muster_proto::v1::hardware_service_client::HardwareServiceClient;
use muster_proto::v1::node_service_client::NodeServiceClient;
use serde_json::json;
use tempfile::TempDir;
use tokio::task::JoinSet;

use crate::fleet::{Agent, Catalog, Event, Observer};
use crate::grafana;
use crate::measure::until;
use crate::rig::{Aggregator, channel, message};

const PAGE: &str = include_str!("../../../docs/sql.md");
const NODE: &str = "node-000000";
const NODES_PER_RACK: usize = 40;
const REPORTING_AT_ONCE: usize = 200;
const EDITING_AT_ONCE: usize = 16;
const RUNS: usize = 5;
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Options {
    /// The size of the fleet
    #[arg(long, default_value_t = 10_000, value_parser = crate::at_least_one())]
    nodes: usize,
    /// Time only the surveys, on nodes that have just registered
    #[arg(long)]
    no_sql: bool,
    /// Keep the database until Enter is pressed, to try other queries on it
    #[arg(long)]
    hold: bool,
}

pub async fn run(options: Options) -> Result<()> {
    let directory = TempDir::with_prefix("muster-bench-")?;
    let postgres = Cluster::start(&directory.path().join("postgres"))?;
    let aggregator = Aggregator::start(&postgres.url(), &[], directory.path()).await?;
    let _agents = populate(&aggregator, options.nodes, !options.no_sql).await?;
    if !options.no_sql {
        time_queries(&postgres).await?;
    }
    let client = || HardwareServiceClient::new(channel(aggregator.address));
    time("get classes", async || Ok(client().list_hardware_classes(request()).await?)).await?;
    time("outliers", async || Ok(client().list_outliers(request()).await?)).await?;
    time("cpu-baseline", async || Ok(client().get_cpu_baseline(request()).await?)).await?;
    if options.hold {
        println!("{}", postgres.url());
        std::io::stdin().read_line(&mut String::new())?;
    }
    Ok(())
}

async fn time_queries(postgres: &Cluster) -> Result<()> {
    postgres.sql("ANALYZE")?;
    println!("{} rows in the log", postgres.sql("SELECT count(*) FROM muster_store.log")?);
    let pieces: Vec<_> = PAGE.split("```").collect();
    for pair in pieces.chunks_exact(2) {
        let Some(query) = pair[1].strip_prefix("sql") else { continue };
        let question = pair[0].trim().lines().last().unwrap_or_default();
        time(question, async || Ok(postgres.sql(&query.replace("kube04", NODE))?)).await?;
    }
    for query in grafana::queries(NODE)? {
        time(&query.title, async || Ok(postgres.sql(&query.sql)?)).await?;
    }
    Ok(())
}

fn request<T: Default>() -> tonic::Request<T> {
    tonic::Request::new(T::default())
}

async fn time<T>(what: &str, work: impl AsyncFn() -> Result<T>) -> Result<()> {
    let mut fastest = Duration::MAX;
    for _ in 0..RUNS {
        let start = Instant::now();
        work().await?;
        fastest = fastest.min(start.elapsed());
    }
    println!("{:5} ms  {what}", fastest.as_millis());
    Ok(())
}

/// Each node registers and, for a history, is put in a rack and changes its link's speed.
pub(crate) async fn populate(
    aggregator: &Aggregator,
    nodes: usize,
    has_history: bool,
) -> Result<Vec<Agent>> {
    let (catalog, mut connection) = (Catalog::new(1), channel(aggregator.address));
    let reports = Arc::new(AtomicUsize::new(0));
    let counter = reports.clone();
    let observer: Observer = Arc::new(move |event| {
        counter.fetch_add(usize::from(matches!(event, Event::Acknowledged)), Relaxed);
    });
    let has_stored = async |count| {
        until("reports are stored", PATIENCE, async || reports.load(Relaxed) >= count).await
    };
    let (mut agents, mut names) = (Vec::new(), Vec::new());
    for index in 0..nodes {
        has_stored(index.saturating_sub(REPORTING_AT_ONCE)).await?;
        if index % REPORTING_AT_ONCE == 0 {
            connection = channel(aggregator.address);
        }
        let machine = catalog.machine(index);
        names.push(machine.name.clone());
        agents.push(Agent::start(machine, vec![connection.clone()], PATIENCE, observer.clone()));
    }
    has_stored(nodes).await?;
    if !has_history {
        return Ok(agents);
    }
    let mut edits = JoinSet::new();
    for (rack, names) in names.chunks(NODES_PER_RACK).enumerate() {
        let edit: EditNodesRequest =
            message(json!({"names": names, "labels": [format!("rack=r{rack}")]}));
        let mut client = NodeServiceClient::new(connection.clone());
        edits.spawn(async move { client.edit_nodes(edit).await });
        if edits.len() >= EDITING_AT_ONCE {
            edits.join_next().await.transpose()?.transpose()?;
        }
    }
    edits.join_all().await.into_iter().try_for_each(|edit| edit.map(drop))?;
    for (index, agent) in agents.iter().enumerate() {
        has_stored((nodes + index).saturating_sub(REPORTING_AT_ONCE)).await?;
        agent.change(|machine| machine.set_link_speed(if index % 20 == 0 { 100 } else { 40_000 }));
    }
    has_stored(2 * nodes).await?;
    Ok(agents)
}
