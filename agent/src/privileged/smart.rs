//! The verdict that SATA and SAS disks give of themselves, through smartctl.

use muster_proto::v1::Inventory;

use super::{Options, program};
use crate::health::disks::is_built_in;
use crate::health::{CRITICAL, Exam, Part};
use crate::probes::storage_probe;

pub const CHECK: &str = "disk-smart";

// The bits of smartctl's exit code.
const NOT_ASKED: i32 = 0b011;
const FAILING: i32 = 0b1000;

pub fn examine(exam: &mut Exam, options: &Options) {
    let Some(Inventory { storage: Some(storage), identity, .. }) = exam.inventory(storage_probe)
    else {
        return exam.cannot_tell(&[CHECK]);
    };
    let serials = identity.unwrap_or_default().disk_serials;
    for disk in storage.disks.iter().filter(|disk| is_built_in(disk) && disk.name.starts_with("sd"))
    {
        let Some(smartctl) = program::find(exam.look, "smartctl") else {
            return exam.off(CHECK, "smartctl is not installed");
        };
        let serial = serials.get(&disk.name).map_or("", String::as_str);
        // A disk that has spun down is left to sleep.
        let arguments = ["--health", "--nocheck=standby", &format!("/dev/{}", disk.name)];
        match program::run(&smartctl, &arguments, options.check_timeout) {
            Ok(answer) if answer.code & FAILING != 0 => {
                let part = Part::named(&disk.name).with_serial(serial);
                exam.found(CHECK, CRITICAL, part, "the disk says that it is failing");
            }
            Ok(answer) if answer.code & NOT_ASKED != 0 => {
                exam.cannot_tell(&[CHECK, &disk.name, serial])
            }
            Ok(_) => {}
            Err(why) => {
                exam.unknown(&format!("{CHECK}/{}", disk.name), &format!("smartctl: {why}"))
            }
        }
    }
}
