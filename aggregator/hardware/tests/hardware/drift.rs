use muster_proto::v1::InfinibandPort;

use crate::server::*;

type Breakage = fn(&mut Server);

#[test]
fn each_loss_is_named_outlasts_other_changes_and_ends_with_its_repair() {
    let cases: &[(Breakage, &str)] = &[
        (|s| drop(s.gpus().remove(0)), "gpu: GPU 0000:0a:00.0 (H100, 80 GiB, GPU-a) is missing"),
        (|s| s.pull_port(1), "nic: NIC eth1 (ice, 0000:02:00.0, m1) is missing"),
        (|s| drop(s.disks().remove(3)), "disk: disk S5B (sdb, Big, 8 TB) is missing"),
        (|s| s.disks()[3].size_bytes = Some(0), "disk: disk S5B (sdb, Big, 8 TB) is missing"),
        (|s| s.disks()[3].size_bytes = Some(TB), "disk: disk S5B has 1 TB, down from 8 TB"),
        (|s| s.cpu().cores = Some(16), "cpu: CPU has 16 cores online, down from 32"),
        (|s| s.cpu().threads = Some(63), "cpu: CPU has 63 threads online, down from 64"),
        (
            |s| s.memory().total_bytes = Some(235 * GIB),
            "memory: memory is 235 GiB, down from 251 GiB",
        ),
        (
            |s| drop(s.memory().modules.remove(1)),
            "memory: memory module A2 (DDR5, 64 GiB, d2) is missing",
        ),
        (|s| s.set_link(1, Some(10_000)), "link: eth1 runs at 10000 Mb/s, down from 25000"),
        (
            |s| s.functions()[0].link_width = Some(2),
            "pcie: PCI device 0000:01:00.0 (E810) has a PCIe link of x2, down from x8",
        ),
    ];
    for (breakage, loss) in cases {
        let mut node = Watched::default();
        assert_eq!(node.after(breakage), [*loss]);
        let since = node.baseline.losses().next().unwrap().since_time;
        let unrelated = |s: &mut Server| {
            s.cpu().microcode = "0x2".into();
            s.memory().swap_enabled = Some(true);
            s.ports()[0].mtu = Some(9000);
            s.disks()[0].firmware = "2".into();
            s.functions()[3].numa_node = Some(1);
            s.gpus()[0].driver_version = "2".into();
            s.identity().hostname = "other".into();
        };
        assert_eq!(node.at_once(unrelated), [*loss]);
        assert_eq!(node.baseline.losses().next().unwrap().since_time, since);
        assert_eq!(node.at_once(|s| *s = Server::default()), NONE, "{loss}");
        assert!(node.baseline.is_empty(), "{loss}: {:?}", node.baseline);
    }
}

#[test]
fn a_link_is_judged_when_it_comes_back() {
    let mut node = Watched::default();
    assert_eq!(node.after(|s| s.set_link(1, None)), NONE);
    let slow = ["link: eth1 runs at 1000 Mb/s, down from 25000"];
    assert_eq!(node.after(|s| s.set_link(1, Some(1000))), slow);
    assert_eq!(node.after(|s| s.set_link(1, None)), slow, "unplugging it repairs nothing");
    assert_eq!(node.after(|s| s.set_link(1, Some(100_000))), NONE);
    assert_eq!(node.after(|s| s.set_link(1, Some(25_000))).len(), 1, "the baseline has risen");
}

#[test]
fn an_infiniband_link_is_judged_even_after_its_driver_was_away() {
    let port = |rate| InfinibandPort {
        device: "mlx5_0".into(),
        port: 1,
        state: "ACTIVE".into(),
        rate_mbps: Some(rate),
        ..Default::default()
    };
    let mut node = Watched::new(Server::with(|s| s.fabric().push(port(200_000))));
    assert_eq!(node.after(|s| s.fabric().clear()), NONE);
    let losses = node.after(|s| s.fabric().push(port(50_000)));
    assert_eq!(losses, ["link: InfiniBand mlx5_0 port 1 runs at 50000 Mb/s, down from 200000"]);
}

#[test]
fn only_an_equal_or_better_replacement_repairs_and_it_raises_the_baseline() {
    let replace = |model: &'static str, bytes, spins| {
        move |s: &mut Server| {
            s.disks().truncate(3);
            s.add_disk("sdc", "sas", bytes);
            (s.disks()[3].model, s.disks()[3].rotational) = (model.into(), Some(spins));
            s.set_serial("sdc", model);
        }
    };
    let mut node = Watched::default();
    assert_eq!(node.after(|s| s.disks().truncate(3)).len(), 1);
    assert_eq!(
        node.after(replace("Half", 4 * TB, false)),
        ["disk: disk S5B (sdb, Big, 8 TB) was replaced by a lesser one, Half (sdc, 4 TB)"]
    );
    assert_eq!(node.after(replace("Spinning", 8 * TB, true)).len(), 1);
    assert_eq!(node.after(replace("Double", 16 * TB, false)), NONE);
    assert_eq!(node.after(replace("Big", 8 * TB, false)).len(), 1);
}

#[test]
fn a_gpu_may_be_replaced_in_any_slot_but_not_by_a_smaller_one() {
    let mut node = Watched::default();
    assert_eq!(node.after(|s| s.gpus()[1].address = "0000:c1:00.0".into()), NONE);
    let swap = |device: &'static str, gibibytes: u64| {
        move |s: &mut Server| {
            (s.gpus()[1].device_id, s.gpus()[1].memory_bytes) =
                (device.into(), Some(gibibytes * GIB));
        }
    };
    assert_eq!(node.after(swap("1eb8", 16)).len(), 1);
    assert_eq!(node.after(swap("2335", 141)), NONE);
}

#[test]
fn small_falls_in_memory_add_up() {
    let mut node = Watched::default();
    assert_eq!(node.after(|s| s.memory().total_bytes = Some(249 * GIB)), NONE);
    assert_eq!(node.after(|s| s.memory().total_bytes = Some(246 * GIB)).len(), 1);
}

#[test]
fn the_disk_that_died_is_named_though_another_takes_its_name() {
    let losses = Watched::default().after(|s| {
        s.disks().remove(1);
        s.set_serial("nvme0n1", "N1");
    });
    assert_eq!(losses, ["disk: disk N0 (nvme0n1, PM9, 2 TB) is missing"]);
}

#[test]
fn a_card_that_was_handed_over_is_missed_when_it_goes() {
    let hand_over = |s: &mut Server| {
        s.ports().remove(0);
        s.functions()[0].driver = "vfio-pci".into();
    };
    let mut node = Watched::default();
    assert_eq!(node.after(hand_over), NONE);
    let losses = node.at_once(|s| drop(s.functions().remove(0)));
    assert_eq!(losses, ["nic: NIC eth0 (ice, 0000:01:00.0, m0) is missing"]);

    let mut always_a_guests = Watched::new(Server::with(hand_over));
    let losses = always_a_guests.at_once(|s| drop(s.functions().remove(0)));
    assert_eq!(losses, ["nic: PCI device 0000:01:00.0 (E810) is missing"]);
}

#[test]
fn one_controller_that_is_handed_over_excuses_one_disk() {
    let hand_over = |s: &mut Server| {
        s.disks().remove(0);
        s.functions()[2].driver = "vfio-pci".into();
    };
    let mut node = Watched::default();
    assert_eq!(node.after(hand_over), NONE);
    let other_died = ["disk: disk N1 (nvme1n1, PM9, 2 TB) is missing"];
    assert_eq!(node.after(|s| drop(s.disks().remove(0))), other_died);
    let mut always_a_guests = Watched::new(Server::with(hand_over));
    assert_eq!(always_a_guests.after(|s| drop(s.disks().remove(0))), other_died);
}

#[test]
fn a_baseline_stays_small_whatever_is_reported() {
    let many = |s: &mut Server| (0..5000).for_each(|n| s.add_disk(&format!("d{n}"), "sas", TB));
    let mut node = Watched::new(Server::with(many));
    assert_eq!(node.after(|s| s.disks().clear()).len(), 256);
}

#[test]
fn a_usb_stick_that_takes_a_dead_disks_name_does_not_excuse_it() {
    let losses = Watched::default().after(|s| {
        s.disks().truncate(3);
        s.add_disk("sdb", "usb", TB);
    });
    assert_eq!(losses, ["disk: disk S5B (sdb, Big, 8 TB) is missing"]);
}
