//! How the cost of a search, a page and a table grows with the fleet.

use std::time::{Duration, Instant};

use anstream::println;
use anyhow::{Result, ensure};
use muster_postgres::Cluster;
use muster_proto::v1::hardware_service_client::HardwareServiceClient;
use muster_proto::v1::health_service_client::HealthServiceClient;
use muster_proto::v1::node_service_client::NodeServiceClient;
use muster_proto::v1::placement_service_client::PlacementServiceClient;
use muster_proto::v1::rule_service_client::RuleServiceClient;
use muster_proto::v1::*;
use serde_json::{Value, json};
use tempfile::TempDir;
use tonic::transport::Channel;

use crate::dashboards::populate;
use crate::rig::{Aggregator, channel, message};

const RUNS: usize = 51;
const NODES_PER_RACK: usize = 40;

#[derive(clap::Args)]
pub struct Options {
    /// The size of the larger fleet
    #[arg(long, default_value_t = 100_000, value_parser = crate::at_least_one())]
    nodes: usize,
}

#[derive(Default)]
struct Times(Vec<(&'static str, Duration)>);

impl Times {
    async fn once<T>(
        &mut self,
        what: &'static str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<()> {
        let start = Instant::now();
        work.await?;
        self.0.push((what, start.elapsed()));
        Ok(())
    }

    async fn median<T>(
        &mut self,
        what: &'static str,
        work: impl AsyncFn() -> Result<T, tonic::Status>,
    ) -> Result<()> {
        let mut runs = Self::default();
        for _ in 0..RUNS {
            runs.once(what, async { Ok(work().await?) }).await?;
        }
        runs.0.sort();
        self.0.push(runs.0[RUNS / 2]);
        Ok(())
    }
}

pub async fn run(options: Options) -> Result<()> {
    let sizes = [options.nodes.div_ceil(10), options.nodes];
    let (small, large) = (measure(sizes[0]).await?, measure(sizes[1]).await?);
    println!("{:>12} {:>12}  ratio", sizes[0], sizes[1]);
    for ((what, small), (_, large)) in small.0.iter().zip(&large.0) {
        println!("{small:>12.2?} {large:>12.2?} {:>6.1}  {what}", large.div_duration_f64(*small));
    }
    Ok(())
}

async fn measure(nodes: usize) -> Result<Times> {
    let directory = TempDir::with_prefix("muster-bench-")?;
    let postgres = Cluster::start(&directory.path().join("postgres"))?;
    // The agents stop once they have reported, so that their heartbeats take no core from the calls.
    let aggregator = Aggregator::start(&postgres.url(), &["--grace=1h"], directory.path()).await?;
    drop(populate(&aggregator, nodes, false).await?);
    let (to, mut times) = (channel(aggregator.address), Times::default());
    postgres.sql("VACUUM ANALYZE")?;
    times.once("apply a row for each node", apply(&to, "node", nodes)).await?;
    times.once("apply the same again", apply(&to, "node", nodes)).await?;
    times.once("apply as many awaited", apply(&to, "due", nodes)).await?;
    postgres.sql("VACUUM ANALYZE")?;
    time_searches(&to, &mut times).await?;
    time_pages(&to, &mut times).await?;
    Ok(times)
}

async fn apply(to: &Channel, prefix: &str, rows: usize) -> Result<()> {
    let rows = (0..rows)
        .map(|it| format!("{prefix}-{it:06},r{},{}\n", it / NODES_PER_RACK, it % NODES_PER_RACK));
    let file = json!({"name": "racks.csv", "text": format!("name,rack,unit\n{}", String::from_iter(rows))});
    let request: ApplyRulesRequest = message(json!({"files": [file], "source": prefix}));
    RuleServiceClient::new(to.clone()).apply_rules(request).await?;
    Ok(())
}

async fn time_searches(to: &Channel, times: &mut Times) -> Result<()> {
    let find = async |text: &str| {
        HardwareServiceClient::new(to.clone())
            .find_parts(FindPartsRequest { text: text.into() })
            .await
    };
    let first = async {
        ensure!(
            find("S0000000").await?.get_ref().stays.len() == 1,
            "the first node's serial is not found"
        );
        Ok(())
    };
    times.once("the first find, which builds the index", first).await?;
    times.median("find a serial", async || find("S0000000").await).await?;
    times
        .median("find what is nowhere, whole or in part", async || find("S4X9NE0M702113").await)
        .await
}

async fn time_pages(to: &Channel, times: &mut Times) -> Result<()> {
    let nodes = || NodeServiceClient::new(to.clone()).max_decoding_message_size(usize::MAX);
    let hardware = || HardwareServiceClient::new(to.clone());
    let health = || HealthServiceClient::new(to.clone());
    let placement = || PlacementServiceClient::new(to.clone());
    let lists: [(_, Value); 4] = [
        ("nodes", json!({})),
        ("disks", json!({"readMask": "inventory.storage,inventory.identity"})),
        ("nodes of one rack", json!({"selector": "rack=r0"})),
        ("nodes with GPUs", json!({"selector": "muster/gpu-count"})),
    ];
    for (what, request) in lists {
        let request: ListNodesRequest = message(request);
        times.median(what, async || nodes().list_nodes(request.clone()).await).await?;
    }
    for (what, selector) in [("history", ""), ("history of one rack", "rack=r0")] {
        let request = ListNodeChangesRequest { selector: selector.into(), ..Default::default() };
        times.median(what, async || nodes().list_node_changes(request.clone()).await).await?;
    }
    times.median("awaited", async || nodes().list_awaited_nodes(all()).await).await?;
    times.median("drift", async || hardware().list_drift(all()).await).await?;
    times.median("findings", async || health().list_findings(all()).await).await?;
    times.median("lemons", async || health().list_lemons(all()).await).await?;
    times.median("bindings", async || placement().list_bindings(all()).await).await?;
    times.median("devices", async || placement().list_devices(all()).await).await?;
    times.median("classes", async || hardware().list_hardware_classes(all()).await).await?;
    times.median("outliers", async || hardware().list_outliers(all()).await).await?;
    times.median("capacity", async || placement().list_capacity(all()).await).await
}

fn all<T: Default>() -> tonic::Request<T> {
    tonic::Request::new(T::default())
}
