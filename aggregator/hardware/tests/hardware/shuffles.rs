//! Reboots that rename and renumber everything, with the sections arriving in any order.

use std::collections::BTreeMap;

use muster_hardware::events;

use crate::server::*;

fn renamed(
    map: &BTreeMap<String, String>,
    names: &BTreeMap<String, String>,
) -> BTreeMap<String, String> {
    map.iter()
        .map(|(name, value)| (names.get(name).unwrap_or(name).clone(), value.clone()))
        .collect()
}

/// Deals the names out anew, and says which became which.
fn shuffle(mut names: Vec<&mut String>, random: &mut fastrand::Rng) -> BTreeMap<String, String> {
    let mut pack: Vec<_> = names.iter().map(|name| (**name).clone()).collect();
    random.shuffle(&mut pack);
    names
        .iter_mut()
        .zip(pack)
        .map(|(name, new)| (std::mem::replace(*name, new.clone()), new))
        .collect()
}

fn reboot(server: &Server, random: &mut fastrand::Rng) -> Server {
    let mut s = server.clone();
    let ports = shuffle(s.ports().iter_mut().map(|port| &mut port.name).collect(), random);
    let mut disks = BTreeMap::new();
    for transport in ["nvme", "sas"] {
        let alike = s.disks().iter_mut().filter(|disk| disk.transport == transport);
        disks.extend(shuffle(alike.map(|disk| &mut disk.name).collect(), random));
    }
    s.ports().sort_by_key(|port| port.name.clone());
    s.disks().sort_by_key(|disk| disk.name.clone());
    s.identity().mac_addresses = renamed(&s.identity().mac_addresses, &ports);
    s.identity().disk_serials = renamed(&s.identity().disk_serials, &disks);
    s
}

#[test]
fn renaming_is_never_a_loss_or_a_replacement() {
    let random = &mut fastrand::Rng::with_seed(1);
    let mut node = Watched::default();
    for _ in 0..200 {
        let mut sections = reboot(&node.server, random).encoded().0;
        random.shuffle(&mut sections);
        for report in sections.chunks(random.usize(1..=sections.len())) {
            let before = node.server.encoded();
            let losses = node.after(|s| {
                for section in report {
                    s.0.overlay(
                        muster_proto::v1::Inventory::from_section(&section.kind, &section.data)
                            .unwrap(),
                    );
                }
            });
            assert_eq!(losses, NONE);
            for event in events(&before.machine(), &node.server.encoded().machine()) {
                assert!(event.description.contains("renamed"), "{event:?}");
            }
        }
        assert!(node.baseline.is_empty());
    }
}

#[test]
fn losses_follow_their_devices_through_renames() {
    let random = &mut fastrand::Rng::with_seed(2);
    let mut node = Watched::default();
    node.after(|s| {
        s.disks().remove(0);
        s.identity().disk_serials.remove("nvme0n1");
        s.set_link(1, Some(1000));
    });
    for _ in 0..100 {
        node.after(|s| *s = reboot(s, random));
        let serials: Vec<_> = node.baseline.losses().map(|loss| loss.serial).collect();
        assert_eq!(serials, ["m1", "N0"]);
    }
}

#[test]
fn ports_are_followed_by_address_when_the_bus_is_renumbered() {
    let losses = Watched::default().after(|s| {
        let shifted = |address: &mut String| {
            address.replace_range(6..7, &(address[6..7].parse::<u8>().unwrap() + 1).to_string())
        };
        s.functions().iter_mut().for_each(|function| shifted(&mut function.address));
        s.ports().iter_mut().for_each(|port| shifted(&mut port.pci_address));
    });
    assert_eq!(losses, NONE);
}
