//! One machine's devices, under the sockets, PCIe roots and switches that they hang from.

use std::collections::HashMap;

use muster_proto::v1::{Device, Inventory, Node, PciDevice};

use super::tree::Tree;
use crate::device::{attribute, model, standing};
use crate::units;
use crate::words::join;

const DEEPEST_PATH: usize = 16;

/// A device, and where it sits.
pub struct Seat<'a> {
    pub device: &'a Device,
    /// The socket, NUMA node, PCIe root and switches that it hangs from, as far as they are known.
    pub above: Vec<String>,
    pub title: String,
    pub address: &'a str,
    pub cable: String,
}

/// By NUMA node and address.
pub fn seats<'a>(inventory: &Inventory, devices: &'a [Device]) -> Vec<Seat<'a>> {
    let functions: HashMap<_, _> =
        inventory.pci.iter().flat_map(|pci| &pci.devices).map(|it| (&*it.address, it)).collect();
    let numa_node = |device| attribute(device, "numaNode").parse::<u32>().ok();
    let seat = |device| {
        let (address, mut above) =
            (attribute(device, "pciBusID"), processor(inventory, numa_node(device)));
        above.extend(functions.get(address).into_iter().flat_map(|function| bus(function)));
        Seat { device, above, title: title(device), address, cable: cable(inventory, device) }
    };
    let mut seats: Vec<_> = devices.iter().map(seat).collect();
    seats.sort_by_key(|it| (numa_node(it.device).is_none(), numa_node(it.device), it.address));
    seats
}

pub fn draw(node: &Node, devices: &[Device]) -> Tree {
    let mut tree = Tree::new(node.name.clone());
    for Seat { device, above, title, address, cable } in
        seats(&node.inventory.clone().unwrap_or_default(), devices)
    {
        let line = join("  ", [title, address.into(), model(device), cable, standing(device)]);
        above.into_iter().fold(&mut tree, Tree::child).children.push(Tree::new(line));
    }
    if devices.is_empty() {
        tree.child("no GPU, NIC or NVMe disk".into());
    }
    tree
}

/// The socket and the NUMA node. Two spaces part a name from its details.
pub fn processor(inventory: &Inventory, id: Option<u32>) -> Vec<String> {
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
