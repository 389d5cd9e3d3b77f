//! Which network interfaces are the machine's own ports.

use std::collections::HashSet;

use muster_proto::v1::{InfinibandPort, Network, NetworkInterface};

use crate::{is_bmc_usb_id, role};

/// The drivers of the standard kinds of USB link. BMCs use them, and so do some adapters.
const USB_CLASS_DRIVERS: &[&str] = &["cdc_eem", "cdc_ether", "cdc_ncm", "cdc_subset", "rndis_host"];
/// The drivers of particular USB adapters, by the start of their names.
const USB_ADAPTER_DRIVERS: &[&str] = &[
    "aqc111", "asix", "ax88179", "cdc_", "dm9601", "ipheth", "lan78xx", "mcs7830", "pegasus",
    "qmi_wwan", "r815", "rndis_", "rtl8150", "smsc75xx", "smsc95xx", "sr9",
];
/// Microchip, ASIX, Realtek, DisplayLink, TP-Link and Aquantia.
const USB_ADAPTER_MAKERS: &[&str] = &["0424:", "0b95:", "0bda:", "17e9:", "2357:", "2eca:"];

pub(crate) fn state_roles(network: &mut Network) {
    let ports = network.interfaces.iter().filter(|it| it.physical);
    let ports: HashSet<_> = ports.map(|port| port.name.clone()).collect();
    for interface in &mut network.interfaces {
        if interface.role.is_empty() {
            interface.role = role_of(interface, &ports).into();
        }
        if !interface.role.is_empty() && interface.physical {
            (interface.physical, interface.has_device) = (false, true);
        }
    }
}

fn role_of(interface: &NetworkInterface, ports: &HashSet<String>) -> &'static str {
    let NetworkInterface { name, kind, driver, master, .. } = interface;
    if kind == "vf" {
        role::VIRTUAL_FUNCTION
    } else if kind == "sf" || driver.ends_with(".sf") {
        role::SUB_FUNCTION
    } else if kind == "representor" || driver.ends_with("_rep") || is_representor_name(name) {
        role::REPRESENTOR
    } else if !interface.physical {
        role::VIRTUAL
    } else if master != name && ports.contains(master) {
        // Hyper-V and virtio put a virtual function under a port, and take it away to migrate.
        role::SECOND_PATH
    } else if is_bmc_link(interface) {
        role::BMC
    } else {
        ""
    }
}

/// Whether nothing in the interface itself shows that it is not the machine's own.
pub fn could_be_own(interface: &NetworkInterface) -> bool {
    role_of(interface, &HashSet::new()).is_empty()
}

/// A DPU calls the stand-ins for its host's functions `pf0hpf` and so on.
fn is_representor_name(name: &str) -> bool {
    name.starts_with("pf") && name.ends_with("hpf")
}

fn is_bmc_link(NetworkInterface { driver, usb_id, speed_mbps, .. }: &NetworkInterface) -> bool {
    let is_adapter = || {
        USB_ADAPTER_MAKERS.iter().any(|maker| usb_id.starts_with(maker))
            || matches!(speed_mbps, Some(1000 | 2500 | 5000 | 10_000))
    };
    USB_CLASS_DRIVERS.contains(&driver.as_str()) && (is_bmc_usb_id(usb_id) || !is_adapter())
}

/// The machine's own ports.
pub fn own(network: &Network) -> impl Iterator<Item = &NetworkInterface> + Clone {
    network.interfaces.iter().filter(|interface| interface.physical)
}

/// Whether it is an own port that is there to stay: not wireless, and not on USB.
pub fn is_fixed(interface: &NetworkInterface) -> bool {
    interface.physical
        && matches!(&*interface.kind, "" | "ethernet" | "infiniband" | "dsa")
        && interface.usb_id.is_empty()
        && !USB_ADAPTER_DRIVERS.iter().any(|driver| interface.driver.starts_with(driver))
}

/// Whether it is a cloud's, which attaches and detaches ports as pods need addresses.
pub fn is_attached_by_cloud(interface: &NetworkInterface) -> bool {
    matches!(&*interface.driver, "ena" | "gve")
}

/// The kernel says "unknown" of a running interface whose driver tells nothing, such as `lo`.
pub fn is_up(interface: &NetworkInterface) -> bool {
    matches!(&*interface.operstate, "up" | "unknown")
}

/// The speed of the fastest own port that is up.
pub fn fastest_link(network: &Network) -> Option<u32> {
    own(network).filter(|port| is_up(port)).filter_map(|port| port.speed_mbps).max()
}

/// The rate of the fastest active InfiniBand port, which works whether or not IP runs over it.
pub fn fastest_infiniband(network: &Network) -> Option<u32> {
    let is_active = |port: &&InfinibandPort| {
        port.state == "ACTIVE" && matches!(&*port.link_layer, "InfiniBand" | "")
    };
    network.infiniband_ports.iter().filter(is_active).filter_map(|port| port.rate_mbps).max()
}
