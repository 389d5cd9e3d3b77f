//! Kubernetes' own labels, Muster's numeric ones, and capacity.

use muster_model::{LabelKey, Name, Quantity};
use muster_proto::v1::{Inventory, Network, System};

use super::{Label, LabelList, label_value, usable_gpus};
use crate::facts::page_size_name;

/// What makers leave in DMI when they do not name the product.
const PLACEHOLDERS: [&str; 6] = [
    "",
    "default string",
    "not specified",
    "system product name",
    "to be filled by o.e.m.",
    "unknown",
];

pub(super) fn labels(inventory: &Inventory) -> Vec<Label> {
    let mut labels = LabelList::default();
    if let Some(cpu) = &inventory.cpu {
        labels.text("kubernetes.io/arch", &cpu.architecture);
        labels.text("beta.kubernetes.io/arch", &cpu.architecture);
        labels.known("muster/cpu-cores", cpu.cores);
        labels.known("muster/x86-64-level", cpu.x86_64_level);
    }
    if let Some(system) = &inventory.system {
        labels.text("kubernetes.io/os", &system.os);
        labels.text("beta.kubernetes.io/os", &system.os);
        labels.text("node.kubernetes.io/instance-type", instance_type(system));
        labels.text("beta.kubernetes.io/instance-type", instance_type(system));
    }
    let memory = inventory.memory.as_ref().and_then(|memory| memory.total_bytes);
    labels.known("muster/memory-gib", memory.map(|bytes| bytes >> 30));
    labels.known("muster/nic-speed-mbps", inventory.network.as_ref().and_then(fastest_link));
    labels.known("muster/gpu-count", inventory.gpu.as_ref().map(|gpu| usable_gpus(gpu).count()));
    labels.0
}

pub(crate) fn hostname_label(name: &Name) -> Label {
    (LabelKey::literal("kubernetes.io/hostname"), label_value(name))
}

fn instance_type(system: &System) -> &str {
    let [product, board] = ["product_name", "board_name"]
        .map(|key| system.dmi.get(key).map_or("", |name| name.trim()));
    let is_name =
        |name: &&str| !PLACEHOLDERS.iter().any(|filler| filler.eq_ignore_ascii_case(name));
    [product, board].into_iter().find(is_name).unwrap_or(product)
}

/// The speed of the fastest port that is up.
pub(crate) fn fastest_link(network: &Network) -> Option<u32> {
    let live = network.interfaces.iter().filter(|port| port.physical && port.operstate == "up");
    live.filter_map(|port| port.speed_mbps).max()
}

pub(super) fn capacity(inventory: &Inventory) -> Vec<(LabelKey, Quantity)> {
    let mut amounts = Vec::<(String, u64)>::new();
    if let Some(threads) = inventory.cpu.as_ref().and_then(|cpu| cpu.threads) {
        amounts.push(("cpu".into(), threads.into()));
    }
    if let Some(memory) = &inventory.memory {
        amounts.extend(memory.total_bytes.map(|bytes| ("memory".into(), bytes)));
        for pool in &memory.huge_pages {
            let bytes = pool.page_bytes.saturating_mul(pool.count);
            amounts.push((page_size_name(pool.page_bytes), bytes));
        }
    }
    // An inventory knows no file systems, so this is an upper bound, which operators can reserve from.
    let disks = inventory.storage.iter().flat_map(|storage| &storage.disks);
    let largest = disks.filter_map(|disk| disk.size_bytes).max();
    amounts.extend(largest.map(|bytes| ("ephemeral-storage".into(), bytes)));
    for (resource, vendor) in [("nvidia.com/gpu", "10de"), ("amd.com/gpu", "1002")] {
        let cards = inventory.gpu.iter().flat_map(usable_gpus);
        if let count @ 1.. = cards.filter(|card| card.vendor_id == vendor).count() {
            amounts.push((resource.into(), count as u64));
        }
    }
    let quantity = |amount| Quantity::from_units(i64::try_from(amount).unwrap_or(i64::MAX));
    amounts.into_iter().filter_map(|(name, n)| Some((name.parse().ok()?, quantity(n)))).collect()
}
