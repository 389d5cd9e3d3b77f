//! An inventory, as cards. What was never reported is left out.

use std::collections::BTreeMap;

use maud::{Markup, html};
use muster_hardware::words::joined;
use muster_hardware::{cpu_model, gpu_product, model, os_name};
use muster_parts::{gpu, memory, role};
use muster_proto::v1::{Identity, Inventory};
use muster_units::{binary, decimal, link_speed};

use crate::site::table::Room;
use crate::site::widgets::{card, folded};
use crate::site::words::{count, text};

const MOST_FACTS: usize = 40;
const MOST_FLAGS: usize = 600;

pub fn summary(inventory: &Inventory) -> Markup {
    let facts = facts(inventory, &inventory.identity.clone().unwrap_or_default());
    let facts: Vec<_> =
        facts.into_iter().filter(|(_, words)| !words.is_empty()).take(MOST_FACTS).collect();
    html! { @if !facts.is_empty() { dl { @for (name, words) in facts { dt { (name) } dd { (text(&words)) } } } } }
}

pub fn parts(inventory: &Inventory, room: &mut Room) -> Markup {
    let identity = inventory.identity.clone().unwrap_or_default();
    html! {
        (card("GPUs", gpus(inventory, room)))
        (ports(inventory, &identity, room))
        (card("Disks", disks(inventory, &identity, room)))
    }
}

/// The long lists, which are seldom needed.
pub fn details(inventory: &Inventory, room: &mut Room) -> Markup {
    let flags = inventory.cpu.as_ref().map_or(&[][..], |cpu| &cpu.flags);
    html! {
        (modules(inventory, &inventory.identity.clone().unwrap_or_default(), room))
        (functions(inventory, room))
        @if !flags.is_empty() {
            @let words = room.fill(flags.iter().take(MOST_FLAGS).map(|flag| html! { (text(flag)) " " }));
            (folded(&count(flags.len(), "CPU flag"), html! { p.flags { (words.markup) } }))
        }
    }
}

fn facts(inventory: &Inventory, identity: &Identity) -> Vec<(&'static str, String)> {
    let mut facts = Vec::new();
    if let Some(system) = &inventory.system {
        let bios = ["bios_version", "bios_date"].map(|key| entry(&system.dmi, key));
        facts.push(("Machine", model(system)));
        facts.push(("Serial", entry(&identity.dmi, "product_serial")));
        facts.push(("BIOS", joined(bios.iter().map(String::as_str), " · ")));
        facts.push(("OS", os_name(system)));
    }
    let addresses = identity.ip_addresses.keys().map(String::as_str);
    facts.push(("Addresses", joined(addresses, ", ")));
    facts.push(("BMC", joined([&*identity.bmc_address, &identity.bmc_mac_address], " · ")));
    facts.extend(inventory.kernel.as_ref().map(|kernel| ("Kernel", kernel.release.clone())));
    if let Some(cpu) = &inventory.cpu {
        let level = known(cpu.x86_64_level.filter(|it| *it > 0), |it| format!("x86-64-v{it}"));
        let counts = [(cpu.sockets, "socket"), (cpu.cores, "core"), (cpu.threads, "thread")];
        let counts = counts.map(|(number, noun)| known(number, |it| count(it as usize, noun)));
        facts.push(("CPU", joined([&*cpu_model(cpu), &cpu.architecture, &level], " · ")));
        facts.push(("Topology", joined(counts.iter().map(String::as_str), " · ")));
        facts.push(("Microcode", cpu.microcode.clone()));
    }
    if let Some(memory) = &inventory.memory {
        let numa_nodes = Some(memory.numa_nodes.len()).filter(|it| *it > 0);
        let numa_nodes = known(numa_nodes, |it| count(it, "NUMA node"));
        let lent = Some(memory::lent_bytes(memory)).filter(|bytes| *bytes > 0);
        let lent = known(lent, |bytes| format!("{} more lent by drivers", binary(bytes)));
        let own = known(memory::own_bytes(memory), binary);
        facts.push(("Memory", joined([&*own, &lent, &numa_nodes], " · ")));
    }
    facts.extend(inventory.probes.iter().flat_map(|it| &it.notes).map(|it| ("Note", it.clone())));
    facts
}

fn gpus(inventory: &Inventory, room: &mut Room) -> Markup {
    let rows = inventory.gpu.iter().flat_map(|gpu| &gpu.devices).map(|it| {
        let driver = joined([&*it.driver, &it.driver_version], " ");
        [
            it.address.clone(),
            gpu_product(it),
            known(it.memory_bytes, binary),
            driver,
            gpu::state(it),
        ]
    });
    room.text_table("GPUs", ["Address", "Model", "Memory", "Driver", "State"], rows)
}

fn ports(inventory: &Inventory, identity: &Identity, room: &mut Room) -> Markup {
    let Some(network) = &inventory.network else { return Markup::default() };
    let interfaces = network.interfaces.iter().filter(|it| it.kind != "loopback").map(|it| {
        let (speed, address) =
            (known(it.speed_mbps, link_speed), entry(&identity.mac_addresses, &it.name));
        let (kind, role) = (it.kind.clone(), role::shown(&it.role).into());
        [it.name.clone(), kind, it.operstate.clone(), speed, it.driver.clone(), address, role]
    });
    let fabric = network.infiniband_ports.iter().map(|it| {
        let rate = known(it.rate_mbps, link_speed);
        [format!("{}/{}", it.device, it.port), it.link_layer.clone(), it.state.clone(), rate]
    });
    html! {
        (card("Network", room.text_table("Network", ["Name", "Kind", "State", "Speed", "Driver", "Address", "Role"], interfaces)))
        (card("RDMA", room.text_table("RDMA", ["Port", "Link", "State", "Rate"], fabric)))
    }
}

fn disks(inventory: &Inventory, identity: &Identity, room: &mut Room) -> Markup {
    let rows = inventory.storage.iter().flat_map(|storage| &storage.disks).map(|it| {
        let medium = if it.rotational == Some(true) { "spinning" } else { "" };
        let paths = known(Some(it.paths.len()).filter(|it| *it > 1), |it| count(it, "path"));
        let (kind, role) =
            (joined([&*it.transport, medium, &paths], ", "), role::shown(&it.role).into());
        let (size, serial) =
            (known(it.size_bytes, decimal), entry(&identity.disk_serials, &it.name));
        [it.name.clone(), size, kind, it.model.clone(), it.firmware.clone(), serial, role]
    });
    room.text_table("Disks", ["Name", "Size", "Kind", "Model", "Firmware", "Serial", "Role"], rows)
}

fn modules(inventory: &Inventory, identity: &Identity, room: &mut Room) -> Markup {
    let modules = inventory.memory.as_ref().map_or(&[][..], |memory| &memory.modules);
    let rows = modules.iter().map(|it| {
        let (size, serial) =
            (known(it.size_bytes, binary), entry(&identity.memory_serials, &it.locator));
        [it.locator.clone(), size, it.r#type.clone(), it.part_number.clone(), serial]
    });
    let headings = ["Slot", "Size", "Type", "Part", "Serial"];
    folded(
        &count(modules.len(), "memory module"),
        room.text_table("Memory modules", headings, rows),
    )
}

fn functions(inventory: &Inventory, room: &mut Room) -> Markup {
    let functions = inventory.pci.as_ref().map_or(&[][..], |pci| &pci.devices);
    let rows = functions.iter().map(|it| {
        let ids = joined([&*it.vendor_id, &it.device_id], ":");
        let lanes = known(it.link_width, |lanes| format!("x{lanes}"));
        [
            it.address.clone(),
            ids,
            joined([&*it.vendor_name, &it.device_name], " "),
            it.driver.clone(),
            lanes,
        ]
    });
    let headings = ["Address", "Ids", "Device", "Driver", "Lanes"];
    folded(
        &count(functions.len(), "PCI function"),
        room.text_table("PCI functions", headings, rows),
    )
}

fn known<T>(value: Option<T>, text: impl FnOnce(T) -> String) -> String {
    value.map(text).unwrap_or_default()
}

fn entry(map: &BTreeMap<String, String>, key: &str) -> String {
    map.get(key).cloned().unwrap_or_default()
}
