//! Where devices sit, and what ports are cabled to.

use muster_proto::v1::Inventory;

use crate::aggregator::Aggregator;
use crate::events::{again_in_a_namespace, ip};
use crate::machine::Machine;
use crate::process::{Agent, command};

#[test]
fn a_card_has_its_root_its_bridges_and_its_device_file() {
    let machine = Machine::small();
    let place = "devices/pci0000:80/0000:80:01.0/0000:81:00.0/0000:82:08.0/0000:83:00.0";
    machine
        .files(&format!("sys/{place}"), "class=0x030200|vendor=0x10de|device=0x2330|numa_node=1");
    machine.link("sys/bus/pci/devices/0000:83:00.0", &format!("sys/{place}"));
    machine.link(&format!("sys/{place}/driver"), "sys/bus/pci/drivers/nvidia");
    machine.write(
        "proc/driver/nvidia/gpus/0000:83:00.0/information",
        "Model: H100\nDevice Minor: \t 5\n",
    );
    machine.write("sys/devices/system/node/node1/cpulist", "8-15");
    machine.write("sys/devices/system/cpu/cpu8/topology/physical_package_id", "1");

    let inventory = machine.scan();
    let function =
        inventory.pci.unwrap().devices.into_iter().find(|it| it.address == "0000:83:00.0").unwrap();
    assert_eq!(
        (&*function.pcie_root, &*function.pcie_path.join(" ")),
        ("pci0000:80", "0000:80:01.0 0000:81:00.0 0000:82:08.0")
    );
    assert_eq!(inventory.gpu.unwrap().devices[0].device_file, "/dev/nvidia5");
    assert_eq!(inventory.memory.unwrap().numa_nodes.pop().unwrap().socket, Some(1));
    assert_eq!(inventory.cabling, None);
}

fn leads_to(switch: &'static str) -> impl Fn(&Inventory) -> bool {
    move |inventory| {
        let mut neighbours = inventory.cabling.iter().flat_map(|cabling| &cabling.neighbours);
        neighbours
            .any(|it| [&*it.port, &it.switch_name, &it.switch_port] == ["port0", switch, "far0"])
    }
}

#[test]
fn a_switch_is_heard_remembered_and_replaced() {
    again_in_a_namespace("topology::a_switch_is_heard_remembered_and_replaced", || {
        ip("link add port0 type veth peer name far0");
        ip("link set port0 up");
        ip("link set far0 up");
        let aggregator = Aggregator::start();
        let listen = || Agent::spawn(command().args(["lldp", "--include-interface=port*"]));
        let flags =
            ["run", "--name=a", "--interval=100ms", "--include-interface=port*", "--aggregator"];
        let (listener, _agent) =
            (listen(), Agent::spawn(command().args(flags).arg(&aggregator.address)));
        announce_until("leaf1", &aggregator);

        drop(listener);
        std::fs::remove_dir_all("/run/muster-lldp").unwrap();
        ip("link set far0 down");
        std::thread::sleep(std::time::Duration::from_millis(1500));
        assert!(leads_to("leaf1")(&aggregator.inventory()));
        ip("link set far0 up");
        let _listener = listen();
        announce_until("leaf2", &aggregator);
    });
}

/// Plays the switch at the far end, until the aggregator knows it.
fn announce_until(switch: &'static str, aggregator: &Aggregator) {
    use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockType, sendto, socket};
    let far_end = nix::ifaddrs::getifaddrs()
        .unwrap()
        .find(|it| it.interface_name == "far0")
        .unwrap()
        .address
        .unwrap();
    let socket = socket(AddressFamily::Packet, SockType::Raw, SockFlag::empty(), None).unwrap();
    let head = b"\x01\x80\xc2\0\0\x0e\x02\0\0\0\0\x01\x88\xcc\x02\x02\x07c\x04\x05\x05far0\x06\x02\0\x78\x0a\x05";
    crate::process::eventually(switch, || {
        let frame = [head, switch.as_bytes(), &[0; 30]].concat();
        sendto(std::os::fd::AsRawFd::as_raw_fd(&socket), &frame, &far_end, MsgFlags::empty())
            .unwrap();
        leads_to(switch)(&aggregator.inventory()).then_some(())
    });
}
