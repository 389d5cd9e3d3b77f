//! Like machines share what is stored for them, and lose nothing of their own by it.

use muster_proto::v1::rule_service_client::RuleServiceClient;
use muster_proto::v1::{ApplyRulesRequest, Inventory};
use serde_json::json;

use crate::harness::*;

const LABEL_SETS: &str = "SELECT count(DISTINCT label_set) FROM muster_store.node_states";

/// Labels the nodes on which one attribute has one value.
fn choosing(feature: &str, attribute: &str, value: &str) -> String {
    let term = json!({"feature": feature, "matchExpressions": {attribute: {"op": "In", "value": [value]}}});
    let rule =
        json!({"name": attribute, "labels": {"x.io/chosen": "true"}, "matchFeatures": [term]});
    let object = json!({
        "apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": "NodeFeatureRule",
        "metadata": {"name": "identity"}, "spec": {"rules": [rule]},
    });
    object.to_string()
}

fn with_dongle(serial: Option<&str>) -> Inventory {
    let mut inventory = machine(1000);
    let serials = serial.map_or(json!({}), |serial| json!({"1-1": serial}));
    inventory.overlay(message(json!({
        "usb": {"devices": [{"port": "1-1", "classIds": ["ff"], "vendorId": "1a6e", "deviceId": "089a"}]},
        "identity": {"hostname": format!("{serial:?}"), "usbSerials": serials},
    })));
    inventory
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rule_that_reads_a_name_or_a_serial_tells_like_machines_apart() {
    let (postgres, server) = start().await;
    for (name, serial) in [("a", None), ("b", Some("b")), ("c", Some("c")), ("d", Some("d"))] {
        server.register(name, with_dongle(serial)).await.unwrap();
    }
    server.edit(json!({"names": ["a"], "labels": ["rack=r1"]})).await.unwrap();
    assert_eq!(postgres.sql(LABEL_SETS).unwrap(), "1");

    let chosen = "SELECT node FROM muster.node_labels WHERE key = 'x.io/chosen'";
    for (feature, attribute, node) in
        [("system.name", "nodename", "b"), ("usb.device", "serial", "c")]
    {
        let manifest = choosing(feature, attribute, node);
        let apply: ApplyRulesRequest =
            message(json!({"manifest": manifest, "options": {"confirm": true}}));
        RuleServiceClient::new(server.channel.clone()).apply_rules(apply).await.unwrap();
        until(node, async || postgres.sql(chosen).unwrap() == node).await;
        assert_eq!(postgres.sql(LABEL_SETS).unwrap(), "2");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_operators_override_is_one_nodes_alone_everywhere_and_can_be_taken_back() {
    let (postgres, server) = start().await;
    let peer = Server::start(&postgres, |_| {}).await;
    for name in ["a", "b"] {
        server.register(name, machine(1000)).await.unwrap();
    }
    let original = server.node("a").await;
    let edits = [
        json!({"labels": ["muster/cpu-cores=1"], "reserved": ["cpu=2"], "taints": ["t:NoSchedule"]}),
        json!({"labels": ["muster/cpu-cores-"], "reserved": ["cpu-"], "taints": ["t-"]}),
    ];
    for (mut edit, cores) in edits.into_iter().zip(["1", "8"]) {
        (edit["names"], edit["overwrite"]) = (json!(["a"]), json!(true));
        let revision = server.edit(edit).await.unwrap().revision;
        for reader in [&server, &peer, &Server::start(&postgres, |_| {}).await] {
            let (a, b) = (reader.node_at("a", revision).await.unwrap(), reader.node("b").await);
            assert_eq!(
                [&a.labels["muster/cpu-cores"], &b.labels["muster/cpu-cores"]],
                [cores, "8"]
            );
            assert_eq!((&b.allocatable, b.taints.len()), (&original.allocatable, 0));
            assert_eq!(a.allocatable == b.allocatable && a.taints.is_empty(), cores == "8");
        }
    }
    let story = "SELECT old_value, new_value, source FROM muster.label_changes
        WHERE node = 'a' AND key = 'muster/cpu-cores' ORDER BY revision";
    assert_eq!(postgres.sql(story).unwrap(), "|8|built-in\n8|1|operator\n1|8|built-in");
    assert_eq!(postgres.sql(LABEL_SETS).unwrap(), "1");
}

#[tokio::test(flavor = "multi_thread")]
async fn what_no_node_and_no_kept_change_needs_is_deleted() {
    let postgres = muster_postgres::Cluster::temporary().unwrap();
    let server = Server::start(&postgres, |_| {}).await;
    for speed in [100, 1000, 2500] {
        server.register("a", machine(speed)).await.unwrap();
    }
    server.aggregator.stop().await;
    // As if many revisions had passed since.
    postgres.sql("UPDATE muster_store.pieces SET era = era - 1").unwrap();
    let server = Server::start(&postgres, keep_no_history).await;
    server.set(&["retention=1s"]).await;
    let pieces = "SELECT count(*) FROM muster_store.pieces";
    until("one label set and its details remain", async || postgres.sql(pieces).unwrap() == "2")
        .await;

    server.register("a", machine(100)).await.unwrap();
    let restarted = Server::start(&postgres, |_| {}).await;
    assert_eq!(restarted.node("a").await.labels["muster/nic-speed-mbps"], "100");
}
