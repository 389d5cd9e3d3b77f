//! One machine's devices, under the sockets, PCIe roots and switches that they hang from.

use std::collections::HashMap;

use muster_proto::v1::{Device, Inventory, Node, PciDevice};

use super::tree::Tree;
use crate::output::units;
use crate::output::words::join;
use crate::resources::device::{attribute, model, standing};

const DEEPEST_PATH: usize = 16;

pub fn draw(node: &Node, devices: &[Device]) -> Tree {
    let inventory = node.inventory.clone().unwrap_or_default();
    let functions: HashMap<_, _> =
        inventory.pci.iter().flat_map(|pci| &pci.devices).map(|it| (&*it.address, it)).collect();
    let mut placed: Vec<_> = devices
        .iter()
        .map(|device| {
            let address = attribute(device, "pciBusID");
            let numa_node = attribute(device, "numaNode").parse().ok();
            (numa_node.is_none(), numa_node, address, functions.get(address).copied(), device)
        })
        .collect();
    placed.sort_by_key(|it| (it.0, it.1, it.2));

    let mut tree = Tree::new(node.name.clone());
    for (_, numa_node, address, function, device) in placed {
        let above =
            processor(&inventory, numa_node).into_iter().chain(function.into_iter().flat_map(bus));
        let line = join(
            "  ",
            [
                title(device),
                address.into(),
                model(device),
                cable(&inventory, device),
                standing(device),
            ],
        );
        above.fold(&mut tree, Tree::child).children.push(Tree::new(line));
    }
    if devices.is_empty() {
        tree.child("no GPU, NIC or NVMe disk".into());
    }
    tree
}

fn processor(inventory: &Inventory, id: Option<u32>) -> Vec<String> {
    let Some(id) = id else { return Vec::new() };
    let node = inventory
        .memory
        .iter()
        .flat_map(|it| &it.numa_nodes)
        .find(|it| it.id == id)
        .cloned()
        .unwrap_or_default();
    let cpus = if node.cpus.is_empty() { node.cpus } else { format!("CPUs {}", node.cpus) };
    let line = join(
        "  ",
        [format!("NUMA node {id}"), cpus, node.total_bytes.map(units::binary).unwrap_or_default()],
    );
    node.socket.map(|socket| format!("socket {socket}")).into_iter().chain([line]).collect()
}

/// After the root's own port, each switch is two bridges: its upstream port, and one downstream.
fn bus(function: &PciDevice) -> impl Iterator<Item = String> {
    let root =
        (!function.pcie_root.is_empty()).then(|| format!("PCIe root {}", function.pcie_root));
    let switches = function.pcie_path.iter().take(DEEPEST_PATH).skip(1).step_by(2);
    root.into_iter().chain(switches.map(|address| format!("switch {address}")))
}

fn title(device: &Device) -> String {
    let names = ["ifName", "rdmaDevice", "name"].map(|name| attribute(device, name));
    match (device.index, &*device.driver) {
        (Some(index), _) => format!("GPU {index}"),
        (_, "dra.net") => join(" ", ["NIC"].into_iter().chain(names)),
        (_, "nvme.muster") => join(" ", ["disk"].into_iter().chain(names)),
        _ => device.name.clone(),
    }
}

fn cable(inventory: &Inventory, device: &Device) -> String {
    let mut neighbours = inventory.cabling.iter().flat_map(|cabling| &cabling.neighbours);
    let far_end = neighbours.find(|it| it.port == attribute(device, "ifName"));
    let speed = attribute(device, "speedMbps").parse().map(units::link_speed).unwrap_or_default();
    join(
        " ",
        [
            speed,
            far_end
                .map(|it| format!("to {} port {}", it.switch_name, it.switch_port))
                .unwrap_or_default(),
        ],
    )
}
