//! What auditors ask for: firmware and addresses.

use crate::aggregator::Aggregator;
use crate::events::{again_in_a_namespace, ip};
use crate::machine::Machine;
use crate::process::{Agent, command};

#[test]
fn each_card_has_its_firmware() {
    let machine = Machine::small().with_gpus();
    let information = "Model: H100\nVideo BIOS: \t 96.00.74.00.0d\n";
    machine.write("proc/driver/nvidia/gpus/0000:10:00.0/information", information);
    let card = machine.pci("0000:3b:00.0", "0207 15b3 1021", "mlx5_core");
    machine.interface(&card, "ib0", "");
    let hca = format!("{card}/infiniband/mlx5_0");
    machine.files(&hca, "fw_ver=28.39.1002|ports/1/state=4: ACTIVE|ports/1/link_layer=InfiniBand");
    machine.link(&format!("{hca}/device"), &card);
    machine.link("sys/class/infiniband/mlx5_0", &hca);
    machine.write("sys/devices/platform/ipmi_bmc.0/firmware_revision", "7.1\n");

    let inventory = machine.scan();
    let network = inventory.network.unwrap();
    assert_eq!(
        [&network.infiniband_ports[0].firmware, &network.interfaces[1].firmware],
        ["28.39.1002"; 2]
    );
    assert_eq!(inventory.gpu.unwrap().devices[0].vbios, "96.00.74.00.0D");
    assert_eq!(inventory.bmc.unwrap().firmware, "7.01");
}

#[test]
fn privacy_link_local_and_overlay_addresses_are_left_out() {
    let machine = Machine::small();
    machine.interface("", "flannel.1", "");
    let rows = [
        "20010db8000000000000000000000005 02 40 00 80 eno1",
        "20010db800000000a1b2c3d4e5f60718 02 40 00 01 eno1",
        "fe800000000000000000000000000005 02 40 20 80 eno1",
        "fd000000000000000000000000000001 03 40 00 80 flannel.1",
    ];
    machine.write("proc/net/if_inet6", rows.join("\n"));
    assert_eq!(
        Vec::from_iter(machine.scan().identity.unwrap().ip_addresses),
        [("2001:db8::5".into(), "eno1".into())]
    );
}

#[test]
fn a_live_port_s_address_is_reported_and_a_pod_s_is_not() {
    again_in_a_namespace("audit::a_live_port_s_address_is_reported_and_a_pod_s_is_not", || {
        ip("link add port0 type veth peer name pod0");
        ip("address add 10.1.0.5/24 dev port0");
        ip("address add 10.1.0.200/32 dev port0");
        ip("address add 10.244.0.1/24 dev pod0");
        let aggregator = Aggregator::start();
        let flags = ["run", "--name=a", "--include-interface=port*", "--aggregator"];
        let _agent = Agent::spawn(command().args(flags).arg(&aggregator.address));
        let addresses = aggregator.inventory().identity.unwrap().ip_addresses;
        assert_eq!(Vec::from_iter(addresses.into_keys()), ["10.1.0.5"]);
    });
}
