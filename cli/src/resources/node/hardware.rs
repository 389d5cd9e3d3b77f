//! An inventory, for people.

use std::collections::BTreeMap;

use muster_parts::{gpu, memory, role};
use muster_proto::v1::{Bmc, Cpu, Identity, Inventory, Memory, Network, System};

use muster_tables::node::tally;

use crate::output::words::{cpu_level, join};
use crate::output::{Description, units};

/// Sections that were never reported are left out, since they are unknown and not empty.
pub fn describe(inventory: &Inventory, page: &mut Description) {
    if let Some(system) = &inventory.system {
        describe_system(system, page);
    }
    let identity = inventory.identity.clone().unwrap_or_default();
    describe_identity(&identity, inventory.bmc.as_ref(), page);
    let known = |ids: &BTreeMap<String, String>, device: &String| {
        ids.get(device).cloned().unwrap_or_default()
    };
    if let Some(kernel) = &inventory.kernel {
        page.field("Kernel", &kernel.release);
    }
    if let Some(cpu) = &inventory.cpu {
        describe_cpu(cpu, page);
    }
    if let Some(memory) = &inventory.memory {
        page.field("Memory", describe_memory(memory));
        if !memory.modules.is_empty() {
            let rows = memory.modules.iter().map(|it| {
                let size = it.size_bytes.map(units::binary).unwrap_or_default();
                [
                    it.locator.clone(),
                    size,
                    it.part_number.clone(),
                    known(&identity.memory_serials, &it.locator),
                ]
            });
            page.table("Modules", ["SLOT", "SIZE", "PART", "SERIAL"], rows);
        }
    }
    if let Some(pci) = &inventory.pci {
        page.field("PCI functions", pci.devices.len().to_string());
    }
    if let Some(gpu) = &inventory.gpu {
        let rows = gpu.devices.iter().map(|it| {
            let memory = it.memory_bytes.map(units::binary).unwrap_or_default();
            let driver = join(" ", [&it.driver, &it.driver_version]);
            [
                it.address.clone(),
                it.vendor.clone(),
                it.product.clone(),
                memory,
                driver,
                gpu::state(it),
                it.vbios.clone(),
                known(&identity.gpu_uuids, &it.address),
            ]
        });
        page.table(
            "GPUs",
            ["ADDRESS", "VENDOR", "PRODUCT", "MEMORY", "DRIVER", "STATE", "VBIOS", "UUID"],
            rows,
        );
    }
    if let Some(network) = &inventory.network {
        describe_network(network, &identity, page);
    }
    if let Some(storage) = &inventory.storage {
        let rows = storage.disks.iter().map(|it| {
            let size = it.size_bytes.map(units::decimal).unwrap_or_default();
            let spins = it.rotational.map(|spins| spins.to_string()).unwrap_or_default();
            let paths = (it.paths.len() > 1).then(|| units::count(it.paths.len(), "path"));
            let transport = join(", ", [&it.transport, &paths.unwrap_or_default()]);
            [
                it.name.clone(),
                size,
                transport,
                spins,
                it.model.clone(),
                role::shown(&it.role).into(),
                it.firmware.clone(),
                known(&identity.disk_serials, &it.name),
            ]
        });
        page.table(
            "Disks",
            ["NAME", "SIZE", "TRANSPORT", "ROTATIONAL", "MODEL", "ROLE", "FIRMWARE", "SERIAL"],
            rows,
        );
    }
    for note in inventory.probes.iter().flat_map(|probes| &probes.notes) {
        page.field("Note", note);
    }
}

fn describe_system(system: &System, page: &mut Description) {
    let dmi = |keys: [&str; 2]| join(" ", keys.iter().filter_map(|key| system.dmi.get(*key)));
    let name = system.os_release.get("PRETTY_NAME").unwrap_or(&system.os);
    let machine = join(" ", [&dmi(["sys_vendor", "product_name"]), &system.device_tree_model]);
    let bios = dmi(["bios_version", "bios_date"]);
    for (title, text) in [("Machine", &machine), ("BIOS", &bios), ("OS", name)] {
        if !text.is_empty() {
            page.field(title, text);
        }
    }
}

fn describe_identity(identity: &Identity, bmc: Option<&Bmc>, page: &mut Description) {
    let dmi = |key| identity.dmi.get(key).cloned().unwrap_or_default();
    let firmware = bmc.map(|bmc| format!("firmware {}", bmc.firmware)).unwrap_or_default();
    let addresses =
        identity.ip_addresses.iter().map(|(address, interface)| format!("{address} ({interface})"));
    for (title, text) in [
        ("Serial", dmi("product_serial")),
        ("Board serial", dmi("board_serial")),
        ("Chassis serial", dmi("chassis_serial")),
        ("UUID", dmi("product_uuid")),
        ("BMC", join(", ", [&identity.bmc_address, &identity.bmc_mac_address, &firmware])),
        ("Addresses", join(", ", addresses)),
    ] {
        if !text.is_empty() {
            page.field(title, text);
        }
    }
}

fn describe_cpu(cpu: &Cpu, page: &mut Description) {
    let name = if cpu.model_name.is_empty() { &cpu.vendor } else { &cpu.model_name };
    page.field("CPU", join(", ", [name, &cpu.architecture, &cpu_level(cpu.x86_64_level)]));
    let counts = [(cpu.sockets, "socket"), (cpu.cores, "core"), (cpu.threads, "thread")];
    let counts =
        counts.iter().filter_map(|(count, noun)| Some(units::count((*count)? as usize, noun)));
    page.field("CPU topology", join(", ", counts));
    page.words("CPU flags", &cpu.flags);
}

fn describe_memory(memory: &Memory) -> String {
    let mut parts = Vec::from_iter(memory::own_bytes(memory).map(units::binary));
    if let lent @ 1.. = memory::lent_bytes(memory) {
        parts.push(format!("{} more lent by drivers", units::binary(lent)));
    }
    if !memory.numa_nodes.is_empty() {
        parts.push(units::count(memory.numa_nodes.len(), "NUMA node"));
    }
    parts.push(tally(memory.modules.iter().map(|module| {
        join(" ", [&module.size_bytes.map(units::binary).unwrap_or_default(), &module.r#type])
    })));
    join(", ", parts)
}

fn describe_network(network: &Network, identity: &Identity, page: &mut Description) {
    let rows = network.interfaces.iter().filter(|it| it.kind != "loopback").map(|it| {
        let speed = it.speed_mbps.map(units::link_speed).unwrap_or_default();
        let role = role::shown(&it.role).into();
        [
            it.name.clone(),
            it.kind.clone(),
            it.operstate.clone(),
            speed,
            it.driver.clone(),
            role,
            it.firmware.clone(),
            identity.mac_addresses.get(&it.name).cloned().unwrap_or_default(),
        ]
    });
    page.table(
        "Network",
        ["NAME", "KIND", "STATE", "SPEED", "DRIVER", "ROLE", "FIRMWARE", "MAC"],
        rows,
    );
    if !network.infiniband_ports.is_empty() {
        let rows = network.infiniband_ports.iter().map(|it| {
            let rate = it.rate_mbps.map(units::link_speed).unwrap_or_default();
            [
                format!("{}/{}", it.device, it.port),
                it.link_layer.clone(),
                it.state.clone(),
                rate,
                it.firmware.clone(),
            ]
        });
        page.table("RDMA", ["PORT", "LINK", "STATE", "RATE", "FIRMWARE"], rows);
    }
}
