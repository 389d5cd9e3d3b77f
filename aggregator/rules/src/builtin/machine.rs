//! Kubernetes' own labels, Muster's numeric ones, and capacity.

use std::collections::BTreeMap;

use std::sync::LazyLock;

use muster_hardware::FAULT_LABEL;
use muster_model::{HOSTNAME_LABEL, LabelKey, Name, Quantity, label_value};
use muster_parts::{disk, gpu, health, memory, port};
use muster_proto::v1::{Inventory, System};

use super::{Label, LabelList};
use crate::facts::page_size_name;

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
    let memory = inventory.memory.as_ref().and_then(memory::own_bytes);
    labels.known("muster/memory-gib", memory.map(|bytes| bytes >> 30));
    if let Some(network) = &inventory.network {
        labels.known("muster/nic-speed-mbps", port::fastest_link(network));
        labels.known("muster/infiniband-speed-mbps", port::fastest_infiniband(network));
    }
    // A bond to two switches has the same first one on every machine under them.
    let neighbours = inventory.cabling.iter().flat_map(|cabling| &cabling.neighbours);
    let leaf = neighbours.min_by_key(|it| (std::cmp::Reverse(it.speed_mbps), &it.switch_name));
    labels.text("muster/leaf-switch", leaf.map_or("", |it| &it.switch_name));
    labels.known("muster/gpu-count", inventory.gpu.as_ref().map(|gpu| gpu::usable(gpu).count()));
    let mut findings = inventory.health.iter().flat_map(|health| &health.findings);
    labels.flag(FAULT_LABEL, findings.any(health::is_critical));
    labels.0
}

pub(crate) fn hostname_label(name: &Name) -> Label {
    static KEY: LazyLock<LabelKey> = LazyLock::new(|| LabelKey::literal(HOSTNAME_LABEL));
    (KEY.clone(), name.as_label_value().unwrap_or_else(|| label_value(name)))
}

fn instance_type(system: &System) -> &str {
    let [product, board] = ["product_name", "board_name"]
        .map(|key| system.dmi.get(key).map_or("", |name| name.trim()));
    let is_name = |name: &&str| !muster_model::text::is_placeholder(name);
    [product, board, &system.device_tree_model].into_iter().find(is_name).unwrap_or(product)
}

pub(super) fn capacity(inventory: &Inventory) -> Vec<(LabelKey, Quantity)> {
    let mut amounts = Vec::<(String, u64)>::new();
    if let Some(threads) = inventory.cpu.as_ref().and_then(|cpu| cpu.threads) {
        amounts.push(("cpu".into(), threads.into()));
    }
    if let Some(memory) = &inventory.memory {
        amounts.extend(memory::own_bytes(memory).map(|bytes| ("memory".into(), bytes)));
        for pool in &memory.huge_pages {
            let bytes = pool.page_bytes.saturating_mul(pool.count);
            amounts.push((page_size_name(pool.page_bytes), bytes));
        }
    }
    if let Some(storage) = &inventory.storage {
        let largest_disk = || disk::own(storage).filter_map(|disk| disk.size_bytes).max();
        let bytes = storage.var_lib_bytes.or_else(largest_disk);
        amounts.extend(bytes.map(|bytes| ("ephemeral-storage".into(), bytes)));
    }
    let mut devices = BTreeMap::<_, u64>::new();
    for (resource, count) in inventory.gpu.iter().flat_map(gpu::usable).filter_map(gpu::resource) {
        *devices.entry(resource.to_owned()).or_default() += count;
    }
    amounts.extend(devices);
    let quantity = |amount| Quantity::from_units(i64::try_from(amount).unwrap_or(i64::MAX));
    amounts.into_iter().filter_map(|(name, n)| Some((name.parse().ok()?, quantity(n)))).collect()
}
