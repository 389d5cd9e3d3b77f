//! "Could not look" is never "not there".

use std::fs;

use muster_proto::v1::{Inventory, Probes};

use crate::aggregator::Aggregator;
use crate::machine::{Machine, RELEASE};
use crate::process::{Agent, run};
use crate::uplink::{SPEED, has_speed};

const GPU: &str = "sys/devices/pci0000:00/0000:13:00.0";

fn probes(inventory: &Inventory) -> &Probes {
    inventory.probes.as_ref().unwrap()
}

fn mentions(path: &str) -> impl Fn(&Inventory) -> bool {
    move |inventory| {
        let Probes { failures, notes } = probes(inventory);
        failures.values().chain(notes).any(|text| text.contains(path))
    }
}

fn facts(inventory: Inventory) -> Inventory {
    Inventory { probes: None, ..inventory }
}

type Damage = fn(&Machine, &str);
const GARBLE: Damage = |machine, path| machine.write(path, b"\xff\x00\x1b[2J junk");
const EMPTY: Damage = |machine, path| machine.write(path, "");
const HUGE: Damage = |machine, path| machine.write(path, vec![b'9'; 3 << 20]);
const FIFO: Damage = |machine, path| machine.fifo(path);
const REMOVE: Damage = |machine, path| machine.remove(path);

/// Damages files that labels rest on, first under a running agent and then for a new one.
fn check_that_no_fact_changes(damage: Damage) {
    let (machine, aggregator) = (Machine::small(), Aggregator::start());
    let config = format!("boot/config-{RELEASE}");
    machine.write(&config, "CONFIG_NO_HZ=y\n");
    let agent = Agent::start(&machine, &aggregator.address);
    let healthy = facts(aggregator.inventory());
    for path in [
        "proc/meminfo",
        "proc/cpuinfo",
        "proc/sys/kernel/osrelease",
        "etc/os-release",
        "sys/devices/system/cpu/cpu3/topology/thread_siblings_list",
        "sys/devices/pci0000:00/0000:01:00.0/vendor",
        "sys/devices/pci0000:00/0000:00:17.0/ata1/host0/target0:0:0/0:0:0:0/block/sda/size",
        &config,
    ] {
        let content = fs::read(machine.path(path)).unwrap();
        damage(&machine, path);
        assert_eq!(facts(aggregator.inventory_when(path, mentions(path))), healthy, "{path}");
        machine.write(path, content);
        aggregator.inventory_when("recovery", |inventory| !mentions(path)(inventory));
    }

    drop(agent);
    for path in ["proc/meminfo", "etc/os-release", "sys/devices/pci0000:00/0000:01:00.0/vendor"] {
        damage(&machine, path);
    }
    let _agent = Agent::start(&machine, &aggregator.address);
    let after = aggregator.inventory_when("the notes", mentions("0000:01:00.0/vendor"));
    assert!(mentions("proc/meminfo")(&after) && mentions("etc/os-release")(&after));
    assert!(probes(&after).failures.keys().all(|kind| kind == "memory"));
    assert_eq!(facts(after), healthy);
}

#[test]
fn garbled_files_change_no_fact() {
    check_that_no_fact_changes(GARBLE);
}

#[test]
fn empty_files_change_no_fact() {
    check_that_no_fact_changes(EMPTY);
}

#[test]
fn huge_files_change_no_fact() {
    check_that_no_fact_changes(HUGE);
}

#[test]
fn fifos_change_no_fact() {
    check_that_no_fact_changes(FIFO);
}

#[test]
fn vanished_files_change_no_fact() {
    check_that_no_fact_changes(REMOVE);
}

#[test]
fn a_vanished_directory_fails_its_probe_alone_and_keeps_identity() {
    let (machine, aggregator) = (Machine::small(), Aggregator::start());
    let _agent = Agent::start(&machine, &aggregator.address);
    let before = aggregator.inventory();
    fs::rename(machine.path("sys/class/net"), machine.path("away")).unwrap();
    aggregator
        .inventory_when("the failure", |found| probes(found).failures.contains_key("network"));
    machine.write("proc/sys/kernel/hostname", "renamed\n");
    let is_renamed = |found: &Inventory| found.identity.as_ref().unwrap().hostname == "renamed";
    let after = aggregator.inventory_when("the new host name", is_renamed);
    assert_eq!(after.network, before.network);
    assert_eq!(after.identity.unwrap().mac_addresses["eno1"], "02:00:00:00:00:01");

    fs::rename(machine.path("away"), machine.path("sys/class/net")).unwrap();
    aggregator.inventory_when("recovery", |found| probes(found).failures.is_empty());
}

#[test]
fn a_file_that_stays_unreadable_does_not_freeze_its_section() {
    let (machine, aggregator) = (Machine::small(), Aggregator::start());
    machine.fifo("sys/devices/pci0000:00/0000:01:00.0/net/eno1/mtu");
    let _agent = Agent::start(&machine, &aggregator.address);
    aggregator.inventory_when("the note", mentions("eno1/mtu"));
    machine.write(SPEED, "2500\n");
    aggregator.inventory_when("the new speed", has_speed(2500));
}

#[test]
fn one_unreadable_gpu_of_eight_is_flagged() {
    for damage in [GARBLE, FIFO, REMOVE] {
        for file in ["class", "vendor", "device"] {
            let machine = Machine::small().with_gpus();
            damage(&machine, &format!("{GPU}/{file}"));
            let cards = machine.scan().gpu.unwrap().devices;
            let flagged: Vec<_> = cards.iter().filter(|card| !card.error.is_empty()).collect();
            assert_eq!((cards.len(), flagged.len()), (8, 1), "{file}");
            assert!(flagged[0].error.contains(&format!("0000:13:00.0/{file}")));
        }
    }
}

#[test]
fn a_gpu_keeps_its_name_while_its_driver_is_away() {
    let (machine, aggregator) = (Machine::small().with_gpus(), Aggregator::start());
    let start = || {
        Agent::spawn(
            run(&machine, &aggregator.address).arg("--state-dir").arg(machine.path("state")),
        )
    };
    let agent = start();
    aggregator.inventory();
    drop(agent);
    machine.remove("proc/driver");
    machine.remove(&format!("{GPU}/driver"));
    let _agent = start();
    let card = |inventory: &Inventory| inventory.gpu.as_ref().unwrap().devices[3].clone();
    let after = aggregator.inventory_when("no driver", |found| card(found).driver.is_empty());
    assert_eq!(card(&after).product, "NVIDIA H100 80GB HBM3");
    assert_eq!(after.identity.unwrap().gpu_uuids["0000:13:00.0"], "GPU-3");
}

#[test]
fn links_lead_neither_in_circles_nor_to_the_live_machine() {
    let machine = Machine::small();
    let healthy = machine.scan();
    machine.link("sys/class/net/self", "sys/class/net/self");
    machine.link("sys/block/a", "sys/block/b");
    machine.link("sys/block/b", "sys/block/a");
    machine.link("sys/bus/pci/devices/0000:ff:00.0", "nowhere");
    assert_eq!(machine.scan(), healthy);

    machine.link("proc/sys/kernel/osrelease", "../../../../../../../../proc/version");
    machine.link("proc/meminfo", "proc/meminfo");
    let inventory = machine.scan();
    assert!(probes(&inventory).notes.iter().any(|note| note.contains("osrelease: No such file")));
    assert!(probes(&inventory).failures["memory"].contains("symbolic links"));
    assert_eq!(inventory.memory, None);
}
