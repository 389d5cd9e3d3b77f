//! `Place` and `Bind` over loopback gRPC, on a fleet with four pods bound to each node.

mod pods;

use std::time::Instant;

use anstream::println;
use anyhow::{Result, ensure};
use fastrand::Rng;
use muster_postgres::Cluster;
use muster_proto::v1::agent_service_client::AgentServiceClient;
use muster_proto::v1::node_service_client::NodeServiceClient;
use muster_proto::v1::placement_service_client::PlacementServiceClient;
use muster_proto::v1::{
    BindRequest, EditNodesRequest, Inventory, PlaceRequest, ReportInventoryRequest,
};
use tempfile::TempDir;
use tokio::task::JoinSet;
use tonic::transport::Channel;

use crate::fleet::Catalog;
use crate::measure::Latencies;
use crate::rig::{Aggregator, channel};

const CALLERS: usize = 64;
const PODS_PER_NODE: usize = 4;
/// The other sections give no label that the workloads read, and are most of the bytes.
const SECTIONS: [&str; 7] = ["cpu", "memory", "gpu", "network", "storage", "system", "kernel"];

#[derive(clap::Args)]
pub struct Options {
    /// The size of each fleet to measure
    #[arg(long, default_value = "5000,50000", value_delimiter = ',', value_parser = crate::at_least_one())]
    nodes: Vec<usize>,
    /// Calls of Place for each workload
    #[arg(long, default_value_t = 2000, value_parser = crate::at_least_one())]
    places: usize,
    /// Calls of Bind in all
    #[arg(long, default_value_t = 20_000, value_parser = crate::at_least_one())]
    binds: usize,
    /// Chooses the machines and the pods
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub async fn run(options: Options) -> Result<()> {
    for &nodes in &options.nodes {
        let directory = TempDir::with_prefix("muster-bench-")?;
        let postgres = Cluster::start(&directory.path().join("postgres"))?;
        let aggregator = Aggregator::start(&postgres.url(), &[], directory.path()).await?;
        let (channel, mut rng) = (channel(aggregator.address), Rng::with_seed(options.seed));
        let names = register(&channel, nodes, options.seed).await?;
        mark(&channel, &names, &mut rng).await?;
        let bound = (0..nodes * PODS_PER_NODE).map(|index| pods::bound(index, &names, &mut rng));
        bind(&channel, bound.collect()).await?;
        // What setting up has left to write would otherwise be written during the timings.
        postgres.sql("CHECKPOINT")?;
        println!("{nodes} nodes; the aggregator holds {} MiB", aggregator.resident_kib()? / 1024);

        for workload in pods::WORKLOADS {
            let manifests =
                (0..options.places).map(|index| pods::asking(workload, index, &mut rng));
            let latencies = tokio::spawn(place(channel.clone(), manifests.collect())).await??;
            println!("  Place {workload}: {latencies}");
        }
        let manifests = (0..options.binds).map(|i| pods::asking(pods::WORKLOADS[0], i, &mut rng));
        let manifests = manifests.collect();
        let start = Instant::now();
        bind(&channel, manifests).await?;
        let rate = options.binds as f64 / start.elapsed().as_secs_f64();
        println!("  Bind {} with {CALLERS} callers: {rate:.0} a second", pods::WORKLOADS[0]);
    }
    Ok(())
}

/// Makes the calls, `CALLERS` at a time.
async fn concurrently<Call>(calls: impl Iterator<Item = Call>) -> Result<()>
where
    Call: Future<Output = Result<()>> + Send + 'static,
{
    let mut running = JoinSet::new();
    for call in calls {
        if running.len() == CALLERS {
            running.join_next().await.transpose()?.transpose()?;
        }
        running.spawn(call);
    }
    running.join_all().await.into_iter().collect()
}

async fn register(channel: &Channel, count: usize, seed: u64) -> Result<Vec<String>> {
    let (catalog, mut names) = (Catalog::new(seed), Vec::new());
    concurrently((0..count).map(|index| {
        let (machine, mut inventory) = (catalog.machine(index), Inventory::default());
        let sections = machine.sections.iter().map(|encoded| &encoded.section);
        for section in sections.filter(|section| SECTIONS.contains(&section.kind.as_str())) {
            inventory
                .overlay(Inventory::from_section(&section.kind, &section.data).unwrap_or_default());
        }
        names.push(machine.name.clone());
        let request = ReportInventoryRequest {
            name: machine.name,
            inventory: Some(inventory),
            next_report_seconds: 0,
        };
        let mut client = AgentServiceClient::new(channel.clone());
        async move { Ok(client.report_inventory(request).await.map(drop)?) }
    }))
    .await?;
    Ok(names)
}

/// Puts the nodes in racks and zones, and taints some.
async fn mark(channel: &Channel, names: &[String], rng: &mut Rng) -> Result<()> {
    let racks = names.chunks(20).enumerate().map(|(rack, names)| {
        let labels = vec![format!("rack=r{rack}"), format!("{}=zone-{}", pods::ZONE, rack % 6)];
        EditNodesRequest { names: names.to_vec(), labels, ..Default::default() }
    });
    let shares =
        [("team=red:NoSchedule", 20), ("gpu:NoSchedule", 10), ("worn:PreferNoSchedule", 20)];
    let taints = shares.map(|(taint, one_in)| {
        let names = names.iter().filter(|_| rng.usize(..one_in) == 0).cloned().collect();
        EditNodesRequest { names, taints: vec![taint.into()], ..Default::default() }
    });
    concurrently(racks.chain(taints).filter(|edit| !edit.names.is_empty()).map(|edit| {
        let mut client = NodeServiceClient::new(channel.clone());
        async move { Ok(client.edit_nodes(edit).await.map(drop)?) }
    }))
    .await
}

async fn bind(channel: &Channel, manifests: Vec<String>) -> Result<()> {
    concurrently(manifests.into_iter().map(|manifest| {
        let mut client = PlacementServiceClient::new(channel.clone());
        let request = BindRequest { manifest, ..Default::default() };
        async move { Ok(client.bind(request).await.map(drop)?) }
    }))
    .await
}

/// Asks one at a time, from manifest text to the best ten nodes.
async fn place(channel: Channel, manifests: Vec<String>) -> Result<Latencies> {
    let (mut client, mut samples) = (PlacementServiceClient::new(channel), Vec::new());
    for manifest in manifests {
        let start = Instant::now();
        let answer = client.place(PlaceRequest { manifest, ..Default::default() }).await?;
        samples.push(start.elapsed());
        ensure!(answer.get_ref().placed_replicas == 1, "{}", answer.get_ref().message);
    }
    Ok(samples.into())
}
