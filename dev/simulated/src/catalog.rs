//! Invents a fleet from a seed: a few dozen models and kernels, and an identity for each machine.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use muster_proto::section::digest;
use muster_proto::v1::{Inventory, Section};
use serde_json::{Value, json};

use crate::message;
use crate::parts::{H100, gpu, nvme_disk, port, system, xeon};

const MODELS: usize = 24;
const KERNELS: usize = 6;
/// MemTotal differs a little between like machines.
const MEMORY_VARIANTS: u64 = 16;
const SPEEDS: [u32; 4] = [1000, 2500, 10_000, 25_000];

pub struct Encoded {
    pub section: Section,
    pub digest: [u8; 32],
}

fn encode(inventory: Value) -> Vec<Arc<Encoded>> {
    encode_sections(message(inventory))
}

fn encode_sections(inventory: Inventory) -> Vec<Arc<Encoded>> {
    let sections = inventory.into_sections().into_iter();
    sections.map(|section| Arc::new(Encoded { digest: digest(&section.data), section })).collect()
}

#[derive(Clone)]
pub struct Machine {
    pub name: String,
    pub fingerprint: String,
    pub sections: Vec<Arc<Encoded>>,
}

impl Machine {
    pub fn bytes(&self) -> usize {
        self.sections.iter().map(|encoded| encoded.section.data.len()).sum()
    }

    /// Replaces the sections that `inventory`, given as JSON, has.
    pub fn change(&mut self, inventory: Value) {
        self.replace(encode(inventory));
    }

    fn replace(&mut self, sections: Vec<Arc<Encoded>>) {
        for new in sections {
            self.sections.retain(|old| old.section.kind != new.section.kind);
            self.sections.push(new);
        }
    }

    /// Gives it a MemTotal, addresses and PCI details that no other number gives.
    pub fn individualise(&mut self, number: usize) {
        let section = |kind: &str| {
            let Section { data, .. } =
                &self.sections.iter().find(|it| it.section.kind == kind)?.section;
            Inventory::from_section(kind, data).ok()
        };
        let mut own = Inventory::default();
        ["memory", "pci", "network"].into_iter().filter_map(section).for_each(|it| own.overlay(it));
        let address = format!("{:04x}:{:02x}:00.0", number >> 8, number & 0xff);
        if let Some(total) = own.memory.as_mut().and_then(|it| it.total_bytes.as_mut()) {
            *total -= (MEMORY_VARIANTS + number as u64 * MEMORY_VARIANTS) << 10;
        }
        if let Some(port) = own.network.as_mut().and_then(|it| it.interfaces.last_mut()) {
            port.pci_address.clone_from(&address);
        }
        if let Some(device) = own.pci.as_mut().and_then(|it| it.devices.last_mut()) {
            device.address = address;
        }
        self.replace(encode_sections(own));
    }

    pub fn set_link_speed(&mut self, speed_mbps: u32) {
        let port = |number| port(number, "i40e", (number == 1).then_some(speed_mbps), 25_000);
        self.change(json!({"network": {"interfaces": (1..=4).map(port).collect::<Vec<_>>()}}));
    }
}

pub struct Catalog {
    seed: u64,
    /// For each model, its sections with each size of memory.
    models: Vec<Vec<Vec<Arc<Encoded>>>>,
    kernels: Vec<Vec<Arc<Encoded>>>,
}

impl Catalog {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let models = (0..MODELS).map(|index| model(index, &mut rng)).collect();
        Self { seed, models, kernels: (0..KERNELS).map(|index| kernel(index, &mut rng)).collect() }
    }

    pub fn machine(&self, index: usize) -> Machine {
        let mut rng = Rng::with_seed(self.seed.wrapping_mul(1_000_003).wrapping_add(index as u64));
        let model = &self.models[rng.usize(..MODELS)];
        let shared = [&model[rng.usize(..model.len())], &self.kernels[rng.usize(..KERNELS)]];
        let sections = shared.into_iter().flatten().cloned().collect();
        let (name, fingerprint) = (format!("node-{index:06}"), format!("{:032x}", rng.u128(..)));
        let mut machine = Machine { name, fingerprint, sections };
        machine.set_link_speed(SPEEDS[rng.usize(..SPEEDS.len())]);
        let mut serials = |prefix: &str, range: std::ops::Range<u32>, suffix: &str| {
            let serial =
                |n| (format!("{prefix}{n}{suffix}"), format!("{:012x}", rng.u64(..1 << 48)));
            range.map(serial).collect::<BTreeMap<_, _>>()
        };
        machine.change(json!({"identity": {
            "hostname": machine.name, "machineId": machine.fingerprint,
            "dmi": {"product_uuid": machine.fingerprint, "product_serial": format!("S{index:07}")},
            "macAddresses": serials("eno", 1..5, ""), "diskSerials": serials("nvme", 0..4, "n1"),
            "memorySerials": serials("DIMM_", 0..8, ""),
        }}));
        machine
    }
}

fn model(index: usize, rng: &mut Rng) -> Vec<Vec<Arc<Encoded>>> {
    let (generation, cores) = (index % 4, [16, 32, 64, 96][rng.usize(..4)]);
    let gpus = (0..[0, 0, 0, 0, 2, 8][index % 6]).map(|slot| gpu(&H100, slot));
    let pci = (0..rng.usize(60..200)).map(|slot| {
        json!({
            "address": format!("0000:{:02x}:00.{}", slot / 4, slot % 4), "classId": "0880",
            "vendorId": "8086", "deviceId": format!("{:04x}", rng.u16(..)), "numaNode": slot % 2,
            "subsystemVendorId": "1028", "subsystemDeviceId": "0716", "className": "System peripheral",
            "vendorName": "Intel Corporation", "deviceName": "Integrated memory controller",
        })
    });
    let disks = (0..4).map(|slot| nvme_disk(slot, 960_000_000_000 << generation));
    let common = encode(json!({
        "cpu": xeon(generation, &format!("Xeon generation {generation}"), 2, cores),
        "pci": {"devices": pci.collect::<Vec<_>>()},
        "gpu": {"devices": gpus.collect::<Vec<_>>()},
        "storage": {"disks": disks.collect::<Vec<_>>()},
        "system": system("Acme", &format!("Rack {index}"), "2.19"),
        "usb": {}, "local": {}, "probes": {},
    }));
    let with_memory = |variant: u64| {
        let total = (cores << 32) - (variant << 12);
        let numa_nodes = [0, 1].map(|id| json!({"id": id, "totalBytes": total / 2}));
        let memory = encode(json!({"memory": {"totalBytes": total, "numaNodes": numa_nodes}}));
        [common.clone(), memory].concat()
    };
    (0..MEMORY_VARIANTS).map(with_memory).collect()
}

fn kernel(index: usize, rng: &mut Rng) -> Vec<Arc<Encoded>> {
    let mut word =
        |length| std::iter::repeat_with(|| rng.uppercase()).take(length).collect::<String>();
    let mut options: BTreeMap<_, _> = (0..2000).map(|_| (word(14), "m")).collect();
    options.extend([("NO_HZ".into(), "y"), ("NO_HZ_IDLE".into(), "y")]);
    let mut loaded: Vec<_> = (0..150).map(|_| word(9).to_lowercase()).collect();
    loaded.sort();
    encode(json!({
        "kernel": {"release": format!("6.{index}.0-13-amd64"), "kvm": true, "selinuxEnforcing": false},
        "kernelConfig": {"options": options},
        "modules": {"loaded": loaded},
    }))
}
