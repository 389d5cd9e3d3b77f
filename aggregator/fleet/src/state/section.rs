//! Inventory sections, held once for each content.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use muster_hardware::words::clean;
use muster_model::{ArcStr, SweptMap};
use muster_proto::v1::{Condition, Inventory};
use muster_rules::SectionFacts;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

const MOST_UNKNOWN_CHECKS: usize = 128;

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
    /// No other section in this process has had it.
    pub(super) number: u64,
    /// Made when first needed, so that a start need not decode every node's own sections.
    reading: OnceLock<Arc<Reading>>,
}

/// What follows from a section alone.
#[derive(Default)]
pub struct Reading {
    pub facts: SectionFacts,
    pub conditions: Vec<Condition>,
    /// Whether reading it together with the node's other sections may reveal more roles.
    pub joins_others: bool,
    /// Of its `NodeFeature` objects, by namespace and name.
    pub feature_versions: Box<[(String, String)]>,
}

impl Reading {
    fn of(inventory: &Inventory) -> Arc<Self> {
        /// That of nearly every node's identity.
        static EMPTY: LazyLock<Arc<Reading>> = LazyLock::new(Arc::default);
        // Rules see only the findings that the node has not accepted.
        let facts = inventory
            .health
            .as_ref()
            .map_or_else(|| SectionFacts::new(inventory), |_| SectionFacts::default());
        let conditions = conditions_of(inventory);
        let joins_others = muster_parts::joins_sections(inventory);
        let objects = inventory.node_features.iter().flat_map(|all| &all.objects);
        let feature_versions = objects
            .map(|it| (format!("{}/{}", it.namespace, it.name), it.version.clone()))
            .collect();
        match facts.is_empty() && conditions.is_empty() && !joins_others {
            true => EMPTY.clone(),
            false => Arc::new(Self { facts, conditions, joins_others, feature_versions }),
        }
    }
}

impl Section {
    pub fn reading(&self) -> &Reading {
        self.reading.get_or_init(|| Reading::of(&self.inventory()))
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let Reading { facts, conditions, .. } = self.reading();
        let messages = conditions.iter().map(|it| 96 + it.message.len()).sum::<usize>();
        size_of::<Self>() + self.data.len() + facts.bytes() + messages
    }

    /// An inventory that holds just this section; empty if its kind is unknown, or if a field that
    /// an older release stored without knowing it is malformed.
    pub fn inventory(&self) -> Inventory {
        Inventory::from_section(&self.id.kind, &self.data).unwrap_or_default()
    }

    /// The same, with the roles that follow from it.
    pub fn completed(&self) -> Inventory {
        let mut inventory = self.inventory();
        muster_parts::complete(&mut inventory);
        inventory
    }
}

fn conditions_of(inventory: &Inventory) -> Vec<Condition> {
    let condition =
        |kind: &str, message| Condition { r#type: kind.into(), message, ..Condition::default() };
    let failures = inventory.probes.iter().flat_map(|probes| &probes.failures);
    let gpus = inventory.gpu.iter().flat_map(|gpu| &gpu.devices);
    let failed_probes =
        failures.map(|(section, why)| condition("ProbeFailed", format!("{section}: {why}")));
    let unhealthy_gpus = gpus.filter_map(|gpu| {
        let fault = muster_parts::gpu::fault(gpu)?;
        Some(condition("GpuUnhealthy", format!("{}: {fault}", gpu.address)))
    });
    let unknown =
        inventory.health.iter().flat_map(|health| &health.unknown).take(MOST_UNKNOWN_CHECKS);
    let unknown = unknown
        .map(|(check, why)| condition("CheckUnknown", format!("{}: {}", clean(check), clean(why))));
    failed_probes.chain(unhealthy_gpus).chain(unknown).collect()
}

/// Finds the sections that are in use, so that like machines share them.
#[derive(Default)]
pub struct SectionCache(Mutex<SweptMap<SectionId, Weak<Section>>>);

impl SectionCache {
    pub fn get(&self, id: &SectionId) -> Option<Arc<Section>> {
        self.0.lock().get(id)?.upgrade()
    }

    /// `inventory` is `data`, if that has been decoded.
    pub fn insert(
        &self,
        id: SectionId,
        data: Vec<u8>,
        inventory: Option<&Inventory>,
    ) -> Arc<Section> {
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);
        let section = Arc::new(Section {
            id: id.clone(),
            data: data.into(),
            number: NEXT_NUMBER.fetch_add(1, Ordering::Relaxed),
            reading: inventory.map_or_else(OnceLock::new, |it| Reading::of(it).into()),
        });
        let mut sections = self.0.lock();
        if let Some(raced_in) = sections.get(&id).and_then(Weak::upgrade) {
            return raced_in;
        }
        sections.swept(|section| section.strong_count() > 0).insert(id, Arc::downgrade(&section));
        section
    }
}
