//! Disks that the kernel has given up on, and md arrays.

use muster_parts::role;
use muster_proto::v1::{Disk, Inventory};

use super::{CRITICAL, Exam, Part, WARNING, file_systems};
use crate::host::Dir;
use crate::probes::{storage_probe, word};

const OFFLINE: &str = "disk-offline";
const ARRAY: &str = "raid-degraded";
const FAILED_STATES: &[&str] = &["offline", "transport-offline", "dead"];

pub fn examine(exam: &mut Exam) {
    let (root, mut told_controllers) = (exam.look.root(), Vec::new());
    for disk in ["sd", "nvme"].iter().flat_map(|prefix| root.children("sys/block", prefix)) {
        let Some(state) = failed_state(exam, &disk, "device/state") else { continue };
        told_controllers.extend(disk.dir("device").map(|controller| controller.path));
        examine_failed_disk(exam, &disk, &state);
    }
    // The namespaces of a dead controller may be gone, or lead to its subsystem.
    for controller in root.children("sys/class/nvme", "nvme") {
        if let Some(state) = failed_state(exam, &controller, "state")
            && !told_controllers.contains(&controller.path)
            && !controller.path.contains("/devices/virtual/")
        {
            let part = Part::at(exam.look, &controller.name, &controller);
            let part = part.with_serial(&controller.detail("serial"));
            exam.found(OFFLINE, CRITICAL, part, &format!("the controller is {state}"));
        }
    }
    root.children("sys/block", "md").iter().for_each(|array| examine_array(exam, array));
    file_systems::examine(exam);
}

fn failed_state(exam: &mut Exam, dir: &Dir, file: &str) -> Option<String> {
    let state = exam.read(&[OFFLINE, &dir.name], || dir.parsed(file, |text| Some(word(text))))?;
    state.filter(|state| FAILED_STATES.contains(&state.as_str()))
}

/// Whether it is the machine's own, and meant to stay there.
pub fn is_built_in(disk: &Disk) -> bool {
    disk.role.is_empty() && !disk.removable && disk.transport != "usb"
}

fn examine_failed_disk(exam: &mut Exam, dir: &Dir, state: &str) {
    let Some(Inventory { storage: Some(storage), identity, .. }) = exam.inventory(storage_probe)
    else {
        return exam.cannot_tell(&[OFFLINE, &dir.name]);
    };
    let has_path = |disk: &&Disk| disk.name == dir.name || disk.paths.contains(&dir.name);
    let (severity, message) = match storage.disks.iter().find(has_path) {
        Some(disk) if !is_built_in(disk) && disk.role != role::EMPTY => return,
        Some(disk) if disk.removable => return,
        Some(disk) if disk.paths.len() > 1 && has_working_path(exam, disk) => {
            (WARNING, format!("this path to the disk is {state}"))
        }
        None if dir.path.contains("/devices/virtual/") => return,
        _ => (CRITICAL, format!("the disk is {state}")),
    };
    let serial = identity.and_then(|mut it| it.disk_serials.remove(&dir.name));
    let serial = serial.unwrap_or_else(|| dir.detail("device/serial"));
    exam.found(
        OFFLINE,
        severity,
        Part::at(exam.look, &dir.name, dir).with_serial(&serial),
        &message,
    );
}

fn has_working_path(exam: &Exam, disk: &Disk) -> bool {
    let state = |path| exam.look.root().detail(&format!("sys/block/{path}/device/state"));
    disk.paths.iter().any(|path| !FAILED_STATES.contains(&state(path).as_str()))
}

fn examine_array(exam: &mut Exam, array: &Dir) {
    let missing =
        exam.read(&[ARRAY, &array.name], || array.number::<u64>("md/degraded")).unwrap_or(0);
    let is_broken = array.detail("md/array_state") == "broken";
    if missing == 0 && !is_broken {
        return;
    }
    let (severity, message) = match missing {
        _ if is_broken => (CRITICAL, "the array has lost too many disks to work".into()),
        _ => {
            (WARNING, format!("the array lacks {}", muster_units::count(missing as usize, "disk")))
        }
    };
    let finding = Part::named(&array.name).finding(ARRAY, severity, &message);
    exam.verdict.health.findings.push(muster_proto::v1::Finding { episode: missing, ..finding });
}
