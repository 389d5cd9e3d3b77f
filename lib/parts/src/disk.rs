//! Which block devices are the machine's own disks.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem::take;

use muster_proto::v1::{Disk, Identity, Storage, System};

use crate::{is_bmc_usb_id, role};

const NETWORK_TRANSPORTS: &[&str] = &["fc", "iscsi", "iser", "srp", "nvme-", "rbd", "aoe"];
const NETWORK_DEVICES: &[&str] = &["rbd", "nbd", "drbd", "etherd", "ublk", "rnbd", "scini"];
/// How clouds name the model of a volume that is kept elsewhere, unlike their local disks.
const CLOUD_VOLUMES: &[&str] = &[
    "Alibaba Cloud Elastic Block Storage",
    "Amazon Elastic Block Store",
    "b_ssd",
    "BlockVolume",
    "MSFT NVMe Accelerator v1.0",
    "nvme_card-pd",
    "PersistentDisk",
    "sbs",
    "Volume",
];
/// Words in the vendor or model of the media that BMCs offer, in lower case.
const BMC_MEDIA: &[&str] = &["virtual", "idrac", "openbmc", "file-stor gadget", "vkvm", "lun 0"];
/// The vendors of the disks that a hypervisor attaches and detaches at will, in lower case.
const HYPERVISOR_DISKS: &[&str] = &["msft", "nutanix", "vmware"];
/// Words in the DMI strings of cloud guests, whose every disk is attached by a call.
const CLOUDS: &[&str] = &[
    "Alibaba Cloud",
    "CloudStack",
    "DigitalOcean",
    "Exoscale",
    "Hetzner vServer",
    "KubeVirt",
    "Linode",
    "OpenStack",
    "Tencent Cloud",
    "Vultr",
];

pub(crate) fn state_roles(storage: &mut Storage, identity: Option<&Identity>) {
    if let Some(identity) = identity {
        join_paths(storage, identity);
    }
    for disk in storage.disks.iter_mut().filter(|disk| disk.role.is_empty()) {
        disk.role = role_of(disk).into();
    }
    // A cloud guest without a local disk boots from its first volume, which so is its own.
    let has_local_disk = own(storage).any(|disk| !is_cloud_volume(disk));
    let volumes =
        storage.disks.iter_mut().filter(|disk| disk.role.is_empty() && is_cloud_volume(disk));
    volumes.skip(usize::from(!has_local_disk)).for_each(|it| it.role = role::NETWORK_VOLUME.into());
}

fn role_of(disk: &Disk) -> &'static str {
    if is_bmc_medium(disk) {
        role::BMC
    } else if NETWORK_TRANSPORTS.iter().any(|transport| disk.transport.starts_with(transport))
        || NETWORK_DEVICES.iter().any(|name| disk.name.starts_with(name))
    {
        role::NETWORK_VOLUME
    } else if disk.size_bytes == Some(0) {
        role::EMPTY
    } else {
        ""
    }
}

fn is_bmc_medium(disk: &Disk) -> bool {
    let is_named_so = || {
        let make = format!("{} {}", disk.vendor, disk.model).to_lowercase();
        BMC_MEDIA.iter().any(|word| make.contains(word))
    };
    disk.transport == "usb" && (is_bmc_usb_id(&disk.usb_id) || is_named_so())
}

fn is_cloud_volume(disk: &Disk) -> bool {
    CLOUD_VOLUMES.contains(&disk.model.trim())
}

pub(crate) fn may_have_second_paths(identity: &Identity) -> bool {
    let has_repeats = |ids: &BTreeMap<String, String>| {
        let mut seen = HashSet::new();
        ids.iter().any(|(name, id)| !seen.insert((id, namespace(name))))
    };
    has_repeats(&identity.disk_wwids) || has_repeats(&identity.disk_serials)
}

/// The `2` of `nvme0n2`, and nothing for any other kind of disk.
fn namespace(name: &str) -> Option<&str> {
    Some(name.strip_prefix("nvme")?.rsplit_once('n')?.1)
}

/// What the paths to one disk have in common, and no two disks do.
fn path_key<'a>(disk: &Disk, identity: &'a Identity) -> Option<(&'a str, &'a str, String, u64)> {
    let [wwid, serial] = [&identity.disk_wwids, &identity.disk_serials]
        .map(|ids| ids.get(&disk.name).map_or("", String::as_str));
    let size = disk.size_bytes.filter(|size| *size > 0)?;
    match (&*disk.transport, wwid, namespace(&disk.name)) {
        // These have one path, and may show one id for each slot of an enclosure.
        ("usb" | "mmc" | "pmem", ..) => None,
        // Some NVMe drives leave the factory with the same WWID.
        (_, wwid, Some(_)) if !wwid.is_empty() => Some((wwid, serial, String::new(), size)),
        (_, wwid, None) if !wwid.is_empty() => Some((wwid, "", String::new(), size)),
        // A RAID controller's volumes may all show its serial, as a drive's namespaces do.
        _ if serial.is_empty() || disk.model.eq_ignore_ascii_case("logical volume") => None,
        (.., number) => Some(("", serial, [&disk.model, number.unwrap_or("")].join(" "), size)),
    }
}

/// Lists each disk once, under the first of its names.
fn join_paths(storage: &mut Storage, identity: &Identity) {
    let (mut firsts, listed) = (HashMap::new(), storage.other_devices.len());
    for disk in take(&mut storage.disks) {
        let next = storage.disks.len();
        let first = path_key(&disk, identity).map(|key| *firsts.entry(key).or_insert(next));
        let Some(first) = first.and_then(|index| storage.disks.get_mut(index)) else {
            storage.disks.push(disk);
            continue;
        };
        if first.paths.is_empty() {
            first.paths.push(first.name.clone());
        }
        first.paths.push(disk.name.clone());
        first.controllers.extend_from_slice(&disk.controllers);
        storage.other_devices.push(Disk { role: role::SECOND_PATH.into(), ..disk });
    }
    if storage.other_devices.len() > listed {
        storage.other_devices.sort_by(|a, b| a.name.cmp(&b.name));
        for disk in &mut storage.disks {
            disk.controllers.sort();
            disk.controllers.dedup();
        }
    }
}

/// The machine's own disks.
pub fn own(storage: &Storage) -> impl Iterator<Item = &Disk> + Clone {
    storage.disks.iter().filter(|disk| disk.role.is_empty())
}

/// Whether it is an own disk that is there to stay: no medium, and nothing that a hypervisor
/// attaches.
pub fn is_fixed(disk: &Disk) -> bool {
    let make = format!("{} {}", disk.vendor, disk.model).trim().to_lowercase();
    let is_attached = is_cloud_volume(disk)
        || disk.transport == "xen"
        || disk.name.starts_with("vd")
        || make == "virtual disk" && disk.transport != "sas"
        || HYPERVISOR_DISKS.iter().any(|vendor| make.starts_with(vendor));
    disk.role.is_empty() && !is_medium(disk) && !is_attached
}

/// Whether it is made to be unplugged.
pub fn is_medium(disk: &Disk) -> bool {
    disk.removable || matches!(&*disk.transport, "usb" | "mmc")
}

/// Whether an emulated disk is a cloud's volume, which only the machine's maker tells.
pub fn is_attached_by_cloud(disk: &Disk, system: &System) -> bool {
    let is_emulated = disk.transport == "virtio" || disk.model.starts_with("QEMU");
    is_emulated && {
        let maker = ["sys_vendor", "product_name", "product_family"];
        let maker = maker.map(|key| system.dmi.get(key).map_or("", String::as_str)).join(" ");
        CLOUDS.iter().any(|cloud| maker.contains(cloud))
    }
}
