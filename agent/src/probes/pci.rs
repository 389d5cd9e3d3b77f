//! Every PCI function.

use std::collections::BTreeSet;

use muster_proto::v1::{Inventory, Pci, PciDevice};

use super::pci_link::{lanes, speed, working_lanes};
use super::word;
use crate::host::{Dir, Fault, Look};
use crate::pci_names;

pub const DEVICES: &str = "sys/bus/pci/devices";

pub fn probe(look: &Look) -> Result<Inventory, Fault> {
    let dirs = look.root().devices(DEVICES, |_| true)?;
    let mut devices: Vec<_> = dirs.iter().map(|dir| device(look, dir)).collect();

    // An idle GPU may narrow its link, which its other functions and the bridge above it share.
    let is_gpu = |it: &PciDevice| it.class_id.starts_with("03") || it.class_id == "1200";
    let gpus = devices.iter().filter(|device| is_gpu(device));
    let gpu_slots: BTreeSet<_> = gpus.map(|gpu| slot(&gpu.address).to_owned()).collect();
    for (device, dir) in devices.iter_mut().zip(&dirs) {
        if is_gpu(device) {
            device.link_width = working_lanes(look, dir);
        } else if !device.class_id.starts_with("06") && !gpu_slots.contains(slot(&device.address)) {
            device.link_width = look.detail(|| lanes(dir, "current_link_width"));
        }
    }
    Ok(Inventory { pci: Some(Pci { devices }), ..Inventory::default() })
}

fn slot(address: &str) -> &str {
    address.split_once('.').map_or(address, |(slot, _)| slot)
}

fn device(look: &Look, dir: &Dir) -> PciDevice {
    let Ids { class, vendor, device } = Ids::read(dir);
    let name = |name: Option<&str>| name.unwrap_or_default().to_owned();
    let (pcie_root, pcie_path) = ancestry(dir);
    PciDevice {
        pcie_root,
        pcie_path,
        address: dir.name.clone(),
        class_id: hex(class),
        vendor_id: hex(vendor),
        device_id: hex(device),
        subsystem_vendor_id: hex(dir.required("subsystem_vendor", id)),
        subsystem_device_id: hex(dir.required("subsystem_device", id)),
        class_name: name(class.and_then(pci_names::class)),
        vendor_name: name(vendor.and_then(pci_names::vendor)),
        device_name: name(vendor.zip(device).and_then(|(v, d)| pci_names::device(v, d))),
        driver: dir.link("driver").unwrap_or_default(),
        numa_node: numa_node(look, dir),
        link_width: None,
        max_link_width: look.detail(|| lanes(dir, "max_link_width")),
        max_link_speed_mts: speed(dir, "max_link_speed"),
        sriov_total_vfs: dir.number("sriov_totalvfs"),
        physical_function: dir.link("physfn").unwrap_or_default(),
        iommu_group_type: dir.parsed("iommu_group/type", word).unwrap_or_default(),
        intel_iommu_version: dir.parsed("iommu/intel-iommu/version", word).unwrap_or_default(),
    }
}

/// The root complex and the bridges above a function. A VMD controller makes a domain of its own
/// below the real root.
fn ancestry(function: &Dir) -> (String, Vec<String>) {
    let is_root = |name: &&str| {
        name.strip_prefix("pci").is_some_and(|bus| is_address(&format!("{bus}:00.0")))
    };
    let mut above = function.path.split('/').skip_while(|name| !is_root(name));
    let root = above.next().unwrap_or_default().into();
    (
        root,
        above.filter(|name| is_address(name) && *name != function.name).map(Into::into).collect(),
    )
}

fn is_address(name: &str) -> bool {
    let mut lengths = name.split([':', '.']).map(str::len);
    lengths.next().is_some_and(|domain| domain >= 4)
        && lengths.eq([2, 2, 1])
        && name.bytes().all(|byte| byte.is_ascii_hexdigit() || matches!(byte, b':' | b'.'))
}

/// What a function is. `class` includes the subclass.
#[derive(Clone, Copy)]
pub struct Ids {
    pub class: Option<u16>,
    pub vendor: Option<u16>,
    pub device: Option<u16>,
}

impl Ids {
    pub fn read(dir: &Dir) -> Self {
        let class = |text: &str| id(text.get(..text.len().checked_sub(2)?)?);
        Self {
            class: dir.required("class", class),
            vendor: dir.required("vendor", id),
            device: dir.required("device", id),
        }
    }
}

fn id(text: &str) -> Option<u16> {
    let digits = text.strip_prefix("0x").unwrap_or(text);
    u16::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 4)
}

pub fn hex(id: Option<u16>) -> String {
    id.map(|id| format!("{id:04x}")).unwrap_or_default()
}

/// The kernel writes -1 where it knows of no node.
pub fn numa_node(look: &Look, dir: &Dir) -> Option<u32> {
    look.detail(|| dir.number::<i32>("numa_node"))?.try_into().ok()
}

/// The PCI function nearest to a device, and its address, from the device's place in sysfs.
pub fn function_above<'a>(look: &'a Look, device: &Dir) -> Option<Dir<'a>> {
    let address = address_above(device)?;
    look.root().dir(&device.path[..device.path.rfind(address)? + address.len()])
}

pub fn address_above<'a>(device: &'a Dir) -> Option<&'a str> {
    // A USB adapter's controller is not the adapter.
    device
        .path
        .rsplit('/')
        .take_while(|name| !name.starts_with("usb"))
        .find(|name| is_address(name))
}

/// The device file of a function's one entry in a class, such as `/dev/dri/renderD128`.
pub fn device_file(function: &Dir, class: &str, prefix: &str, directory: &str) -> String {
    let names = function.dir(class).map(|dir| dir.names()).unwrap_or_default();
    let is_file = |name: &&String| {
        name.strip_prefix(prefix).is_some_and(|number| number.parse::<u32>().is_ok())
    };
    names.iter().find(is_file).map(|name| format!("/dev/{directory}/{name}")).unwrap_or_default()
}
