//! A bound replica as a row of a table, and for people.

use std::collections::BTreeMap;

use muster_fleet::placing::words::amount;
use muster_proto::v1::{Binding, WatchBindingsResponse};
use serde_json::{Value, json};

use crate::output::words::{join, pairs};
use crate::output::{Description, Item, units};
use crate::resources::watch::Watched;
use crate::workloads::devices;

pub fn describe(binding: &Binding) -> String {
    let mut page = Description::default();
    page.field("Name", &binding.name);
    page.field("Namespace", &binding.namespace);
    page.field("Workload", workload(binding));
    page.field("Node", &binding.node);
    page.field("Created", units::moment(binding.create_time));
    page.field("Lease ends", lease_end(binding));
    page.field("Priority", binding.priority.to_string());
    page.field("Requests", requests(binding));
    page.field("Labels", pairs(&binding.labels));
    let rows = binding.devices.iter().map(|it| {
        let index = it.index.map(|index| index.to_string()).unwrap_or_default();
        [join("/", [&it.claim, &it.request]), it.device.clone(), index, it.uuid.clone()]
    });
    if !binding.devices.is_empty() {
        page.table("Devices", ["REQUEST", "DEVICE", "INDEX", "UUID"], rows);
    }
    page.into_text()
}

pub fn requests(binding: &Binding) -> String {
    join(
        ",",
        binding
            .requests
            .iter()
            .map(|(resource, text)| format!("{resource}={}", amount(resource, text))),
    )
}

fn workload(binding: &Binding) -> String {
    format!("{}/{}", binding.kind.to_lowercase(), binding.workload)
}

fn lease_end(binding: &Binding) -> String {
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
        vec![requests(self), lease_end(self), devices::in_words(&self.devices)]
    }

    fn print_environment(&self, is_alone: bool) -> anyhow::Result<()> {
        devices::print_environment(&self.name, &self.node, &self.devices, is_alone);
        Ok(())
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

impl Watched for Binding {
    type Message = WatchBindingsResponse;

    fn unpack(message: WatchBindingsResponse) -> (String, Option<Self>, u64) {
        (message.r#type, message.binding, message.revision)
    }

    fn key(&self) -> String {
        format!("{}/{}/{}/{}", self.namespace, self.kind, self.workload, self.name)
    }

    fn is_unchanged_since(&self, old: &Self) -> bool {
        (&self.node, &self.labels, &self.requests, &self.devices)
            == (&old.node, &old.labels, &old.requests, &old.devices)
    }
}
