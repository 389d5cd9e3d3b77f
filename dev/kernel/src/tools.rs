//! Compares an inventory with what lspci, lsblk, ethtool and lscpu print in the guest.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use anyhow::{Result, ensure};
use muster_proto::v1::Inventory;
use serde_json::Value;

use crate::qemu::Qemu;

/// Both sides in the same words, such as "disk sda size" and "8589934592".
#[derive(Default)]
struct Facts(BTreeMap<String, String>);

impl Facts {
    /// An empty value means unknown, and is left out.
    fn add(&mut self, subject: &str, fact: &str, value: impl Display) {
        let value = value.to_string().trim().to_owned();
        if !value.is_empty() {
            self.0.insert(format!("{subject} {fact}"), value);
        }
    }

    fn add_known(&mut self, subject: &str, fact: &str, value: Option<impl Display>) {
        value.into_iter().for_each(|value| self.add(subject, fact, value));
    }
}

pub fn compare(inventory: &Inventory, guest: &mut Qemu) -> Result<()> {
    let (mut printed, mut reported) = (Facts::default(), Facts::default());
    for compare in [lspci, lsblk, ethtool, lscpu] {
        compare(guest, &mut printed, inventory, &mut reported)?;
    }
    let facts: BTreeSet<_> = printed.0.keys().chain(reported.0.keys()).collect();
    let differences = facts.into_iter().filter_map(|fact| {
        let (tool, agent) = (printed.0.get(fact), reported.0.get(fact));
        (tool != agent).then(|| format!("\n  {fact}: the tool says {tool:?}, the agent {agent:?}"))
    });
    let differences: String = differences.collect();
    ensure!(differences.is_empty(), "the inventory is wrong:{differences}");
    Ok(())
}

/// The value in the first line of the form `key: value`, or nothing.
fn field<'a>(text: &'a str, key: &str) -> &'a str {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(name, _)| name.trim() == key).map_or("", |(_, value)| value.trim())
}

fn lspci(
    guest: &mut Qemu,
    printed: &mut Facts,
    inventory: &Inventory,
    reported: &mut Facts,
) -> Result<()> {
    for record in guest.run("/tools/lspci -D -vmm -n -k 2>/dev/null")?.split("\n\n") {
        for fact in ["Class", "Vendor", "Device", "Driver", "NUMANode"] {
            printed.add(field(record, "Slot"), fact, field(record, fact));
        }
    }
    for device in inventory.pci.iter().flat_map(|pci| &pci.devices) {
        reported.add(&device.address, "Class", &device.class_id);
        reported.add(&device.address, "Vendor", &device.vendor_id);
        reported.add(&device.address, "Device", &device.device_id);
        reported.add(&device.address, "Driver", &device.driver);
        reported.add_known(&device.address, "NUMANode", device.numa_node);
    }
    Ok(())
}

fn lsblk(
    guest: &mut Qemu,
    printed: &mut Facts,
    inventory: &Inventory,
    reported: &mut Facts,
) -> Result<()> {
    let listing =
        guest.run("/tools/lsblk --json --bytes --nodeps -o NAME,SIZE,ROTA,RM,MODEL,SERIAL")?;
    let listing: Value = serde_json::from_str(if listing.is_empty() { "{}" } else { &listing })?;
    for disk in listing["blockdevices"].as_array().into_iter().flatten() {
        let name = disk["name"].as_str().unwrap_or_default();
        ["size", "rota", "rm"].iter().for_each(|fact| printed.add(name, fact, &disk[fact]));
        printed.add_known(name, "model", disk["model"].as_str());
        printed.add_known(
            name,
            "serial",
            disk["serial"].as_str().filter(|_| name.starts_with("nvme")),
        );
    }
    let identity = inventory.identity.clone().unwrap_or_default();
    for disk in inventory.storage.iter().flat_map(|it| it.disks.iter().chain(&it.other_devices)) {
        reported.add_known(&disk.name, "size", disk.size_bytes);
        reported.add_known(&disk.name, "rota", disk.rotational);
        reported.add(&disk.name, "rm", disk.removable);
        // Without udev, lsblk knows only SCSI's 16 characters of a SATA disk's model.
        let length = if disk.transport == "sata" { 16 } else { usize::MAX };
        reported.add(&disk.name, "model", disk.model.chars().take(length).collect::<String>());
        let serial = identity.disk_serials.get(&disk.name).filter(|_| disk.transport == "nvme");
        reported.add_known(&disk.name, "serial", serial);
    }
    Ok(())
}

fn ethtool(
    guest: &mut Qemu,
    printed: &mut Facts,
    inventory: &Inventory,
    reported: &mut Facts,
) -> Result<()> {
    let script = "for port in /sys/class/net/*/device; do port=${port%/*}; port=${port##*/};
        echo \"=== Port: $port\"; for flag in '' -i -P; do /tools/ethtool $flag $port 2>/dev/null; done; done";
    for record in guest.run(script)?.split("===").skip(1) {
        let port = field(record, "Port");
        for fact in ["driver", "bus-info", "Permanent address", "Link detected"] {
            printed.add(port, fact, field(record, fact));
        }
        if field(record, "Link detected") == "yes" {
            printed.add_known(port, "speed", field(record, "Speed").strip_suffix("Mb/s"));
        }
        let supported = record.split("Supported pause").next().unwrap_or_default();
        let speeds = supported
            .split_whitespace()
            .filter_map(|it| it.split_once("base")?.0.parse::<u32>().ok());
        printed.add_known(port, "top speed", speeds.max());
    }
    let identity = inventory.identity.clone().unwrap_or_default();
    let interfaces = inventory.network.iter().flat_map(|network| &network.interfaces);
    for port in interfaces.filter(|port| port.has_device) {
        let is_up = port.operstate == "up";
        reported.add(&port.name, "driver", &port.driver);
        reported.add(&port.name, "bus-info", &port.pci_address);
        reported.add_known(&port.name, "Permanent address", identity.mac_addresses.get(&port.name));
        reported.add(&port.name, "Link detected", if is_up { "yes" } else { "no" });
        reported.add_known(&port.name, "speed", port.speed_mbps.filter(|_| is_up));
        reported.add_known(&port.name, "top speed", port.max_speed_mbps);
    }
    Ok(())
}

fn lscpu(
    guest: &mut Qemu,
    printed: &mut Facts,
    inventory: &Inventory,
    reported: &mut Facts,
) -> Result<()> {
    let summary = guest.run("/tools/lscpu")?;
    let (cpu, memory) = (inventory.cpu.clone(), inventory.memory.clone());
    let (cpu, nodes) = (cpu.unwrap_or_default(), memory.unwrap_or_default().numa_nodes);
    let share = |all: Option<u32>, among: Option<u32>| all?.checked_div(among?);
    for (fact, value) in [
        ("CPU(s)", cpu.threads),
        ("Socket(s)", cpu.sockets),
        ("Core(s) per socket", share(cpu.cores, cpu.sockets)),
        ("Thread(s) per core", share(cpu.threads, cpu.cores)),
        ("CPU family", cpu.family),
        ("Model", cpu.model),
        ("Stepping", cpu.stepping),
        ("NUMA node(s)", Some(nodes.len() as u32)),
    ] {
        printed.add("cpu", fact, field(&summary, fact));
        reported.add_known("cpu", fact, value);
    }
    printed.add("cpu", "name", field(&summary, "Model name"));
    reported.add("cpu", "name", &cpu.model_name);
    for node in nodes {
        let fact = format!("NUMA node{} CPU(s)", node.id);
        printed.add("cpu", &fact, field(&summary, &fact).replace(',', "-"));
        reported.add("cpu", &fact, node.cpus);
    }
    for cache in guest.run("/tools/lscpu --bytes --caches=LEVEL,TYPE,ALL-SIZE")?.lines().skip(1) {
        if let [level, kind, bytes] = cache.split_whitespace().collect::<Vec<_>>()[..] {
            printed.add(&format!("L{level}"), kind, bytes);
        }
    }
    for cache in cpu.caches {
        reported.add(&format!("L{}", cache.level), &cache.r#type, cache.total_bytes);
    }
    Ok(())
}
