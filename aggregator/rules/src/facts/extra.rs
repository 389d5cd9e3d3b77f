//! The features that only Muster has.

use muster_proto::v1::{
    Cpu, Disk, GpuDevice, InfinibandPort, Inventory, MemoryModule, NetworkInterface, PciDevice,
};

use super::{Feature, Fields};
use crate::builtin::{fastest_link, usable_gpus};

pub(super) fn features(inventory: &Inventory) -> Vec<Feature> {
    let mut all = Vec::new();
    if let Some(cpu) = &inventory.cpu {
        all.push(Feature::of_attributes("cpu.info", cpu_info(cpu)));
    }
    if let Some(memory) = &inventory.memory {
        let total = Fields::default()
            .known("total_bytes", memory.total_bytes)
            .known("total_gib", memory.total_bytes.map(|bytes| bytes >> 30));
        all.push(Feature::of_attributes("memory.info", total));
        all.push(Feature::of_devices("memory.module", memory.modules.iter().map(memory_module)));
    }
    if let Some(pci) = &inventory.pci {
        all.push(Feature::of_devices("pci.function", pci.devices.iter().map(pci_function)));
    }
    if let Some(gpu) = &inventory.gpu {
        let count = Fields::default().set("count", usable_gpus(gpu).count());
        all.push(Feature::of_attributes("gpu.info", count));
        all.push(Feature::of_devices("gpu.device", usable_gpus(gpu).map(gpu_device)));
    }
    if let Some(network) = &inventory.network {
        let info = Fields::default()
            .set("port_count", network.interfaces.iter().filter(|port| port.physical).count())
            .known("speed_mbps", fastest_link(network));
        all.push(Feature::of_attributes("network.info", info));
        all.push(Feature::of_devices(
            "network.interface",
            network.interfaces.iter().map(interface),
        ));
        all.push(Feature::of_devices("network.rdma", network.infiniband_ports.iter().map(rdma)));
    }
    if let Some(storage) = &inventory.storage {
        let sizes = storage.disks.iter().filter_map(|disk| disk.size_bytes);
        let info = Fields::default()
            .set("disk_count", storage.disks.len())
            .set("total_bytes", sizes.fold(0, u64::saturating_add));
        all.push(Feature::of_attributes("storage.info", info));
        all.push(Feature::of_devices("storage.disk", storage.disks.iter().map(disk)));
    }
    all
}

fn cpu_info(cpu: &Cpu) -> Fields {
    let cache = |level| {
        let caches = cpu.caches.iter().filter(|cache| cache.level == level);
        caches.map(|cache| cache.total_bytes).reduce(u64::saturating_add)
    };
    // Microcode is printed in hex, which Gt and Lt cannot read.
    let revision =
        cpu.microcode.strip_prefix("0x").and_then(|hex| i64::from_str_radix(hex, 16).ok());
    Fields::default()
        .text("architecture", &cpu.architecture)
        .text("model_name", &cpu.model_name)
        .known("stepping", cpu.stepping)
        .text("microcode", &cpu.microcode)
        .known("microcode_revision", revision)
        .known("sockets", cpu.sockets)
        .known("cores", cpu.cores)
        .known("threads", cpu.threads)
        .known("x86_64_level", cpu.x86_64_level)
        .known("l1_cache_bytes", cache(1))
        .known("l2_cache_bytes", cache(2))
        .known("l3_cache_bytes", cache(3))
}

fn memory_module(module: &MemoryModule) -> Fields {
    Fields::default()
        .text("locator", &module.locator)
        .known("size_bytes", module.size_bytes)
        .text("type", &module.r#type)
        .known("speed_mts", module.speed_mts)
        .text("manufacturer", &module.manufacturer)
        .text("part_number", &module.part_number)
}

fn pci_function(device: &PciDevice) -> Fields {
    Fields::default()
        .text("address", &device.address)
        .text("class", &device.class_id)
        .text("vendor", &device.vendor_id)
        .text("device", &device.device_id)
        .text("vendor_name", &device.vendor_name)
        .text("device_name", &device.device_name)
        .text("driver", &device.driver)
        .known("numa_node", device.numa_node)
        .known("link_width", device.link_width)
        .known("max_link_width", device.max_link_width)
        .known("max_link_speed_mts", device.max_link_speed_mts)
        .set("virtual", !device.physical_function.is_empty())
}

fn gpu_device(gpu: &GpuDevice) -> Fields {
    Fields::default()
        .text("address", &gpu.address)
        .text("class", &gpu.class_id)
        .text("vendor", &gpu.vendor_id)
        .text("device", &gpu.device_id)
        .text("vendor_name", &gpu.vendor)
        .text("product", &gpu.product)
        .text("family", &gpu.family)
        .text("driver", &gpu.driver)
        .text("driver_version", &gpu.driver_version)
        .text("compute_capability", &gpu.compute_capability)
        .known("memory_bytes", gpu.memory_bytes)
        .known("memory_mib", gpu.memory_bytes.map(|bytes| bytes >> 20))
        // Cards report a little less than their nominal size, which is what people compare with.
        .known("memory_gib", gpu.memory_bytes.map(|bytes| bytes.saturating_add(1 << 29) >> 30))
        .known("numa_node", gpu.numa_node)
}

fn interface(interface: &NetworkInterface) -> Fields {
    Fields::default()
        .text("name", &interface.name)
        .text("kind", &interface.kind)
        .set("physical", interface.physical)
        .text("operstate", &interface.operstate)
        .known("speed_mbps", interface.speed_mbps)
        .known("max_speed_mbps", interface.max_speed_mbps)
        .text("duplex", &interface.duplex)
        .known("mtu", interface.mtu)
        .text("driver", &interface.driver)
        .text("pci_address", &interface.pci_address)
        .known("numa_node", interface.numa_node)
        .text("master", &interface.master)
        .text("parent", &interface.parent)
        .known("vlan_id", interface.vlan_id)
        .text("bond_mode", &interface.bond_mode)
}

fn rdma(port: &InfinibandPort) -> Fields {
    Fields::default()
        .text("device", &port.device)
        .set("port", port.port)
        .text("state", &port.state)
        .text("link_layer", &port.link_layer)
        .known("rate_mbps", port.rate_mbps)
        .text("pci_address", &port.pci_address)
}

fn disk(disk: &Disk) -> Fields {
    Fields::default()
        .text("name", &disk.name)
        .known("size_bytes", disk.size_bytes)
        .known("size_gb", disk.size_bytes.map(|bytes| bytes / 1_000_000_000))
        .known("rotational", disk.rotational)
        .text("transport", &disk.transport)
        .text("model", &disk.model)
        .text("vendor", &disk.vendor)
        .text("firmware", &disk.firmware)
        .set("removable", disk.removable)
}
