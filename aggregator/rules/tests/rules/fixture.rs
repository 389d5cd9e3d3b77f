//! An invented server, and short ways to run rules on it.

use muster_model::{Derived, Name, OperatorSettings};
use muster_proto::v1::Inventory;
use muster_rules::{LabelSettings, RuleObject, RuleSet, SectionFacts, derive};
use serde_json::{Value, json};

pub const PREFIX: &str = "feature.node.kubernetes.io/";

pub fn gpu(slot: u8, device: &str, product: &str, mebibytes: u64) -> Value {
    json!({
        "address": format!("0000:{slot:02x}:00.0"), "vendorId": "10de", "deviceId": device,
        "classId": "0302", "product": product, "family": "ampere", "memoryBytes": mebibytes << 20,
    })
}

pub fn server() -> Value {
    let port = |name, state, speed| {
        json!({
            "name": name, "physical": true, "hasDevice": true, "operstate": state, "speedMbps": speed,
            "sriovTotalVfs": 8, "sriovNumVfs": 0,
        })
    };
    let pci = |class, vendor, device| {
        json!({
            "classId": class, "vendorId": vendor, "deviceId": device, "subsystemVendorId": vendor,
            "subsystemDeviceId": "0001", "iommuGroupType": "DMA",
        })
    };
    json!({
        "cpu": {
            "vendor": "AMD", "family": 25, "model": 1, "flags": ["AVX2", "AVX512F", "SSE2"],
            "architecture": "amd64", "sockets": 2, "cores": 32, "threads": 64, "x8664Level": 4,
            "multithreading": true, "hypervisor": "none", "microcode": "0xa0011d1",
            "security": {"sev.enabled": "true", "sev.asids": "509"},
        },
        "memory": {
            "totalBytes": (256u64 << 30) - 1, "numaNodes": [{"id": 0}, {"id": 1}], "swapEnabled": false,
            "hugePages": [{"pageBytes": 2 << 20, "count": 0}, {"pageBytes": 1 << 30, "count": 16}],
            "nvdimmDevices": [{"name": "dax0.0", "devtype": "nd_dax"}],
        },
        "pci": {"devices": [pci("0302", "10de", "20f1"), pci("0200", "15b3", "101d")]},
        "gpu": {"devices": [gpu(1, "20f1", "NVIDIA A100 (PCIe)", 40960), gpu(2, "20f1", "NVIDIA A100 (PCIe)", 40960)]},
        "network": {"interfaces": [
            {"name": "bond0", "kind": "bond", "operstate": "up", "speedMbps": 50000},
            port("eth0", "up", 25000), port("eth1", "down", 100_000),
        ]},
        "storage": {
            "disks": [
                {"name": "nvme0n1", "sizeBytes": 1_920_000_000_000u64, "rotational": false, "transport": "nvme"},
                {"name": "sda", "sizeBytes": 8_000_000_000_000u64, "rotational": true, "transport": "sata"},
            ],
            "otherDevices": [{"name": "zram0", "rotational": false}],
        },
        "usb": {"devices": [{"port": "1-1", "vendorId": "1a6e", "deviceId": "089a", "classIds": ["fe"]}]},
        "kernel": {"release": "5.14.0-427.el9.x86_64", "selinuxEnforcing": true, "kvm": true},
        "kernelConfig": {"options": {"NO_HZ": "y", "HZ": "1000"}},
        "modules": {"loaded": ["ib_uverbs", "rdma_ucm"], "builtin": ["ext4"], "builtinKnown": true},
        "system": {
            "os": "linux", "osRelease": {"ID": "rocky", "VERSION_ID": "9.04"},
            "dmi": {"product_name": "Rack Box (Gen 2)", "bios_version": "2.14"},
        },
        "local": {"labels": {"rack": "r7"}, "features": {"rack": "r7", "slots": "4"}},
        "identity": {"usbSerials": {"1-1": "S123"}},
    })
}

/// One for each section, as the aggregator has them.
pub fn facts(inventory: &Value) -> Vec<SectionFacts> {
    let inventory: Inventory = serde_json::from_value(inventory.clone()).unwrap();
    let sections = inventory.into_sections().into_iter();
    sections
        .map(|s| SectionFacts::new(&Inventory::from_section(&s.kind, &s.data).unwrap()))
        .collect()
}

/// An object with these rules, which are the items of a YAML flow list.
pub fn object(rules: &str) -> String {
    format!(
        "apiVersion: nfd.k8s-sigs.io/v1alpha1\nkind: NodeFeatureRule\nmetadata: {{name: o}}\n\
         spec: {{rules: [{rules}]}}\n"
    )
}

/// Compiled from the stored form, so that every test also checks that nothing is lost in it.
pub fn compile(manifest: &str, settings: &LabelSettings) -> RuleSet {
    let loaded = RuleObject::parse(manifest, settings).unwrap();
    let stored = loaded.iter().map(|it| RuleObject::from_stored(it.object.manifest()).unwrap());
    RuleSet::new(stored.map(Into::into), settings)
}

pub fn name() -> Name {
    Name::literal("box")
}

pub fn derive_with(inventory: &Value, rules: &RuleSet, operator: &OperatorSettings) -> Derived {
    derive(&name(), &facts(inventory).iter().collect::<Vec<_>>(), rules, operator)
}

pub fn run_on(inventory: &Value, manifest: &str) -> Derived {
    derive_with(
        inventory,
        &compile(manifest, &LabelSettings::default()),
        &OperatorSettings::default(),
    )
}

pub fn run(rules: &str) -> Derived {
    run_on(&server(), &object(rules))
}

/// The labels whose source starts with `source`, as `key=value` without NFD's prefix.
pub fn labels(derived: &Derived, source: &str) -> Vec<String> {
    let own =
        derived.labels.iter().filter(|(_, label)| label.source.to_string().starts_with(source));
    own.map(|(key, label)| format!("{}={}", key.trim_start_matches(PREFIX), label.value)).collect()
}
