use muster_proto::v1::ApplyRulesRequest;
use muster_proto::v1::rule_service_client::RuleServiceClient;
use serde_json::json;

use crate::harness::*;

#[tokio::test(flavor = "multi_thread")]
async fn views_show_typed_hardware() {
    let (postgres, server) = start().await;
    let mut inventory = machine(2500);
    inventory.overlay(message(json!({
        "gpu": {"devices": [{"address": "0000:01:00.0", "product": "X1", "memoryBytes": 1u64 << 36}]},
        "storage": {"disks": [{"name": "sda", "sizeBytes": 512, "rotational": true}]},
        "memory": {"totalBytes": 1u64 << 36, "modules": [{"locator": "A1", "speedMts": 4800}]},
        "pci": {"devices": [{"address": "0000:01:00.0", "linkWidth": 8}]},
        "identity": {"memorySerials": {"A1": "M1"}, "diskSerials": {"sda": "S1"}, "macAddresses": {"eth0": "02:00:00:00:00:01"}},
    })));
    server.register("a", inventory).await.unwrap();
    server
        .edit(json!({"all": true, "labels": ["size=L"], "taints": ["k=v:NoSchedule"]}))
        .await
        .unwrap();

    for (query, row) in [
        (
            "name, ready, product, memory_bytes, kernel IS NULL FROM muster.nodes",
            "a|t|Box 9|68719476736|t",
        ),
        ("vendor, threads, x86_64_level, 'SVM' = ANY (flags) FROM muster.cpus", "AMD|16|3|t"),
        (
            "name, physical, up, speed_mbps + 1, mac_address FROM muster.nics",
            "eth0|t|t|2501|02:00:00:00:00:01",
        ),
        (
            "product, memory_bytes >> 30, healthy, driver_version IS NULL FROM muster.gpus",
            "X1|64|t|t",
        ),
        ("name, size_bytes, rotational, serial FROM muster.disks", "sda|512|t|S1"),
        ("locator, speed_mts, serial FROM muster.memory_modules", "A1|4800|M1"),
        ("node, address, link_width FROM muster.pci_devices", "a|0000:01:00.0|8"),
        ("* FROM muster.node_labels WHERE key = 'size'", "a|size|L|operator"),
        (
            "value, source FROM muster.node_labels WHERE key = 'kubernetes.io/arch'",
            "amd64|built-in",
        ),
        ("* FROM muster.node_taints", "a|k|v|NoSchedule|operator"),
    ] {
        assert_eq!(postgres.sql(&format!("SELECT {query}")).unwrap(), row, "{query}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_text_or_number_from_a_node_breaks_a_view() {
    let (postgres, server) = start().await;
    let model = "a\0'); DROP TABLE x; --\\u0000";
    let odd = json!({
        "storage": {"disks": [{"name": "sda", "model": model, "sizeBytes": u64::MAX}]},
        "cpu": {"cores": u32::MAX, "threads": u32::MAX},
        "memory": {"totalBytes": u64::MAX},
        "system": {"dmi": {"\0": "\0", "product_name": model}},
    });
    server.register("a", message(odd.clone())).await.unwrap();
    assert_eq!(server.node("a").await.inventory, Some(message(odd)));
    let disk = postgres.sql("SELECT model, size_bytes IS NULL FROM muster.disks").unwrap();
    assert_eq!(disk, format!("{}|t", model.replace('\0', "\u{fffd}")));
    let views = postgres.sql("SELECT viewname FROM pg_views WHERE schemaname = 'muster'").unwrap();
    for view in views.lines() {
        postgres.sql(&format!("TABLE muster.{view}")).unwrap();
    }
}

/// That view cuts the log's JSON as text.
#[tokio::test(flavor = "multi_thread")]
async fn no_name_of_a_rule_confuses_label_changes() {
    let (postgres, server) = start().await;
    let name = r#"],"taints":[{"key":"x"},\{"key":"é,"#;
    let rules = json!([{"name": name, "labels": {"key": "old"}, "taints": [{"key": "a.b/c", "effect": "NoSchedule"}]}]);
    let object = json!({"apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": "NodeFeatureRule", "metadata": {"name": "r"}, "spec": {"rules": rules}});
    let request = ApplyRulesRequest { manifest: object.to_string(), ..Default::default() };
    RuleServiceClient::new(server.channel.clone()).apply_rules(request).await.unwrap();
    server.register("a", machine(1000)).await.unwrap();
    server.edit(json!({"all": true, "unschedulable": true})).await.unwrap();

    let rows = |view| postgres.sql(&format!("SELECT key, {view} ORDER BY 1")).unwrap();
    let added = rows("new_value, source FROM muster.label_changes");
    assert_eq!(added, rows("value, source FROM muster.node_labels"));
    assert!(added.contains(&format!("/key|old|rule:r/{name}")), "{added}");
}

#[tokio::test(flavor = "multi_thread")]
async fn every_view_and_column_has_a_comment() {
    let (postgres, _server) = start().await;
    let uncommented = "
        SELECT relname, attname FROM pg_class AS c JOIN pg_attribute ON attrelid = c.oid
        WHERE relnamespace = 'muster'::regnamespace
          AND (obj_description(c.oid) IS NULL OR col_description(c.oid, attnum) IS NULL)";
    assert_eq!(postgres.sql(uncommented).unwrap(), "");
}
