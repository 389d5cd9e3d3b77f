//! A real aggregator on a real Postgres, and a record of all that it says of the guest.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, ensure};
use muster_bench::rig;
use muster_postgres::Cluster;
use muster_proto::v1::hardware_service_client::HardwareServiceClient;
use muster_proto::v1::node_service_client::NodeServiceClient;
use muster_proto::v1::{GetNodeRequest, HardwareLoss, ListDriftRequest, Node, WatchNodesRequest};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tonic::transport::Channel;

use crate::guest::NODE;

/// The node after one change, and the losses that were listed just afterwards.
pub type Sighting = (Node, Vec<HardwareLoss>);

pub struct Aggregator {
    process: rig::Aggregator,
    pub postgres: Cluster,
    channel: Channel,
    sightings: Arc<Mutex<Vec<Sighting>>>,
    watch: JoinHandle<Result<()>>,
    runtime: Runtime,
}

impl Aggregator {
    pub fn start(work: &Path, flags: &[&str]) -> Result<Self> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let postgres = Cluster::temporary()?;
        let process = runtime.block_on(rig::Aggregator::start(&postgres.url(), flags, work))?;
        let channel = runtime.block_on(async { rig::channel(process.address) });
        let sightings = Arc::default();
        let watch = runtime.spawn(watch(channel.clone(), Arc::clone(&sightings)));
        Ok(Self { process, postgres, channel, sightings, watch, runtime })
    }

    pub fn port(&self) -> u16 {
        self.process.address.port()
    }

    pub fn node(&self) -> Result<Node> {
        let request = GetNodeRequest { name: NODE.into(), ..GetNodeRequest::default() };
        let answer = self
            .runtime
            .block_on(NodeServiceClient::new(self.channel.clone()).get_node(request))?;
        Ok(answer.into_inner().node.unwrap_or_default())
    }

    pub fn losses(&self) -> Result<Vec<HardwareLoss>> {
        self.runtime.block_on(losses(self.channel.clone()))
    }

    /// Those since the last call.
    pub fn sightings(&self) -> Result<Vec<Sighting>> {
        ensure!(!self.watch.is_finished(), "the watch has ended:\n{}", self.process.log());
        Ok(std::mem::take(&mut *self.sightings.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

/// A watch shows every change, so even a loss that lasts for one report is seen.
async fn watch(channel: Channel, sightings: Arc<Mutex<Vec<Sighting>>>) -> Result<()> {
    let mut nodes = NodeServiceClient::new(channel.clone());
    let mut changes = nodes.watch_nodes(WatchNodesRequest::default()).await?.into_inner();
    while let Some(change) = changes.message().await? {
        let Some(node) = change.node else { continue };
        let sighting = (node, losses(channel.clone()).await?);
        sightings.lock().unwrap_or_else(PoisonError::into_inner).push(sighting);
    }
    Ok(())
}

async fn losses(channel: Channel) -> Result<Vec<HardwareLoss>> {
    let list = HardwareServiceClient::new(channel).list_drift(ListDriftRequest::default()).await?;
    Ok(list.into_inner().nodes.into_iter().flat_map(|node| node.losses).collect())
}
