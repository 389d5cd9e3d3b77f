//! Findings, from a report to taints, capacity, history, SQL and lemons.

use muster_proto::v1::health_service_client::HealthServiceClient;
use muster_proto::v1::*;
use serde_json::{Value, json};
use tonic::transport::Channel;

use crate::drift::{accept, gpus};
use crate::harness::*;
use crate::monitoring::fetch;

pub const HEALTH_RULES: &str = include_str!("../../../../deploy/rules/health.yaml");
pub const FAULT: &str = "feature.node.kubernetes.io/hardware-fault";
const CARD: &str = "0000:01:00.0";

impl Server {
    pub fn health(&self) -> HealthServiceClient<Channel> {
        HealthServiceClient::new(self.channel.clone())
    }

    pub async fn report_findings(&self, name: &str, findings: &[Value]) -> u64 {
        self.register(name, message(json!({"health": {"findings": findings}}))).await.unwrap()
    }

    /// The keys of its taints.
    pub async fn taints(&self, name: &str) -> Vec<String> {
        let mut keys = Vec::from_iter(self.node(name).await.taints.into_iter().map(|it| it.key));
        keys.sort();
        keys
    }
}

pub fn finding(severity: &str, check: &str, device: &str) -> Value {
    json!({"check": check, "device": device, "severity": severity, "message": "it is unwell"})
}

fn with(mut finding: Value, key: &str, value: impl Into<Value>) -> Value {
    finding[key] = value.into();
    finding
}

pub fn nvidia_cards(count: u8) -> Inventory {
    let mut inventory = gpus(count);
    for card in inventory.gpu.iter_mut().flat_map(|gpu| &mut gpu.devices) {
        (card.vendor_id, card.driver) = ("10de".into(), "nvidia".into());
    }
    inventory
}

#[tokio::test(flavor = "multi_thread")]
async fn a_critical_finding_taints_its_node_and_takes_its_gpu_out_until_it_ends() {
    let (postgres, server) = start().await;
    let follower = Server::start(&postgres, |config| config.metrics = Some(config.listen)).await;
    server.apply(HEALTH_RULES).await;
    let identity = message(json!({"identity": {"gpuUuids": {CARD: "GPU-1f"}}}));
    for inventory in [machine(1000), nvidia_cards(2), identity] {
        server.register("a", inventory).await.unwrap();
    }
    let healthy = server.node("a").await;

    server.report_findings("a", &[finding("warning", "gpu-xid", CARD)]).await;
    let node = server.node("a").await;
    assert_eq!((node.findings.len(), &node.capacity), (1, &healthy.capacity));
    assert!(node.taints.is_empty() && node.conditions.is_empty());

    let revision = server.report_findings("a", &[finding("critical", "gpu-xid", CARD)]).await;
    let restarted = Server::start(&postgres, |_| {}).await;
    for aggregator in [&server, &follower, &restarted] {
        let node = aggregator.node_at("a", revision).await.unwrap();
        assert_eq!((&*node.taints[0].key, &*node.capacity["nvidia.com/gpu"]), (FAULT, "1"));
        assert!(matches!(&node.conditions[..], [only] if only.r#type == "HardwareFault"));
        assert!(node.findings[0].serial == "GPU-1f" && node.findings[0].since_time.is_some());
    }
    let listed = server.health().list_findings(ListFindingsRequest::default()).await.unwrap();
    assert_eq!(listed.get_ref().nodes[0].findings, server.node("a").await.findings);
    let rows = postgres.sql("SELECT node, check_name, severity, serial FROM muster.findings");
    assert_eq!(rows.unwrap(), "a|gpu-xid|critical|GPU-1f");
    let usable = postgres.sql("SELECT usable FROM muster.gpus ORDER BY address");
    assert_eq!(usable.unwrap(), "t\nf");
    let metrics = fetch(&follower, "/metrics");
    for line in ["muster_findings{severity=\"critical\"} 1\n", "trouble=\"critical_finding\"} 1\n"]
    {
        assert!(metrics.contains(line), "no {line} in {metrics}");
    }

    server.report_findings("a", &[]).await;
    let node = server.node("a").await;
    assert_eq!((&node.labels, &node.capacity), (&healthy.labels, &healthy.capacity));
    assert!(node.taints.is_empty() && node.conditions.is_empty() && node.findings.is_empty());
    let story = "SELECT count(*) FROM muster.changes WHERE subject = 'finding'";
    assert_eq!(postgres.sql(story).unwrap(), "3");
}

#[tokio::test(flavor = "multi_thread")]
async fn one_finding_or_loss_can_be_accepted_and_returns_only_if_it_happens_again() {
    let (_postgres, server) = start().await;
    server.apply(HEALTH_RULES).await;
    for inventory in [machine(1000), gpus(2), gpus(1)] {
        server.register("a", inventory).await.unwrap();
    }
    let (memory, fan) = (finding("critical", "memory", "A1"), finding("warning", "fan", "F2"));
    server.report_findings("a", &[memory.clone(), fan.clone()]).await;
    let accepted = async |request| accept(&server, request).await.unwrap().nodes.remove(0).accepted;
    let checks = async || {
        Vec::from_iter(server.node("a").await.findings.into_iter().map(|finding| finding.check))
    };

    assert_eq!(accepted(json!({"names": ["a"], "validateOnly": true})).await.len(), 2);
    assert_eq!(
        accepted(json!({"names": ["a"], "device": "A1"})).await,
        ["memory A1: it is unwell"]
    );
    assert_eq!((checks().await, server.taints("a").await), (vec!["fan".into()], vec![]));
    assert!(accepted(json!({"names": ["a"], "check": "gpu"})).await[0].ends_with("is missing"));
    assert_eq!(accepted(json!({"names": ["a"], "check": "fan"})).await.len(), 1);

    let worded_anew = with(memory.clone(), "message", "still unwell");
    server.report_findings("a", &[worded_anew, fan]).await;
    assert!(checks().await.is_empty());
    server
        .report_findings("a", &[with(memory, "episode", 2), finding("critical", "fan", "F2")])
        .await;
    assert_eq!(checks().await, ["fan", "memory"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_check_that_cannot_run_is_a_condition_and_no_fault() {
    let (_postgres, server) = start().await;
    server.apply(HEALTH_RULES).await;
    let health = json!({"health": {"unknown": {"site/scratch": "no answer within 30s"}}});
    for inventory in [machine(1000), message(health)] {
        server.register("a", inventory).await.unwrap();
    }
    let node = server.node("a").await;
    assert_eq!(node.conditions[0].r#type, "CheckUnknown");
    assert!(node.taints.is_empty() && node.findings.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_nodes_findings_are_bounded_and_stay_text() {
    let (_postgres, server) = start().await;
    let noisy = |number| with(finding("warning", "a", &format!("{number}")), "message", "\x1b[2J");
    let mut findings: Vec<_> = (0..1000).map(noisy).collect();
    findings.push(with(finding("critical", "z", "last"), "message", "x".repeat(60_000)));
    server.report_findings("a", &findings).await;
    let findings = server.node("a").await.findings;
    assert_eq!((findings.len(), &*findings[0].device), (128, "last"));
    assert!(findings.iter().all(|it| it.message.len() < 1000 && !it.message.contains('\x1b')));
}

#[tokio::test(flavor = "multi_thread")]
async fn lemons_are_ranked_and_a_part_is_followed_from_node_to_node() {
    let (postgres, server) = start().await;
    let fail = async |name: &str, finding: Value| {
        server.report_findings(name, &[finding]).await;
        server.report_findings(name, &[]).await;
    };
    let card = with(finding("critical", "gpu-xid", CARD), "serial", "GPU-1f");
    for name in ["a", "a", "b"] {
        fail(name, card.clone()).await;
    }
    for name in ["c", "c", "once"] {
        fail(name, finding("warning", "fan", "F2")).await;
    }
    let answer = server.health().list_lemons(ListLemonsRequest::default()).await.unwrap();
    let row = |it: &Lemon| {
        format!("{} {} {}/{}", it.node, it.device, it.critical_count, it.failure_count)
    };
    let rows: Vec<_> = answer.get_ref().lemons.iter().map(row).collect();
    assert_eq!(rows, [&format!("b {CARD} 3/3"), "c F2 0/2"]);
    assert_eq!(postgres.sql("SELECT count(*) FROM muster.failures").unwrap(), "6");
}
