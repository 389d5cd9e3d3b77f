use muster_proto::v1::{Identity, NetworkInterface, PciDevice};

use crate::server::*;

type Step = fn(&mut Server);

fn add_port(server: &mut Server, kind: &str, physical: bool, driver: &str) {
    let (name, kind, driver) = (format!("{kind}-{driver}"), kind.into(), driver.into());
    let port = NetworkInterface { name, kind, physical, driver, ..server.ports()[1].clone() };
    server.ports().push(port);
}

#[test]
fn what_may_come_and_go_is_never_a_loss() {
    let changes: &[(&str, Step)] = &[
        ("a cable is unplugged", |s| s.set_link(1, None)),
        ("a port that is down shows a speed", |s| {
            s.set_link(1, Some(10));
            s.ports()[1].operstate = "down".into();
        }),
        ("virtual functions", |s| {
            add_port(s, "vf", false, "iavf");
            let (address, physical_function) = ("0000:01:01.0".into(), "0000:01:00.0".into());
            let function = PciDevice { address, physical_function, ..s.functions()[0].clone() };
            s.functions().push(function);
        }),
        ("a bond", |s| add_port(s, "bond", false, "")),
        ("Wi-Fi", |s| add_port(s, "wireless", true, "iwlwifi")),
        ("a BMC's USB link", |s| add_port(s, "ethernet", true, "cdc_ether")),
        ("a USB disk", |s| s.add_disk("sdx", "usb", TB)),
        ("a SAN volume", |s| ["fc", "iscsi", "nvme-tcp"].iter().for_each(|t| s.add_disk(t, t, TB))),
        ("a Ceph volume", |s| s.add_disk("rbd0", "", TB)),
        ("removable media", |s| {
            s.add_disk("sdx", "sata", TB);
            s.disks()[4].removable = true;
        }),
        ("a kernel takes a hot-swap bay for removable", |s| s.disks()[2].removable = true),
        ("a disk turns out to be a SAN volume", |s| s.disks()[3].transport = "iscsi".into()),
        ("a port turns out to be Wi-Fi", |s| s.ports()[0].kind = "wireless".into()),
        ("a second path", |s| {
            let mut path = s.disks()[3].clone();
            path.name = "sdc".into();
            s.disks().push(path);
            s.set_serial("sdc", "S5B");
        }),
        ("a crash kernel", |s| s.memory().total_bytes = Some(250 * GIB)),
        ("SMT is off", |s| s.cpu().threads = Some(32)),
        ("ECC is on", |s| s.gpus()[0].memory_bytes = Some(70 * GIB)),
        ("a GPU goes to a guest", |s| {
            (s.gpus()[0].driver, s.gpus()[0].memory_bytes) = ("vfio-pci".into(), None);
            s.identity().gpu_uuids.clear();
        }),
        ("the agent is not root", |s| {
            *s.identity() = Identity::default();
            s.memory().modules.clear();
        }),
        ("numbers are unknown", |s| {
            (s.cpu().cores, s.cpu().threads, s.memory().total_bytes) = (None, None, None);
            (s.disks()[0].size_bytes, s.functions()[0].link_width) = (None, None);
        }),
        ("a device sleeps", |s| s.functions()[0].link_width = Some(0)),
        ("larger modules in fewer slots", |s| {
            s.memory().modules.truncate(2);
            s.memory().modules.iter_mut().for_each(|module| module.size_bytes = Some(128 * GIB));
        }),
        ("another driver", |s| s.ports()[0].driver = "ice-vendor".into()),
        ("a newer card with fewer lanes", |s| {
            (s.functions()[4].device_id, s.functions()[4].link_width) = ("0009".into(), Some(4));
        }),
    ];
    for (what, change) in changes {
        let (plain, changed) = (Server::default(), Server::with(change));
        for (first, second) in [(&plain, &changed), (&changed, &plain)] {
            let mut node = Watched::new(first.clone());
            for next in [second, first, second] {
                assert_eq!(node.after(|s| *s = next.clone()), NONE, "{what}");
            }
        }
    }
}

#[test]
fn handing_a_device_over_and_back_is_no_loss_in_either_order_of_sections() {
    let cases: [(usize, Step); 3] = [
        (1, |s| drop(s.ports().remove(1))),
        (3, |s| drop(s.disks().remove(1))),
        (4, |s| s.disks().truncate(2)),
    ];
    for (function, vanish) in cases {
        let bind = |driver: &'static str| {
            move |s: &mut Server| s.functions()[function].driver = driver.into()
        };
        let reappear = |s: &mut Server| {
            (s.0.network, s.0.storage) = (Server::default().0.network, Server::default().0.storage);
        };
        let mut node = Watched::default();
        assert_eq!(node.at_once(vanish), NONE);
        assert_eq!(node.at_once(bind("")), NONE);
        assert_eq!(node.after(bind("vfio-pci")), NONE);
        assert_eq!(node.after(|s| s.ports()[0].mtu = Some(9000)), NONE);
        assert_eq!(node.at_once(bind("host")), NONE);
        assert_eq!(node.after(reappear), NONE);

        assert_eq!(node.after(bind("vfio-pci")), NONE);
        assert_eq!(node.after(vanish), NONE);
        assert_eq!(node.after(reappear), NONE);
        assert_eq!(node.after(bind("host")), NONE);
        assert!(node.baseline.is_empty(), "{:?}", node.baseline);
    }
}

#[test]
fn a_failed_probe_changes_nothing() {
    let mut node = Watched::default();
    let fail = |s: &mut Server| {
        s.0.probes.get_or_insert_default().failures.insert("gpu".into(), "timed out".into());
    };
    assert_eq!(node.after(fail), NONE);
    assert!(node.baseline.is_empty());
}

#[test]
fn unreadable_modules_keep_their_baseline() {
    let mut node = Watched::default();
    assert_eq!(node.after(|s| s.memory().modules.clear()), NONE);
    let losses = node.after(|s| *s = Server::with(|s| s.memory().modules.truncate(3)));
    assert_eq!(losses, ["memory: memory module B2 (DDR5, 64 GiB, d4) is missing"]);
}
