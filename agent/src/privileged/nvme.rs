//! The health log of NVMe drives.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use super::Options;
use crate::health::{CRITICAL, Exam, Part, WARNING};

const CRITICAL_WARNING: &str = "nvme-critical-warning";
const SPARE: &str = "nvme-spare";
const WEAR: &str = "nvme-wear";
pub const CHECKS: &[&str] = &[CRITICAL_WARNING, SPARE, WEAR];

type Log = [u8; 512];

const SPARE_IS_LOW: u8 = 1;
const TOO_HOT_OR_COLD: u8 = 1 << 1;
const WARNINGS: [(u8, &str); 5] = [
    (TOO_HOT_OR_COLD, "its temperature is out of range"),
    (1 << 2, "its reliability is degraded"),
    (1 << 3, "it has gone read-only"),
    (1 << 4, "the backup of its volatile memory has failed"),
    (1 << 5, "its persistent memory region is read-only or unreliable"),
];

pub fn examine(exam: &mut Exam, options: &Options) {
    let controllers = exam.look.root().children("sys/class/nvme", "nvme");
    for controller in controllers.iter().filter(|it| !it.path.contains("/devices/virtual/")) {
        let (name, serial) = (controller.name.as_str(), controller.detail("serial"));
        let can_answer = exam.look.host.root.is_live() && controller.detail("state") == "live";
        match can_answer.then(|| read_log(name)) {
            Some(Ok(log)) => {
                for (check, severity, message) in judge(&log, options.nvme_wear) {
                    let part = Part::at(exam.look, name, controller).with_serial(&serial);
                    exam.found(check, severity, part, &message);
                }
                continue;
            }
            // A cloud's volume may have no such log.
            Some(Err(error)) if error.kind() == io::ErrorKind::Unsupported => continue,
            Some(Err(error)) => exam.unknown(
                &format!("{CRITICAL_WARNING}/{name}"),
                &format!("cannot ask /dev/{name}: {error}"),
            ),
            None => {}
        }
        CHECKS.iter().for_each(|check| exam.cannot_tell(&[check, name, &serial]));
    }
}

fn judge(
    &[warnings, _, _, spare, least_spare, used, ..]: &Log,
    most_wear: u8,
) -> Vec<(&'static str, &'static str, String)> {
    let mut findings = Vec::new();
    let said: Vec<_> =
        WARNINGS.iter().filter(|(bit, _)| warnings & bit != 0).map(|it| it.1).collect();
    if !said.is_empty() {
        let is_passing = warnings & !SPARE_IS_LOW == TOO_HOT_OR_COLD;
        findings.push((
            CRITICAL_WARNING,
            if is_passing { WARNING } else { CRITICAL },
            said.join("; "),
        ));
    }
    if warnings & SPARE_IS_LOW != 0 || spare < least_spare {
        findings.push((
            SPARE,
            CRITICAL,
            "its spare capacity is below its maker's threshold".into(),
        ));
    }
    if used >= most_wear {
        findings.push((
            WEAR,
            WARNING,
            format!("it has used {most_wear}% or more of its rated endurance"),
        ));
    }
    findings
}

/// The kernel's `struct nvme_passthru_cmd`.
#[repr(C)]
#[derive(Default)]
struct AdminCommand {
    opcode: u8,
    flags: [u8; 3],
    namespace: u32,
    unused: [u64; 2],
    address: u64,
    metadata_length: u32,
    length: u32,
    words: [u32; 6],
    timeout_millis: u32,
    result: u32,
}

#[allow(unsafe_code)]
fn read_log(controller: &str) -> io::Result<Log> {
    const GET_LOG_PAGE: u8 = 2;
    const HEALTH_PAGE: u32 = 2;
    const REQUEST: nix::sys::ioctl::ioctl_num_type =
        nix::request_code_readwrite!(b'N', 0x41, size_of::<AdminCommand>());
    let (device, mut log) = (File::open(format!("/dev/{controller}"))?, [0; size_of::<Log>()]);
    let last_word = (log.len() / 4 - 1) as u32;
    // It has the driver's own time-out, since one that ran out sooner would reset a slow drive.
    let mut command = AdminCommand {
        opcode: GET_LOG_PAGE,
        namespace: u32::MAX,
        address: log.as_mut_ptr().expose_provenance() as u64,
        length: log.len() as u32,
        words: [HEALTH_PAGE | last_word << 16, 0, 0, 0, 0, 0],
        ..AdminCommand::default()
    };
    // SAFETY: the command has the kernel's layout, and points to a buffer of the length that it states.
    match unsafe { nix::libc::ioctl(device.as_raw_fd(), REQUEST, &raw mut command) } {
        0 => Ok(log),
        ..0 => Err(io::Error::last_os_error()),
        // The drive's own status: an invalid opcode, field or page.
        status if matches!(status & 0x7ff, 0x001 | 0x002 | 0x109) => {
            Err(io::ErrorKind::Unsupported.into())
        }
        status => Err(io::Error::other(format!("status {status:#x}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grades(
        warnings: u8,
        [spare, least_spare]: [u8; 2],
        used: u8,
    ) -> Vec<(&'static str, &'static str)> {
        let mut log = [0; 512];
        log[..6].copy_from_slice(&[warnings, 0x2c, 0x01, spare, least_spare, used]);
        judge(&log, 90).into_iter().map(|(check, severity, _)| (check, severity)).collect()
    }

    #[test]
    fn heat_and_wear_warn_and_the_rest_is_critical() {
        assert_eq!(size_of::<AdminCommand>(), 72);
        assert_eq!(grades(0, [100, 10], 89), []);
        assert_eq!(grades(0, [0, 0], 0), [], "an emulated drive");
        assert_eq!(grades(0b10, [100, 10], 90), [(CRITICAL_WARNING, WARNING), (WEAR, WARNING)]);
        assert_eq!(grades(0b110, [100, 10], 0), [(CRITICAL_WARNING, CRITICAL)]);
        assert_eq!(grades(0b1, [100, 10], 0), [(SPARE, CRITICAL)]);
        assert_eq!(grades(0, [9, 10], 0), [(SPARE, CRITICAL)]);
    }
}
