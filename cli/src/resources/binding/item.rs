//! A bound replica for people, and in a watch.

use muster_proto::v1::{Binding, WatchBindingsResponse};
use muster_tables::binding::{lease_end, requests, workload};

use crate::output::words::{join, pairs};
use crate::output::{Description, units};
use crate::resources::watch::Watched;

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
