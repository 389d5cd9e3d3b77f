//! NVIDIA's Xid and SXid messages, graded by the immediate action in NVIDIA's catalogue.
//!
//! A code is critical if the card must be reset or the machine restarted. One that asks only to restart
//! the application, or for nothing, is no finding unless it tells of failing hardware.

use crate::health::{CRITICAL, WARNING};

pub const GPU_CHECK: &str = "gpu-xid";
pub const SWITCH_CHECK: &str = "nvswitch-sxid";
const FALLEN_OFF_THE_BUS: u32 = 79;
const LAST_CATALOGUED: u32 = 172;

const GRADES: &[(u32, &str, &str)] = &[
    (46, CRITICAL, "the GPU has stopped processing"),
    (48, CRITICAL, "a double-bit ECC error"),
    (54, CRITICAL, "its auxiliary power is not connected"),
    (61, WARNING, "an internal microcontroller has hit a breakpoint"),
    (62, CRITICAL, "an internal microcontroller has halted"),
    (63, WARNING, "a row of its memory is to be remapped"),
    (64, CRITICAL, "a row of its memory could not be remapped"),
    (74, CRITICAL, "an NVLink error"),
    (79, CRITICAL, "the GPU has fallen off the bus"),
    (92, WARNING, "a high rate of single-bit ECC errors"),
    (93, WARNING, "its InfoROM is past its wear limit"),
    (94, WARNING, "a memory error that was contained to one application"),
    (95, CRITICAL, "a memory error that could not be contained"),
    (109, CRITICAL, "a context switch has timed out"),
    (110, CRITICAL, "a security fault"),
    (119, CRITICAL, "its firmware (GSP) does not answer"),
    (120, CRITICAL, "an error in its firmware (GSP)"),
    (121, WARNING, "corrected errors on its link to the CPU"),
    (136, CRITICAL, "an NVLink failed to train"),
    (140, CRITICAL, "an ECC error that could not be recovered"),
    (143, CRITICAL, "the GPU failed to initialise"),
    (155, CRITICAL, "an NVLink was taken down"),
    (156, CRITICAL, "a part of the GPU is to be retired at its next reset"),
    (157, WARNING, "a part of the GPU could not be retired"),
    (158, CRITICAL, "a fatal time-out"),
    (160, WARNING, "a memory channel is to be retired"),
    (161, WARNING, "a memory channel could not be retired"),
    (167, WARNING, "a PCIe time-out"),
    (168, WARNING, "its memory has shrunk after errors"),
    (169, WARNING, "its security microcontroller has halted"),
    (171, CRITICAL, "an uncorrectable error in DRAM"),
    (172, CRITICAL, "an uncorrectable error in SRAM"),
];

/// What one line of the kernel's log says of a part.
#[derive(Debug, PartialEq)]
pub struct Event {
    pub check: &'static str,
    pub device: String,
    /// The severity and the message, or `None` if the part is well again.
    pub fault: Option<(&'static str, String)>,
}

/// Only the start of a line counts, since the rest can quote a process's name.
pub fn read(line: &str) -> Option<Event> {
    if let Some(rest) = line.strip_prefix("NVRM: Xid (") {
        let (device, code, details) = parts(rest)?;
        // The driver's own word on what the card needs, which becomes nothing after a reset.
        if code == 154 && details.trim_end().ends_with("(None)") {
            return Some(Event { check: GPU_CHECK, device, fault: None });
        }
        return gpu_event(device, code, details);
    }
    if let Some(rest) =
        ["NVRM: GPU ", "NVRM: The NVIDIA GPU "].iter().find_map(|it| line.strip_prefix(it))
    {
        let address = rest.split([' ', '\\']).next()?.trim_end_matches(':');
        let device = pci_address(address).filter(|_| rest.contains("fallen off the bus"))?;
        return gpu_event(device, FALLEN_OFF_THE_BUS, "");
    }
    let (switch, rest) = line.strip_prefix("nvidia-nvswitch")?.split_once(" SXid (")?;
    switch.trim_end_matches(':').parse::<u32>().ok()?;
    let (device, code, details) = parts(rest)?;
    let what = details.strip_prefix("Fatal, ")?;
    Some(Event {
        check: SWITCH_CHECK,
        device,
        fault: Some((CRITICAL, format!("SXid {code}: {what}"))),
    })
}

/// Of `PCI:0000:3b:00 GPU-I:05): 94, details`.
fn parts(text: &str) -> Option<(String, u32, &str)> {
    let (place, rest) = text.split_once("): ")?;
    let (code, details) = rest.split_once(',').unwrap_or((rest, ""));
    let address = place.trim_start_matches("PCI:").split(' ').next()?;
    Some((pci_address(address)?, code.trim().parse().ok()?, details.trim_start()))
}

/// As sysfs spells it. The driver may leave out the function, and pad the domain.
fn pci_address(text: &str) -> Option<String> {
    let numbers = text.split([':', '.']).map(|number| u32::from_str_radix(number, 16).ok());
    match numbers.collect::<Option<Vec<_>>>()?[..] {
        [domain, bus, device] => Some(format!("{domain:04x}:{bus:02x}:{device:02x}.0")),
        [domain, bus, device, function] => {
            Some(format!("{domain:04x}:{bus:02x}:{device:02x}.{function:x}"))
        }
        _ => None,
    }
}

fn gpu_event(device: String, code: u32, details: &str) -> Option<Event> {
    let (severity, meaning) = match code {
        144..=150 if details.split_whitespace().any(|word| word == "Fatal") => {
            (CRITICAL, "a fatal NVLink error")
        }
        154 => match details.trim_end().rsplit_once('(')?.1 {
            "Node Reboot Required)" => (CRITICAL, "the machine needs a reboot"),
            "GPU Reset Required)" | "Drain and Reset)" => (CRITICAL, "the GPU needs a reset"),
            _ => (WARNING, "the driver asks for a recovery action"),
        },
        _ if code > LAST_CATALOGUED => (WARNING, "a code that is newer than this agent"),
        _ => GRADES.iter().find(|grade| grade.0 == code).map(|grade| (grade.1, grade.2))?,
    };
    Some(Event {
        check: GPU_CHECK,
        device,
        fault: Some((severity, format!("Xid {code}: {meaning}"))),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grade(line: &str) -> String {
        let Some(Event { device, fault, .. }) = read(line) else { return "nothing".into() };
        format!("{device} {}", fault.map_or("well", |(severity, _)| severity))
    }

    #[test]
    fn an_applications_fault_is_no_finding() {
        for code in [8, 13, 31, 32, 43, 45, 68, 69, 137] {
            assert_eq!(
                grade(&format!("NVRM: Xid (PCI:0000:3b:00): {code}, pid=1, name=train")),
                "nothing"
            );
        }
        assert_eq!(grade("x[7]: segfault in NVRM: Xid (PCI:0000:3b:00): 79, forged"), "nothing");
        assert_eq!(grade("NVRM: Xid (PCI:0000:3b:00): 13, name=): 79, Fatal"), "nothing");
    }

    #[test]
    fn every_spelling_names_the_card_as_sysfs_does() {
        for (line, expected) in [
            ("NVRM: Xid (PCI:0000:3B:00): 79, pid='<unknown>', gone", "0000:3b:00.0 critical"),
            ("NVRM: Xid (0000:03:00): 48", "0000:03:00.0 critical"),
            ("NVRM: Xid (PCI:0000:01:00 GPU-I:05): 94, Contained", "0000:01:00.0 warning"),
            ("NVRM: Xid (PCI:00000009:01:00.0): 119, Timeout", "0009:01:00.0 critical"),
            ("NVRM: GPU 0000:18:00.0: GPU has fallen off the bus.", "0000:18:00.0 critical"),
            (
                "NVRM: The NVIDIA GPU 0000:18:00.0\\x0aNVRM: has fallen off the bus",
                "0000:18:00.0 critical",
            ),
            ("NVRM: GPU 0000:18:00.0: RmInitAdapter succeeded", "nothing"),
            (
                "NVRM: Xid (PCI:0000:01:00): 149, NETIR_LINK_EVT Fatal XC0 i0",
                "0000:01:00.0 critical",
            ),
            ("NVRM: Xid (PCI:0000:01:00): 145, RLW_REMAP Nonfatal XC1 i0", "nothing"),
            (
                "NVRM: Xid (PCI:0000:01:00): 154, changed from 0x0 (None) to 0x2 (Node Reboot Required)",
                "0000:01:00.0 critical",
            ),
            (
                "NVRM: Xid (PCI:0000:01:00): 154, changed from 0x1 (GPU Reset Required) to 0x0 (None)",
                "0000:01:00.0 well",
            ),
            ("NVRM: Xid (PCI:0000:01:00): 900, new", "0000:01:00.0 warning"),
            (
                "nvidia-nvswitch3: SXid (PCI:0000:c1:00.0): 20034, Fatal, Link 30 fault",
                "0000:c1:00.0 critical",
            ),
            ("nvidia-nvswitch3: SXid (PCI:0000:c1:00.0): 12028, Non-fatal, Link 32", "nothing"),
        ] {
            assert_eq!(grade(line), expected, "{line}");
        }
    }
}
