//! A demo machine, in terms that a story can change.

use std::collections::{BTreeMap, BTreeSet};

use muster_proto::section::digest;
use serde_json::{Value, json};

use super::fabric::Fabric;
use crate::parts::{self, GpuModel, gpu_address};

/// A network card with two ports.
pub struct Card {
    /// Of its vendor and of itself.
    pub ids: [&'static str; 2],
    pub name: &'static str,
    pub driver: &'static str,
    pub top_mbps: u32,
}

#[derive(Clone)]
pub struct Machine {
    pub name: String,
    pub product: &'static str,
    pub bios: &'static str,
    pub kernel: &'static str,
    pub cpu: Value,
    /// The slots that hold memory.
    pub modules: Vec<&'static str>,
    pub module_gib: u64,
    pub card: &'static Card,
    pub link_mbps: u32,
    pub gpu: &'static GpuModel,
    pub gpu_slots: Vec<usize>,
    /// The GPU whose link has lost lanes.
    pub narrowed_slot: Option<usize>,
    /// The slot of the GPU that goes from one machine to another.
    pub moving_slot: Option<usize>,
    /// Sizes of disks.
    pub flash: Vec<u64>,
    pub spinning: Vec<u64>,
    pub first_disk_swaps: usize,
    /// Only for a server with a NIC beside each GPU.
    pub fabric: Option<Fabric>,
}

impl Machine {
    pub fn inventory(&self) -> Value {
        let port = |number, speed| parts::port(number, self.card.driver, speed, self.card.top_mbps);
        let gpus = self.gpu_slots.iter().map(|slot| {
            let mut gpu = parts::gpu(self.gpu, *slot);
            gpu["driverVersion"] = "570.86.15".into();
            gpu
        });
        let mut inventory = json!({
            "cpu": self.cpu,
            "memory": self.memory(),
            "pci": {"devices": self.functions()},
            "gpu": {"devices": Vec::from_iter(gpus)},
            "network": {"interfaces": [port(1, Some(self.link_mbps)), port(2, None)]},
            "storage": {"disks": self.disks()},
            "kernel": {"release": self.kernel, "kvm": true, "selinuxEnforcing": false},
            "kernelConfig": {"options": {"NO_HZ": "y", "NO_HZ_IDLE": "y"}},
            "modules": {"loaded": BTreeSet::from([self.card.driver, "kvm", "nvme"])},
            "system": parts::system("Simulated", self.product, self.bios),
            "identity": self.identity(),
            "usb": {}, "local": {}, "probes": {},
        });
        self.fabric.iter().for_each(|fabric| fabric.add_to(&mut inventory, &self.name));
        inventory
    }

    fn memory(&self) -> Value {
        let installed = (self.modules.len() as u64 * self.module_gib) << 30;
        let total = (installed - installed / 57) >> 12 << 12;
        let sockets = self.cpu["sockets"].as_u64().unwrap_or(1);
        let numa_nodes = (0..sockets).map(|id| json!({"id": id, "totalBytes": total / sockets}));
        let modules = self.modules.iter().map(|slot| {
            json!({"locator": format!("DIMM_{slot}"), "sizeBytes": self.module_gib << 30, "type": "DDR5"})
        });
        json!({"totalBytes": total, "numaNodes": Vec::from_iter(numa_nodes), "modules": Vec::from_iter(modules)})
    }

    fn functions(&self) -> Vec<Value> {
        let Card { ids: [vendor, device], name, driver, .. } = self.card;
        let ports = (0..2).map(|function| {
            json!({
                "address": format!("0000:18:00.{function}"), "classId": "0200", "vendorId": vendor,
                "deviceId": device, "deviceName": name, "driver": driver,
                "subsystemVendorId": vendor, "subsystemDeviceId": "0001",
            })
        });
        let gpus = self.gpu_slots.iter().map(|slot| {
            json!({
                "address": gpu_address(*slot), "classId": "0302", "vendorId": "10de",
                "deviceId": self.gpu.device_id, "deviceName": self.gpu.product, "driver": "nvidia",
                "linkWidth": if self.narrowed_slot == Some(*slot) { 4 } else { 16 }, "maxLinkWidth": 16,
                "subsystemVendorId": "10de", "subsystemDeviceId": "0001",
            })
        });
        ports.chain(gpus).collect()
    }

    fn disks(&self) -> Vec<Value> {
        let flash = self.flash.iter().enumerate().map(|(slot, size)| parts::nvme_disk(slot, *size));
        let spinning = self.spinning.iter().zip('a'..).map(|(size, letter)| {
            json!({
                "name": format!("sd{letter}"), "sizeBytes": size, "rotational": true,
                "transport": "sas", "model": "Platter 20", "firmware": "E004",
            })
        });
        flash.chain(spinning).collect()
    }

    fn identity(&self) -> Value {
        let hash = |part: &str| digest(format!("{} {part}", self.name).as_bytes());
        let serial = |part: &str| {
            let [a, b, c, ..] = hash(part);
            format!("SIM{a:02X}{b:02X}{c:02X}")
        };
        let disks = self.disks().into_iter().enumerate().map(|(index, disk)| {
            let swaps = if index == 0 { self.first_disk_swaps } else { 0 };
            (
                disk["name"].as_str().unwrap_or_default().to_owned(),
                serial(&format!("disk {index} {swaps}")),
            )
        });
        let addresses = ["eno1", "eno2"].map(|port| {
            let [a, b, c, ..] = hash(port);
            (port, format!("02:00:00:{a:02x}:{b:02x}:{c:02x}"))
        });
        let modules = self.modules.iter().map(|slot| (format!("DIMM_{slot}"), serial(slot)));
        let uuids = self.gpu_slots.iter().map(|slot| {
            let own = || format!("GPU-{}", serial(&format!("gpu {slot}")));
            (
                gpu_address(*slot),
                if self.moving_slot == Some(*slot) { "GPU-5d1c7e02".into() } else { own() },
            )
        });
        json!({
            "hostname": self.name,
            "dmi": {"product_serial": serial("chassis")},
            "gpuUuids": BTreeMap::from_iter(uuids),
            "macAddresses": BTreeMap::from(addresses),
            "diskSerials": BTreeMap::from_iter(disks),
            "memorySerials": BTreeMap::from_iter(modules),
        })
    }
}
