//! EDAC's counts, and pages that the kernel has poisoned.

use std::collections::BTreeMap;

use super::{CRITICAL, Exam, Part, WARNING};
use crate::host::Dir;
use crate::probes::field;

const UNCORRECTABLE: &str = "memory-uncorrectable";
const CORRECTABLE: &str = "memory-correctable";
const POISONED: &str = "memory-poisoned";

#[derive(Clone, Copy, Default)]
struct Errors {
    uncorrectable: u64,
    correctable: u64,
}

pub fn examine(exam: &mut Exam) {
    let mut by_module = BTreeMap::new();
    for controller in exam.look.root().children("sys/devices/system/edac/mc", "mc") {
        count_errors(exam, &controller, &mut by_module);
    }
    for (module, Errors { uncorrectable, correctable }) in by_module {
        if uncorrectable > 0 {
            let message = "it has had uncorrectable errors";
            exam.counted(
                Part::named(&module).finding(UNCORRECTABLE, CRITICAL, message),
                uncorrectable,
            );
        }
        let rate = exam.thresholds.memory_errors;
        if exam.rises_since_boot(&[CORRECTABLE, &module], correctable, rate) {
            exam.found(
                CORRECTABLE,
                WARNING,
                Part::named(&module),
                &rate.in_words("correctable errors"),
            );
        }
    }
    find_poison(exam);
}

/// The ranks of one module share its label. What no module is blamed for is the controller's.
fn count_errors(exam: &mut Exam, controller: &Dir, by_module: &mut BTreeMap<String, Errors>) {
    let mut read = |dir: &Dir, check, file| exam.read(&[check], || dir.number::<u64>(file));
    let mut unplaced = Errors {
        uncorrectable: read(controller, UNCORRECTABLE, "ue_count").unwrap_or(0),
        correctable: read(controller, CORRECTABLE, "ce_count").unwrap_or(0),
    };
    for module in ["dimm", "rank"].iter().flat_map(|prefix| controller.children(".", prefix)) {
        let uncorrectable = read(&module, UNCORRECTABLE, "dimm_ue_count").unwrap_or(0);
        let Some(correctable) =
            read(&module, CORRECTABLE, "dimm_ce_count").or((uncorrectable > 0).then_some(0))
        else {
            continue;
        };
        unplaced.uncorrectable = unplaced.uncorrectable.saturating_sub(uncorrectable);
        unplaced.correctable = unplaced.correctable.saturating_sub(correctable);
        let label = Some(module.detail("dimm_label")).filter(|label| !label.is_empty());
        let label = label.unwrap_or_else(|| format!("{} {}", controller.name, module.name));
        let errors = by_module.entry(label).or_default();
        errors.uncorrectable = errors.uncorrectable.saturating_add(uncorrectable);
        errors.correctable = errors.correctable.saturating_add(correctable);
    }
    by_module.insert(controller.name.clone(), unplaced);
}

fn find_poison(exam: &mut Exam) {
    let root = exam.look.root();
    let kibibytes = |text: &str| match field(text, "HardwareCorrupted") {
        Some(size) => size.split(' ').next()?.parse::<u64>().ok(),
        None => field(text, "MemTotal").map(|_| 0),
    };
    let Some(poisoned @ 1..) = exam.read(&[POISONED], || root.parsed("proc/meminfo", kibibytes))
    else {
        return;
    };
    // Pages that were retired as a precaution are in that size too. Since Linux 6.3 they can be told apart.
    let nodes = root.children("sys/devices/system/node", "node");
    let failures = nodes.iter().filter_map(|node| node.number::<u64>("memory_failure/total"));
    let (severity, message, count) = match failures.reduce(u64::saturating_add) {
        Some(0) => (WARNING, "the kernel has retired pages that had correctable errors", 0),
        failures => (CRITICAL, "the kernel has poisoned pages", failures.unwrap_or(poisoned)),
    };
    exam.counted(Part::named("memory").finding(POISONED, severity, message), count);
}
