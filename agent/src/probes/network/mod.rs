//! Network interfaces and RDMA ports.

mod ethtool;
mod infiniband;

use std::collections::BTreeSet;

use muster_proto::v1::{Identity, Inventory, Network, NetworkInterface};

use super::{known, pci, usb, word};
use crate::host::{Dir, Fault, Look};

/// How container runtimes and hypervisors name the host's end of a guest's link.
const GUEST_PREFIXES: &[&str] = &["veth", "tap", "vnet", "macvtap", "cali"];
const OPERSTATES: &[&str] =
    &["up", "down", "unknown", "dormant", "lowerlayerdown", "notpresent", "testing"];
const ARPHRD_ETHER: u32 = 1;
const ARPHRD_INFINIBAND: u32 = 32;
const ARPHRD_LOOPBACK: u32 = 772;

pub fn probe(look: &Look) -> Result<Inventory, Fault> {
    let (mut interfaces, mut identity) = (Vec::new(), Identity::default());
    let wanted = |name: &str| {
        let is_guests = GUEST_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        name != "bonding_masters" && (!is_guests || look.host.includes_interface(name))
    };
    for dir in look.root().devices("sys/class/net", wanted)? {
        let Some(interface) = interface(look, &dir) else { continue };
        if interface.physical {
            let address = permanent_address(&dir).unwrap_or_else(|| dir.detail("address"));
            if look.host.root.is_live() && is_going(&dir, &interface) {
                continue;
            }
            identity.mac_addresses.extend(known(&dir.name, address));
        }
        interfaces.push(interface);
    }

    // A bridge that only guests use goes up and down as they come and go.
    let masters: BTreeSet<_> = interfaces.iter().map(|port| port.master.clone()).collect();
    for bridge in &mut interfaces {
        if bridge.kind == "bridge"
            && !masters.contains(&bridge.name)
            && !look.host.includes_interface(&bridge.name)
        {
            let (name, kind) = (bridge.name.clone(), bridge.kind.clone());
            *bridge = NetworkInterface { name, kind, ..NetworkInterface::default() };
        }
    }
    let infiniband_ports = infiniband::ports(look);
    for port in interfaces
        .iter_mut()
        .filter(|it| it.physical && it.firmware.is_empty() && !it.pci_address.is_empty())
    {
        let same_card = infiniband_ports.iter().find(|other| other.pci_address == port.pci_address);
        port.firmware = same_card.map(|it| it.firmware.clone()).unwrap_or_default();
    }
    let network = Network { interfaces, infiniband_ports };
    let mut inventory =
        Inventory { network: Some(network), identity: Some(identity), ..Inventory::default() };
    muster_parts::complete(&mut inventory);
    Ok(inventory)
}

/// A card that is unbound or pulled loses its driver, then its port's attributes, then its port.
/// This is asked last, so that it holds for all that was read before.
fn is_going(dir: &Dir, port: &NetworkInterface) -> bool {
    let is_function = |device: Dir| device.path.ends_with(&port.pci_address);
    let is_unbound = port.driver.is_empty() && !port.pci_address.is_empty();
    is_unbound && dir.dir("device").is_some_and(is_function) || dir.number::<u32>("mtu").is_none()
}

/// The address that a port came with: not a bond's, a random one or one that was set.
pub fn permanent_address(dir: &Dir) -> Option<String> {
    let mut address = dir.detail("bonding_slave/perm_hwaddr");
    if address.is_empty() && matches!(dir.detail("addr_assign_type").as_str(), "" | "0") {
        address = dir.detail("address");
    }
    address.contains(|c| !matches!(c, '0' | ':')).then_some(address)
}

fn interface(look: &Look, dir: &Dir) -> Option<NetworkInterface> {
    let device = dir.dir("device");
    let uevent_kind = dir.parsed("uevent", |text| {
        Some(text.lines().find_map(|line| word(line.strip_prefix("DEVTYPE=")?)))
    });
    let hardware_type = dir.number("type");
    let mut interface = NetworkInterface {
        name: dir.name.clone(),
        kind: kind(dir, uevent_kind.flatten(), hardware_type),
        ..NetworkInterface::default()
    };
    if let Some(device) = &device {
        add_device(look, dir, device, &mut interface);
    } else {
        let is_going = hardware_type.is_none() && look.host.root.is_live();
        if is_going
            || is_guest_link(dir, &interface.kind) && !look.host.includes_interface(&dir.name)
        {
            return None;
        }
    }
    add_link(dir, &mut interface);
    match interface.kind.as_str() {
        "bond" => {
            let mode = dir.detail("bonding/mode");
            interface.bond_mode = mode.split(' ').next().unwrap_or_default().into();
        }
        "vlan" => add_vlan(look, dir, &mut interface),
        _ => {}
    }
    Some(interface)
}

fn kind(dir: &Dir, uevent_kind: Option<String>, hardware_type: Option<u32>) -> String {
    match (uevent_kind.as_deref(), hardware_type) {
        (Some("wlan"), _) => "wireless",
        (Some(kind), _) => kind,
        (_, Some(ARPHRD_LOOPBACK)) => "loopback",
        _ if dir.has("bonding") => "bond",
        _ if dir.has("bridge") => "bridge",
        _ if dir.has("wireless") || dir.has("phy80211") => "wireless",
        (_, Some(ARPHRD_INFINIBAND)) => "infiniband",
        (_, Some(ARPHRD_ETHER) | None) => "ethernet",
        _ => "other",
    }
    .into()
}

/// Whether an interface without a device is a tap, or a veth: linked to a peer, on top of nothing.
fn is_guest_link(dir: &Dir, kind: &str) -> bool {
    kind == "ethernet"
        && (dir.has("tun_flags")
            || dir.number::<u32>("iflink") != dir.number("ifindex") && lower(dir).is_none())
}

/// The interface that this one is stacked on.
fn lower(dir: &Dir) -> Option<String> {
    dir.names().iter().find_map(|name| word(name.strip_prefix("lower_")?))
}

fn add_device(look: &Look, dir: &Dir, device: &Dir, interface: &mut NetworkInterface) {
    interface.has_device = true;
    interface.driver = device.link("driver").unwrap_or_default();
    interface.sriov_total_vfs = device.number("sriov_totalvfs");
    interface.sriov_num_vfs = device.number("sriov_numvfs");
    if let Some(function) = pci::function_above(look, device) {
        interface.numa_node = pci::numa_node(look, &function);
        interface.pci_address = function.name;
    }
    if device.link("physfn").is_some() {
        interface.kind = "vf".into();
        let ports = device.dir("physfn/net").map(|net| net.names()).unwrap_or_default();
        interface.parent = ports.iter().find_map(|name| word(name)).unwrap_or_default();
    } else if is_sub_function(device) {
        interface.kind = "sf".into();
    } else if is_representor(&dir.detail("phys_port_name")) {
        interface.kind = "representor".into();
    } else if let Some(port) = lower(dir).filter(|_| interface.kind == "infiniband") {
        // A partition of an InfiniBand port shares the port's device.
        interface.parent = port;
    } else {
        interface.physical = true;
        interface.usb_id = usb::id_above(look, device);
        if let Some(socket) = look.host.root.is_live().then(ethtool::open).flatten() {
            interface.max_speed_mbps = ethtool::max_speed(&socket, &dir.name);
            interface.firmware = ethtool::firmware(&socket, &dir.name).unwrap_or_default();
        }
    }
}

/// A sub-function is a device below its PCI function, such as "mlx5_core.sf.2".
fn is_sub_function(device: &Dir) -> bool {
    let name = device.path.rsplit('/').next().unwrap_or_default();
    device.path.contains(".sf.") || !name.contains(':') && device.has("sfnum")
}

/// In switchdev mode each function has a stand-in on the switch's device, such as "pf0vf3" or, for
/// a DPU's host, "c1pf0". The uplink is "p0".
fn is_representor(port_name: &str) -> bool {
    port_name.contains("pf") || port_name.starts_with("vf")
}

fn add_link(dir: &Dir, interface: &mut NetworkInterface) {
    let operstate = |text: &str| OPERSTATES.contains(&text).then(|| text.to_owned());
    interface.operstate = dir.lasting("operstate", operstate).unwrap_or_default();
    interface.mtu = dir.number("mtu");
    interface.master = dir.link("master").unwrap_or_default();
    // Where the kernel answers EINVAL, a capture holds an empty file.
    let speed = |text: &str| if text.is_empty() { Some(None) } else { text.parse().ok().map(Some) };
    if let Some(speed) = dir.parsed::<Option<i64>>("speed", speed).flatten() {
        // Drivers spell "unknown" as 0, or as -1 of any width.
        let is_known = |speed: &u32| !matches!(*speed, 0 | 0xffff | u32::MAX);
        interface.speed_mbps = speed.try_into().ok().filter(is_known);
        interface.speed_unknown = interface.speed_mbps.is_none();
    }
    let duplex = dir.detail("duplex");
    if matches!(duplex.as_str(), "full" | "half") {
        interface.duplex = duplex;
    }
}

fn add_vlan(look: &Look, dir: &Dir, interface: &mut NetworkInterface) {
    interface.parent = lower(dir).unwrap_or_default();
    // Only root may read the kernel's table, but the usual names, eth0.7 and vlan7, tell as much.
    let by_name = || dir.name.rsplit_once('.').map(|(_, id)| id).or(dir.name.strip_prefix("vlan"));
    let table = look.root().opening(&format!("proc/net/vlan/{}", dir.name), 256);
    let table = table.ok().flatten().unwrap_or_default();
    let listed = table.split_once("VID:").and_then(|(_, rest)| rest.split_whitespace().next());
    interface.vlan_id = listed.or_else(by_name).and_then(|id| id.parse().ok());
}
