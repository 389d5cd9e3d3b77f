//! Inventory sections, held once for each content.

use std::fmt;
use std::sync::{Arc, Weak};

use muster_model::ArcStr;
use muster_proto::v1::{Condition, Inventory};
use muster_rules::SectionFacts;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::swept_map::SweptMap;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub struct Digest(#[serde(with = "hex")] pub [u8; 32]);

impl Digest {
    pub fn of(data: &[u8]) -> Self {
        Self(muster_proto::section::digest(data))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = [0; 64];
        hex::encode_to_slice(self.0, &mut digits).map_err(|_| fmt::Error)?;
        f.write_str(str::from_utf8(&digits).map_err(|_| fmt::Error)?)
    }
}

impl Serialize for Digest {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The kind is part of the identity, so that no node can relabel the bytes that others use.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SectionId {
    pub kind: ArcStr,
    pub digest: Digest,
}

pub struct Section {
    pub id: SectionId,
    /// As the agent sent it.
    pub data: Box<[u8]>,
    pub facts: SectionFacts,
    pub conditions: Vec<Condition>,
}

impl Section {
    /// An inventory that holds just this section; empty if its kind is unknown.
    pub fn inventory(&self) -> Inventory {
        Inventory::from_section(&self.id.kind, &self.data).unwrap_or_default()
    }
}

fn conditions_of(inventory: &Inventory) -> Vec<Condition> {
    let condition = |kind: &str, message| Condition { r#type: kind.into(), message };
    let failures = inventory.probes.iter().flat_map(|probes| &probes.failures);
    let gpus = inventory.gpu.iter().flat_map(|gpu| &gpu.devices);
    let failed_probes =
        failures.map(|(section, why)| condition("ProbeFailed", format!("{section}: {why}")));
    let unhealthy_gpus = gpus
        .filter(|gpu| !gpu.error.is_empty())
        .map(|gpu| condition("GpuUnhealthy", format!("{}: {}", gpu.address, gpu.error)));
    failed_probes.chain(unhealthy_gpus).collect()
}

/// Finds the sections that are in use, so that like machines share them.
#[derive(Default)]
pub struct SectionCache(Mutex<SweptMap<SectionId, Weak<Section>>>);

impl SectionCache {
    pub fn get(&self, id: &SectionId) -> Option<Arc<Section>> {
        self.0.lock().get(id)?.upgrade()
    }

    /// `inventory` is `data`, decoded.
    pub fn insert(&self, id: SectionId, data: Vec<u8>, inventory: &Inventory) -> Arc<Section> {
        let section = Arc::new(Section {
            id: id.clone(),
            data: data.into(),
            facts: SectionFacts::new(inventory),
            conditions: conditions_of(inventory),
        });
        let mut sections = self.0.lock();
        if let Some(raced_in) = sections.get(&id).and_then(Weak::upgrade) {
            return raced_in;
        }
        sections.swept(|section| section.strong_count() > 0).insert(id, Arc::downgrade(&section));
        section
    }
}
