//! The features that only Muster has.

use muster_parts::{disk, gpu, memory, pci, port, role};
use muster_proto::v1::{
    Cpu, Disk, Finding, GpuDevice, InfinibandPort, Inventory, MemoryModule, NetworkInterface,
    PciDevice,
};

use super::{Feature, Fields};

pub(super) fn features(inventory: &Inventory) -> Vec<Feature> {
    let mut all = Vec::new();
    if let Some(cpu) = &inventory.cpu {
        all.push(Feature::of_attributes("cpu.info", cpu_info(cpu)));
    }
    if let Some(memory) = &inventory.memory {
        let own_bytes = memory::own_bytes(memory);
        let total = Fields::default()
            .known("total_bytes", own_bytes)
            .known("total_gib", own_bytes.map(|bytes| bytes >> 30))
            .known("lent_bytes", own_bytes.map(|_| memory::lent_bytes(memory)));
        all.push(Feature::of_attributes("memory.info", total));
        all.push(Feature::of_devices("memory.module", memory.modules.iter().map(memory_module)));
    }
    if let Some(pci) = &inventory.pci {
        all.push(Feature::of_devices("pci.function", pci.devices.iter().map(pci_function)));
    }
    if let Some(gpu) = &inventory.gpu {
        let count = Fields::default()
            .set("count", gpu::usable(gpu).count())
            .set("present_count", gpu.devices.len());
        all.push(Feature::of_attributes("gpu.info", count));
        all.push(Feature::of_devices("gpu.device", gpu.devices.iter().map(gpu_device)));
    }
    if let Some(network) = &inventory.network {
        let info = Fields::default()
            .set("port_count", port::own(network).count())
            .known("speed_mbps", port::fastest_link(network))
            .known("infiniband_speed_mbps", port::fastest_infiniband(network));
        all.push(Feature::of_attributes("network.info", info));
        all.push(Feature::of_devices(
            "network.interface",
            network.interfaces.iter().map(interface),
        ));
        all.push(Feature::of_devices("network.rdma", network.infiniband_ports.iter().map(rdma)));
    }
    if let Some(storage) = &inventory.storage {
        let sizes = disk::own(storage).filter_map(|disk| disk.size_bytes);
        let info = Fields::default()
            .set("disk_count", disk::own(storage).count())
            .set("total_bytes", sizes.fold(0, u64::saturating_add));
        all.push(Feature::of_attributes("storage.info", info));
        let holds_data = |disk: &&Disk| matches!(&*disk.role, "" | role::NETWORK_VOLUME);
        let disks = storage.disks.iter().filter(holds_data);
        all.push(Feature::of_devices("storage.disk", disks.map(disk)));
    }
    if let Some(bmc) = &inventory.bmc {
        all.push(Feature::of_attributes(
            "system.bmc",
            Fields::default().text("firmware", &bmc.firmware),
        ));
    }
    if let Some(health) = &inventory.health {
        all.push(Feature::of_devices(
            super::hardware::FINDING,
            health.findings.iter().map(finding),
        ));
    }
    all
}

fn finding(finding: &Finding) -> Fields {
    Fields::default()
        .text("check", &finding.check)
        .text("device", &finding.device)
        .text("severity", &finding.severity)
        .text("message", &finding.message)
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
        .set("virtual", !pci::is_own(device))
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
        .known("memory_gib", gpu.memory_bytes.map(nearest_gib))
        .known("numa_node", gpu.numa_node)
        .set("usable", gpu::is_usable(gpu))
        .set("integrated", gpu.integrated)
        .known("shared_memory_bytes", gpu.shared_memory_bytes)
        .known("shared_memory_gib", gpu.shared_memory_bytes.map(nearest_gib))
        .text("compute_partition", &gpu.compute_partition)
        .text("memory_partition", &gpu.memory_partition)
        .text("vbios", &gpu.vbios)
}

/// Cards report a little less than their nominal size, which is what people compare with.
fn nearest_gib(bytes: u64) -> u64 {
    bytes.saturating_add(1 << 29) >> 30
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
        .text("role", role::shown(&interface.role))
        .text("firmware", &interface.firmware)
}

fn rdma(port: &InfinibandPort) -> Fields {
    Fields::default()
        .text("device", &port.device)
        .set("port", port.port)
        .text("state", &port.state)
        .text("link_layer", &port.link_layer)
        .known("rate_mbps", port.rate_mbps)
        .text("pci_address", &port.pci_address)
        .text("firmware", &port.firmware)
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
        .text("role", role::shown(&disk.role))
        .set("path_count", disk.paths.len().max(1))
        .known("numa_node", disk.numa_node)
}
