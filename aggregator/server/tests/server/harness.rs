//! An aggregator on a private Postgres, and agents that speak the real protocol.

use std::time::{Duration, Instant};

use muster_aggregator::{Aggregator, Config};
use muster_postgres::Cluster;
use muster_proto::v1::agent_service_client::AgentServiceClient;
use muster_proto::v1::node_service_client::NodeServiceClient;
use muster_proto::v1::rule_service_client::RuleServiceClient;
use muster_proto::v1::settings_service_client::SettingsServiceClient;
use muster_proto::v1::*;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Channel;
use tonic::{Status, Streaming};

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Server {
    pub aggregator: Aggregator,
    pub channel: Channel,
}

/// A database and one aggregator with the default settings.
pub async fn start() -> (Cluster, Server) {
    let postgres = Cluster::temporary().unwrap();
    let server = Server::start(&postgres, |_| {}).await;
    (postgres, server)
}

pub fn config(postgres: &Cluster) -> Config {
    let mut config = Config::new(postgres.url());
    config.listen.set_port(0);
    config
}

pub fn keep_no_history(config: &mut Config) {
    config.fleet.retention = Some("0".into());
}

pub fn set_timing(config: &mut Config, heartbeat: &str, grace: &str) {
    (config.fleet.heartbeat, config.fleet.grace) = (Some(heartbeat.into()), Some(grace.into()));
}

impl Server {
    pub async fn start(postgres: &Cluster, adjust: impl FnOnce(&mut Config)) -> Self {
        let mut config = config(postgres);
        adjust(&mut config);
        let aggregator = Aggregator::start(config).await.unwrap();
        let endpoint = Channel::from_shared(format!("http://{}", aggregator.address())).unwrap();
        Self { aggregator, channel: endpoint.connect().await.unwrap() }
    }

    pub fn nodes(&self) -> NodeServiceClient<Channel> {
        NodeServiceClient::new(self.channel.clone())
    }

    pub fn agents(&self) -> AgentServiceClient<Channel> {
        AgentServiceClient::new(self.channel.clone())
    }

    /// Changes the fleet's settings, whatever is lost.
    pub async fn set(&self, edits: &[&str]) {
        let request: EditSettingsRequest = message(json!({"edits": edits, "confirm": true}));
        SettingsServiceClient::new(self.channel.clone()).edit_settings(request).await.unwrap();
    }

    pub async fn apply(&self, rules: &str) {
        let request: ApplyRulesRequest =
            message(json!({"manifest": rules, "options": {"confirm": true}}));
        RuleServiceClient::new(self.channel.clone()).apply_rules(request).await.unwrap();
    }

    /// Registers a node as a script would, and returns the revision.
    pub async fn register(&self, name: &str, inventory: Inventory) -> Result<u64, Status> {
        let request = ReportInventoryRequest {
            name: name.into(),
            inventory: Some(inventory),
            ..Default::default()
        };
        Ok(self.agents().report_inventory(request).await?.into_inner().revision)
    }

    pub async fn node_at(&self, name: &str, min_revision: u64) -> Result<Node, Status> {
        let request = GetNodeRequest { name: name.into(), min_revision, at_time: None };
        Ok(self.nodes().get_node(request).await?.into_inner().node.unwrap())
    }

    pub async fn node(&self, name: &str) -> Node {
        self.node_at(name, 0).await.unwrap()
    }

    pub async fn list(&self, request: Value) -> Result<ListNodesResponse, Status> {
        Ok(self.nodes().list_nodes(message::<ListNodesRequest>(request)).await?.into_inner())
    }

    pub async fn edit(&self, request: Value) -> Result<EditNodesResponse, Status> {
        Ok(self.nodes().edit_nodes(message::<EditNodesRequest>(request)).await?.into_inner())
    }

    pub async fn attach(&self, name: &str, fingerprint: &str) -> Result<Agent, Status> {
        let (outbound, messages) = mpsc::channel(1);
        let hello = json!({"name": name, "fingerprint": fingerprint, "agentVersion": "1.2.3"});
        outbound.send(message(json!({"hello": hello}))).await.unwrap();
        let mut client = self.agents();
        let mut inbound = client.attach(ReceiverStream::new(messages)).await?.into_inner();
        let first = inbound.message().await?.unwrap().message;
        let Some(attach_response::Message::Welcome(welcome)) = first else { panic!("{first:?}") };
        Ok(Agent { name: name.into(), welcome, sequence: 0, client, outbound, inbound })
    }

    /// Attaches and reports [`machine`].
    pub async fn join(&self, name: &str) -> Agent {
        let mut agent = self.attach(name, name).await.unwrap();
        agent.report(machine(1000).into_sections()).await.unwrap();
        agent
    }
}

pub struct Agent {
    name: String,
    pub welcome: Welcome,
    pub sequence: u64,
    client: AgentServiceClient<Channel>,
    outbound: mpsc::Sender<AttachRequest>,
    inbound: Streaming<AttachResponse>,
}

impl Agent {
    pub async fn report(&mut self, sections: Vec<Section>) -> Result<u64, Status> {
        self.sequence += 1;
        let (name, epoch, sequence) = (self.name.clone(), self.welcome.epoch, self.sequence);
        let request =
            ReportSectionsRequest { name, epoch, sequence, sections, ..Default::default() };
        Ok(self.client.report_sections(request).await?.into_inner().revision)
    }

    /// Reports by digest alone, and returns the kinds that the aggregator asks for.
    pub async fn offer(&mut self, sections: &[Section]) -> Vec<String> {
        self.sequence += 1;
        let (name, epoch, sequence) = (self.name.clone(), self.welcome.epoch, self.sequence);
        let offer = |s: &Section| (s.kind.clone(), muster_proto::section::digest(&s.data).into());
        let offers = sections.iter().map(offer).collect();
        let request = ReportSectionsRequest { name, epoch, sequence, offers, sections: Vec::new() };
        self.client.report_sections(request).await.unwrap().into_inner().unknown_kinds
    }

    pub async fn heartbeat(&mut self) -> Result<(), Status> {
        let _ = self.outbound.send(message(json!({"heartbeat": {}}))).await;
        self.inbound.message().await.map(drop)
    }

    /// Sends nothing, and waits for the aggregator to end the stream.
    pub async fn dismissal(mut self) -> Result<(), Status> {
        self.inbound.message().await.map(drop)
    }

    /// Ends the stream, and waits until the aggregator has ended its side.
    pub async fn leave(self) {
        let Self { outbound, mut inbound, .. } = self;
        drop(outbound);
        while let Ok(Some(_)) = inbound.message().await {}
    }
}

/// A message from its JSON.
pub fn message<T: serde::de::DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

/// Just the network section of a machine with one port.
pub fn network(speed_mbps: u32) -> Inventory {
    message(json!({"network": {"interfaces": [{
        "name": "eth0", "physical": true, "hasDevice": true, "operstate": "up", "speedMbps": speed_mbps,
    }]}}))
}

pub fn machine(speed_mbps: u32) -> Inventory {
    let mut inventory: Inventory = message(json!({
        "cpu": {
            "vendor": "AMD", "family": 25, "model": 1, "flags": ["AVX2", "SVM"], "x8664Level": 3,
            "architecture": "amd64", "sockets": 1, "cores": 8, "threads": 16,
        },
        "memory": {"totalBytes": 64u64 << 30},
        "system": {"os": "linux", "dmi": {"product_name": "Box 9", "bios_version": "2.14"}},
    }));
    inventory.overlay(network(speed_mbps));
    inventory
}

/// Waits until `check` gives a value.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = check().await {
            return value;
        }
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

pub async fn until(what: &str, mut check: impl AsyncFnMut() -> bool) {
    eventually(what, async || check().await.then_some(())).await;
}

#[track_caller]
pub fn assert_refused<T>(outcome: Result<T, Status>, code: tonic::Code, words: &str) {
    let Err(status) = outcome else { panic!("expected {code:?} with {words:?}, but it succeeded") };
    assert!(status.code() == code && status.message().contains(words), "{status:?}");
}
