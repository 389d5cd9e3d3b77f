//! Decides which listed parts are a machine's own, and which GPUs can take work. Labels, capacity,
//! classes, drift, views and pages all read the answer from here.
//!
//! This crate does no I/O.

pub mod disk;
pub mod gpu;
pub mod health;
pub mod memory;
pub mod pci;
pub mod port;

use muster_proto::v1::{Inventory, Node};

/// The values of the inventory's `role` fields. The machine's own parts have none.
pub mod role {
    pub const VIRTUAL_FUNCTION: &str = "virtual-function";
    pub const SUB_FUNCTION: &str = "sub-function";
    pub const REPRESENTOR: &str = "representor";
    pub const SECOND_PATH: &str = "second-path";
    pub const NETWORK_VOLUME: &str = "network-volume";
    pub const BMC: &str = "bmc";
    pub const VIRTUAL: &str = "virtual";
    pub const EMPTY: &str = "empty";
    pub const LENT: &str = "lent";

    /// A role as rules, views and people see it.
    pub fn shown(role: &str) -> &str {
        if role.is_empty() { "own" } else { role }
    }
}

/// States the roles and GPU families that follow from the sections at hand. What is stated already
/// stands, so this can be called again with more sections.
pub fn complete(inventory: &mut Inventory) {
    let Inventory { cpu, memory, pci, gpu, network, storage, identity, .. } = inventory;
    if let Some(network) = network {
        port::state_roles(network);
    }
    if let Some(storage) = storage {
        disk::state_roles(storage, identity.as_ref());
    }
    if let Some(memory) = memory {
        memory::state_roles(memory, cpu.as_ref(), gpu.as_ref());
    }
    if let Some((gpu, pci)) = gpu.as_mut().zip(pci.as_ref()) {
        gpu::state_drivers(gpu, pci);
    }
    gpu.iter_mut().flat_map(|gpu| &mut gpu.devices).for_each(gpu::complete);
}

/// A node's inventory as people should see it: with every role stated, and its sick GPUs marked.
pub fn as_judged(node: &Node) -> Option<Inventory> {
    let mut inventory = node.inventory.clone()?;
    complete(&mut inventory);
    inventory.gpu.iter_mut().for_each(|gpu| health::mark_sick_gpus(gpu, &node.findings));
    Some(inventory)
}

/// Whether [`complete`] may find more in a machine with this section than in each section alone.
pub fn joins_sections(section: &Inventory) -> bool {
    section.memory.as_ref().is_some_and(memory::may_have_lent_nodes)
        || section.gpu.iter().flat_map(|gpu| &gpu.devices).any(gpu::lacks_word_of_driver)
        || section.identity.as_ref().is_some_and(disk::may_have_second_paths)
}

/// Whether USB ids such as `046b:ffb0` are those of a device that a BMC pretends to be.
fn is_bmc_usb_id(usb_id: &str) -> bool {
    const IDS: &[&str] = &[
        "03f0:2",    // HPE iLO
        "0416:",     // Nuvoton
        "0430:",     // Oracle ILOM
        "046b:",     // AMI MegaRAC
        "04b3:4",    // IBM IMM and Lenovo XClarity
        "0525:a4a",  // Linux's gadget drivers
        "0557:",     // ATEN, in Supermicro's boards
        "0624:",     // Avocent, in Dell's and Cisco's
        "0b1f:",     // Insyde
        "0ea0:1111", // ATEN's virtual media
        "12d1:0003", // Huawei iBMC
        "1d6b:010",  // OpenBMC
        "413c:a102", // Dell iDRAC
    ];
    IDS.iter().any(|start| usb_id.starts_with(start))
}
