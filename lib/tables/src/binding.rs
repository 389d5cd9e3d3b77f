//! Bound replicas, their violations and definitions as rows.

use std::collections::BTreeMap;

use muster_fleet::placing::words::amount;
use muster_proto::v1::{AssignedDevice, Binding, Definition, Violation};
use serde_json::{Value, json};

use crate::words::join;
use crate::{Item, units};

pub fn requests(binding: &Binding) -> String {
    join(
        ",",
        binding
            .requests
            .iter()
            .map(|(resource, text)| format!("{resource}={}", amount(resource, text))),
    )
}

/// `GPUs 0,1; pci-0000-19-00-0`.
pub fn devices_in_words(devices: &[AssignedDevice]) -> String {
    let cards: Vec<_> = devices.iter().filter_map(|device| device.index).collect();
    let cards = match cards[..] {
        [] => String::new(),
        [only] => format!("GPU {only}"),
        _ => format!("GPUs {}", join(",", cards)),
    };
    let others = devices.iter().filter(|device| device.index.is_none());
    join("; ", [cards, join(",", others.map(|device| &device.device))])
}

pub fn workload(binding: &Binding) -> String {
    format!("{}/{}", binding.kind.to_lowercase(), binding.workload)
}

pub fn lease_end(binding: &Binding) -> String {
    let to_the_second = |time| muster_proto::Timestamp { nanos: 0, ..time }.to_string();
    binding.lease_expire_time.map(to_the_second).unwrap_or_default()
}

impl Item for Binding {
    const PLURAL: &str = "bindings";
    const COLUMNS: &[&str] = &["NAME", "NAMESPACE", "WORKLOAD", "AGE", "NODE"];
    const WIDE_COLUMNS: &[&str] = &["REQUESTS", "LEASE-ENDS", "DEVICES"];
    const FIELDS: &[&str] = &["metadata.name", "metadata.namespace", "spec.nodeName"];

    fn name(&self) -> String {
        self.name.clone()
    }

    fn cells(&self) -> Vec<String> {
        let age = units::age(self.create_time);
        vec![self.name.clone(), self.namespace.clone(), workload(self), age, self.node.clone()]
    }

    fn wide_cells(&self) -> Vec<String> {
        vec![requests(self), lease_end(self), devices_in_words(&self.devices)]
    }

    fn as_binding(&self) -> Option<&Binding> {
        Some(self)
    }

    fn labels(&self) -> Option<&BTreeMap<String, String>> {
        Some(&self.labels)
    }

    fn kubernetes_fields(&self) -> Value {
        json!({
            "metadata": {
                "name": self.name,
                "namespace": self.namespace,
                "labels": self.labels,
                "creationTimestamp": self.create_time,
            },
            "spec": {"nodeName": self.node},
        })
    }
}

impl Item for Violation {
    const PLURAL: &str = "violations";
    const COLUMNS: &[&str] = &["NAME", "NAMESPACE", "NODE", "PROBLEM"];
    const FIELDS: &[&str] = Binding::FIELDS;

    fn name(&self) -> String {
        self.binding.as_ref().map(Item::name).unwrap_or_default()
    }

    fn cells(&self) -> Vec<String> {
        let binding = self.binding.clone().unwrap_or_default();
        let problems = self
            .failures
            .iter()
            .map(muster_fleet::placing::words::failure)
            .map(|[wanted, actual]| format!("wanted {wanted}; found {actual}"));
        vec![binding.name, binding.namespace, binding.node, problems.collect::<Vec<_>>().join(". ")]
    }

    fn labels(&self) -> Option<&BTreeMap<String, String>> {
        self.binding.as_ref()?.labels()
    }

    fn kubernetes_fields(&self) -> Value {
        self.binding.as_ref().map(Item::kubernetes_fields).unwrap_or_default()
    }
}

impl Item for Definition {
    const PLURAL: &str = "definitions";
    const COLUMNS: &[&str] = &["NAME", "NAMESPACE", "SUMMARY"];

    fn name(&self) -> String {
        self.name.clone()
    }

    fn cells(&self) -> Vec<String> {
        let origin = if self.built_in { "built in: " } else { "" };
        vec![self.name.clone(), self.namespace.clone(), format!("{origin}{}", self.summary)]
    }
}
