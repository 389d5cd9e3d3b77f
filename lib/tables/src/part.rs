//! Disks, GPUs, NICs and memory modules as rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_parts::{gpu, port, role};
use muster_proto::v1::{
    Disk, GpuDevice, Identity, Inventory, MemoryModule, NetworkInterface, Node,
};
use serde::Serialize;

use crate::words::join;
use crate::{Item, units};

pub trait Part: Clone + Serialize {
    const SPELLINGS: &[&str];
    /// The read mask that it needs.
    const FIELDS: &str;
    /// These start with the node and the part's name, and end with its serial.
    const COLUMNS: &[&str];
    const WIDE_COLUMNS: &[&str];

    fn all(inventory: Inventory) -> Vec<Self>;
    fn serials(identity: &Identity) -> &BTreeMap<String, String>;
    fn name(&self) -> &String;
    fn cells(&self) -> Vec<String>;
    fn wide_cells(&self) -> Vec<String>;
}

#[derive(Clone, Serialize)]
pub struct Installed<T> {
    node: String,
    #[serde(flatten)]
    part: T,
    serial: String,
    /// The node's.
    #[serde(skip)]
    labels: Arc<BTreeMap<String, String>>,
}

impl<T: Part> Installed<T> {
    pub fn all_in(node: Node) -> impl Iterator<Item = Self> {
        let mut inventory = muster_parts::as_judged(&node).unwrap_or_default();
        let (identity, labels) =
            (inventory.identity.take().unwrap_or_default(), Arc::new(node.labels));
        T::all(inventory).into_iter().map(move |part| {
            let serial = T::serials(&identity).get(part.name()).cloned().unwrap_or_default();
            Self { node: node.name.clone(), part, serial, labels: labels.clone() }
        })
    }
}

impl<T: Part> Item for Installed<T> {
    const PLURAL: &str = T::SPELLINGS[1];
    const COLUMNS: &[&str] = T::COLUMNS;
    const WIDE_COLUMNS: &[&str] = T::WIDE_COLUMNS;

    fn name(&self) -> String {
        format!("{}/{}", self.node, self.part.name())
    }

    fn cells(&self) -> Vec<String> {
        [
            vec![self.node.clone(), self.part.name().clone()],
            self.part.cells(),
            vec![self.serial.clone()],
        ]
        .concat()
    }

    fn wide_cells(&self) -> Vec<String> {
        self.part.wide_cells()
    }

    fn labels(&self) -> Option<&BTreeMap<String, String>> {
        Some(&self.labels)
    }
}

fn number(value: Option<impl ToString>) -> String {
    value.map(|it| it.to_string()).unwrap_or_default()
}

impl Part for Disk {
    const SPELLINGS: &[&str] = &["disk", "disks"];
    const FIELDS: &str = "inventory.storage";
    const COLUMNS: &[&str] = &["NODE", "NAME", "SIZE", "TRANSPORT", "MODEL", "FIRMWARE", "SERIAL"];
    const WIDE_COLUMNS: &[&str] = &["BYTES", "ROTATIONAL", "ROLE"];

    fn all(inventory: Inventory) -> Vec<Self> {
        let disks = inventory.storage.unwrap_or_default().disks.into_iter();
        disks.filter(|disk| matches!(&*disk.role, "" | role::NETWORK_VOLUME)).collect()
    }

    fn serials(identity: &Identity) -> &BTreeMap<String, String> {
        &identity.disk_serials
    }

    fn name(&self) -> &String {
        &self.name
    }

    fn cells(&self) -> Vec<String> {
        vec![
            number(self.size_bytes.map(units::decimal)),
            self.transport.clone(),
            self.model.clone(),
            self.firmware.clone(),
        ]
    }

    fn wide_cells(&self) -> Vec<String> {
        vec![number(self.size_bytes), number(self.rotational), role::shown(&self.role).into()]
    }
}

impl Part for GpuDevice {
    const SPELLINGS: &[&str] = &["gpu", "gpus"];
    /// An older agent states a card's driver only with its PCI function.
    const FIELDS: &str = "inventory.gpu,inventory.pci,findings";
    const COLUMNS: &[&str] = &["NODE", "ADDRESS", "PRODUCT", "MEMORY", "VBIOS", "STATE", "UUID"];
    const WIDE_COLUMNS: &[&str] = &["DRIVER", "NUMA"];

    fn all(inventory: Inventory) -> Vec<Self> {
        inventory.gpu.unwrap_or_default().devices
    }

    fn serials(identity: &Identity) -> &BTreeMap<String, String> {
        &identity.gpu_uuids
    }

    fn name(&self) -> &String {
        &self.address
    }

    fn cells(&self) -> Vec<String> {
        vec![
            muster_hardware::gpu_product(self),
            number(self.memory_bytes.map(units::binary)),
            self.vbios.clone(),
            gpu::state(self),
        ]
    }

    fn wide_cells(&self) -> Vec<String> {
        vec![join(" ", [&self.driver, &self.driver_version]), number(self.numa_node)]
    }
}

impl Part for NetworkInterface {
    const SPELLINGS: &[&str] = &["nic", "nics"];
    const FIELDS: &str = "inventory.network";
    const COLUMNS: &[&str] = &["NODE", "NAME", "STATE", "SPEED", "DRIVER", "FIRMWARE", "MAC"];
    const WIDE_COLUMNS: &[&str] = &["KIND", "MAX-SPEED", "ADDRESS"];

    fn all(inventory: Inventory) -> Vec<Self> {
        inventory.network.iter().flat_map(port::own).cloned().collect()
    }

    fn serials(identity: &Identity) -> &BTreeMap<String, String> {
        &identity.mac_addresses
    }

    fn name(&self) -> &String {
        &self.name
    }

    fn cells(&self) -> Vec<String> {
        let speed = self.speed_mbps.filter(|_| port::is_up(self)).map(units::link_speed);
        vec![self.operstate.clone(), number(speed), self.driver.clone(), self.firmware.clone()]
    }

    fn wide_cells(&self) -> Vec<String> {
        vec![
            self.kind.clone(),
            number(self.max_speed_mbps.map(units::link_speed)),
            self.pci_address.clone(),
        ]
    }
}

impl Part for MemoryModule {
    const SPELLINGS: &[&str] = &["dimm", "dimms"];
    const FIELDS: &str = "inventory.memory";
    const COLUMNS: &[&str] = &["NODE", "SLOT", "SIZE", "TYPE", "PART", "SERIAL"];
    const WIDE_COLUMNS: &[&str] = &["MT/S", "MAKER"];

    fn all(inventory: Inventory) -> Vec<Self> {
        inventory.memory.unwrap_or_default().modules
    }

    fn serials(identity: &Identity) -> &BTreeMap<String, String> {
        &identity.memory_serials
    }

    fn name(&self) -> &String {
        &self.locator
    }

    fn cells(&self) -> Vec<String> {
        vec![
            number(self.size_bytes.map(units::binary)),
            self.r#type.clone(),
            self.part_number.clone(),
        ]
    }

    fn wide_cells(&self) -> Vec<String> {
        vec![number(self.speed_mts), self.manufacturer.clone()]
    }
}
