//! A node as a row of a table, and as kubectl's JSONPaths expect it.

use std::collections::BTreeMap;

use muster_model::Quantity;
use muster_proto::v1::{Node, Taint, WatchNodesResponse};
use serde_json::{Value, json};

use super::hardware;
use crate::output::words::join;
use crate::output::{Item, units};
use crate::resources::watch::Watched;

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
            inventory.gpu.as_ref().map(hardware::gpu_summary),
            inventory.network.as_ref().map(hardware::link_summary),
            inventory.storage.as_ref().map(hardware::disk_summary),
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

impl Watched for Node {
    type Message = WatchNodesResponse;

    fn unpack(message: WatchNodesResponse) -> (String, Option<Self>, u64) {
        (message.r#type, message.node, message.revision)
    }

    fn key(&self) -> String {
        self.name.clone()
    }

    fn is_unchanged_since(&self, old: &Self) -> bool {
        (&old.uid, old.revision) == (&self.uid, self.revision)
    }

    fn without_bulk(self) -> Self {
        Self { inventory: None, ..self }
    }
}

/// kubectl's status, then whatever else is wrong.
pub fn status(node: &Node) -> String {
    let mut words = vec![if node.ready { "Ready" } else { "NotReady" }];
    words.extend(node.unschedulable.then_some("SchedulingDisabled"));
    let faults = node.conditions.iter().map(|condition| condition.r#type.as_str());
    words.extend(faults.filter(|fault| *fault != "Unreachable"));
    words.dedup();
    let unmonitored = format!("Unmonitored({})", units::age(node.last_seen_time));
    words.extend(node.unmonitored.then_some(&*unmonitored));
    words.join(",")
}
