//! The machine's own IP addresses. Those of pods, privacy extensions and floating services are left
//! out, because they come and go.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use muster_proto::v1::{Identity, Inventory};
use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use prost::Message;

use super::{has_just_booted, is_word};
use crate::host::{Dir, Fault, Look};

/// The state record of the last addresses.
const KNOWN: &str = "addresses";
const MOST_ADDRESSES: usize = 128;
const DEEPEST_STACK: u8 = 4;

pub fn probe(look: &Look) -> Result<Inventory, Fault> {
    let root = look.root();
    let table = look
        .detail(|| root.opening("proc/net/if_inet6", 1 << 20))
        .ok()
        .flatten()
        .unwrap_or_default();
    let mut found = stable_v6(&table);
    if look.host.root.is_live() {
        let all = getifaddrs().map_err(|error| Fault::new("the IP addresses", error))?;
        found.extend(stable_v4(all.filter_map(with_mask).collect()));
    }
    let interface = |name: &str| look.detail(|| root.dir(&format!("sys/class/net/{name}")));
    let is_own = |name: &String| {
        is_word(name)
            && (look.host.includes_interface(name)
                || interface(name).is_some_and(|it| look.detail(|| rests_on_a_port(&it, 0))))
    };
    found.retain(|(name, _)| is_own(name));
    let mut ip_addresses: BTreeMap<_, _> =
        found.into_iter().map(|(name, address)| (address, name)).take(MOST_ADDRESSES).collect();

    // A lease is lost with the link, and takes a while after a boot. It is mostly the same afterwards.
    let mut known =
        Identity::decode(&look.host.state.load(KNOWN)[..]).unwrap_or_default().ip_addresses;
    known.retain(|old, name| {
        let is_replaced = ip_addresses
            .iter()
            .any(|(new, own)| new == old || own == name && new.contains(':') == old.contains(':'));
        !is_replaced
            && (has_just_booted(look)
                || interface(name).is_some_and(|it| it.detail("operstate").ends_with("down")))
    });
    ip_addresses.append(&mut known);
    let identity = Identity { ip_addresses, ..Identity::default() };
    look.host.state.store(KNOWN, identity.encode_to_vec());
    Ok(Inventory { identity: Some(identity), ..Inventory::default() })
}

/// A port, or a bond, VLAN or bridge over one. Overlays and pods' bridges are not.
fn rests_on_a_port(interface: &Dir, depth: u8) -> bool {
    if interface.has("device") {
        return true;
    }
    let is_plain_layer = ["bonding", "bridge"].iter().any(|it| interface.has(it))
        || interface
            .opening("uevent", 256)
            .ok()
            .flatten()
            .is_some_and(|it| it.contains("DEVTYPE=vlan"));
    let below = || {
        interface
            .names()
            .into_iter()
            .filter(|name| name.starts_with("lower_"))
            .filter_map(|name| interface.dir(&name))
    };
    is_plain_layer
        && depth < DEEPEST_STACK
        && below().any(|lower| rests_on_a_port(&lower, depth + 1))
}

fn with_mask(entry: InterfaceAddress) -> Option<(String, Ipv4Addr, Ipv4Addr)> {
    let (address, mask) =
        (entry.address?.as_sockaddr_in()?.ip(), entry.netmask?.as_sockaddr_in()?.ip());
    // An alias is written eth0:1.
    Some((entry.interface_name.split(':').next()?.into(), address, mask))
}

/// The first of each subnet on an interface. Further ones, and single addresses beside a subnet's, float.
fn stable_v4(mut all: Vec<(String, Ipv4Addr, Ipv4Addr)>) -> Vec<(String, String)> {
    all.retain(|(_, address, _)| !address.is_link_local() && !address.is_loopback());
    all.sort_by_key(|(.., mask)| mask.is_broadcast());
    let mut subnets = BTreeMap::<String, Vec<Ipv4Addr>>::new();
    let is_first = |(name, address, mask): &(String, Ipv4Addr, Ipv4Addr)| {
        let seen = subnets.entry(name.clone()).or_default();
        let is_first =
            if mask.is_broadcast() { seen.is_empty() } else { !seen.contains(&(address & mask)) };
        seen.extend(is_first.then_some(address & mask));
        is_first
    };
    all.into_iter().filter(is_first).map(|(name, address, _)| (name, address.to_string())).collect()
}

/// Reads rows of address, index, prefix length, scope, flags and interface.
fn stable_v6(table: &str) -> Vec<(String, String)> {
    const TEMPORARY: u32 = 0x01;
    const DUPLICATE: u32 = 0x08;
    const DEPRECATED: u32 = 0x20;
    const PERMANENT: u32 = 0x80;
    let read = |row: &str| {
        let [address, _, prefix, "00", flags, name] =
            row.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let (address, flags) =
            (u128::from_str_radix(address, 16).ok()?, u32::from_str_radix(flags, 16).ok()?);
        // A single address is DHCP's if it has a lifetime, and a service's if it has none.
        let floats = prefix == "80" && flags & PERMANENT != 0;
        (flags & (TEMPORARY | DUPLICATE | DEPRECATED) == 0 && !floats)
            .then(|| (name.into(), Ipv6Addr::from(address).to_string()))
    };
    table.lines().filter_map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floating_and_secondary_addresses_are_left_out() {
        let all = [
            ("eth0", "10.0.0.200", "255.255.255.255"),
            ("eth0", "10.0.0.5", "255.255.255.0"),
            ("eth0", "10.0.0.6", "255.255.255.0"),
            ("eth0", "10.1.0.5", "255.255.0.0"),
            ("ens4", "10.128.0.2", "255.255.255.255"),
            ("usb0", "169.254.3.1", "255.255.0.0"),
        ];
        let all = all.map(|(name, address, mask)| {
            (name.into(), address.parse().unwrap(), mask.parse().unwrap())
        });
        let kept: Vec<_> = stable_v4(all.into()).into_iter().map(|it| it.1).collect();
        assert_eq!(kept, ["10.0.0.5", "10.1.0.5", "10.128.0.2"]);
    }
}
