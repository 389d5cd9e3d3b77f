//! A new run of the agent that cannot read what an earlier one could.

use muster_proto::v1::Inventory;
use tonic::Status;

use crate::aggregator::Aggregator;
use crate::machine::Machine;
use crate::process::Agent;
use crate::uplink::{SPEED, has_speed};

const CARD: &str = "sys/devices/pci0000:00/0000:01:00.0";
const PORT: &str = "sys/devices/pci0000:00/0000:01:00.0/net/eno1";
const DISK: &str = "sys/devices/pci0000:00/0000:00:17.0/ata1/host0/target0:0:0/0:0:0:0/block/sda";
const POOLS: &str = "sys/kernel/mm/hugepages";
const FEATURES: &str = "etc/muster/features.d";

fn facts(inventory: &Inventory) -> Inventory {
    Inventory { probes: None, ..inventory.clone() }
}

/// A machine with two of most things.
fn machine() -> Machine {
    let machine = Machine::small();
    machine.files(CARD, "sriov_totalvfs=8|sriov_numvfs=0");
    let second = machine.pci("0000:02:00.0", "0200 8086 1521", "igb");
    machine.interface(&second, "eno2", "speed=1000|address=02:00:00:00:00:02");
    machine.files(POOLS, "hugepages-2048kB/nr_hugepages=4|hugepages-1048576kB/nr_hugepages=2");
    machine.files(FEATURES, "rack=rack=r1|team=team=blue");
    machine.write("sys/fs/selinux/enforce", "1");
    machine.write("proc/swaps", "Filename\n/swap file 1 0 -2\n");
    machine
}

/// Something new, and something gone, in every section that has a damaged file below.
fn change_everything_else(machine: &Machine) {
    machine.remove("sys/devices/pci0000:00/0000:02:00.0/net/eno2/speed");
    machine.remove("sys/devices/pci0000:00/0000:02:00.0/driver");
    machine.pci("0000:05:00.0", "0200 15b3 1017", "");
    let disk = "sys/devices/pci0000:00/0000:00:17.0/ata2/host1/target1:0:0/1:0:0:0";
    machine.disk(disk, "sdb", "size=4000|queue/rotational=0");
    machine.files(POOLS, "hugepages-1048576kB/nr_hugepages=0");
    machine.files("sys/devices/virtual/dmi/id", "bios_version=2");
    machine.files("sys/devices/virtual/misc/kvm", "dev=10:232");
    machine.remove(&format!("{FEATURES}/team"));
    machine.write("proc/cpuinfo", crate::machine::CPUINFO.replace("0x2b000590", "0x2b000600"));
}

/// An aggregator that has heard from a healthy machine, whose agent has then stopped.
fn known(machine: &Machine) -> Aggregator {
    let aggregator = Aggregator::start();
    let _agent = Agent::start(machine, &aggregator.address);
    aggregator.inventory();
    aggregator
}

fn start_and_wait_for_note(machine: &Machine, aggregator: &Aggregator, path: &str) -> Agent {
    let agent = Agent::start(machine, &aggregator.address);
    let file = path.rsplit('/').next().unwrap();
    aggregator.inventory_when(path, |found| {
        found.probes.as_ref().unwrap().notes.iter().any(|note| note.contains(file))
    });
    agent
}

#[test]
fn one_unreadable_file_keeps_its_value_and_hides_no_other_change() {
    for path in [
        format!("{PORT}/mtu"),
        format!("{PORT}/speed"),
        format!("{PORT}/operstate"),
        format!("{CARD}/vendor"),
        format!("{CARD}/sriov_totalvfs"),
        format!("{DISK}/size"),
        format!("{DISK}/queue/rotational"),
        format!("{POOLS}/hugepages-2048kB/nr_hugepages"),
        format!("{FEATURES}/rack"),
        "proc/swaps".into(),
        "etc/os-release".into(),
        "sys/fs/selinux/enforce".into(),
        "sys/devices/virtual/dmi/id/sys_vendor".into(),
        "sys/devices/system/cpu/cpu3/topology/thread_siblings_list".into(),
    ] {
        let (damaged, twin) = (machine(), machine());
        let aggregator = known(&damaged);
        damaged.write(&path, b"\xff\0".repeat(2000));
        let _agent = start_and_wait_for_note(&damaged, &aggregator, &path);
        assert_eq!(facts(&aggregator.inventory()), facts(&twin.scan()), "{path}");

        change_everything_else(&damaged);
        change_everything_else(&twin);
        let expected = facts(&twin.scan());
        let after = aggregator.inventory_when(&path, |found| facts(found) == expected);
        assert_eq!(after.probes.unwrap().failures.len(), 0, "{path}");
    }
}

#[test]
fn the_same_device_can_lose_its_link_or_go_and_a_mended_file_is_read() {
    let machine = machine();
    let aggregator = known(&machine);
    machine.fifo(&format!("{PORT}/mtu"));
    machine.fifo(&format!("{DISK}/size"));
    machine.remove(SPEED);
    machine.files(PORT, "operstate=down");
    let _agent = start_and_wait_for_note(&machine, &aggregator, "mtu");
    let port = |found: &Inventory| found.network.as_ref().unwrap().interfaces[0].clone();
    let down = port(&aggregator.inventory());
    assert_eq!((&*down.operstate, down.speed_mbps, down.mtu), ("down", None, Some(1500)));

    machine.files(PORT, "mtu=9000");
    aggregator.inventory_when("the new MTU", |found| port(found).mtu == Some(9000));
    machine.remove("sys/block/sda");
    aggregator.inventory_when("no disk", |found| found.storage.as_ref().unwrap().disks.is_empty());
}

#[test]
fn another_card_in_the_slot_inherits_nothing() {
    let machine = machine();
    let aggregator = known(&machine);
    machine.files(CARD, "vendor=0x15b3");
    machine.fifo(&format!("{CARD}/device"));
    let _agent = start_and_wait_for_note(&machine, &aggregator, "0/device");
    let devices = aggregator.inventory().pci.unwrap().devices;
    let card = devices.iter().find(|device| device.address == "0000:01:00.0").unwrap();
    assert_eq!((&*card.vendor_id, &*card.device_id), ("15b3", ""));
}

#[test]
fn while_the_last_value_cannot_be_fetched_only_that_section_waits() {
    let machine = machine();
    let aggregator = known(&machine);
    let before = aggregator.inventory();
    aggregator.state().fetch_error = Some(Status::unavailable("no database"));
    machine.fifo(&format!("{PORT}/mtu"));
    machine.write(SPEED, "2500\n");
    machine.write("proc/sys/kernel/osrelease", "6.9.0\n");
    let _agent = start_and_wait_for_note(&machine, &aggregator, "mtu");
    let held = aggregator.inventory();
    assert_eq!((held.network, &*held.kernel.unwrap().release), (before.network, "6.9.0"));
    assert!(held.probes.unwrap().failures["network"].contains("no database"));

    aggregator.state().fetch_error = None;
    let after = aggregator.inventory_when("the new speed", has_speed(2500));
    assert_eq!(after.network.unwrap().interfaces[0].mtu, Some(1500));
}
