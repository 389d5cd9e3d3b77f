//! Whether a part that is present is as good as the one that is expected.

use muster_proto::Timestamp;

use super::{Entry, Loss, LossKind};
use crate::part::{Kind, Part};

/// How far MemTotal may fall with no memory lost, as when a crash kernel is set aside. It stays
/// below one module: 2 GiB on a small machine, and one in 48 on the largest.
pub fn memory_tolerance(bytes: u64) -> u64 {
    (bytes / 10).min(1792 << 20).max(bytes / 66)
}

/// Whether modules add up to what is expected, however they are now divided among the slots.
pub fn is_memory_made_good(expected: &[Part], present: &[Part]) -> bool {
    let total = |parts: &[Part]| -> Option<u128> {
        parts.iter().map(|it| it.size.filter(|_| it.kind == Kind::Dimm).map(u128::from)).sum()
    };
    total(expected).zip(total(present)).is_some_and(|(expected, present)| present >= expected)
}

/// What must be remembered of `entry`, now that `present` is in its place.
pub(super) fn judge(entry: Entry, present: &Part, now: Timestamp) -> Option<Entry> {
    let Entry { expected, loss: earlier, .. } = entry;
    let present_as = Some(present.name.clone());
    let loss = |kind, message| Some(Loss::new(kind, message, earlier.as_ref(), now));
    if let Some(message) = lesser(&expected, present) {
        let loss = loss(LossKind::of(&expected), message);
        return Some(Entry { loss, expected, present_as, wait: None });
    }
    let best = raised(&expected, present);
    let loss = match slower(&best, present) {
        Some((kind, message)) => loss(kind, message),
        None => earlier.filter(|loss| is_unverified(loss, &best, present)),
    };
    let marks = |part: &Part| (part.size, part.rate, part.lent, part.driven);
    let is_at_best = marks(&best) == marks(present);
    (loss.is_some() || !is_at_best).then_some(Entry {
        expected: best,
        present_as,
        loss,
        wait: None,
    })
}

/// A loss stands until the machine shows that it is repaired.
fn is_unverified(loss: &Loss, best: &Part, present: &Part) -> bool {
    match (loss.kind, present.kind) {
        (LossKind::Link | LossKind::Pcie, _) => present.rate.is_none() && best.rate.is_some(),
        (_, Kind::Cpu | Kind::Memory) => present.size.is_none() && best.size.is_some(),
        _ => false,
    }
}

fn lesser(expected: &Part, present: &Part) -> Option<String> {
    let (was, is) = expected.size.zip(present.size)?;
    let is_other_make = expected.is_other_make(present);
    let is_lesser = match expected.kind {
        Kind::Cpu => is < was,
        Kind::Memory => is < was - memory_tolerance(was),
        Kind::Dimm => is < was,
        // Makers' ideas of a terabyte differ a little.
        Kind::Disk => is < was - was / 40 || (is_other_make && present.spins && !expected.spins),
        // One card shows less with ECC on, and one port less with another transceiver.
        Kind::Gpu | Kind::Nic => is_other_make && is < was - was / 7,
        Kind::Pci | Kind::Infiniband | Kind::Usb => false,
    };
    let (is_text, was_text) = (present.size_text(), expected.size_text());
    is_lesser.then(|| match expected.kind {
        Kind::Cpu => format!("CPU has {is} cores online, down from {was}"),
        Kind::Memory => format!("memory is {is_text}, down from {was_text}"),
        _ if expected.has_serial_of(present) => {
            format!("{} has {is_text}, down from {was_text}", expected.title())
        }
        _ => format!(
            "{} was replaced by a lesser one, {}{}",
            expected.in_full(),
            present.id(),
            present.particulars()
        ),
    })
}

/// `present`, with whatever was better of `expected`.
fn raised(expected: &Part, present: &Part) -> Part {
    let is_other_make = expected.is_other_make(present);
    let size = match present.kind {
        Kind::Memory => present.size.max(expected.size),
        Kind::Gpu | Kind::Nic if is_other_make => present.size,
        _ => present.size.or(expected.size),
    };
    let starts_afresh = match present.kind {
        // A newer generation does as much with fewer lanes.
        Kind::Pci => is_other_make,
        Kind::Cpu => expected.size.is_some() && present.size > expected.size,
        _ => false,
    };
    let rate = if starts_afresh { present.rate } else { present.rate.max(expected.rate) };
    let known = if present.serial.is_empty() && !is_other_make { expected } else { present };
    let lent = present.lent && expected.lent;
    let driven = present.driven || expected.driven;
    Part { size, rate, lent, driven, serial: known.serial.clone(), ..present.clone() }
}

fn slower(best: &Part, present: &Part) -> Option<(LossKind, String)> {
    let (was, is) = best.rate.zip(present.rate).filter(|(was, is)| is < was)?;
    let title = present.title();
    match present.kind {
        // Turning SMT down takes the same number of threads from every core.
        Kind::Cpu if present.size.is_some_and(|cores| is.is_multiple_of(cores)) => None,
        Kind::Cpu => Some((LossKind::Cpu, format!("CPU has {is} threads online, down from {was}"))),
        Kind::Pci => {
            let device = present.in_full();
            Some((LossKind::Pcie, format!("{device} has a PCIe link of x{is}, down from x{was}")))
        }
        _ => Some((LossKind::Link, format!("{title} runs at {is} Mb/s, down from {was}"))),
    }
}
