//! ext4 file systems that have met errors. XFS and Btrfs tell only the kernel's log.

use std::time::SystemTime;

use muster_proto::v1::Storage;

use super::disks::is_built_in;
use super::{CRITICAL, Exam, Part, WARNING};
use crate::host::Dir;
use crate::probes::storage_probe;

pub const CHECK: &str = "file-system";
const LARGEST_MOUNT_TABLE: usize = 4 << 20;
/// Such as encryption on a logical volume on an array.
const DEEPEST_STACK: u32 = 8;

pub fn examine(exam: &mut Exam) {
    for system in exam.look.root().children("sys/fs/ext4", "") {
        let errors = exam.read(&[CHECK, &system.name], || system.number::<u64>("errors_count"));
        if errors.unwrap_or(0) == 0 {
            continue;
        }
        match is_on_own_disk(exam, &system.name) {
            None => exam.cannot_tell(&[CHECK, &system.name]),
            Some(false) => {}
            Some(true) => {
                let (severity, message) = match has_stopped(exam, &system) {
                    true => (CRITICAL, "the file system has gone read-only after errors"),
                    false => (WARNING, "the file system has recorded errors, and needs fsck"),
                };
                exam.found(CHECK, severity, Part::named(&system.name), message);
            }
        }
    }
}

/// The superblock's options are read, since the agent's sandbox makes every mount read-only.
fn has_stopped(exam: &Exam, system: &Dir) -> bool {
    let root = exam.look.root();
    let text =
        |path: &str| root.opening(path, LARGEST_MOUNT_TABLE).ok().flatten().unwrap_or_default();
    let number = root.detail(&format!("sys/class/block/{}/dev", system.name));
    let is_stopped = |mount: &str| {
        let (own, of_superblock) = mount.split_once(" - ")?;
        let [_, source, options] = of_superblock.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let is_this = own.split(' ').nth(2) == Some(&number)
            || source.strip_prefix("/dev/") == Some(&system.name);
        Some(
            is_this
                && options.split(',').any(|it| matches!(it, "ro" | "emergency_ro" | "shutdown")),
        )
    };
    let has_failed_in_this_boot = || {
        let failed_at = system.number::<u64>("last_error_time").filter(|time| *time > 0)?;
        let now = SystemTime::UNIX_EPOCH.elapsed().ok()?;
        Some(failed_at > now.checked_sub(exam.uptime()?)?.as_secs())
    };
    let is_read_only =
        || text("proc/self/mountinfo").lines().any(|mount| is_stopped(mount) == Some(true));
    match has_failed_in_this_boot() {
        // If it is read-only, someone mounted it so.
        Some(false) => false,
        None => is_read_only(),
        // From Linux 6.6 to 6.14 it refuses writes, and yet calls itself writable.
        Some(true) => {
            is_read_only()
                || text(&format!("proc/fs/ext4/{}/options", system.name))
                    .contains("errors=remount-ro")
        }
    }
}

/// A workload's image or network volume says nothing of the machine. `None` if the disks cannot be read.
pub fn is_on_own_disk(exam: &Exam, device: &str) -> Option<bool> {
    // A fresh look takes a directory that has gone for one that never was.
    let storage = exam.inventory(storage_probe)?.storage.filter(|it| !it.disks.is_empty())?;
    Some(rests_on(exam, &storage, device, DEEPEST_STACK))
}

fn rests_on(exam: &Exam, storage: &Storage, device: &str, depth: u32) -> bool {
    let is_partition_of = |disk: &str| {
        let number = device.strip_prefix(disk).map(|rest| rest.trim_start_matches('p'));
        number.is_some_and(|number| number.bytes().all(|byte| byte.is_ascii_digit()))
    };
    if let Some(disk) = storage.disks.iter().rfind(|disk| is_partition_of(&disk.name)) {
        return is_built_in(disk);
    }
    let stacked = storage.other_devices.iter().rfind(|it| is_partition_of(&it.name));
    let under =
        stacked.and_then(|it| exam.look.root().dir(&format!("sys/block/{}/slaves", it.name)));
    depth > 0 && under.iter().flat_map(Dir::names).any(|it| rests_on(exam, storage, &it, depth - 1))
}
