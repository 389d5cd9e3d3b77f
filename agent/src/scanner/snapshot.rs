//! All that the probes know at one moment.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_proto::section::digest;
use muster_proto::v1::{Identity, Inventory, Probes};
use prost::Message;

use super::Slot;
use crate::health::{EVERY_CHECK, Verdict};

/// A section as it travels. Bytes take a fraction of the memory of the decoded form.
#[derive(Clone, PartialEq)]
pub struct Encoded {
    pub kind: &'static str,
    pub data: Arc<[u8]>,
    pub digest: [u8; 32],
    /// What could not be read, though an earlier run of the agent may have.
    pub gaps: Vec<String>,
}

impl Encoded {
    /// `inventory` has only the field that `kind` names.
    pub fn new(kind: &'static str, inventory: &Inventory, gaps: Vec<String>) -> Self {
        Self::of_bytes(kind, inventory.encode_to_vec(), gaps)
    }

    pub(super) fn of_bytes(kind: &'static str, data: Vec<u8>, gaps: Vec<String>) -> Self {
        Self { kind, digest: digest(&data), data: data.into(), gaps }
    }
}

#[derive(Clone, Default)]
pub struct Snapshot {
    /// Every section but `probes` and those whose probes failed.
    pub sections: Vec<Encoded>,
    pub probes: Probes,
    /// Which checks are not running, and why.
    pub checks_off: BTreeSet<String>,
}

impl Snapshot {
    pub(super) fn of(slots: &[Slot]) -> Self {
        let mut snapshot = Self::default();
        let (mut identity, mut unanswered) = (Identity::default(), Vec::new());
        let mut notes = BTreeSet::new();
        for Slot { probe, reading, failure, .. } in slots {
            match reading {
                // That of its last good run, if it has failed since.
                Some(reading) => join(&mut identity, &reading.identity),
                None => unanswered.extend(probe.gives_identity.then(|| probe.kind.to_owned())),
            }
            if let Some(failure) = failure {
                snapshot.probes.failures.insert(probe.kind.into(), failure.clone());
            } else if let Some(reading) = reading {
                snapshot
                    .sections
                    .extend((!reading.section.data.is_empty()).then(|| reading.section.clone()));
                notes.extend(&reading.notes);
            }
        }
        let identity = Inventory { identity: Some(identity), ..Inventory::default() };
        snapshot.sections.push(Encoded::new("identity", &identity, unanswered));
        snapshot.probes.notes = notes.into_iter().cloned().collect();
        snapshot.add_health(slots);
        snapshot
    }

    /// Checks that have failed keep what they last found.
    fn add_health(&mut self, slots: &[Slot]) {
        let mut all = None::<Verdict>;
        for slot in slots.iter().filter(|slot| slot.probe.runs_checks()) {
            let all = all.get_or_insert_default();
            match slot.reading.as_ref().and_then(|reading| reading.verdict.as_ref()) {
                Some(verdict) => all.add(verdict),
                None => drop(all.untold.insert(EVERY_CHECK.into())),
            }
        }
        if let Some(Verdict { health, untold, off, .. }) = all {
            let health = Inventory { health: Some(health), ..Inventory::default() };
            self.sections.push(Encoded::new("health", &health, untold.into_iter().collect()));
            self.checks_off = off;
        }
    }
}

pub(super) fn join(identity: &mut Identity, part: &Identity) {
    // Merging messages joins their maps.
    let _ = identity.merge(&part.encode_to_vec()[..]);
}
