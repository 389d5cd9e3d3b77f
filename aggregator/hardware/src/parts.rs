//! Reads the parts of a machine from its inventory, and decides which are there to stay.

use std::collections::BTreeMap;

use muster_parts::{disk, gpu, memory, pci, port, role};
use muster_proto::v1::{Disk, GpuDevice, Identity, InfinibandPort, NetworkInterface, PciDevice};

use crate::Machine;
use crate::part::{Kind, Part};
use crate::words::{clean, joined};

/// The parts of one kind, or `None` if the machine has not said.
pub fn parts(machine: &Machine, kind: Kind) -> Option<Vec<Part>> {
    let serial = |serials: fn(&Identity) -> &BTreeMap<String, String>, key: &str| {
        let serial = machine.identity().and_then(|identity| serials(identity).get(key));
        serial.map(|serial| clean(serial)).unwrap_or_default()
    };
    let parts = match kind {
        Kind::Cpu => {
            let cpu = machine.cpu()?;
            let (size, rate) = (cpu.cores.map(u64::from), cpu.threads.map(u64::from));
            vec![Part { size, rate, ..fixed(kind, "CPU") }]
        }
        Kind::Memory => {
            let size = memory::own_bytes(machine.joint_memory()?);
            vec![Part { size, is_own_size: true, ..fixed(kind, "memory") }]
        }
        Kind::Dimm => {
            // No machine runs without memory, so an empty list means that DMI cannot be read.
            let modules = Some(&machine.memory()?.modules).filter(|list| !list.is_empty())?;
            let modules = modules.iter().map(|module| Part {
                place: clean(&module.locator),
                serial: serial(|it| &it.memory_serials, &module.locator),
                model: clean(&module.part_number),
                product: clean(&module.r#type),
                size: module.size_bytes,
                ..fixed(kind, &module.locator)
            });
            modules.collect()
        }
        Kind::Pci => {
            let functions = machine.pci()?.devices.iter();
            functions.filter(|it| pci::is_own(it)).map(function).collect()
        }
        Kind::Gpu => {
            let devices = machine.gpu()?.devices.iter();
            devices.map(|it| gpu(it, serial(|ids| &ids.gpu_uuids, &it.address))).collect()
        }
        Kind::Nic => {
            let interfaces = machine.network()?.interfaces.iter();
            let functions = [role::VIRTUAL_FUNCTION, role::SUB_FUNCTION, role::REPRESENTOR];
            let lasting = interfaces.filter(|it| !functions.contains(&&*it.role));
            lasting.map(|it| nic(it, serial(|ids| &ids.mac_addresses, &it.name))).collect()
        }
        Kind::Infiniband => {
            let ports = machine.network()?.infiniband_ports.iter();
            let ports = ports.filter(|port| port.link_layer != "Ethernet").map(|port| Part {
                place: clean(&port.pci_address),
                model: port.port.to_string(),
                rate: port.rate_mbps.filter(|_| port.state == "ACTIVE").map(u64::from),
                details: vec![("state", clean(&port.state)), ("firmware", clean(&port.firmware))],
                ..fixed(kind, &infiniband_name(port))
            });
            ports.collect()
        }
        Kind::Disk => {
            let disks = machine.joint_storage()?.disks.iter().map(|it| Part {
                serial: serial(|ids| &ids.disk_serials, &it.name),
                wwid: serial(|ids| &ids.disk_wwids, &it.name),
                ..disk(it, machine)
            });
            disks.collect()
        }
        Kind::Usb => {
            let devices = machine.usb()?.devices.iter().map(|device| Part {
                kind,
                name: clean(&device.port),
                serial: serial(|it| &it.usb_serials, &device.port),
                model: ids(&device.vendor_id, &device.device_id),
                product: or_ids(&device.product, &device.vendor_id, &device.device_id),
                ..Part::default()
            });
            devices.collect()
        }
    };
    Some(parts)
}

/// A part that is there to stay, and can be replaced by any other of its section.
fn fixed(kind: Kind, name: &str) -> Part {
    Part { kind, name: clean(name), role: kind.section().into(), ..Part::default() }
}

pub fn infiniband_name(port: &InfinibandPort) -> String {
    format!("{} port {}", port.device, port.port)
}

/// `10de:2330`, or nothing if either half is unknown.
pub fn ids(vendor: &str, device: &str) -> String {
    if vendor.is_empty() || device.is_empty() {
        return String::new();
    }
    clean(&format!("{vendor}:{device}"))
}

fn or_ids(name: &str, vendor: &str, device: &str) -> String {
    if name.is_empty() { ids(vendor, device) } else { clean(name) }
}

pub fn function_product(device: &PciDevice) -> String {
    or_ids(&device.device_name, &device.vendor_id, &device.device_id)
}

pub fn gpu_product(device: &GpuDevice) -> String {
    or_ids(&device.product, &device.vendor_id, &device.device_id)
}

pub fn is_lent(function: &PciDevice) -> bool {
    pci::is_lending(&function.driver)
}

pub fn is_storage(class_id: &str) -> bool {
    class_id.starts_with("01")
}

pub fn is_network(class_id: &str) -> bool {
    const WIRELESS: &str = "0280";
    class_id.starts_with("02") && class_id != WIRELESS
}

fn or_none(text: &str) -> String {
    if text.is_empty() { "none".into() } else { clean(text) }
}

/// A device that is asleep, as one that waits for a guest is, reports no true width.
pub fn lanes(function: &PciDevice) -> Option<u32> {
    function.link_width.filter(|lanes| (1..=32).contains(lanes) && !is_lent(function))
}

fn function(device: &PciDevice) -> Part {
    Part {
        place: clean(&device.address),
        model: ids(&device.vendor_id, &device.device_id),
        product: function_product(device),
        role: clean(&device.class_id),
        rate: lanes(device).map(u64::from),
        lent: is_lent(device),
        driven: !device.driver.is_empty()
            && (is_storage(&device.class_id) || is_network(&device.class_id)),
        details: vec![("driver", or_none(&device.driver))],
        ..fixed(Kind::Pci, &device.address)
    }
}

fn gpu(device: &GpuDevice, serial: String) -> Part {
    Part {
        place: clean(&device.address),
        serial,
        model: ids(&device.vendor_id, &device.device_id),
        product: gpu_product(device),
        size: device.memory_bytes,
        details: vec![
            ("driver", or_none(&joined([&*device.driver, &device.driver_version], " "))),
            ("state", clean(gpu::fault(device).as_deref().unwrap_or("healthy"))),
            ("VBIOS", clean(&device.vbios)),
            (
                "partitions",
                clean(&joined([&*device.compute_partition, &device.memory_partition], " ")),
            ),
        ],
        ..fixed(Kind::Gpu, &device.address)
    }
}

/// Some drivers go on showing the last speed, or the lowest, while the link is down.
pub fn link_speed(interface: &NetworkInterface) -> Option<u32> {
    interface.speed_mbps.filter(|_| matches!(&*interface.operstate, "up" | "unknown" | ""))
}

/// Whether it is a loss if this port goes.
pub fn is_lasting_port(interface: &NetworkInterface) -> bool {
    port::is_fixed(interface) && !port::is_attached_by_cloud(interface)
}

fn nic(interface: &NetworkInterface, serial: String) -> Part {
    let part = fixed(Kind::Nic, &interface.name);
    let has_device = interface.role != role::VIRTUAL;
    Part {
        place: clean(&interface.pci_address),
        serial,
        // An interface without a device is known by its name alone.
        model: clean(if has_device { &interface.driver } else { &interface.name }),
        product: clean(if has_device { &interface.driver } else { &interface.kind }),
        role: if is_lasting_port(interface) { part.role } else { String::new() },
        size: interface.max_speed_mbps.map(u64::from),
        rate: link_speed(interface).map(u64::from),
        details: vec![
            ("state", clean(&interface.operstate)),
            ("driver", clean(&interface.driver)),
            ("firmware", clean(&interface.firmware)),
            ("duplex", clean(&interface.duplex)),
            ("MTU", interface.mtu.map(|mtu| mtu.to_string()).unwrap_or_default()),
            ("master", or_none(&interface.master)),
            ("VFs", interface.sriov_num_vfs.map(|count| count.to_string()).unwrap_or_default()),
        ],
        ..part
    }
}

/// Whether it is a loss if this disk goes.
pub fn is_lasting_disk(disk: &Disk, machine: &Machine) -> bool {
    disk::is_fixed(disk) && !machine.system().is_some_and(|it| disk::is_attached_by_cloud(disk, it))
}

fn disk(disk: &Disk, machine: &Machine) -> Part {
    const MOST_CONTROLLERS: usize = 16;
    let part = fixed(Kind::Disk, &disk.name);
    Part {
        controllers: disk.controllers.iter().take(MOST_CONTROLLERS).map(|it| clean(it)).collect(),
        model: clean(&disk.model),
        product: clean(&disk.model),
        role: if is_lasting_disk(disk, machine) { part.role } else { String::new() },
        size: disk.size_bytes,
        spins: disk.rotational == Some(true),
        nvme: disk.transport == "nvme" || disk.name.starts_with("nvme"),
        details: vec![
            ("firmware", clean(&disk.firmware)),
            ("paths", disk.paths.len().max(1).to_string()),
        ],
        ..part
    }
}
