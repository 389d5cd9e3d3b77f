use muster_proto::v1::{Identity, NetworkInterface};

use crate::server::*;

#[track_caller]
fn check(change: impl FnOnce(&mut Server), expected: &[&str]) {
    let (old, new) = (Server::default().encoded(), Server::with(change).encoded());
    let events = muster_hardware::events(&old.machine(), &new.machine());
    assert_eq!(events.iter().map(|event| &event.description).collect::<Vec<_>>(), expected);
}

#[test]
fn links() {
    check(|s| s.set_link(0, Some(2500)), &["eth0 1000 -> 2500 Mb/s"]);
    check(|s| s.set_link(0, None), &["eth0 down from 1000 Mb/s"]);
    check(
        |s| s.functions()[4].link_width = Some(1),
        &["PCI device 0000:05:00.0 (HBA) PCIe link x8 -> x1"],
    );
    let bond = NetworkInterface { name: "bond0".into(), kind: "bond".into(), ..Default::default() };
    check(
        |s| {
            s.ports()[0].master = "bond0".into();
            s.ports().push(bond);
        },
        &["eth0 master none -> bond0", "bond0 (bond) added"],
    );
}

#[test]
fn firmware_and_software() {
    check(|s| s.set_bios("2.19"), &["BIOS 2.14 -> 2.19"]);
    check(|s| s.0.kernel.as_mut().unwrap().release = "6.8".into(), &["kernel 6.1 -> 6.8"]);
    check(
        |s| {
            s.cpu().microcode = "0x2".into();
            s.cpu().flags = ["AVX", "IBPB", "SSE4"].map(String::from).into();
        },
        &["microcode 0x1 -> 0x2", "CPU flags lost: AVX2", "CPU flags gained: IBPB"],
    );
    check(
        |s| s.gpus()[0].driver = "vfio-pci".into(),
        &["GPU 0000:0a:00.0 driver nvidia -> vfio-pci"],
    );
}

#[test]
fn a_part_is_replaced_when_only_its_serial_differs() {
    check(|s| s.set_serial("sda", "S6Y"), &["disk S4X replaced by S6Y (sda, Small, 1 TB)"]);
    check(
        |s| drop(s.identity().memory_serials.insert("A1".into(), "d9".into())),
        &["memory module A1 (DDR5, 64 GiB, d1) replaced by A1 (DDR5, 64 GiB, d9)"],
    );
}

#[test]
fn devices_keep_their_identity_under_new_names() {
    check(
        |s| {
            (s.disks()[2].name, s.disks()[3].name) = ("sdb".into(), "sda".into());
            s.set_serial("sda", "S5B");
            s.set_serial("sdb", "S4X");
            s.ports()[0].name = "eno1".into();
            s.identity().mac_addresses.insert("eno1".into(), "m0".into());
        },
        &["eth0 renamed eno1", "disk S4X renamed sda -> sdb", "disk S5B renamed sdb -> sda"],
    );
}

#[test]
fn serials_that_become_unreadable_are_no_news() {
    check(|s| *s.identity() = Identity::default(), &[]);
}

#[test]
fn a_failed_probe_is_told() {
    check(
        |s| drop(s.0.probes.get_or_insert_default().failures.insert("gpu".into(), "hung".into())),
        &["gpu probe failed: hung"],
    );
}

#[test]
fn a_nodes_text_is_made_safe_and_its_events_are_bounded() {
    check(|s| s.set_bios("\u{1b}[2J\0"), &["BIOS 2.14 -> \\u{1b}[2J\\u{0}"]);
    let many = Server::with(|s| (0..1000).for_each(|n| s.add_disk(&format!("d{n}"), "fc", TB)));
    let events =
        muster_hardware::events(&Server::default().encoded().machine(), &many.encoded().machine());
    assert_eq!((events.len(), &*events[40].description), (41, "and 960 more changes"));
}

#[test]
fn memory_that_the_kernel_sets_aside_is_no_news() {
    check(|s| s.memory().total_bytes = Some(251 * GIB - 4096), &[]);
    check(|s| s.memory().total_bytes = Some(251 * GIB - (90 << 20)), &[]);
    check(|s| s.memory().total_bytes = Some(250 * GIB), &["memory 251 GiB -> 250 GiB"]);
}

#[test]
fn what_has_no_words_of_its_own_is_told_by_its_field() {
    let [old, new] = [1, 2].map(|it| Server::with(|s| s.cpu().avx10_version = Some(it)).encoded());
    let events = muster_hardware::events(&old.machine(), &new.machine());
    assert_eq!(events[0].description, "CPU avx10 version 1 -> 2");
    let function = NetworkInterface { name: "v0".into(), kind: "vf".into(), ..Default::default() };
    check(|s| s.ports().push(function), &["network gained: v0"]);
}

#[test]
fn what_a_newer_agent_is_the_first_to_read_is_no_change() {
    let read_more = |s: &mut Server| {
        s.cpu().variant = Some(3);
        s.gpus()[0].vbios = "96.00.74.00.0D".into();
        s.ports()[1].firmware = "2.11.500".into();
        let storage = s.0.storage.as_mut().unwrap();
        storage.var_lib_bytes = Some(GIB);
        storage.disks[0].numa_node = Some(0);
        storage.disks[0].controllers = vec!["0000:05:00.0".into()];
    };
    check(read_more, &[]);
}
