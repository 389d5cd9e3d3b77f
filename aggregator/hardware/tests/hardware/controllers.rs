//! What a controller's state says of the ports and disks that have vanished from behind it.

use muster_hardware::Baseline;
use muster_proto::v1::{Inventory, PciDevice};

use crate::server::*;

const BIG_DISK: &str = "disk: disk S5B (sdb, Big, 8 TB) is missing";

fn unload_drivers(s: &mut Server) {
    (0..s.functions().len()).for_each(|function| s.bind(function, ""));
    s.ports().clear();
    s.disks().clear();
}

fn awaited(node: &Watched) -> Vec<String> {
    let mut inventory = Inventory::default();
    node.baseline.add_awaited(&mut inventory);
    let ports = inventory.network.unwrap_or_default().interfaces.into_iter().map(|it| it.name);
    ports.chain(inventory.storage.unwrap_or_default().disks.into_iter().map(|it| it.name)).collect()
}

#[test]
fn controllers_that_await_their_drivers_have_lost_nothing_for_some_minutes() {
    for server in [Server::default(), Server::placed()] {
        let mut node = Watched::new(server.clone());
        assert_eq!(node.at_once(unload_drivers), NONE);
        assert_eq!(node.later(Baseline::WAIT_SECONDS - 1), NONE);
        // The drivers bind before they have found anything.
        assert_eq!(node.at_once(|s| s.0.pci = server.0.pci.clone()), NONE);
        assert_eq!(awaited(&node), ["eth0", "eth1", "nvme0n1", "nvme1n1", "sda", "sdb"]);
        assert_eq!(node.after(|s| *s = server.clone()), NONE);
        assert!(node.baseline.is_empty(), "{:?}", node.baseline);

        assert_eq!(node.after(unload_drivers).len(), 6, "the drivers never came");
        assert_eq!(awaited(&node), NONE);
    }
}

#[test]
fn a_card_that_is_gone_is_missed_at_once_while_others_await_their_drivers() {
    let losses = Watched::new(Server::placed()).at_once(|s| {
        unload_drivers(s);
        s.functions().remove(3);
    });
    assert_eq!(losses, ["disk: disk N1 (nvme1n1, PM9, 2 TB) is missing"]);
}

#[test]
fn a_disk_has_seconds_while_the_machine_runs_and_minutes_when_it_boots() {
    let mut node = Watched::new(Server::placed());
    node.at_once(|s| s.disks().truncate(3));
    assert_eq!(node.later(Baseline::DOUBT_SECONDS), [BIG_DISK]);

    let mut node = Watched::new(Server::placed());
    node.at_once(|s| {
        s.disks().truncate(3);
        s.identity().boot_id = "second".into();
    });
    assert_eq!(node.later(Baseline::WAIT_SECONDS - 1), NONE);
    assert_eq!(node.later(1), [BIG_DISK]);
}

#[test]
fn late_drivers_in_other_slots_are_no_loss() {
    let mut node = Watched::new(Server::placed());
    let losses = node.at_once(|s| {
        unload_drivers(s);
        s.functions().iter_mut().for_each(|function| function.address.replace_range(5..6, "8"));
    });
    assert_eq!((losses, node.later(60)), (vec![], vec![]));
    assert_eq!(node.at_once(|s| s.bind(0, "ice")), NONE);
}

#[test]
fn a_controller_that_comes_back_from_a_guest_has_time_to_find_its_disk() {
    let mut node = Watched::new(Server::placed());
    // For a moment, an older agent sees a disk of no size.
    node.at_once(|s| s.disks()[0].size_bytes = Some(0));
    assert_eq!(node.after(|s| s.bind(2, "vfio-pci")), NONE);
    assert_eq!(node.after(|s| drop(s.disks().remove(0))), NONE);
    node.at_once(|s| s.bind(2, "nvme"));
    assert_eq!(node.later(60), NONE);
    assert_eq!(node.after(|s| *s = Server::placed()), NONE);
}

#[test]
fn a_disk_in_a_guest_is_not_replaced_by_a_small_one_that_is_plugged_in() {
    let mut node = Watched::new(Server::placed());
    node.after(|s| {
        s.bind(2, "vfio-pci");
        s.disks().remove(0);
    });
    assert_eq!(node.after(|s| s.add_disk("sdc", "sas", TB / 2)), NONE);
}

#[test]
fn one_of_two_equal_namespaces_is_missed() {
    for mut server in [Server::default(), Server::placed()] {
        let mut second = server.disks()[0].clone();
        second.name = "nvme0n2".into();
        server.disks().push(second);
        server.set_serial("nvme0n2", "N0");
        let losses = Watched::new(server).after(|s| drop(s.disks().pop()));
        assert_eq!(losses, ["disk: disk N0 (nvme0n2, PM9, 2 TB) is missing"]);
    }
}

#[test]
fn a_path_that_is_handed_over_excuses_no_other_disk() {
    let mut server = Server::placed();
    let second = PciDevice { address: "0000:06:00.0".into(), ..server.functions()[2].clone() };
    server.disks()[0].controllers.push(second.address.clone());
    server.functions().push(second);
    let mut node = Watched::new(server);
    let hand_over = |s: &mut Server| {
        s.bind(5, "vfio-pci");
        s.disks()[0].controllers.pop();
    };
    assert_eq!(node.after(hand_over), NONE);
    let losses = node.after(|s| drop(s.disks().remove(1)));
    assert_eq!(losses, ["disk: disk N1 (nvme1n1, PM9, 2 TB) is missing"]);
}

#[test]
fn a_port_in_a_pods_namespace_is_missed_only_when_its_card_goes() {
    let mut node = Watched::default();
    assert_eq!(node.after(|s| s.ports().truncate(1)), NONE);
    let losses = node.at_once(|s| drop(s.functions().remove(1)));
    assert_eq!(losses, ["nic: NIC eth1 (ice, 0000:02:00.0, m1) is missing"]);
}

#[test]
fn a_pulled_card_is_missed_though_its_twin_takes_its_address() {
    let mut node = Watched::default();
    let renumber = |s: &mut Server| {
        s.pull_port(0);
        s.functions()[0].address = "0000:01:00.0".into();
        s.ports()[0].pci_address = "0000:01:00.0".into();
    };
    let lost = ["nic: NIC eth0 (ice, 0000:01:00.0, m0) is missing"];
    assert_eq!(node.after(renumber), lost);
    assert_eq!(node.after(|s| s.ports()[0].mtu = Some(9000)), lost);
}

#[test]
fn what_a_cloud_or_hypervisor_attaches_may_be_detached() {
    for (maker, name, transport, vendor, model, is_loss) in [
        ("Amazon EC2", "nvme2n1", "nvme", "", "Amazon Elastic Block Store", false),
        ("Amazon EC2", "nvme2n1", "nvme", "", "Amazon EC2 NVMe Instance Storage", true),
        ("Google", "sdc", "virtio", "Google", "PersistentDisk", false),
        ("Microsoft Corporation", "sdc", "scsi", "Msft", "Virtual Disk", false),
        ("VMware, Inc.", "sdc", "sas", "VMware", "Virtual disk", false),
        ("Xen", "xvdf", "xen", "", "", false),
        ("QEMU", "vdb", "virtio", "", "", false),
        ("OpenStack Foundation", "sdc", "virtio", "QEMU", "QEMU HARDDISK", false),
        ("QEMU", "sdc", "virtio", "QEMU", "QEMU HARDDISK", true),
        ("Dell Inc.", "sdc", "scsi", "DELL", "Virtual Disk", true),
    ] {
        let mut node = Watched::new(Server::with(|s| {
            s.system().dmi.insert("sys_vendor".into(), maker.into());
            s.add_disk(name, transport, TB);
            (s.disks()[4].vendor, s.disks()[4].model) = (vendor.into(), model.into());
        }));
        let losses = node.after(|s| s.disks().truncate(4));
        assert_eq!(losses.len(), usize::from(is_loss), "{maker} {model}");
    }
}

#[test]
fn memory_that_a_balloon_takes_is_no_loss() {
    let mut node = Watched::new(Server::with(|s| {
        let (vendor_id, device_id) = ("1af4".into(), "1045".into());
        s.functions().push(PciDevice { vendor_id, device_id, ..PciDevice::default() });
    }));
    assert_eq!(node.after(|s| s.memory().total_bytes = Some(100 * GIB)), NONE);
}

#[test]
fn nvdimms_are_awaited_after_a_boot_until_all_are_back_or_time_is_up() {
    let set = |s: &mut Server, count: usize, boot: &str| {
        s.0.memory.as_mut().unwrap().nvdimm_devices = vec![Default::default(); count];
        s.identity().boot_id = boot.into();
    };
    let held = |node: &Watched| {
        let mut inventory = Inventory::default();
        node.baseline.add_awaited(&mut inventory);
        inventory.memory.unwrap_or_default().nvdimm_devices.len()
    };
    let mut node = Watched::new(Server::placed());
    for (count, boot, awaited) in [(3, "a", 0), (0, "b", 3), (2, "b", 3), (3, "b", 0), (0, "c", 3)]
    {
        assert_eq!(node.at_once(|s| set(s, count, boot)), NONE);
        assert_eq!(held(&node), awaited);
    }
    assert_eq!(node.later(Baseline::WAIT_SECONDS), NONE);
    assert!(node.baseline.is_empty());
}

#[test]
fn like_cards_that_swapped_slots_may_show_their_ports_one_at_a_time() {
    let mut swapped = Server::placed();
    let ports = swapped.ports();
    let first = ports[0].pci_address.clone();
    ports[0].pci_address = std::mem::replace(&mut ports[1].pci_address, first);

    let mut node = Watched::new(Server::placed());
    assert_eq!(node.at_once(unload_drivers), NONE);
    assert_eq!(node.at_once(|s| s.ports().push(swapped.ports()[0].clone())), NONE);
    assert_eq!(node.after(|s| *s = swapped.clone()), NONE);
}

#[test]
fn of_like_drives_that_changed_slots_the_one_that_does_not_return_is_lost() {
    let mut after = Server::placed();
    after.functions().remove(3);
    let pulled = after.disks().remove(0);
    after.disks()[0].controllers = pulled.controllers;
    after.identity().disk_serials.remove(&pulled.name);
    after.identity().boot_id = "second".into();

    let mut node = Watched::new(Server::placed());
    let booting = |s: &mut Server| {
        *s = after.clone();
        unload_drivers(s);
        s.identity().disk_serials.clear();
    };
    assert_eq!(node.at_once(booting), NONE);
    let losses = node.at_once(|s| *s = after.clone());
    assert_eq!(losses, ["disk: disk N0 (nvme0n1, PM9, 2 TB) is missing"]);
}

#[test]
fn a_lost_port_is_not_repaired_by_another_card_that_is_handed_over_at_its_address() {
    let mut node = Watched::new(Server::placed());
    let address = Server::placed().ports()[0].pci_address.clone();
    let losses = node.after(|s| {
        s.functions().retain(|function| function.address != address);
        s.ports().retain(|port| port.pci_address != address);
    });
    assert!(!losses.is_empty());
    for class in ["0108", "0200"] {
        for driver in ["other", "vfio-pci"] {
            let (address, class_id, driver) = (address.clone(), class.into(), driver.into());
            let newcomer = PciDevice { address, class_id, driver, ..PciDevice::default() };
            let replace = |s: &mut Server| {
                s.functions().retain(|function| function.address != newcomer.address);
                s.functions().push(newcomer.clone());
            };
            assert_eq!(node.after(replace), losses);
        }
    }
}
