//! Nodes in the formats of other tools. Each module's `FIELDS` is the read mask that it needs.
//!
//! This crate does no I/O.

pub mod ansible;
pub mod prometheus;
pub mod slurm;

use std::net::IpAddr;

pub use ipnet::IpNet as Network;
use muster_proto::v1::Node;

/// Of the many built-in labels, those that people group machines by.
const TELLING: [&str; 8] = [
    "kubernetes.io/arch",
    "kubernetes.io/os",
    "muster/hardware-class",
    "muster/leaf-switch",
    "node.kubernetes.io/instance-type",
    "nvidia.com/gpu.product",
    "amd.com/gpu.product",
    "gpu.intel.com/product",
];

/// The labels that someone has chosen to give it, and the built-in ones that tell most.
fn telling_labels(node: &Node) -> impl Iterator<Item = (&String, &String)> {
    node.labels.iter().filter(|(key, _)| {
        TELLING.contains(&key.as_str())
            || node.label_sources.get(*key).is_some_and(|it| it != "built-in")
    })
}

/// A key without the prefix that rules leave out.
fn short_key(key: &str) -> &str {
    key.strip_prefix("feature.node.kubernetes.io/").unwrap_or(key)
}

/// With `_` for all but letters and digits.
fn identifier(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

fn addresses(node: &Node) -> impl Iterator<Item = IpAddr> {
    let identity = node.inventory.iter().flat_map(|inventory| &inventory.identity);
    identity
        .flat_map(|identity| identity.ip_addresses.keys())
        .filter_map(|address| address.parse().ok())
}

pub fn address_in(node: &Node, network: Option<Network>) -> Option<IpAddr> {
    network.and_then(|network| addresses(node).find(|address| network.contains(address)))
}
