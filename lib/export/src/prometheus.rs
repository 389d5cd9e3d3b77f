//! Targets, as Prometheus's HTTP and file discovery read them.

use std::net::SocketAddr;

use muster_proto::v1::Node;
use serde_json::{Map, Value, json};

use crate::{Network, address_in, identifier, short_key, telling_labels};

pub const FIELDS: &str = "labels,label_sources,ready,unschedulable,inventory.identity";
/// That of node_exporter.
pub const DEFAULT_PORT: u16 = 9100;

/// One node's target: its address in `network` if it has one, or else its name.
pub fn group(node: &Node, port: u16, network: Option<Network>) -> Value {
    let target = address_in(node, network).map_or_else(
        || format!("{}:{port}", node.name),
        |it| SocketAddr::new(it, port).to_string(),
    );
    let label = |(key, value): (&String, &String)| {
        (format!("__meta_muster_label_{}", identifier(short_key(key))), json!(value))
    };
    let mut labels: Map<_, _> = telling_labels(node).map(label).collect();
    labels.insert("node".into(), json!(node.name));
    labels.insert("__meta_muster_ready".into(), node.ready.to_string().into());
    labels.insert("__meta_muster_unschedulable".into(), node.unschedulable.to_string().into());
    let identity = node.inventory.iter().flat_map(|inventory| &inventory.identity);
    labels.extend(
        identity
            .filter(|it| !it.bmc_address.is_empty())
            .map(|it| ("__meta_muster_bmc_address".into(), json!(it.bmc_address))),
    );
    json!({"targets": [target], "labels": labels})
}
