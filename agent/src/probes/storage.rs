//! Block devices.

use muster_proto::v1::{Disk, Identity, Inventory, Storage};

use super::{known, word};
use crate::host::{Dir, Fault, Look, tidy};

/// `size` counts these whatever the disk's own sector size is.
const SECTOR_BYTES: u64 = 512;

pub fn probe(look: &Look) -> Result<Inventory, Fault> {
    let (mut storage, mut identity) = (Storage::default(), Identity::default());
    for dir in look.root().devices("sys/block", |name| !name.starts_with("loop"))? {
        // Each path to a multipath NVMe namespace is a hidden device beside the namespace's own.
        if dir.switch("hidden") == Some(true) {
            continue;
        }
        let mut disk = disk(&dir);
        if is_disk(&dir) {
            disk.transport = transport(&dir).into();
            identity.disk_serials.extend(known(&dir.name, serial(look, &dir)));
            storage.disks.push(disk);
        } else {
            storage.other_devices.push(disk);
        }
    }
    Ok(Inventory { storage: Some(storage), identity: Some(identity), ..Inventory::default() })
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
        transport: String::new(),
        removable: dir.switch("removable") == Some(true),
        dax: dir.switch("queue/dax"),
        zoned: dir.parsed("queue/zoned", word).unwrap_or_default(),
        zone_count: dir.number("queue/nr_zones"),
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

fn transport(dir: &Dir) -> &'static str {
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
        None if dir.detail("device/vendor") == "ATA" => "sata",
        None if dir.path.contains("/target") => "scsi",
        None => "",
    }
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
        _ => None,
    })
}
