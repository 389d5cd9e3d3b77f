//! What a machine is expected to have, and how it falls short.

mod absence;
mod controllers;
mod lent_memory;
mod shortfall;
mod wait;

use std::collections::HashSet;

use muster_parts::health::{CRITICAL, WARNING};
use muster_proto::Timestamp;
use muster_proto::v1::{HardwareLoss, Inventory};
use serde::{Deserialize, Serialize};

use self::absence::{Absence, Whereabouts};
pub(crate) use self::shortfall::memory_tolerance;
use self::wait::Wait;
use crate::Machine;
use crate::pairing::pair;
use crate::part::{Kind, Part};
use crate::parts::{is_storage, parts};

/// PCI comes first, because what became of a function explains the ports and disks behind it.
const KINDS: [Kind; 8] = [
    Kind::Pci,
    Kind::Cpu,
    Kind::Memory,
    Kind::Dimm,
    Kind::Gpu,
    Kind::Nic,
    Kind::Infiniband,
    Kind::Disk,
];
/// Keeps a node's state small whatever it reports. Losses are the last to be forgotten.
const MOST_ENTRIES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LossKind {
    Cpu,
    Memory,
    Gpu,
    Nic,
    Disk,
    /// A network link is slower.
    Link,
    /// A PCIe link is narrower.
    Pcie,
}

impl LossKind {
    pub const ALL: [Self; 7] =
        [Self::Cpu, Self::Memory, Self::Gpu, Self::Nic, Self::Disk, Self::Link, Self::Pcie];

    pub fn as_str(self) -> &'static str {
        ["cpu", "memory", "gpu", "nic", "disk", "link", "pcie"][self as usize]
    }

    fn of(part: &Part) -> Self {
        match part.kind {
            Kind::Cpu => Self::Cpu,
            Kind::Memory | Kind::Dimm => Self::Memory,
            Kind::Gpu => Self::Gpu,
            Kind::Pci if is_storage(&part.role) => Self::Disk,
            Kind::Disk | Kind::Usb => Self::Disk,
            Kind::Nic | Kind::Infiniband | Kind::Pci => Self::Nic,
        }
    }
}

/// A slower link is a warning, and any other loss is critical.
pub fn loss_severity(loss: &HardwareLoss) -> &'static str {
    if matches!(&*loss.kind, "link" | "pcie") { WARNING } else { CRITICAL }
}

/// The best that a machine has been since it was last accepted, held as the difference from its
/// present inventory. So the default is the baseline of a machine that is as good as it ever was,
/// and it takes no room.
///
/// Its serde form is stored, and views read it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Baseline(Vec<Entry>);

/// A part that the inventory does not show at its best.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Entry {
    expected: Part,
    /// The name of the part that is in its place now.
    present_as: Option<String>,
    /// Absent if there is no harm in it, as with a link that is down.
    loss: Option<Loss>,
    /// Set while it is given time to come back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    wait: Option<Wait>,
}

impl Entry {
    fn certain_loss(&self) -> Option<HardwareLoss> {
        self.loss.as_ref().filter(|loss| loss.certain).map(|loss| HardwareLoss {
            kind: loss.kind.as_str().into(),
            device: self.expected.name.clone(),
            serial: self.expected.serial.clone(),
            message: loss.message.clone(),
            since_time: Some(loss.since),
        })
    }

    /// When time alone will change it.
    fn review_time(&self) -> Option<Timestamp> {
        let doubt = self.loss.as_ref().filter(|loss| !loss.certain);
        let end_of_doubt = || Some(later(doubt?.since, Baseline::DOUBT_SECONDS));
        self.wait.as_ref().map(|wait| wait.until).or_else(end_of_doubt)
    }
}

fn later(time: Timestamp, seconds: i64) -> Timestamp {
    Timestamp { seconds: time.seconds.saturating_add(seconds), ..time }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Loss {
    kind: LossKind,
    message: String,
    since: Timestamp,
    /// False while a section that is still to come could explain it.
    certain: bool,
}

impl Loss {
    /// A loss that carries on from `earlier`, if there was one.
    fn new(kind: LossKind, message: String, earlier: Option<&Loss>, now: Timestamp) -> Self {
        Self { kind, message, since: earlier.map_or(now, |loss| loss.since), certain: true }
    }
}

impl Baseline {
    /// How long a port or a disk may be gone before its controller shows up under vfio.
    pub const DOUBT_SECONDS: i64 = 5;
    /// How long a controller may take to get its driver, and to find what is behind it.
    pub const WAIT_SECONDS: i64 = 300;

    /// How many parts it remembers.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The baseline after a machine has gone from `old`, which this one belongs to, to `new`.
    pub fn advanced(&self, old: &Machine, new: &Machine, now: Timestamp) -> Self {
        let mut next = Vec::new();
        for kind in KINDS {
            let entries: Vec<_> = self
                .0
                .iter()
                .filter(|it| it.expected.kind == kind && it.awaited_nvdimms().is_none())
                .collect();
            let may_change = old.differs(new, kind.section())
                || !entries.is_empty()
                    && ["pci", "identity", "gpu"].iter().any(|section| old.differs(new, section));
            if may_change {
                let mut expected = expectations(&entries, old, kind);
                if kind == Kind::Memory {
                    lent_memory::discount(&mut expected, old, new);
                }
                let whereabouts = Whereabouts::new(self, &next, old, new);
                let judged = judge(expected, lasting_parts(new, kind), whereabouts, now);
                next.extend(judged);
            } else {
                next.extend(entries.into_iter().cloned());
            }
        }
        next.extend(wait::for_nvdimms(&self.0, old, new, now));
        if next.len() > MOST_ENTRIES {
            next.sort_by_key(|entry| entry.loss.is_none());
            next.truncate(MOST_ENTRIES);
        }
        next.shrink_to_fit();
        Self(next)
    }

    /// When the first doubt or wait ends, which calls for [`Self::settled`].
    pub fn review_time(&self) -> Option<Timestamp> {
        self.0.iter().filter_map(Entry::review_time).min()
    }

    /// The baseline in which losses that nothing has explained in time are certain.
    pub fn settled(&self, now: Timestamp) -> Self {
        let mut settled = self.clone();
        let is_due = |entry: &Entry| entry.review_time().is_some_and(|time| time <= now);
        settled.0.retain(|entry| entry.awaited_nvdimms().is_none() || !is_due(entry));
        for entry in &mut settled.0 {
            if is_due(entry) {
                let overdue = entry.wait.take().and_then(|wait| wait.overdue);
                entry.loss = overdue.or(entry.loss.take());
                entry.loss.iter_mut().for_each(|loss| loss.certain = true);
            }
        }
        settled
    }

    /// Whether [`Self::add_awaited`] has anything to add.
    pub fn awaits_parts(&self) -> bool {
        self.0.iter().filter_map(|entry| entry.wait.as_ref()).any(Wait::has_report)
    }

    /// Adds the parts that await their driver as they were last reported, so that their
    /// labels outlast a boot.
    pub fn add_awaited(&self, inventory: &mut Inventory) {
        self.0.iter().filter_map(|it| it.wait.as_ref()).for_each(|wait| wait.add_to(inventory));
    }

    fn certain_losses(&self) -> impl Iterator<Item = (&Part, &Loss)> {
        let losses = self.0.iter().filter_map(|it| Some((&it.expected, it.loss.as_ref()?)));
        losses.filter(|(_, loss)| loss.certain)
    }

    /// The kind of each loss.
    pub fn loss_kinds(&self) -> impl Iterator<Item = LossKind> {
        self.certain_losses().map(|(_, loss)| loss.kind)
    }

    pub fn has_losses(&self) -> bool {
        self.certain_losses().next().is_some()
    }

    pub fn losses(&self) -> impl Iterator<Item = HardwareLoss> {
        self.0.iter().filter_map(Entry::certain_loss)
    }

    /// Forgets some losses, and returns them.
    pub fn accept(&mut self, is_meant: impl Fn(&HardwareLoss) -> bool) -> Vec<HardwareLoss> {
        let meant =
            self.0.extract_if(.., |entry| entry.certain_loss().is_some_and(|it| is_meant(&it)));
        meant.filter_map(|entry| entry.certain_loss()).collect()
    }
}

fn lasting_parts(machine: &Machine, kind: Kind) -> Option<Vec<Part>> {
    let mut parts = parts(machine, kind)?;
    parts.retain(|part| !part.role.is_empty() || kind == Kind::Pci);
    parts.iter_mut().for_each(|part| part.details = Vec::new());
    Some(parts)
}

/// The whole baseline for one kind. Parts that were present come first, to be paired first.
fn expectations(entries: &[&Entry], old: &Machine, kind: Kind) -> Vec<Entry> {
    let covered: HashSet<_> = entries.iter().filter_map(|it| it.present_as.as_ref()).collect();
    let at_their_best = lasting_parts(old, kind).into_iter().flatten();
    let mut expected: Vec<_> = at_their_best
        .filter(|part| !covered.contains(&part.name))
        .map(|expected| Entry {
            present_as: Some(expected.name.clone()),
            expected,
            loss: None,
            wait: None,
        })
        .chain(entries.iter().map(|entry| (*entry).clone()))
        .collect();
    expected.sort_by_key(|entry| (entry.present_as.is_none(), entry.loss.is_none()));
    expected
}

/// The entries that are needed for one kind, now that `present` are its parts.
fn judge(
    expected: Vec<Entry>,
    present: Option<Vec<Part>>,
    mut whereabouts: Whereabouts,
    now: Timestamp,
) -> Vec<Entry> {
    let Some(present) = present else {
        return expected.into_iter().map(|entry| Entry { present_as: None, ..entry }).collect();
    };
    let wanted: Vec<_> = expected.iter().map(|entry| entry.expected.clone()).collect();
    if shortfall::is_memory_made_good(&wanted, &present) {
        return Vec::new();
    }
    let partners = partners(&wanted, &present, &whereabouts);
    whereabouts.note_moves(&wanted, &partners, &present);
    let mut entries = Vec::new();
    // From the end, so that a disk which has an excuse keeps it.
    for (entry, partner) in expected.into_iter().zip(partners).rev() {
        entries.extend(match partner {
            Some(index) => shortfall::judge(entry, &present[index], now),
            None => {
                let absence = whereabouts.explain(&entry);
                absent(entry, absence, &whereabouts, now)
            }
        });
    }
    entries.reverse();
    entries
}

/// A part that is only away, as in a guest, is not replaced by whatever is plugged in meanwhile.
fn partners(wanted: &[Part], present: &[Part], whereabouts: &Whereabouts) -> Vec<Option<usize>> {
    let mut partners = pair(wanted, present);
    let is_away = |index: &usize| {
        partners[*index].is_some_and(|it| whereabouts.is_away(&wanted[*index], &present[it]))
    };
    let (away, others): (Vec<_>, Vec<_>) = (0..wanted.len()).partition(is_away);
    if !away.is_empty() {
        let remaining: Vec<_> = others.iter().map(|index| wanted[*index].clone()).collect();
        partners.fill(None);
        others.iter().zip(pair(&remaining, present)).for_each(|(index, it)| partners[*index] = it);
    }
    partners
}

fn absent(
    entry: Entry,
    absence: Absence,
    whereabouts: &Whereabouts,
    now: Timestamp,
) -> Option<Entry> {
    let mut wait = matches!(absence, Absence::Awaited | Absence::Due)
        .then(|| Wait::for_entry(&entry, whereabouts.old, whereabouts.has_booted(), now));
    let Entry { mut expected, present_as, loss: earlier, .. } = entry;
    if absence != Absence::Lost {
        whereabouts.follow(&mut expected);
    }
    let kind = LossKind::of(&expected);
    let missing = |earlier: Option<&Loss>| {
        Loss::new(kind, format!("{} is missing", expected.in_full()), earlier, now)
    };
    if let Some(wait) = &mut wait {
        wait.overdue = (absence == Absence::Due).then(|| missing(wait.overdue.as_ref()));
    }
    let loss = match absence {
        Absence::Immaterial => return None,
        // What fell short is not repaired by going away for a while.
        Absence::Awaited | Absence::Due => earlier.filter(|loss| loss.certain),
        Absence::Excused => earlier.filter(|loss| loss.kind != kind),
        Absence::Doubtful | Absence::Lost => {
            let certain = absence == Absence::Lost || earlier.as_ref().is_some_and(|it| it.certain);
            let continued = earlier.as_ref().filter(|_| present_as.is_none() || certain);
            Some(Loss { certain, ..missing(continued) })
        }
    };
    Some(Entry { expected, present_as: None, loss, wait })
}
