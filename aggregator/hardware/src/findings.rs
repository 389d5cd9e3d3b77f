//! What a machine's checks report, with when each finding began and whether it has been accepted.

use muster_model::text::printable;
use muster_parts::health::{CRITICAL, WARNING, is_critical};
use muster_proto::Timestamp;
use muster_proto::v1::{Finding, Identity};
use serde::{Deserialize, Serialize};

use crate::Machine;
use crate::words::{clean, joined};

/// Keeps a node's state small whatever it reports. Critical ones are the last to be left out.
const MOST_FINDINGS: usize = 128;
const LONGEST_MESSAGE: usize = 300;

/// The critical ones first. Its serde form is stored, and views read it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings(Box<[Entry]>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Entry {
    check: String,
    device: String,
    critical: bool,
    message: String,
    serial: String,
    slot: String,
    since: Timestamp,
    episode: u64,
    /// The machine goes on reporting it, and it counts again only if it worsens or happens anew.
    accepted: bool,
}

impl Entry {
    fn new(finding: &Finding, identity: Option<&Identity>, now: Timestamp) -> Self {
        let (serial, slot) =
            identity.and_then(|it| look_up(it, &finding.device)).unwrap_or_default();
        let stated_or = |stated: &str, known| clean(if stated.is_empty() { known } else { stated });
        let message = &finding.message[..finding.message.floor_char_boundary(LONGEST_MESSAGE)];
        Self {
            check: clean(&finding.check),
            device: clean(&finding.device),
            critical: is_critical(finding),
            message: printable(message.trim()).into_owned(),
            serial: stated_or(&finding.serial, serial),
            slot: stated_or(&finding.slot, slot),
            since: now,
            episode: finding.episode,
            accepted: false,
        }
    }

    fn is_about_the_same(&self, other: &Self) -> bool {
        (&self.check, &self.device) == (&other.check, &other.device)
            && (self.serial == other.serial || self.serial.is_empty() || other.serial.is_empty())
    }

    fn carry_on(&mut self, earlier: &Self) {
        let has_worsened = self.critical && !earlier.critical;
        self.accepted = earlier.accepted && !has_worsened && self.episode == earlier.episode;
        if self.accepted == earlier.accepted {
            self.since = earlier.since;
        }
        // A card that has fallen off the bus no longer tells its serial.
        if self.serial.is_empty() {
            self.serial.clone_from(&earlier.serial);
        }
    }

    fn finding(&self) -> Finding {
        Finding {
            check: self.check.clone(),
            device: self.device.clone(),
            severity: if self.critical { CRITICAL } else { WARNING }.into(),
            message: self.message.clone(),
            since_time: Some(self.since),
            serial: self.serial.clone(),
            slot: self.slot.clone(),
            episode: self.episode,
        }
    }
}

/// A device's serial and, for a memory module, its slot. Firmware puts the bank before that in EDAC's label.
fn look_up<'a>(identity: &'a Identity, device: &str) -> Option<(&'a str, &'a str)> {
    let Identity { gpu_uuids, disk_serials, mac_addresses, memory_serials, .. } = identity;
    if let Some(serial) =
        [gpu_uuids, disk_serials, mac_addresses].iter().find_map(|it| it.get(device))
    {
        return Some((serial, ""));
    }
    let is_label =
        |slot: &str| device.strip_suffix(slot).is_some_and(|it| it.is_empty() || it.ends_with(' '));
    let modules = memory_serials.iter().filter(|(slot, _)| !slot.is_empty() && is_label(slot));
    modules
        .max_by_key(|(slot, _)| slot.len())
        .map(|(slot, serial)| (serial.as_str(), slot.as_str()))
}

impl Findings {
    /// How many it remembers, accepted or not.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The findings once the machine reports as it does now.
    pub fn advanced(&self, machine: &Machine, now: Timestamp) -> Self {
        let mut reported: Vec<_> =
            machine.health().iter().flat_map(|health| &health.findings).collect();
        reported.sort_by_key(|it| (!is_critical(it), &it.check, &it.device));
        let mut entries = Vec::<Entry>::new();
        for finding in reported.into_iter().take(MOST_FINDINGS) {
            let mut entry = Entry::new(finding, machine.identity(), now);
            if let Some(earlier) = self.0.iter().find(|earlier| earlier.is_about_the_same(&entry)) {
                entry.carry_on(earlier);
            }
            if !entries.iter().any(|it| (&it.check, &it.device) == (&entry.check, &entry.device)) {
                entries.push(entry);
            }
        }
        Self(entries.into())
    }

    /// Those that have not been accepted.
    pub fn standing(&self) -> impl Iterator<Item = Finding> {
        self.0.iter().filter(|entry| !entry.accepted).map(Entry::finding)
    }

    pub fn any_stands(&self) -> bool {
        self.0.iter().any(|entry| !entry.accepted)
    }

    /// How many stand: the critical ones, then the warnings.
    pub fn counts(&self) -> [usize; 2] {
        [true, false].map(|critical| {
            self.0.iter().filter(|it| !it.accepted && it.critical == critical).count()
        })
    }

    /// Returns the ones that this accepts.
    pub fn accept(&mut self, is_meant: impl Fn(&Finding) -> bool) -> Vec<Finding> {
        let meant = self.0.iter_mut().filter(|entry| !entry.accepted && is_meant(&entry.finding()));
        let accept = |entry: &mut Entry| {
            entry.accepted = true;
            entry.finding()
        };
        meant.map(accept).collect()
    }
}

/// Such as `gpu-xid 0000:3b:00.0 (GPU-1f, slot 4): Xid 79: the GPU has fallen off the bus`.
pub fn finding_in_words(finding: &Finding) -> String {
    let Finding { check, device, serial, slot, message, .. } = finding;
    let slot =
        if slot.is_empty() || slot == device { String::new() } else { format!("slot {slot}") };
    let details = Some(joined([&**serial, &slot], ", ")).filter(|it| !it.is_empty());
    let details = details.map(|details| format!("({details})")).unwrap_or_default();
    joined([&*joined([&**check, device, &details], " "), message], ": ")
}
