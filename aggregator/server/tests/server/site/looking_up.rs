//! The search, and rules and specs.

use muster_simulated::demo::gpu_server;
use serde_json::json;

use super::*;
use crate::placing::pod;

const RULE: &str = "
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata: {name: links}
spec:
  rules:
    - name: quick
      labels: {quick: 'true'}
      matchFeatures:
        - {feature: network.interface, matchExpressions: {speed_mbps: {op: Ge, value: [2000]}}}
";

#[tokio::test(flavor = "multi_thread")]
async fn one_box_finds_names_serials_addresses_models_labels_rules_and_work() {
    let (_postgres, server, visitor) = start_site().await;
    server.register("trainer", message(gpu_server("trainer", "r1"))).await.unwrap();
    let mut inventory = machine(1000);
    inventory.identity = Some(message(json!({
        "dmi": {"product_serial": "SN-77123"}, "macAddresses": {"eth0": "02:00:00:ab:cd:ef"},
        "ipAddresses": {"192.0.2.7": "eth0"},
    })));
    server.register("kube04", inventory).await.unwrap();
    server.edit(json!({"names": ["kube04"], "labels": ["pool=storage"]})).await.unwrap();
    server.apply(RULE).await;
    server.bind(json!({"object": pod("warehouse", 1, json!({}))})).await.unwrap();
    for (typed, found) in [
        ("KUBE", &["Nodes Name", "kube04 Ready"][..]),
        ("kube04.example.com", &["kube04 Ready"]),
        ("sn-77123", &["Serials and addresses", "SN-77123 kube04"]),
        ("02-00-00-AB-CD-EF", &["02:00:00:ab:cd:ef kube04"]),
        ("192.0.2.7", &["192.0.2.7 kube04"]),
        ("h100+80gb", &["Models", "H100", "GPU · 1 node"]),
        ("flash+7450", &["Flash 7450 Disk · 1 node"]),
        ("box+9", &["Box 9 Machine · 1 node"]),
        ("pool=stor", &["Labels pool=storage 1 node"]),
        ("links", &["Rules and specs links rule"]),
        ("wareh", &["Workloads warehouse Pod in default"]),
        ("kube05", &["Nothing matches", "Did you mean kube04"]),
        ("", &["Type a name"]),
    ] {
        visitor.get(&format!("/search?q={typed}")).await.says(200, found);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_label_leads_to_its_rule_with_its_nodes_and_versions_and_to_why() {
    let (_postgres, server, visitor) = start_site().await;
    visitor.get("/rules").await.says(200, &["No rule or spec is stored"]);
    server.apply(&RULE.replace("2000", "1500")).await;
    server.apply(RULE).await;
    for (name, speed) in [("slow", 1000), ("swift", 2500)] {
        server.register(name, machine(speed)).await.unwrap();
    }
    let node = visitor.get("/nodes/swift").await;
    let rule = visitor.follow(&node, "rule:links/quick").await;
    rule.says(200, &["Nodes it acts on 1", "quick 1 node: swift", "2000"]);
    visitor.follow(&rule, "Version 1").await.says(200, &["1500"]);
    visitor.follow(&rule, "1").await.says(200, &["swift Ready", "of 1 node"]);
    visitor.get("/rules").await.says(200, &["links rule 1 1 0 2"]);

    let why = node.link("why?key=feature.node.kubernetes.io%2Fquick");
    visitor.get(&why).await.says(200, &["swift has the label", "rule:links/quick matches"]);
    visitor.get(&why.replace("swift", "slow")).await.says(200, &["does not have", "1000"]);
    visitor.get("/rules/rule/link").await.says(404, &["not found"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_spec_and_a_failing_rule_show_the_nodes_that_they_fault() {
    let (_postgres, server, visitor) = start_site().await;
    server.apply(SPEC).await;
    server.apply(&RULE.replace("speed_mbps", "name")).await;
    for (name, speed) in [("slow", 1000), ("swift", 25_000)] {
        server.register(name, machine(speed)).await.unwrap();
    }
    server.edit(json!({"all": true, "labels": ["pool=fast"]})).await.unwrap();
    let list = visitor.get("/rules").await;
    let spec = visitor.follow(&list, "fast").await;
    spec.says(200, &["Nodes it selects 2 Not known to meet it 1", "slow link", "25000", "1000"]);
    visitor.follow(&spec, "1").await.says(200, &["slow Ready SpecMismatch", "of 1 node"]);
    let rule = visitor.follow(&list, "links").await;
    rule.says(200, &["Nodes with problems 2", "2 nodes: slow , swift", "eth0"]);
    visitor.get("/problems?kind=RuleProblem").await.says(200, &["of 2 problems"]);
}
