//! ECC, row remapping and NVLinks, from NVIDIA's management library.
//!
//! A card is asked once after a boot, and from then on only while something else keeps it awake.

use std::collections::BTreeMap;

use super::Options;
use crate::health::{CRITICAL, Exam, Part, WARNING};
use crate::host::Dir;
use crate::probes::{CardHealth, PCI_DEVICES, is_nvidia_idle};

const ECC: &str = "gpu-ecc";
const REMAP: &str = "gpu-row-remap";
const NVLINK: &str = "gpu-nvlink";
pub const CHECKS: &[&str] = &[ECC, REMAP, NVLINK];

/// The state record of the cards that have been asked in this boot, each with the most NVLinks that it had.
const ASKED: &str = "nvidia-cards";

pub fn examine(exam: &mut Exam, _: &Options) {
    let host = exam.look.host;
    let mut most_links: BTreeMap<String, u32> =
        serde_json::from_slice(&host.state.load(ASKED)).unwrap_or_default();
    let mut cards = exam.look.root().children(PCI_DEVICES, "");
    cards.retain(|it| it.detail("vendor") == "0x10de" && it.detail("class").starts_with("0x03"));
    let (awake, others): (Vec<_>, Vec<_>) = cards.iter().partition(|card| {
        card.link("driver").as_deref() == Some("nvidia")
            && !(is_nvidia_idle(card) && most_links.contains_key(&card.name))
    });
    others.iter().for_each(|card| cannot_tell(exam, card));
    let Some(nvml) = host.nvml.as_ref().filter(|_| !awake.is_empty()) else { return };

    let answers = match nvml.health(awake.iter().map(|card| card.name.as_str())) {
        Ok(answers) => answers,
        Err(why) => return CHECKS.iter().for_each(|check| exam.unknown(check, &why)),
    };
    let models: Vec<_> = awake.iter().map(|card| card.detail("device")).collect();
    for (index, (card, answer)) in awake.iter().zip(&answers).enumerate() {
        let earlier = most_links.entry(card.name.clone()).or_default();
        // The inventory says what is wrong with a card that cannot be opened.
        let Some(health) = answer else {
            cannot_tell(exam, card);
            continue;
        };
        let alike = answers.iter().zip(&models).filter(|(_, model)| **model == models[index]);
        let alike: Vec<_> = alike.filter_map(|(answer, _)| answer.as_ref()?.active_links).collect();
        let usual = alike
            .iter()
            .copied()
            .find(|links| 2 * alike.iter().filter(|it| *it == links).count() > alike.len());
        // A PCIe card may have no bridge where the others have one.
        let usual = usual.filter(|_| health.active_links != Some(0)).unwrap_or(0);
        judge(exam, card, health, usual.max(*earlier));
        *earlier = health.active_links.unwrap_or(0).max(*earlier);
    }
    host.state.store(ASKED, serde_json::to_vec(&most_links).unwrap_or_default());
}

fn cannot_tell(exam: &mut Exam, card: &Dir) {
    CHECKS.iter().for_each(|check| exam.cannot_tell(&[check, &card.name]));
}

fn judge(exam: &mut Exam, card: &Dir, health: &CardHealth, expected_links: u32) {
    let look = exam.look;
    let part = || Part::at(look, &card.name, card);
    match health.uncorrectable_errors {
        None => exam.cannot_tell(&[ECC, &card.name]),
        Some(0) => {}
        Some(count) => exam
            .counted(part().finding(ECC, CRITICAL, "it has had uncorrectable ECC errors"), count),
    }
    if health.has_failed_remap {
        exam.found(REMAP, CRITICAL, part(), "a row of its memory could not be remapped");
    } else if health.has_pending_remap {
        exam.found(
            REMAP,
            WARNING,
            part(),
            "a part of its memory is to be remapped at its next reset",
        );
    }
    if let Some(down @ 1..) = health.active_links.map(|links| expected_links.saturating_sub(links))
    {
        exam.found(
            NVLINK,
            CRITICAL,
            part(),
            &format!("{down} of its {expected_links} NVLinks are down"),
        );
    }
}

#[cfg(test)]
mod tests;
