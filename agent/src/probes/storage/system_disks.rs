//! The disks that the operating system lives on, which no workload may be given.

use std::path::{Path, PathBuf};

use crate::host::{Dir, Look};

const DIRECTORIES: [&str; 5] = ["etc", "usr", "boot", "boot/efi", "var/lib"];
/// Such as a partition, under RAID, under encryption, under LVM.
const DEEPEST_STACK: u8 = 6;

/// The sysfs paths of the block devices under those directories.
pub fn find(look: &Look) -> Vec<String> {
    let (root, host) = (look.root(), &look.host.root);
    // A container host has thousands of mounts, but the system's come first.
    let table = root.opening("proc/self/mountinfo", 1 << 18).ok().flatten().unwrap_or_default();
    let mounts: Vec<_> = table.lines().filter_map(Mount::parse).collect();
    let mut found = Vec::new();
    for directory in DIRECTORIES {
        let path = match host.is_live() {
            true => host.locate("", directory).unwrap_or_default(),
            false => PathBuf::from("/").join(directory),
        };
        let above = mounts.iter().filter(|mount| path.starts_with(mount.point));
        let mount = above.max_by_key(|mount| mount.point.as_os_str().len());
        if let Some(device) = mount.and_then(|mount| mount.device(&root)) {
            add_stack(&device, 0, &mut found);
        }
    }
    found
}

struct Mount<'a> {
    number: &'a str,
    point: &'a Path,
    source: &'a str,
}

impl<'a> Mount<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (mount, file_system) = line.split_once(" - ")?;
        let mut fields = mount.split(' ');
        let (number, point) = (fields.nth(2)?, Path::new(fields.nth(1)?));
        Some(Self { number, point, source: file_system.split(' ').nth(1)? })
    }

    /// Btrfs makes its device numbers up, and then only the source names the device.
    fn device<'d>(&self, root: &Dir<'d>) -> Option<Dir<'d>> {
        root.dir(&format!("sys/dev/block/{}", self.number)).or_else(|| {
            root.dir(&format!("sys/class/block/{}", self.source.strip_prefix("/dev/")?))
        })
    }
}

fn add_stack(device: &Dir, depth: u8, found: &mut Vec<String>) {
    if depth > DEEPEST_STACK || found.contains(&device.path) {
        return;
    }
    found.push(device.path.clone());
    // A partition of an array has its members listed on the array.
    let members = if device.has("partition") { "../slaves" } else { "slaves" };
    device.children(members, "").iter().for_each(|member| add_stack(member, depth + 1, found));
}
