//! The RAS counts of AMD's cards.

use super::{CRITICAL, Exam, Part, WARNING};
use crate::host::Dir;
use crate::probes::{PCI_DEVICES, field, is_asleep};

const UNCORRECTABLE: &str = "gpu-uncorrectable";
const CORRECTABLE: &str = "gpu-correctable";

pub fn examine(exam: &mut Exam) {
    let functions = exam.look.root().children(PCI_DEVICES, "");
    functions.iter().filter(|it| it.has("ras")).for_each(|card| examine_card(exam, card));
}

fn examine_card(exam: &mut Exam, card: &Dir) {
    let (look, address) = (exam.look, card.name.as_str());
    // These files ask the card itself.
    if is_asleep(card) {
        exam.cannot_tell(&[UNCORRECTABLE, address]);
        return exam.cannot_tell(&[CORRECTABLE, address]);
    }
    let Some(ras) = card.dir("ras") else { return };
    let (mut uncorrectable, mut correctable, mut blocks) = (0u64, 0u64, Vec::new());
    for file in ras.names() {
        let Some(block) = file.strip_suffix("_err_count") else { continue };
        let counts = |text: &str| {
            let count = |kind| field(text, kind)?.parse::<u64>().ok();
            count("ue").zip(count("ce"))
        };
        let Some((ue, ce)) = exam.read(&[UNCORRECTABLE, address], || ras.parsed(&file, counts))
        else {
            continue;
        };
        blocks.extend((ue > 0).then(|| block.to_owned()));
        (uncorrectable, correctable) =
            (uncorrectable.saturating_add(ue), correctable.saturating_add(ce));
    }
    let part = || Part::at(look, address, card);
    if uncorrectable > 0 {
        let message = format!("it has had uncorrectable errors in {}", blocks.join(", "));
        exam.counted(part().finding(UNCORRECTABLE, CRITICAL, &message), uncorrectable);
    }
    let rate = exam.thresholds.gpu_memory_errors;
    if exam.rises_since_boot(&[CORRECTABLE, address], correctable, rate) {
        exam.found(CORRECTABLE, WARNING, part(), &rate.in_words("correctable errors"));
    }
}
