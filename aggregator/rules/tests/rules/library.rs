//! The rules in `deploy/rules`.

use muster_rules::{LabelSettings, RuleObject};
use serde_json::json;

use crate::fixture::*;

fn library() -> String {
    let files =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/rules")).unwrap();
    files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap() + "---\n").collect()
}

#[test]
fn it_has_no_findings_and_labels_a_server() {
    for loaded in RuleObject::parse(&library(), &LabelSettings::default()).unwrap() {
        assert_eq!(loaded.findings, []);
    }
    let derived = run_on(&server(), &library());
    let expected = "gib-per-core=7 gpu=true gpu-large=true network-25G=true pci-10de.present=true \
        pci-15b3.present=true storage-hdd=true storage-nvme=true \
        storage-nvme-large=true storage-ssd=true storage-tier=nvme virtualization-passthrough=true \
        virtualization-ready=true";
    assert_eq!(labels(&derived, "rule").join(" "), expected);
    assert_eq!((derived.taints.len(), derived.problems.len()), (1, 0));
}

#[test]
fn a_desktop_gets_its_speed_and_no_taint() {
    for (speed, tier) in [(10, "10M"), (1000, "1G"), (2500, "2.5G"), (400_000, "400G")] {
        let desktop = json!({
            "network": {"interfaces": [{"physical": true, "operstate": "up", "speedMbps": speed}]},
            "gpu": {"devices": [{"vendorId": "1002", "classId": "0300", "memoryBytes": 1 << 29}]},
            "kernel": {"kvm": false},
        });
        let derived = run_on(&desktop, &library());
        assert_eq!(
            (labels(&derived, "rule"), derived.taints.clone()),
            (vec![format!("network-{tier}=true")], vec![])
        );
    }
}
