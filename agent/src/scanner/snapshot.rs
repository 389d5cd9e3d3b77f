//! All that the probes know at one moment.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_proto::section::digest;
use muster_proto::v1::{Identity, Inventory, Probes};
use prost::Message;

use super::Slot;

/// A section as it travels. Bytes take a fraction of the memory of the decoded form.
#[derive(Clone, PartialEq)]
pub struct Encoded {
    pub kind: &'static str,
    pub data: Arc<[u8]>,
    pub digest: [u8; 32],
    /// Why it may lack something that an earlier run of the agent could read.
    pub gap: Option<String>,
}

impl Encoded {
    /// `inventory` has only the field that `kind` names.
    pub fn new(kind: &'static str, inventory: &Inventory, gap: Option<String>) -> Self {
        let data = inventory.encode_to_vec();
        Self { kind, digest: digest(&data), data: data.into(), gap }
    }
}

#[derive(Clone, Default)]
pub struct Snapshot {
    /// Every section but `probes` and those whose probes failed.
    pub sections: Vec<Encoded>,
    pub probes: Probes,
}

impl Snapshot {
    pub(super) fn of(slots: &[Slot]) -> Self {
        let mut snapshot = Self::default();
        let mut identity_gap = None;
        let mut notes = BTreeSet::new();
        for Slot { probe, finding, failure, .. } in slots {
            if finding.is_none() && probe.gives_identity {
                identity_gap = Some(format!("the {} probe has not answered", probe.kind));
            }
            if let Some(failure) = failure {
                snapshot.probes.failures.insert(probe.kind.into(), failure.clone());
            } else if let Some(finding) = finding {
                snapshot.sections.push(finding.section.clone());
                notes.extend(&finding.notes);
            }
        }
        let identity = Inventory { identity: Some(identity_of(slots)), ..Inventory::default() };
        snapshot.sections.push(Encoded::new("identity", &identity, identity_gap));
        snapshot.probes.notes = notes.into_iter().cloned().collect();
        snapshot
    }
}

/// What each probe added at its last good run.
pub(super) fn identity_of(slots: &[Slot]) -> Identity {
    let mut identity = Identity::default();
    for finding in slots.iter().filter_map(|slot| slot.finding.as_ref()) {
        // Merging messages joins their maps.
        let _ = identity.merge(&finding.identity.encode_to_vec()[..]);
    }
    identity
}
