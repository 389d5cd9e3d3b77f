//! Captures of real machines and CPUs, against what other tools say of them.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use muster_proto::v1::Inventory;
use serde_json::{Value, json};

use crate::machine::Machine;

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// An inventory in the shape of `expected.json`.
fn observed(inventory: &Inventory) -> Value {
    let (cpu, memory) = (inventory.cpu.as_ref().unwrap(), inventory.memory.as_ref().unwrap());
    let known = |id: &String| Some(id.clone()).filter(|id| !id.is_empty());
    let pci = inventory.pci.iter().flat_map(|pci| &pci.devices).map(|device| {
        json!({"address": device.address, "class": known(&device.class_id),
            "vendor": known(&device.vendor_id), "device": known(&device.device_id)})
    });
    let interfaces = inventory.network.iter().flat_map(|network| &network.interfaces);
    let nics = interfaces.filter(|nic| nic.has_device).map(
        |nic| json!({"name": nic.name, "speed_mbps": nic.speed_mbps, "operstate": nic.operstate}),
    );
    let disks = inventory.storage.iter().flat_map(|storage| &storage.disks).map(
        |disk| json!({"name": disk.name, "bytes": disk.size_bytes, "rotational": disk.rotational}),
    );
    json!({
        "facts": {"cpu.sockets": cpu.sockets, "cpu.cores": cpu.cores, "cpu.threads": cpu.threads,
            "numa.nodes": memory.numa_nodes.len(), "memory.bytes": memory.total_bytes},
        "pci": pci.collect::<Value>(), "nics": nics.collect::<Value>(),
        "disks": disks.collect::<Value>(),
    })
}

#[test]
fn machines() {
    let Some(hardware) = muster_testing::shared("hardware") else { return };
    let captures: Vec<_> = fs::read_dir(hardware.join("machines")).unwrap().collect();
    assert!(!captures.is_empty());
    for capture in captures.into_iter().map(|entry| entry.unwrap().path()) {
        let root = tempfile::tempdir().unwrap();
        let mut tar = Command::new("tar");
        tar.arg("-xf").arg(capture.join("root.tar.gz")).arg("-C").arg(root.path());
        assert!(tar.status().unwrap().success());
        let inventory = muster_agent::scan(Some(root.path()), None).unwrap();
        assert_eq!(inventory.probes.as_ref().unwrap().failures, [].into(), "{capture:?}");

        let (found, expected) = (observed(&inventory), read_json(&capture.join("expected.json")));
        for (fact, value) in expected["facts"].as_object().unwrap() {
            assert_eq!(&found["facts"][fact], value, "{capture:?} {fact}");
        }
        for list in ["pci", "nics", "disks"].into_iter().filter(|list| !expected[list].is_null()) {
            assert_eq!(found[list], expected[list], "{capture:?} {list}");
        }
        // The expected GPUs include consoles, which are no GPUs here.
        let Some(displays) = expected["gpus"].as_array() else { continue };
        let real = inventory.pci.iter().flat_map(|pci| &pci.devices).filter(|device| {
            displays.contains(&json!(device.address))
                && ["10de", "1002", "8086"].contains(&&*device.vendor_id)
        });
        let cards = inventory.gpu.iter().flat_map(|gpu| &gpu.devices);
        assert!(cards.map(|card| &card.address).eq(real.map(|card| &card.address)), "{capture:?}");
    }
}

#[test]
fn cpus() {
    let Some(hardware) = muster_testing::shared("hardware") else { return };
    let (machine, expected) = (Machine::small(), read_json(&hardware.join("cpuid/expected.json")));
    for (name, expected) in expected.as_object().unwrap() {
        let dump = hardware.join(format!("cpuid/{name}.txt"));
        let cpu = muster_agent::scan(Some(machine.0.path()), Some(&dump)).unwrap().cpu.unwrap();
        // NFD leaves out the extended model of family 7.
        let model = if name == "zhaoxin-kx6000" { &json!(59) } else { &expected["id"] };
        assert_eq!(
            json!([cpu.vendor, cpu.family, cpu.model, cpu.x86_64_level]),
            json!([expected["vendor_id"], expected["family"], model, expected["x86_64_level"]]),
            "{name}"
        );

        let listed = expected["flags"].as_array().unwrap().iter();
        let mut flags: BTreeSet<_> = listed.map(|flag| flag.as_str().unwrap()).collect();
        let text = fs::read_to_string(dump).unwrap();
        // Where NFD reads the wrong bit, the right one decides.
        for (flag, leaf, register, bit) in [
            ("XSAVE", "0x00000001 0x00", "ecx=0x", 26),
            ("OSXSAVE", "0x00000001 0x00", "ecx=0x", 27),
            ("AMXFP8", "0x0000001e 0x01", "eax=0x", 4),
            ("FXSROPT", "0x80000001 0x00", "edx=0x", 25),
        ] {
            let line = text.split_once(&format!("{leaf}:")).map(|(_, rest)| rest);
            let value = line.map_or("0", |line| &line.split_once(register).unwrap().1[..8]);
            match u32::from_str_radix(value, 16).unwrap() >> bit & 1 {
                1 => flags.insert(flag),
                _ => flags.remove(flag),
            };
        }
        assert_eq!(cpu.flags, Vec::from_iter(flags), "{name}");
    }
}
