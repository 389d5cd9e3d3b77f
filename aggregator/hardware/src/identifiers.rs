//! The serials, UUIDs and addresses by which a machine and its parts can be found.

use std::net::IpAddr;

use crate::Machine;
use crate::words::clean;

pub const MACHINE: &str = "machine";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identifier {
    /// Its [`search_key`].
    pub key: String,
    pub part: &'static str,
    pub id: String,
    pub device: String,
}

/// Equal for the ways in which one identifier is written. Keys are stored, and a migration makes them too.
pub fn search_key(text: &str) -> String {
    let text = text.trim();
    if let Ok(address) = text.split('/').next().unwrap_or(text).parse::<IpAddr>() {
        return address.to_string();
    }
    let mut key = text.to_ascii_lowercase();
    key.retain(|c| !matches!(c, ':' | '-' | '_' | ' '));
    // Switches write a hardware address as aabb.ccdd.eeff.
    let is_quad = |part: &str| part.len() == 4 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    if key.len() == 14 && key.split('.').all(is_quad) { key.replace('.', "") } else { key }
}

/// Sorted, with each key once for each kind of part.
pub fn of(machine: &Machine) -> Vec<Identifier> {
    let Some(identity) = machine.identity() else { return Vec::new() };
    let by_device = [
        (MACHINE, &identity.dmi),
        ("disk", &identity.disk_serials),
        ("disk", &identity.disk_wwids),
        ("gpu", &identity.gpu_uuids),
        ("nic", &identity.mac_addresses),
        ("dimm", &identity.memory_serials),
        ("usb", &identity.usb_serials),
    ];
    let parts = by_device
        .into_iter()
        .flat_map(|(part, ids)| ids.iter().map(move |(device, id)| (part, device.as_str(), id)));
    let addresses =
        identity.ip_addresses.iter().map(|(id, device)| ("address", device.as_str(), id));
    let bmc = [&identity.bmc_address, &identity.bmc_mac_address].map(|id| ("bmc", "", id));
    let all = parts.chain(addresses).chain(bmc).map(|(part, device, id)| {
        let id = clean(id);
        Identifier { key: search_key(&id), part, id, device: clean(device) }
    });
    let mut all: Vec<_> = all.filter(|it| !it.key.is_empty()).collect();
    all.sort();
    all.dedup_by(|a, b| (&a.key, a.part) == (&b.key, b.part));
    all
}

/// The keys of the machine's own serials and UUID.
pub fn of_machine_itself(machine: &Machine) -> Vec<String> {
    let mut keys = Vec::from_iter(
        machine.identity().into_iter().flat_map(|it| it.dmi.values()).map(|id| search_key(id)),
    );
    keys.sort();
    keys.dedup();
    keys
}

/// Those that have left a machine, and those that have come.
pub fn changes(old: &Machine, new: &Machine) -> [Vec<Identifier>; 2] {
    if !old.differs(new, "identity") {
        return Default::default();
    }
    let [before, after] = [old, new].map(of);
    [(&before, &after), (&after, &before)].map(|(these, others)| {
        let is_new = |it: &&Identifier| {
            others
                .binary_search_by(|other| (&other.key, other.part).cmp(&(&it.key, it.part)))
                .is_err()
        };
        these.iter().filter(is_new).cloned().collect()
    })
}
