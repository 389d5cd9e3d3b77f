//! What a machine is expected to have, and how it falls short.

mod absence;
mod shortfall;

use std::collections::HashSet;

use muster_proto::Timestamp;
use muster_proto::v1::HardwareLoss;
use serde::{Deserialize, Serialize};

use self::absence::{Absence, Whereabouts, is_storage};
pub(crate) use self::shortfall::memory_tolerance;
use crate::Machine;
use crate::pairing::pair;
use crate::part::{Kind, Part};
use crate::parts::parts;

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

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The baseline after a machine has gone from `old`, which this one belongs to, to `new`.
    pub fn advanced(&self, old: &Machine, new: &Machine, now: Timestamp) -> Self {
        let mut next = Vec::new();
        for kind in KINDS {
            let entries: Vec<_> = self.0.iter().filter(|it| it.expected.kind == kind).collect();
            let may_change = old.differs(new, kind.section())
                || (!entries.is_empty()
                    && (old.differs(new, "pci") || old.differs(new, "identity")));
            if may_change {
                let expected = expectations(&entries, old, kind);
                let whereabouts = Whereabouts::new(self, &next, old, new);
                let judged = judge(expected, lasting_parts(new, kind), whereabouts, now);
                next.extend(judged);
            } else {
                next.extend(entries.into_iter().cloned());
            }
        }
        if next.len() > MOST_ENTRIES {
            next.sort_by_key(|entry| entry.loss.is_none());
            next.truncate(MOST_ENTRIES);
        }
        next.shrink_to_fit();
        Self(next)
    }

    /// When the oldest loss that is still in doubt was reported.
    pub fn doubtful_since(&self) -> Option<Timestamp> {
        let losses = self.0.iter().filter_map(|entry| entry.loss.as_ref());
        losses.filter(|loss| !loss.certain).map(|loss| loss.since).min()
    }

    /// The baseline in which losses that nothing has explained in time are certain.
    pub fn settled(&self, now: Timestamp) -> Self {
        let mut settled = self.clone();
        for loss in settled.0.iter_mut().filter_map(|entry| entry.loss.as_mut()) {
            loss.certain |= Self::is_overdue(loss.since, now);
        }
        settled
    }

    /// Whether a doubt that arose at `since` has lasted long enough.
    pub fn is_overdue(since: Timestamp, now: Timestamp) -> bool {
        Timestamp { seconds: since.seconds + Self::DOUBT_SECONDS, ..since } <= now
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
        self.certain_losses().map(|(part, loss)| HardwareLoss {
            kind: loss.kind.as_str().into(),
            device: part.name.clone(),
            serial: part.serial.clone(),
            message: loss.message.clone(),
            since_time: Some(loss.since),
        })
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
        .map(|part| Entry { present_as: Some(part.name.clone()), expected: part, loss: None })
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
    let mut entries = Vec::new();
    // From the end, so that a disk which has an excuse keeps it.
    for (entry, partner) in expected.into_iter().zip(pair(&wanted, &present)).rev() {
        entries.extend(match partner {
            Some(index) => shortfall::judge(entry, &present[index], now),
            None => {
                let absence = whereabouts.explain(&entry, &present);
                absent(entry, absence, now)
            }
        });
    }
    entries.reverse();
    entries
}

fn absent(entry: Entry, absence: Absence, now: Timestamp) -> Option<Entry> {
    let Entry { expected, present_as, loss: earlier } = entry;
    let loss = match absence {
        Absence::Immaterial => return None,
        // A link that was slow is not repaired by going away.
        Absence::Excused => earlier.filter(|loss| loss.kind != LossKind::of(&expected)),
        Absence::Doubtful | Absence::Lost => {
            let message = format!("{} is missing", expected.in_full());
            let certain = absence == Absence::Lost || earlier.as_ref().is_some_and(|it| it.certain);
            let continued = earlier.as_ref().filter(|_| present_as.is_none() || certain);
            Some(Loss { certain, ..Loss::new(LossKind::of(&expected), message, continued, now) })
        }
    };
    Some(Entry { expected, present_as: None, loss })
}
