//! An inventory in a few lines, for people.

use muster_parts::{gpu, memory};
use muster_proto::v1::{Cpu, Disk, GpuDevice, Inventory, Memory, NetworkInterface, System};

pub fn lines(inventory: &Inventory) -> Vec<String> {
    let mut completed = inventory.clone();
    muster_parts::complete(&mut completed);
    let inventory = &completed;
    let mut lines = Vec::new();
    let mut add = |title: &str, rows: Vec<String>| {
        for (index, row) in rows.iter().filter(|row| !row.is_empty()).enumerate() {
            lines.push(format!("{:<10}{row}", if index == 0 { title } else { "" }));
        }
    };
    let Inventory { cpu, memory, pci, gpu, network, storage, usb, system, probes, .. } = inventory;
    add("Host", inventory.identity.iter().map(|identity| identity.hostname.clone()).collect());
    add("System", system.iter().flat_map(system_rows).collect());
    add("Kernel", inventory.kernel.iter().map(|kernel| kernel.release.clone()).collect());
    add("CPU", cpu.iter().flat_map(cpu_rows).collect());
    add("Flags", cpu.iter().flat_map(|cpu| wrapped(&cpu.flags)).collect());
    add("Memory", memory.iter().map(memory_row).collect());
    add("GPUs", gpu.iter().flat_map(|gpu| &gpu.devices).map(gpu_row).collect());
    let interfaces = network.iter().flat_map(|network| &network.interfaces);
    let shown = interfaces.filter(|interface| interface.physical || interface.kind == "bond");
    add("Network", shown.map(interface_row).collect());
    let ports = network.iter().flat_map(|network| &network.infiniband_ports);
    let port_rows = ports.map(|port| {
        let name = format!("{}/{}", port.device, port.port);
        joined(&[&name, &port.link_layer, &port.state, &speed(port.rate_mbps)])
    });
    add("RDMA", port_rows.collect());
    add("Disks", storage.iter().flat_map(|storage| &storage.disks).map(disk_row).collect());
    add("PCI", pci.iter().map(|pci| tally(&pci.devices, "function")).collect());
    add("USB", usb.iter().map(|usb| tally(&usb.devices, "device")).collect());
    let labels = inventory.local.iter().flat_map(|local| &local.labels);
    add(
        "Local",
        labels.map(|(name, value)| crate::host::tidy(&format!("{name}={value}"))).collect(),
    );
    let findings = inventory.health.iter().flat_map(|health| &health.findings);
    add(
        "Findings",
        findings.map(|it| joined(&[&it.severity, &it.check, &it.device, &it.message])).collect(),
    );
    let unknown = inventory.health.iter().flat_map(|health| &health.unknown);
    add("Unknown", unknown.map(|(check, why)| format!("{check}: {why}")).collect());
    let failures = probes.iter().flat_map(|probes| &probes.failures);
    add("Failed", failures.map(|(kind, why)| format!("{kind}: {why}")).collect());
    add("Notes", probes.iter().flat_map(|probes| probes.notes.clone()).collect());
    lines
}

fn system_rows(system: &System) -> [String; 3] {
    let dmi = |name: &str| system.dmi.get(name).map_or("", String::as_str);
    let bios = joined(&[dmi("bios_version"), dmi("bios_date")]);
    [
        system
            .os_release
            .get("PRETTY_NAME")
            .or(system.os_release.get("ID"))
            .cloned()
            .unwrap_or_default(),
        joined(&[dmi("sys_vendor"), dmi("product_name"), &system.device_tree_model]),
        if bios.is_empty() { bios } else { format!("BIOS {bios}") },
    ]
}

fn cpu_rows(cpu: &Cpu) -> [String; 2] {
    let name = if cpu.model_name.is_empty() { &cpu.vendor } else { &cpu.model_name };
    let level = cpu.x86_64_level.filter(|level| *level > 0).map(|level| format!("x86-64-v{level}"));
    [
        joined(&[name, &cpu.architecture, &level.unwrap_or_default()]),
        joined(&[
            &count(cpu.sockets, "socket"),
            &count(cpu.cores, "core"),
            &count(cpu.threads, "thread"),
        ]),
    ]
}

fn memory_row(memory: &Memory) -> String {
    let nodes = tally(&memory.numa_nodes, "NUMA node");
    let lent = Some(memory::lent_bytes(memory)).filter(|bytes| *bytes > 0);
    let lent = lent.map(|_| format!("{} more lent by drivers", size(lent))).unwrap_or_default();
    joined(&[&size(memory::own_bytes(memory)), &lent, &nodes, &tally(&memory.modules, "module")])
}

fn gpu_row(gpu: &GpuDevice) -> String {
    let driver = format!("{} {}", gpu.driver, gpu.driver_version);
    let state = if gpu::is_usable(gpu) { String::new() } else { gpu::state(gpu) };
    let (memory, partition) = (size(gpu.memory_bytes), &gpu.compute_partition);
    joined(&[&gpu.address, &gpu.product, &memory, partition, driver.trim(), &state])
}

fn interface_row(port: &NetworkInterface) -> String {
    let functions = count(port.sriov_num_vfs.filter(|count| *count > 0), "VF");
    let link = speed(port.speed_mbps);
    joined(&[&port.name, &port.operstate, &link, &port.driver, &port.bond_mode, &functions])
}

fn disk_row(disk: &Disk) -> String {
    let medium =
        disk.rotational.map_or("", |spins| if spins { "rotational" } else { "solid-state" });
    let (size, paths) = (size(disk.size_bytes), tally(&disk.paths, "path"));
    joined(&[&disk.name, &size, &disk.transport, medium, &disk.model, &paths, &disk.role])
}

fn wrapped(words: &[String]) -> Vec<String> {
    let mut rows: Vec<String> = Vec::new();
    for word in words {
        match rows.last_mut() {
            Some(row) if row.len() + word.len() < 70 => row.extend([" ", word]),
            _ => rows.push(word.clone()),
        }
    }
    rows
}

fn joined(parts: &[&str]) -> String {
    parts.iter().copied().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
}

fn count(number: Option<u32>, noun: &str) -> String {
    number.map(|n| muster_units::count(n as usize, noun)).unwrap_or_default()
}

fn tally<T>(items: &[T], noun: &str) -> String {
    count(Some(items.len() as u32).filter(|count| *count > 0), noun)
}

fn size(bytes: Option<u64>) -> String {
    bytes.map(muster_units::binary_in_tenths).unwrap_or_default()
}

fn speed(mbps: Option<u32>) -> String {
    mbps.map(muster_units::link_speed).unwrap_or_default()
}
