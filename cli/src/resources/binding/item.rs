//! A bound replica as a row of a table, and for people.

use std::collections::BTreeMap;

use muster_proto::v1::{Binding, WatchBindingsResponse};
use serde_json::{Value, json};

use crate::output::words::pairs;
use crate::output::{Description, Item, units};
use crate::resources::watch::Watched;

pub fn describe(binding: &Binding) -> String {
    let mut page = Description::default();
    page.field("Name", &binding.name);
    page.field("Namespace", &binding.namespace);
    page.field("Workload", workload(binding));
    page.field("Node", &binding.node);
    page.field("Created", units::moment(binding.create_time));
    page.field("Lease ends", lease_end(binding));
    page.field("Requests", pairs(&binding.requests));
    page.field("Labels", pairs(&binding.labels));
    page.into_text()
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
    const WIDE_COLUMNS: &[&str] = &["REQUESTS", "LEASE-ENDS"];
    const FIELDS: &[&str] = &["metadata.name", "metadata.namespace", "spec.nodeName"];

    fn name(&self) -> String {
        self.name.clone()
    }

    fn cells(&self) -> Vec<String> {
        let age = units::age(self.create_time);
        vec![self.name.clone(), self.namespace.clone(), workload(self), age, self.node.clone()]
    }

    fn wide_cells(&self) -> Vec<String> {
        vec![pairs(&self.requests), lease_end(self)]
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
        (&self.node, &self.labels, &self.requests) == (&old.node, &old.labels, &old.requests)
    }
}
