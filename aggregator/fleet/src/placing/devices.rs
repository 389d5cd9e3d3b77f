//! A node's devices, and definitions, as the API lists them.

use std::collections::BTreeMap;

use muster_devices::{Attribute, Domains};
use muster_placement::definition::{DEVICE_CLASS, Definition};
use muster_placement::{Listed, built_in_classes};
use muster_proto::v1;

use crate::state::State;

const MOST_HOLDERS: usize = 16;

pub fn of_node(state: &State, node: &str) -> Vec<v1::Device> {
    let placement = &state.placement;
    let mut given = Vec::new();
    for binding in placement.keys_on(node).iter().filter_map(|key| placement.bindings.get(key)) {
        for position in (0..binding.nodes.len()).filter(|it| *binding.nodes[*it] == *node) {
            let holder = || format!("{}/{}", binding.key.namespace, binding.replica_name(position));
            let devices = binding.grants(position).iter().flat_map(|grant| &grant.devices);
            given.extend(devices.filter(|it| !it.is_admin).map(|device| (device, holder())));
        }
    }
    let describe = |it: Listed| v1::Device {
        node: node.into(),
        holders: given
            .iter()
            .filter(|(given, _)| it.is(given))
            .take(MOST_HOLDERS)
            .map(|it| it.1.clone())
            .collect(),
        driver: it.traits.driver.to_string(),
        pool: it.pool.to_string(),
        name: it.name.to_string(),
        attributes: as_text(&it.traits.attributes),
        capacity: as_text(&it.traits.capacity),
        state: if it.fault.is_some() {
            "withheld"
        } else if it.is_held {
            "held"
        } else {
            "free"
        }
        .into(),
        message: it.fault.as_deref().unwrap_or_default().into(),
        index: it.index,
    };
    placement.index.devices_of(node).into_iter().map(describe).collect()
}

fn as_text(domains: &Domains) -> BTreeMap<String, String> {
    let all = domains.iter().flat_map(|(domain, own)| own.iter().map(move |it| (domain, it)));
    let known = all.filter(|(_, (_, value))| **value != Attribute::Mark);
    known.map(|(domain, (name, value))| (format!("{domain}/{name}"), value.to_string())).collect()
}

/// By namespace and name. `namespace` may be empty.
pub fn definitions(state: &State, kind: &str, namespace: &str) -> Vec<v1::Definition> {
    let is_meant = |Definition { key, .. }: &&Definition| {
        key.kind == kind
            && key.namespace.as_deref().is_none_or(|own| namespace.is_empty() || own == namespace)
    };
    let stored = state.placement.index.definitions().map(|it| &**it).filter(is_meant).map(|it| {
        v1::Definition {
            kind: kind.into(),
            namespace: it.key.namespace.as_deref().unwrap_or_default().into(),
            name: it.key.name.to_string(),
            summary: it.summary(),
            built_in: false,
        }
    });
    let built_in =
        built_in_classes().iter().filter(|_| kind == DEVICE_CLASS).map(|(name, [selector])| {
            let (kind, name, summary) = (kind.into(), (*name).into(), selector.to_string());
            v1::Definition { kind, name, summary, built_in: true, ..v1::Definition::default() }
        });
    let mut all: Vec<_> = stored.chain(built_in).collect();
    all.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    all.dedup_by(|a, b| (&a.namespace, &a.name) == (&b.namespace, &b.name));
    all
}
