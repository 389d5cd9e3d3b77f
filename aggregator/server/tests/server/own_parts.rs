//! Reports with only the fields of release 0.1.0, whose roles the aggregator has to work out.

use muster_proto::v1::Inventory;
use serde_json::{Value, json};

use crate::harness::*;

const GIB: u64 = 1 << 30;

fn superchip(lent: u64, driver: &str) -> Value {
    let path = |name| json!({"name": name, "sizeBytes": GIB, "transport": "sas", "model": "D"});
    let function = |address, driver| json!({"address": address, "driver": driver});
    let card = |address, driver| json!({"address": address, "vendorId": "10de", "driver": driver});
    json!({
        "cpu": {"architecture": "arm64", "cores": 72},
        "memory": {"totalBytes": 480 * GIB + lent, "numaNodes": [
            {"id": 0, "cpus": "0-71", "totalBytes": 480 * GIB}, {"id": 1, "totalBytes": lent},
        ]},
        "pci": {"devices": [function("a", driver), function("b", "vfio-pci")]},
        "gpu": {"devices": [card("a", driver), card("b", "vfio-pci"), card("unlisted", "")]},
        "network": {"interfaces": [
            {"name": "lo", "kind": "loopback", "operstate": "unknown"},
            {"name": "usb0", "physical": true, "driver": "cdc_ether", "operstate": "down"},
        ]},
        "storage": {"disks": [
            path("sda"), path("sdb"), {"name": "sdc", "sizeBytes": 9 * GIB, "transport": "iscsi"},
        ]},
        "identity": {"diskSerials": {"sda": "S", "sdb": "S"}},
    })
}

const VIEWS: [(&str, &str); 4] = [
    ("name, role, path_count FROM muster.disks", "sda|own|2\nsdc|network-volume|1"),
    ("name, role, physical, up FROM muster.nics", "lo|virtual|f|t\nusb0|bmc|f|f"),
    ("address, healthy, usable FROM muster.gpus", "a|t|t\nb|t|f\nunlisted|t|t"),
    ("memory_bytes >> 30 FROM muster.hardware_classes", "480"),
];

#[tokio::test(flavor = "multi_thread")]
async fn labels_capacity_conditions_and_views_read_the_same_roles() {
    let (postgres, server) = start().await;
    server.register("a", message(superchip(96 * GIB, "nvidia"))).await.unwrap();
    let before = server.node("a").await;
    let capacity = ["memory", "ephemeral-storage", "nvidia.com/gpu"].map(|it| &before.capacity[it]);
    assert_eq!(capacity, ["480Gi", "1Gi", "2"]);
    assert_eq!(before.conditions, []);
    for (query, rows) in VIEWS {
        assert_eq!(postgres.sql(&format!("SELECT {query} ORDER BY 1")).unwrap(), rows);
    }

    server.register("a", message(superchip(0, ""))).await.unwrap();
    let after = server.node("a").await;
    let condition =
        json!({"type": "GpuUnhealthy", "severity": "critical", "message": "a: it has no driver"});
    assert_eq!(after.conditions, [message(condition)]);
    assert_eq!(after.capacity["nvidia.com/gpu"], "1");
    for key in ["muster/hardware-class", "muster/memory-gib"] {
        assert_eq!(after.labels[key], before.labels[key]);
    }
    let card = postgres.sql("SELECT healthy, usable, error FROM muster.gpus WHERE address = 'a'");
    assert_eq!(card.unwrap(), "f|f|it has no driver");
}

#[tokio::test(flavor = "multi_thread")]
async fn facts_that_an_older_release_stored_are_written_anew() {
    let (postgres, server) = start().await;
    let report = superchip(96 * GIB, "nvidia");
    server.register("a", message(report.clone())).await.unwrap();
    let as_reported = serde_json::to_value(message::<Inventory>(report)).unwrap();
    for kind in ["gpu", "network", "storage"] {
        let facts = &as_reported[kind];
        let update =
            format!("UPDATE muster_store.sections SET facts = '{facts}' WHERE kind = '{kind}'");
        postgres.sql(&update).unwrap();
    }
    postgres.sql("UPDATE muster_store.head SET facts_edition = 0").unwrap();
    assert_eq!(postgres.sql("SELECT count(*) FROM muster.nics WHERE physical").unwrap(), "1");

    let _upgraded = Server::start(&postgres, |_| {}).await;
    for (query, rows) in VIEWS {
        assert_eq!(postgres.sql(&format!("SELECT {query} ORDER BY 1")).unwrap(), rows);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn labels_stay_while_controllers_await_their_drivers_and_go_with_a_port_that_is_lent() {
    let (postgres, server) = start().await;
    let functions = |nic, disk| {
        json!({"devices": [
            {"address": "a", "classId": "0200", "driver": nic},
            {"address": "b", "classId": "0108", "driver": disk},
        ]})
    };
    let running = json!({
        "pci": functions("ice", "nvme"),
        "network": {"interfaces": [
            {"name": "eth0", "physical": true, "pciAddress": "a", "operstate": "up", "speedMbps": 25_000},
        ]},
        "storage": {"disks": [{"name": "nvme0n1", "sizeBytes": GIB, "rotational": false}]},
    });
    server.register("a", message(running)).await.unwrap();
    let before = server.node("a").await;
    assert_eq!(before.labels["muster/nic-speed-mbps"], "25000");

    let booting = json!({"pci": functions("", ""), "network": {}, "storage": {}});
    server.register("a", message(booting)).await.unwrap();
    let restarted = Server::start(&postgres, |_| {}).await;
    restarted.edit(json!({"all": true, "unschedulable": true})).await.unwrap();
    let node = restarted.node("a").await;
    assert_eq!((node.labels, node.capacity), (before.labels, before.capacity));

    restarted.register("a", message(json!({"pci": functions("vfio-pci", "")}))).await.unwrap();
    let node = restarted.node("a").await;
    assert!(!node.labels.contains_key("muster/nic-speed-mbps") && node.conditions.is_empty());
}
