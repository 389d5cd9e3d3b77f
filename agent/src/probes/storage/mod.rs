//! Block devices.

mod ata;
mod file_system;
mod system_disks;

use std::path::Path;
use std::time::Duration;

use muster_proto::v1::{Disk, Identity, Inventory, Storage};

use super::{known, pci, usb, word};
use crate::host::{Dir, Fault, Look, tidy};

/// `size` counts these whatever the disk's own sector size is.
const SECTOR_BYTES: u64 = 512;
const RETRY_HALF_THERE: Duration = Duration::from_secs(2);

pub fn probe(look: &Look) -> Result<Inventory, Fault> {
    let (mut storage, mut identity) = (Storage::default(), Identity::default());
    let dirs = look.root().devices("sys/block", |name| !name.starts_with("loop"))?;
    // Each path to a multipath NVMe namespace is a hidden device beside the namespace's own.
    let (paths, dirs): (Vec<_>, Vec<_>) =
        dirs.iter().partition(|dir| dir.switch("hidden") == Some(true) || is_nvme_path(dir));
    let system = look.detail(|| system_disks::find(look));
    for dir in dirs {
        let mut disk = disk(dir);
        if !is_disk(dir) {
            storage.other_devices.push(disk);
            continue;
        }
        disk.transport = transport(dir, &disk).into();
        if disk.vendor == "ATA" {
            ata::add_whole_names(dir, &mut disk);
        }
        add_place(look, dir, &paths, &mut disk);
        disk.holds_system =
            system.iter().any(|it| Path::new(it).starts_with(&dir.path)).then_some(true);
        let (serial, wwid) = (serial(look, dir), wwid(dir));
        if is_half_there(look, dir, &paths, &disk) {
            look.rescan_after(RETRY_HALF_THERE);
            continue;
        }
        identity.disk_serials.extend(known(&dir.name, serial));
        identity.disk_wwids.extend(known(&dir.name, wwid));
        storage.disks.push(disk);
    }
    storage.var_lib_bytes = file_system::var_lib_bytes(look);
    let mut inventory =
        Inventory { storage: Some(storage), identity: Some(identity), ..Inventory::default() };
    muster_parts::complete(&mut inventory);
    Ok(inventory)
}

/// The kernel takes a disk away in steps: a namespace loses its paths and its size, then its files.
fn is_half_there(look: &Look, dir: &Dir, nvme_paths: &[&Dir], disk: &Disk) -> bool {
    let is_being_removed = disk.name.starts_with("nvme") && disk.size_bytes == Some(0);
    let has_lost_its_paths = look.host.root.is_live()
        && dir.path.contains("/nvme-subsystem/")
        && !nvme_paths.iter().any(|path| leads_to(path, dir));
    is_being_removed || has_lost_its_paths || !look.root().has(&format!("sys/block/{}", dir.name))
}

/// Such as "nvme0c1n2": namespace 2 of subsystem 0, through controller 1.
fn is_nvme_path(dir: &Dir) -> bool {
    dir.name.starts_with("nvme") && dir.name.contains('c')
}

fn leads_to(nvme_path: &Dir, namespace: &Dir) -> bool {
    let parts = nvme_path.name.split_once('c').zip(nvme_path.name.rsplit_once('n'));
    parts
        .zip(namespace.name.rsplit_once('n'))
        .is_some_and(|((start, end), name)| name == (start.0, end.1))
}

fn add_place(look: &Look, dir: &Dir, nvme_paths: &[&Dir], disk: &mut Disk) {
    let mut routes: Vec<_> =
        nvme_paths.iter().copied().filter(|path| leads_to(path, dir)).collect();
    if routes.len() > 1 {
        disk.paths = routes.iter().map(|path| path.name.clone()).collect();
    }
    let controllers = match routes.is_empty() && dir.path.contains("/nvme-subsystem/") {
        true => dir.children("device", "nvme"),
        false => Vec::new(),
    };
    routes.extend(controllers.iter().chain([dir]));
    let function = routes.iter().find_map(|route| pci::function_above(look, route));
    disk.numa_node = function.and_then(|function| pci::numa_node(look, &function));
    disk.controllers = routes.into_iter().filter_map(pci::address_above).map(Into::into).collect();
    disk.controllers.sort();
    disk.controllers.dedup();
    disk.usb_id = usb::id_above(look, dir);
}

fn wwid(dir: &Dir) -> String {
    // A SCSI disk without one answers ENXIO, which is no fault worth a note.
    let path = if dir.name.starts_with("nvme") { "wwid" } else { "device/wwid" };
    let text = dir.opening(path, 1024).ok().flatten().unwrap_or_default();
    tidy(&text.replace("\\0", " ").split_whitespace().collect::<Vec<_>>().join(" "))
}

/// Not a virtual device, an optical or floppy drive, raw flash, or a part of an eMMC chip.
fn is_disk(Dir { name, path, .. }: &Dir) -> bool {
    let is_virtual = path.contains("/devices/virtual/") && !name.starts_with("nvme");
    // Such as "mmcblk0boot1", which the kernel lists beside "mmcblk0".
    let is_part = name.strip_prefix("mmcblk").is_some_and(|rest| rest.parse::<u32>().is_err());
    !is_virtual && !is_part && !["sr", "fd", "mtdblock"].iter().any(|kind| name.starts_with(kind))
}

fn disk(dir: &Dir) -> Disk {
    Disk {
        name: dir.name.clone(),
        // As in cciss!c0d0.
        device_file: format!("/dev/{}", dir.name.replace('!', "/")),
        size_bytes: dir
            .required("size", |text| text.parse::<u64>().ok()?.checked_mul(SECTOR_BYTES)),
        rotational: dir.lasting("queue/rotational", |text| match text {
            "0" | "1" => Some(text == "1"),
            _ => None,
        }),
        model: first_detail(dir, &["device/model", "device/name"]),
        // A virtio disk gives its bus's vendor id here.
        vendor: Some(dir.detail("device/vendor"))
            .filter(|v| !v.starts_with("0x"))
            .unwrap_or_default(),
        firmware: first_detail(dir, &["device/firmware_rev", "device/rev", "device/fwrev"]),
        removable: dir.switch("removable") == Some(true),
        dax: dir.switch("queue/dax"),
        zoned: dir.parsed("queue/zoned", word).unwrap_or_default(),
        zone_count: dir.number("queue/nr_zones"),
        ..Disk::default()
    }
}

fn first_detail(dir: &Dir, paths: &[&str]) -> String {
    paths.iter().map(|path| dir.detail(path)).find(|text| !text.is_empty()).unwrap_or_default()
}

fn serial(look: &Look, dir: &Dir) -> String {
    let serial = first_detail(dir, &["device/serial", "serial"]);
    if !serial.is_empty() {
        return serial;
    }
    // SCSI's page 0x80 has a header of four bytes.
    match dir.document("device/vpd_pg80", 4096) {
        Ok(page) => {
            tidy(&String::from_utf8_lossy(page.unwrap_or_default().get(4..).unwrap_or(&[])))
        }
        Err(fault) => {
            look.note(fault.to_string());
            serial
        }
    }
}

fn transport(dir: &Dir, disk: &Disk) -> &'static str {
    const BY_NAME: &[(&str, &str)] = &[
        ("nvme", "nvme"),
        ("pmem", "pmem"),
        ("mmcblk", "mmc"),
        ("xvd", "xen"),
        ("dasd", "dasd"),
        ("rbd", "rbd"),
    ];
    const BY_ANCESTOR: &[(&str, &str)] = &[
        ("/usb", "usb"),
        ("/rport-", "fc"),
        ("/session", "iscsi"),
        ("/end_device-", "sas"),
        ("/ata", "sata"),
        ("/virtio", "virtio"),
    ];
    if let Some(fabric) = nvme_fabric(dir) {
        return fabric;
    }
    let by_name = BY_NAME.iter().find(|(prefix, _)| dir.name.starts_with(prefix));
    match by_name.or_else(|| BY_ANCESTOR.iter().find(|(part, _)| dir.path.contains(part))) {
        Some((_, transport)) => transport,
        // Old kernels show no ATA port in the path.
        None if disk.vendor == "ATA" => "sata",
        None if dir.path.contains("/target") && is_srp(dir) => "srp",
        None if dir.path.contains("/target") => "scsi",
        None => "",
    }
}

/// Whether its SCSI host, two levels above its device, is a connection over RDMA.
fn is_srp(dir: &Dir) -> bool {
    let host = dir.path.split('/').rfind(|name| name.starts_with("host")).unwrap_or_default();
    dir.has(&format!("device/../../scsi_host/{host}/ioc_guid"))
}

/// Tells a volume that is attached over a network from a drive in the machine.
fn nvme_fabric(dir: &Dir) -> Option<&'static str> {
    if !dir.name.starts_with("nvme") || !dir.path.contains("/devices/virtual/") {
        return None;
    }
    // A multipath namespace's device is its subsystem, which links to the controllers.
    let mut controllers = dir.dir("device").into_iter().chain(dir.children("device", "nvme"));
    controllers.find_map(|controller| match controller.detail("transport").as_str() {
        "tcp" => Some("nvme-tcp"),
        "rdma" => Some("nvme-rdma"),
        "fc" => Some("nvme-fc"),
        "loop" => Some("nvme-loop"),
        _ => None,
    })
}
