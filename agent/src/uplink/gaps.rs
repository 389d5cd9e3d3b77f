//! Fills the gaps in a section from the one that the aggregator held when this run began.
//!
//! Only what lies under an unreadable path is filled: the device that the path names, or else the
//! section's own fields. What the probe gives always wins.

use std::collections::{BTreeMap, BTreeSet};

use muster_proto::v1::{
    Cpu, Disk, Gpu, GpuDevice, Inventory, Memory, Network, NetworkInterface, Pci, Storage, Usb,
};
use prost::Message;
use prost::encoding::{DecodeContext, decode_key, skip_field};

use crate::health;
use crate::probes::is_nvml_verdict;

pub fn fill(found: &mut Inventory, earlier: &mut Inventory, paths: &[String]) {
    if let Some((found, earlier)) = found.health.as_mut().zip(earlier.health.as_mut()) {
        return health::inherit(&mut found.findings, &mut earlier.findings, paths.iter());
    }
    let mut gaps = Gaps { paths, placed: BTreeSet::new() };
    gaps.section(&mut found.cpu, &mut earlier.cpu, cpu);
    gaps.section(&mut found.memory, &mut earlier.memory, memory);
    gaps.section(&mut found.pci, &mut earlier.pci, pci);
    gaps.section(&mut found.gpu, &mut earlier.gpu, gpu);
    gaps.section(&mut found.network, &mut earlier.network, network);
    gaps.section(&mut found.storage, &mut earlier.storage, storage);
    gaps.section(&mut found.usb, &mut earlier.usb, usb);
    gaps.section(&mut found.kernel, &mut earlier.kernel, |gaps, found, _| {
        found.selinux_enforcing.take_if(|_| gaps.name("selinux"));
        found.kvm.take_if(|_| gaps.name("kvm"));
    });
    gaps.section(&mut found.system, &mut earlier.system, |gaps, found, earlier| {
        earlier.dmi.retain(|name, _| gaps.name(name) || found.dmi.is_empty());
        entries(&mut found.dmi, &mut earlier.dmi);
    });
    gaps.section(&mut found.local, &mut earlier.local, |_, found, earlier| {
        entries(&mut found.labels, &mut earlier.labels);
        entries(&mut found.features, &mut earlier.features);
    });
    gaps.section(&mut found.modules, &mut earlier.modules, |_, _, _| {});
    gaps.section(&mut found.identity, &mut earlier.identity, |_, _, _| {});
}

fn cpu(_: &mut Gaps, found: &mut Cpu, earlier: &mut Cpu) {
    entries(&mut found.pstate, &mut earlier.pstate);
    entries(&mut found.rdt, &mut earlier.rdt);
    entries(&mut found.security, &mut earlier.security);
}

fn memory(gaps: &mut Gaps, found: &mut Memory, earlier: &mut Memory) {
    let nodes = (&mut found.numa_nodes, &mut earlier.numa_nodes);
    gaps.devices(nodes, |node| (node.id, format!("node{}", node.id)), always);
    let pools = (&mut found.huge_pages, &mut earlier.huge_pages);
    let name = |bytes: u64| (bytes, format!("hugepages-{}kB", bytes >> 10));
    // A pool that is listed has been read, and may be empty.
    gaps.devices(pools, |pool| name(pool.page_bytes), |_, _, _| false);
    let nvdimms = (&mut found.nvdimm_devices, &mut earlier.nvdimm_devices);
    gaps.devices(nvdimms, |device| ((), device.name.clone()), always);
}

fn pci(gaps: &mut Gaps, found: &mut Pci, earlier: &mut Pci) {
    let devices = (&mut found.devices, &mut earlier.devices);
    gaps.devices(
        devices,
        |device| ((), device.address.clone()),
        |_, found, earlier| {
            earlier.driver.clear();
            agree(&found.vendor_id, &earlier.vendor_id)
                && agree(&found.device_id, &earlier.device_id)
        },
    );
}

fn gpu(gaps: &mut Gaps, found: &mut Gpu, earlier: &mut Gpu) {
    let prepare = |gaps: &Gaps, found: &mut GpuDevice, earlier: &mut GpuDevice| {
        if !agree(&found.vendor_id, &earlier.vendor_id)
            || !agree(&found.device_id, &earlier.device_id)
        {
            return false;
        }
        earlier.driver.clear();
        earlier.driverless = false;
        earlier.excluded &= gaps.name_both(&found.address, "information");
        if found.driver.is_empty() {
            earlier.driver_version.clear();
        }
        if !(gaps.name_both("NVML", &found.address) && is_nvml_verdict(&earlier.error)) {
            earlier.error.clear();
        }
        // Without its driver's word a card is named from the PCI database, which spells otherwise.
        if found.memory_bytes.is_none() && !earlier.product.is_empty() {
            found.product.clear();
        }
        true
    };
    let devices = (&mut found.devices, &mut earlier.devices);
    gaps.devices(devices, |card| ((), card.address.clone()), prepare);
}

fn network(gaps: &mut Gaps, found: &mut Network, earlier: &mut Network) {
    // These come and go with the link, so they are kept only for want of their own file.
    let prepare = |gaps: &Gaps, _: &mut NetworkInterface, earlier: &mut NetworkInterface| {
        if !gaps.name_both(&earlier.name, "speed") {
            (earlier.speed_mbps, earlier.speed_unknown) = (None, false);
        }
        earlier.duplex.clear();
        earlier.master.clear();
        true
    };
    // A port's virtual functions are counted in the directory above its own.
    for port in &mut found.interfaces {
        let is_same = |old: &&NetworkInterface| old.name == port.name;
        let Some(old) = earlier.interfaces.iter().find(is_same) else { continue };
        for (file, found, earlier) in [
            ("sriov_totalvfs", &mut port.sriov_total_vfs, old.sriov_total_vfs),
            ("sriov_numvfs", &mut port.sriov_num_vfs, old.sriov_num_vfs),
        ] {
            *found = found.or(earlier.filter(|_| gaps.name_both(&old.pci_address, file)));
        }
    }
    let interfaces = (&mut found.interfaces, &mut earlier.interfaces);
    gaps.devices(interfaces, |port| ((), port.name.clone()), prepare);
    let ports = (&mut found.infiniband_ports, &mut earlier.infiniband_ports);
    gaps.devices(
        ports,
        |port| ((port.device.clone(), port.port), port.device.clone()),
        |_, found, earlier| {
            earlier.rate_mbps.take_if(|_| !agree(&found.state, &earlier.state));
            true
        },
    );
}

fn storage(gaps: &mut Gaps, found: &mut Storage, earlier: &mut Storage) {
    let is_alike = |_: &Gaps, found: &mut Disk, earlier: &mut Disk| {
        earlier.paths.clear();
        earlier.role.clear();
        // After a reboot the name may be another disk's.
        agree(&found.model, &earlier.model)
    };
    let name = |disk: &Disk| ((), disk.name.clone());
    gaps.devices((&mut found.disks, &mut earlier.disks), name, is_alike);
    gaps.devices((&mut found.other_devices, &mut earlier.other_devices), name, is_alike);
}

fn usb(gaps: &mut Gaps, found: &mut Usb, earlier: &mut Usb) {
    gaps.devices((&mut found.devices, &mut earlier.devices), |it| ((), it.port.clone()), always);
}

fn always<M>(_: &Gaps, _: &mut M, _: &mut M) -> bool {
    true
}

fn agree(found: &str, earlier: &str) -> bool {
    found == earlier || found.is_empty() || earlier.is_empty()
}

struct Gaps<'a> {
    paths: &'a [String],
    /// The indexes of those that name a device.
    placed: BTreeSet<usize>,
}

fn names(path: &str, name: &str) -> bool {
    !name.is_empty() && path.split('/').any(|part| part == name)
}

impl Gaps<'_> {
    fn name(&self, name: &str) -> bool {
        self.paths.iter().any(|path| names(path, name))
    }

    fn name_both(&self, device: &str, file: &str) -> bool {
        self.paths.iter().any(|path| names(path, device) && names(path, file))
    }

    fn section<M: Message + Default>(
        &mut self,
        found: &mut Option<M>,
        earlier: &mut Option<M>,
        parts: impl FnOnce(&mut Self, &mut M, &mut M),
    ) {
        let Some((found, earlier)) = found.as_mut().zip(earlier.as_mut()) else { return };
        parts(self, found, earlier);
        if self.placed.len() < self.paths.len() {
            complete(found, earlier);
        }
    }

    /// Fills the devices that a gap names, and brings back those that it hides. `key` gives a
    /// device's rank and its directory's name. `prepare` says whether the two are one device.
    fn devices<M: Message + Default + Clone, K: Ord>(
        &mut self,
        (found, earlier): (&mut Vec<M>, &mut Vec<M>),
        key: impl Fn(&M) -> (K, String),
        prepare: impl Fn(&Self, &mut M, &mut M) -> bool,
    ) {
        for (_, name) in found.iter().chain(&*earlier).map(&key) {
            let naming = self.paths.iter().enumerate().filter(|(_, path)| names(path, &name));
            self.placed.extend(naming.map(|(index, _)| index));
        }
        if found.is_empty() && self.placed.len() < self.paths.len() {
            // The whole list may be hidden.
            return;
        }
        earlier.retain_mut(|old| {
            let old_key = key(old);
            match found.iter_mut().find(|device| key(device) == old_key) {
                device if !self.name(&old_key.1) => return device.is_some(),
                None => found.push(old.clone()),
                Some(device) => match prepare(self, device, old) {
                    true => complete(device, old),
                    false => return false,
                },
            }
            true
        });
        found.sort_by_cached_key(&key);
    }
}

/// Adds the entries that `found` lacks. One that it has given is forgotten, so that it may go.
fn entries(found: &mut BTreeMap<String, String>, earlier: &mut BTreeMap<String, String>) {
    earlier.retain(|name, _| !found.contains_key(name));
    found.extend(earlier.clone());
}

/// Gives `found` each field that only `earlier` has. An unset field is not encoded, so this holds
/// for every field of every message.
fn complete<M: Message>(found: &mut M, earlier: &M) {
    let given: BTreeSet<_> = fields(&found.encode_to_vec()).map(|(number, _)| number).collect();
    for (_, field) in fields(&earlier.encode_to_vec()).filter(|(number, _)| !given.contains(number))
    {
        let _ = found.merge(field);
    }
}

/// The number and the bytes of each field of an encoded message.
fn fields(mut message: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    std::iter::from_fn(move || {
        let start = message;
        let (number, wire_type) = decode_key(&mut message).ok()?;
        skip_field(wire_type, number, &mut message, DecodeContext::default()).ok()?;
        Some((number, &start[..start.len() - message.len()]))
    })
}
