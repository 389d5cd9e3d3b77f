//! A dynamic inventory, as Ansible reads it from a script.

use std::collections::{BTreeMap, BTreeSet};

use muster_parts::{disk, gpu, memory, port};
use muster_proto::v1::Node;
use serde_json::{Map, Value, json};

use crate::{Network, address_in, addresses, identifier, short_key, telling_labels};

pub const FIELDS: &str = "labels,label_sources,annotations,taints,ready,unschedulable,groups,findings,inventory.bmc,\
    inventory.cpu,inventory.gpu,inventory.identity,inventory.kernel,inventory.memory,inventory.network,\
    inventory.storage,inventory.system";

#[derive(Default)]
pub struct Inventory {
    /// Further labels to group by.
    keys: Vec<String>,
    network: Option<Network>,
    groups: BTreeMap<String, BTreeSet<String>>,
    hosts: Map<String, Value>,
}

impl Inventory {
    pub fn new(keys: Vec<String>, network: Option<Network>) -> Self {
        Self { keys, network, ..Self::default() }
    }

    pub fn add(&mut self, node: &Node) {
        let is_asked_for = |(key, _): &(&String, &String)| {
            self.keys.iter().any(|it| short_key(it) == short_key(key))
        };
        let labels = telling_labels(node).chain(node.labels.iter().filter(is_asked_for));
        let by_label = labels.map(|(key, value)| format!("{}_{value}", short_key(key)));
        let by_rule = node.groups.iter().map(|group| format!("group_{group}"));
        let standings = [
            ("muster", true),
            ("muster_ready", node.ready),
            ("muster_cordoned", node.unschedulable),
        ];
        let standings = standings.into_iter().filter(|it| it.1).map(|it| it.0.to_owned());
        for group in by_label.chain(by_rule).chain(standings) {
            // A group's name may not start with a digit.
            let opening = if group.starts_with(char::is_numeric) { "_" } else { "" };
            self.groups
                .entry([opening, &identifier(&group)].concat())
                .or_default()
                .insert(node.name.clone());
        }
        let mut variables = variables(node);
        if let Some(address) = address_in(node, self.network) {
            variables["ansible_host"] = address.to_string().into();
        }
        disarm(&mut variables);
        self.hosts.insert(node.name.clone(), variables);
    }

    pub fn into_json(self) -> Value {
        let groups = self.groups.into_iter().map(|(name, hosts)| (name, json!({"hosts": hosts})));
        groups.chain([("_meta".into(), json!({"hostvars": self.hosts}))]).collect()
    }
}

fn variables(node: &Node) -> Value {
    let inventory = muster_parts::as_judged(node).unwrap_or_default();
    let (ids, system) =
        (inventory.identity.unwrap_or_default(), inventory.system.unwrap_or_default());
    let cpu = inventory.cpu.unwrap_or_default();
    let gpus = inventory.gpu.iter().flat_map(|it| &it.devices).map(|it| {
        json!({"address": it.address, "product": it.product, "memory_bytes": it.memory_bytes, "vbios": it.vbios,
            "driver_version": it.driver_version, "usable": gpu::is_usable(it), "uuid": ids.gpu_uuids.get(&it.address)})
    });
    let nics = inventory.network.iter().flat_map(port::own).map(|it| {
        json!({"name": it.name, "up": port::is_up(it), "speed_mbps": it.speed_mbps, "driver": it.driver,
            "firmware": it.firmware, "mac_address": ids.mac_addresses.get(&it.name)})
    });
    let disks = inventory.storage.iter().flat_map(disk::own).map(|it| {
        json!({"name": it.name, "size_bytes": it.size_bytes, "model": it.model, "rotational": it.rotational,
            "firmware": it.firmware, "serial": ids.disk_serials.get(&it.name)})
    });
    let taints =
        node.taints.iter().map(|it| json!({"key": it.key, "value": it.value, "effect": it.effect}));
    json!({
        "muster_labels": node.labels,
        "muster_annotations": node.annotations,
        "muster_taints": Value::from_iter(taints),
        "muster_ready": node.ready,
        "muster_model": system.dmi.get("product_name"),
        "muster_serial": ids.dmi.get("product_serial"),
        "muster_bios_version": system.dmi.get("bios_version"),
        "muster_kernel": inventory.kernel.map(|it| it.release),
        "muster_cpu": {"model": cpu.model_name, "architecture": cpu.architecture, "sockets": cpu.sockets, "cores": cpu.cores, "threads": cpu.threads},
        "muster_memory_bytes": inventory.memory.as_ref().and_then(memory::own_bytes),
        "muster_gpus": Value::from_iter(gpus),
        "muster_nics": Value::from_iter(nics),
        "muster_disks": Value::from_iter(disks),
        "muster_ip_addresses": Value::from_iter(addresses(node).map(|it| it.to_string())),
        "muster_bmc": {"address": ids.bmc_address, "firmware": inventory.bmc.map(|it| it.firmware)},
    })
}

/// Ansible would run a template in a node's text, on the machine that holds the keys to all the others.
fn disarm(value: &mut Value) {
    match value {
        Value::String(text) if text.contains('{') => *value = json!({"__ansible_unsafe": text}),
        Value::Array(items) => items.iter_mut().for_each(disarm),
        Value::Object(entries) => entries.values_mut().for_each(disarm),
        _ => {}
    }
}
