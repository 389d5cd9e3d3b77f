//! A node as a row of a table, and as kubectl's JSONPaths expect it.

use std::collections::BTreeMap;

use muster_model::Quantity;
use muster_parts::{disk, port};
use muster_proto::v1::{Gpu, Network, Node, Storage, Taint};
use serde_json::{Value, json};

use crate::words::join;
use crate::{Item, units};

/// The read mask that a wide row needs.
pub const WIDE_FIELDS: &str = "ready,unschedulable,unmonitored,conditions,findings,holds,taints,capacity,create_time,last_seen_time,\
    inventory.cpu,inventory.gpu,inventory.pci,inventory.network,inventory.storage,inventory.identity,inventory.kernel";

impl Item for Node {
    const PLURAL: &str = "nodes";
    const COLUMNS: &[&str] = &["NAME", "STATUS", "CPUS", "MEMORY", "TAINTS", "AGE"];
    const WIDE_COLUMNS: &[&str] = &["ARCH", "CPU", "GPUS", "NICS", "DISKS", "KERNEL", "HOLDS"];
    const FIELDS: &[&str] = &["metadata.name", "spec.unschedulable"];

    fn name(&self) -> String {
        self.name.clone()
    }

    fn cells(&self) -> Vec<String> {
        let memory = self.capacity.get("memory").and_then(|text| text.parse::<Quantity>().ok());
        vec![
            self.name.clone(),
            status(self),
            self.capacity.get("cpu").cloned().unwrap_or_default(),
            memory.map(|memory| units::binary(memory.units().unsigned_abs())).unwrap_or_default(),
            self.taints.len().to_string(),
            units::age(self.create_time),
        ]
    }

    fn wide_cells(&self) -> Vec<String> {
        let inventory = muster_parts::as_judged(self).unwrap_or_default();
        let cpu = inventory.cpu.as_ref();
        [
            cpu.map(|cpu| cpu.architecture.clone()),
            cpu.map(|cpu| cpu.model_name.clone()),
            inventory.gpu.as_ref().map(gpu_summary),
            inventory.network.as_ref().map(link_summary),
            inventory.storage.as_ref().map(disk_summary),
            inventory.kernel.as_ref().map(|kernel| kernel.release.clone()),
            Some(join(",", self.holds.iter().map(|hold| &hold.name))),
        ]
        .map(|cell| cell.unwrap_or_else(|| "<unknown>".into()))
        .into()
    }

    fn labels(&self) -> Option<&BTreeMap<String, String>> {
        Some(&self.labels)
    }

    fn kubernetes_fields(&self) -> Value {
        let ready = json!({"type": "Ready", "status": if self.ready { "True" } else { "Unknown" }});
        let faults = self.conditions.iter().map(
            |condition| json!({"type": condition.r#type, "status": "True", "message": condition.message}),
        );
        let taints =
            self.taints.iter().map(|Taint { key, value, effect, .. }| match value.as_str() {
                "" => json!({"key": key, "effect": effect}),
                _ => json!({"key": key, "value": value, "effect": effect}),
            });
        // Kubernetes leaves these two out when they are not set, and filters test for that.
        let mut spec = json!({});
        if !self.taints.is_empty() {
            spec["taints"] = taints.collect();
        }
        if self.unschedulable {
            spec["unschedulable"] = true.into();
        }
        let inventory = self.inventory.as_ref();
        let system = inventory.and_then(|inventory| inventory.system.as_ref());
        json!({
            "kind": "Node",
            "metadata": {
                "name": self.name,
                "uid": self.uid,
                "labels": self.labels,
                "annotations": self.annotations,
                "creationTimestamp": self.create_time,
                "resourceVersion": self.revision.to_string(),
            },
            "spec": spec,
            "status": {
                "capacity": self.capacity,
                "allocatable": self.allocatable,
                "conditions": faults.chain([ready]).collect::<Value>(),
                "nodeInfo": {
                    "architecture": self.labels.get("kubernetes.io/arch"),
                    "operatingSystem": self.labels.get("kubernetes.io/os"),
                    "kernelVersion": inventory.and_then(|it| Some(&it.kernel.as_ref()?.release)),
                    "osImage": system.and_then(|system| system.os_release.get("PRETTY_NAME")),
                },
            },
        })
    }
}

/// kubectl's status, then whatever else is wrong.
pub fn status(node: &Node) -> String {
    status_words(node).join(",")
}

pub fn status_words(node: &Node) -> Vec<String> {
    let mut words = vec![if node.ready { "Ready" } else { "NotReady" }];
    words.extend(node.unschedulable.then_some("SchedulingDisabled"));
    let faults = node.conditions.iter().map(|condition| condition.r#type.as_str());
    words.extend(faults.filter(|fault| *fault != "Unreachable"));
    words.dedup();
    let unmonitored = format!("Unmonitored({})", units::age(node.last_seen_time));
    words.extend(node.unmonitored.then_some(&*unmonitored));
    words.into_iter().map(String::from).collect()
}

/// Such as `2×25G,down`.
pub fn link_summary(network: &Network) -> String {
    tally(port::own(network).map(|port| match port.speed_mbps {
        Some(speed) if port::is_up(port) => units::link_speed(speed),
        _ => port.operstate.clone(),
    }))
}

pub fn disk_summary(storage: &Storage) -> String {
    tally(disk::own(storage).map(|disk| disk.size_bytes.map_or("?".into(), units::decimal)))
}

pub fn gpu_summary(gpu: &Gpu) -> String {
    tally(gpu.devices.iter().map(|device| match device.product.as_str() {
        "" => format!("{}:{}", device.vendor_id, device.device_id),
        product => product.to_owned(),
    }))
}

pub fn tally(things: impl Iterator<Item = String>) -> String {
    let mut counts = BTreeMap::new();
    things.for_each(|thing| *counts.entry(thing).or_insert(0) += 1);
    let counted = counts.into_iter().map(|(thing, count)| match count {
        1 => thing,
        _ => format!("{count}×{thing}"),
    });
    counted.collect::<Vec<_>>().join(",")
}

/// Where an entry comes from. `stated` is what the API gives, which is `operator` for files too.
pub fn source_of(node: &Node, subject: &str, key: &str, stated: &str) -> String {
    match node.declarations.iter().find(|it| it.subject == subject && it.key == key) {
        Some(declared) if stated == "operator" => {
            let sources = declared.sources.iter().map(|name| format!("source:{name}"));
            join(", ", sources.chain(declared.by_hand.then(|| stated.into())))
        }
        _ => stated.into(),
    }
}

pub fn label_source(node: &Node, key: &str) -> String {
    source_of(node, "label", key, node.label_sources.get(key).map_or("", String::as_str))
}

pub fn taint_source(node: &Node, taint: &Taint) -> String {
    source_of(node, "taint", &format!("{}:{}", taint.key, taint.effect), &taint.source)
}
