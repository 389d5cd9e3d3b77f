//! Power supplies and fans, as the BMC's sensors tell of them through ipmitool, and the BMC itself.

use std::path::Path;
use std::time::Duration;

use super::Options;
use super::program::{self, first_line};
use crate::health::{BmcFacts, CRITICAL, Exam, Part, WARNING};
use crate::host::tidy;
use crate::probes::field;

/// For each question about itself, within what a round may take beside the sensors.
const PATIENCE: Duration = Duration::from_secs(20);
const POWER_SUPPLY: &str = "power-supply";
const FAN: &str = "fan";
pub const CHECKS: &[&str] = &[POWER_SUPPLY, FAN];

/// The states of a sensor that tell of a failure, in lower case.
const FAILURES: &[&str] = &[
    "failure",
    "ac lost",
    "out-of-range",
    "config error",
    "redundancy lost",
    "redundancy degraded",
    "non-redundant",
    "transition to critical",
    "transition to non-recoverable",
];

pub fn examine(exam: &mut Exam, options: &Options) {
    let root = exam.look.root();
    if !["dev/ipmi0", "dev/ipmi/0", "dev/ipmidev/0"].iter().any(|node| root.has(node)) {
        // Its driver may load late.
        return CHECKS.iter().for_each(|check| exam.cannot_tell(&[check]));
    }
    let ipmitool = program::find(exam.look, "ipmitool");
    exam.verdict.bmc = ipmitool.as_deref().map(describe);
    for (check, sensors) in [(POWER_SUPPLY, "Power Supply"), (FAN, "Fan")] {
        let Some(ipmitool) = &ipmitool else {
            exam.off(check, "ipmitool is not installed");
            continue;
        };
        match program::run(ipmitool, &["sdr", "type", sensors], options.check_timeout) {
            Ok(answer) if answer.code == 0 => {
                answer.output.lines().for_each(|row| judge(exam, check, row))
            }
            Ok(answer) => {
                exam.unknown(check, &format!("ipmitool: {}", first_line(&answer.complaint)))
            }
            Err(why) => exam.unknown(check, &format!("ipmitool: {why}")),
        }
    }
}

fn describe(ipmitool: &Path) -> BmcFacts {
    // The answer is read whatever the exit code, which one unsupported setting makes 1.
    let ask = |arguments| {
        program::run(ipmitool, arguments, PATIENCE).map(|it| it.output).unwrap_or_default()
    };
    let (controller, network) = (ask(&["mc", "info"]), ask(&["lan", "print"]));
    let address =
        field(&network, "IP Address").filter(|it| *it != "0.0.0.0").map(tidy).unwrap_or_default();
    BmcFacts {
        firmware: field(&controller, "Firmware Revision").map(tidy).unwrap_or_default(),
        addresses: field(&network, "MAC Address").map(|hardware| (address, tidy(hardware))),
    }
}

/// A row such as `PS2 Status | 63h | ok | 10.2 | Presence detected, Failure detected`.
fn judge(exam: &mut Exam, check: &str, row: &str) {
    let [name, _, status, entity, reading] = row.split('|').map(str::trim).collect::<Vec<_>>()[..]
    else {
        return;
    };
    // Some makers call the sensor of every supply "Status".
    let device = format!("{name} ({entity})");
    let is_failure = |state: &&str| {
        let state = state.to_lowercase();
        FAILURES.iter().any(|words| state.contains(words)) && !state.contains("deasserted")
    };
    let failures: Vec<_> = reading.split(',').map(str::trim).filter(is_failure).collect();
    let message = match status {
        "ns" => return exam.cannot_tell(&[check, &device]),
        "lcr" | "lnr" => "its reading is below the critical limit".into(),
        "ucr" | "unr" => "its reading is above the critical limit".into(),
        "cr" | "nr" => "its reading is past the critical limit".into(),
        _ if failures.is_empty() => return,
        _ => failures.join(", "),
    };
    // A machine is built to run on when one of either has failed.
    let is_short = reading.ends_with("Insufficient Resources");
    exam.found(check, if is_short { CRITICAL } else { WARNING }, Part::named(&device), &message);
}
