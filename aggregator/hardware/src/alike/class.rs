//! A name for each build of machine.
//!
//! Workloads select on it, so what goes into the name changes only to correct it. It holds only what takes
//! a screwdriver to alter: no firmware, driver, link speed, serial or name from a database.

use muster_model::LabelValue;
use muster_parts::{memory, pci};
use muster_proto::section::digest;
use muster_proto::v1::{HardwareClass, Inventory, Pci, PciDevice};

use crate::Machine;
use crate::parts::{function_product, gpu_product, ids};
use crate::properties::{cpu_model, model};
use crate::words::counted;

const SECTIONS: [&str; 5] = ["cpu", "memory", "gpu", "pci", "system"];
/// The first sections of [`SECTIONS`], without which there is no class.
const REQUIRED: usize = 2;

/// What some sections contribute to the class.
#[derive(Debug, Default)]
pub struct ClassFacts {
    /// A hash for each of [`SECTIONS`] that is known; 0 for one that has nothing to add.
    hashes: [Option<u64>; SECTIONS.len()],
    has_probe_failed: [bool; SECTIONS.len()],
    /// Such as `amd-64c`.
    cpu_name: String,
    gpu_count: usize,
}

impl ClassFacts {
    /// `None` if these sections, whose roles are stated, have no bearing on the class.
    pub fn new(inventory: &Inventory) -> Option<Self> {
        let cpu = inventory.cpu.as_ref();
        let gpus = inventory.gpu.as_ref().map(|gpu| &gpu.devices);
        let texts = [
            cpu.map(|cpu| {
                let numbers = [cpu.family, cpu.model, cpu.sockets, cpu.cores];
                let numbers = numbers.map(|number| number.unwrap_or(0).to_string()).join(" ");
                format!("{} {} {numbers} {}", cpu.architecture, cpu.vendor, cpu.model_name)
            }),
            inventory
                .memory
                .as_ref()
                .and_then(|it| Some(nominal_size(memory::own_bytes(it)?).to_string())),
            gpus.map(|gpus| {
                counted(gpus.iter().map(|it| ids(&it.vendor_id, &it.device_id))).join(",")
            }),
            inventory.pci.as_ref().map(|pci| {
                counted(network_cards(pci).map(|it| ids(&it.vendor_id, &it.device_id))).join(",")
            }),
            inventory.system.as_ref().map(model),
        ];
        let failures = inventory.probes.as_ref().map(|probes| &probes.failures);
        let facts = Self {
            hashes: texts.map(|text| text.map(|text| hash(text.as_bytes()))),
            has_probe_failed: SECTIONS.map(|it| failures.is_some_and(|all| all.contains_key(it))),
            cpu_name: cpu.map_or_else(String::new, |cpu| {
                let vendor = cpu.vendor.chars().filter(char::is_ascii_alphanumeric).take(12);
                let vendor = vendor.collect::<String>().to_lowercase();
                let vendor = if vendor.is_empty() { "cpu" } else { &vendor };
                cpu.cores.map_or(vendor.into(), |cores| format!("{vendor}-{cores}c"))
            }),
            gpu_count: gpus.map_or(0, Vec::len),
        };
        (facts.hashes.iter().any(Option::is_some) || facts.has_probe_failed.contains(&true))
            .then_some(facts)
    }
}

/// The class of the machine that these are the sections of, such as `amd-64c-8gpu-3fa9c1d2e0`.
/// There is none while a probe that it depends on has never succeeded.
pub fn class_of<'a>(sections: impl Iterator<Item = &'a ClassFacts> + Clone) -> Option<LabelValue> {
    let mut bytes = [0; 8 * SECTIONS.len()];
    for (index, slot) in bytes.chunks_mut(8).enumerate() {
        let has_failed = || sections.clone().any(|facts| facts.has_probe_failed[index]);
        match sections.clone().find_map(|facts| facts.hashes[index]) {
            Some(hash) => slot.copy_from_slice(&hash.to_be_bytes()),
            None if index < REQUIRED || has_failed() => return None,
            None => {}
        }
    }
    let cpu = &sections.clone().find(|facts| !facts.cpu_name.is_empty())?.cpu_name;
    let id = hash(&bytes) >> 24;
    match sections.map(|facts| facts.gpu_count).sum() {
        0usize => format!("{cpu}-{id:010x}").parse().ok(),
        gpus => format!("{cpu}-{gpus}gpu-{id:010x}").parse().ok(),
    }
}

fn hash(bytes: &[u8]) -> u64 {
    let folded = || digest(bytes)[..8].iter().fold(0, |hash, byte| hash << 8 | u64::from(*byte));
    if bytes.is_empty() { 0 } else { folded() }
}

/// MemTotal is a few percent below what is installed, and varies with the kernel. This rounds it
/// up to 4, 5, 6 or 7 times a power of two.
fn nominal_size(total_bytes: u64) -> u64 {
    let mebibytes = (total_bytes - total_bytes / 100) >> 20;
    mebibytes.next_multiple_of(1 << mebibytes.max(4).ilog2().saturating_sub(2))
}

/// Functions, not interfaces, so that handing a card to a guest changes nothing.
fn network_cards(pci: &Pci) -> impl Iterator<Item = &PciDevice> {
    pci.devices.iter().filter(|it| it.class_id.starts_with("02") && pci::is_own(it))
}

/// The fields of a class that describe its hardware, from one of its machines.
pub fn describe_class(machine: &Machine) -> HardwareClass {
    let gpus = machine.gpu().into_iter().flat_map(|gpu| &gpu.devices);
    HardwareClass {
        model: machine.system().map(model).unwrap_or_default(),
        cpu: machine.cpu().map_or_else(String::new, |cpu| match cpu.sockets {
            Some(sockets @ 2..) => format!("{sockets} x {}", cpu_model(cpu)),
            _ => cpu_model(cpu),
        }),
        cores: machine.cpu().and_then(|cpu| cpu.cores),
        memory_bytes: machine.joint_memory().and_then(memory::own_bytes),
        gpus: counted(gpus.map(gpu_product)),
        nics: counted(machine.pci().into_iter().flat_map(network_cards).map(function_product)),
        ..HardwareClass::default()
    }
}
