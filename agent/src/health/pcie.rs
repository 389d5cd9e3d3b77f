//! The counts of PCIe's Advanced Error Reporting. Reading them touches no device.

use super::{CRITICAL, Exam, Part, WARNING};
use crate::host::Dir;
use crate::probes::{PCI_DEVICES, is_word};

const FATAL: &str = "pcie-fatal";
const NONFATAL: &str = "pcie-nonfatal";
const CORRECTABLE: &str = "pcie-correctable";
/// A sound device answers with these when software asks it for something that it does not do.
const REFUSALS: &[&str] = &["UnsupReq", "ACSViol", "AtomicOpBlocked"];

/// One of the files `aer_dev_*`: a line for each kind of error, and then their total.
#[derive(Default)]
struct Errors {
    total: u64,
    refusals: u64,
    kinds: Vec<String>,
}

impl Errors {
    fn parse(text: &str) -> Option<Self> {
        let (mut errors, mut sum) = (Self::default(), 0u64);
        for line in text.lines() {
            let (kind, count) = line.trim().rsplit_once(' ')?;
            match count.parse::<u64>().ok()? {
                total if kind.starts_with("TOTAL_ERR_") => errors.total = total,
                0 => {}
                count => {
                    sum = sum.saturating_add(count);
                    if REFUSALS.contains(&kind) {
                        errors.refusals = errors.refusals.saturating_add(count);
                    }
                    errors.kinds.extend(is_word(kind).then(|| kind.to_owned()));
                }
            }
        }
        // One message may stand for errors of several kinds.
        errors.total = errors.total.max(sum);
        Some(errors)
    }

    fn in_words(&self, gravity: &str) -> String {
        match self.kinds.is_empty() {
            true => format!("it has had {gravity} PCIe errors"),
            false => format!("it has had {gravity} PCIe errors: {}", self.kinds.join(", ")),
        }
    }
}

pub fn examine(exam: &mut Exam) {
    for function in exam.look.root().children(PCI_DEVICES, "") {
        examine_function(exam, &function);
    }
}

fn examine_function(exam: &mut Exam, function: &Dir) {
    let (look, address) = (exam.look, function.name.as_str());
    let part = || Part::at(look, address, function);
    let mut read =
        |check, file| exam.read(&[check, address], || function.parsed(file, Errors::parse));
    let fatal = read(FATAL, "aer_dev_fatal").unwrap_or_default();
    let nonfatal = read(NONFATAL, "aer_dev_nonfatal").unwrap_or_default();
    let correctable = read(CORRECTABLE, "aer_dev_correctable");

    if fatal.total > 0 {
        exam.counted(part().finding(FATAL, CRITICAL, &fatal.in_words("fatal")), fatal.total);
    }
    if nonfatal.total > 0 {
        let faults = nonfatal.total - nonfatal.refusals;
        let severity = if faults > 0 { CRITICAL } else { WARNING };
        exam.counted(
            part().finding(NONFATAL, severity, &nonfatal.in_words("uncorrectable")),
            faults,
        );
    }
    let rate = exam.thresholds.pcie_errors;
    if correctable.is_some_and(|it| exam.rises_since_boot(&[CORRECTABLE, address], it.total, rate))
    {
        exam.found(CORRECTABLE, WARNING, part(), &rate.in_words("correctable PCIe errors"));
    }
}
