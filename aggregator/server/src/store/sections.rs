//! Rows of the `sections` table.

use std::sync::Arc;

use muster_proto::v1::Inventory;
use rustc_hash::FxHashMap;
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::{BULK_DEADLINE, Connection, Result, StoreError, json, within};
use crate::state::{Change, Digest, Node, Section, SectionCache, SectionId, State};

/// Sections in hand, which the cache alone would let go.
pub type Sections = FxHashMap<SectionId, Arc<Section>>;

#[derive(Default)]
pub struct SectionRows<'a> {
    pub kinds: Vec<&'a str>,
    pub digests: Vec<String>,
    pub data: Vec<&'a [u8]>,
    pub facts: Vec<Option<String>>,
    pub released: Vec<bool>,
}

impl<'a> SectionRows<'a> {
    /// The sections that came into use or went out of use in the changes that led to `state`.
    pub fn for_batch(changes: &'a [Change], state: &State) -> Self {
        let mut gains: FxHashMap<&SectionId, (&Section, i64)> = FxHashMap::default();
        for change in changes {
            let (old, new) = (change.old_node(), change.new_node());
            let gained = Node::sections_not_in(new, old).map(|section| (section, 1));
            let lost = Node::sections_not_in(old, new).map(|section| (section, -1));
            for (section, gain) in gained.chain(lost) {
                gains.entry(&section.id).or_insert((section, 0)).1 += gain;
            }
        }
        let mut rows = Self::default();
        for (id, (section, gain)) in gains {
            let uses = i64::from(state.section_uses(id));
            if uses == 0 || uses == gain {
                rows.kinds.push(&id.kind);
                rows.digests.push(id.digest.to_string());
                rows.data.push(&section.data);
                rows.facts.push(facts_for_views(section));
                rows.released.push(uses == 0);
            }
        }
        rows
    }
}

/// The JSON of each kind that dashboards may want. Kernel options and modules are large, and only
/// rules read them.
fn facts_for_views(section: &Section) -> Option<String> {
    if matches!(section.id.kind.as_str(), "kernel_config" | "modules") {
        return None;
    }
    let mut inventory = serde_json::to_value(section.inventory()).ok()?;
    let facts = inventory.as_object_mut()?.values_mut().next()?;
    let properties = muster_hardware::properties(&section.id.kind, &section.data);
    if !properties.is_empty() {
        facts.as_object_mut()?.insert("properties".into(), serde_json::to_value(properties).ok()?);
    }
    Some(json::encode(facts))
}

/// Reads a row of `kind, data`.
pub fn read_section(row: &PgRow, cache: &SectionCache) -> Result<(SectionId, Arc<Section>)> {
    let (kind, data): (&str, Vec<u8>) = (row.try_get(0)?, row.try_get(1)?);
    let id = SectionId { kind: kind.into(), digest: Digest::of(&data) };
    // A field that an older release stored without knowing it may be malformed. That must not
    // keep this one from starting.
    let inventory = Inventory::from_section(kind, &data).unwrap_or_default();
    Ok((id.clone(), cache.insert(id, data, &inventory)))
}

pub fn find(sections: &Sections, id: SectionId) -> Result<Arc<Section>> {
    let missing = || StoreError::unreadable(format!("section {}", id.digest), "it is missing");
    sections.get(&id).cloned().ok_or_else(missing)
}

impl Connection {
    pub(super) async fn sections(
        &mut self,
        ids: Vec<SectionId>,
        cache: &SectionCache,
    ) -> Result<Sections> {
        let (mut sections, mut kinds, mut digests) = (Sections::default(), Vec::new(), Vec::new());
        for id in ids {
            if let Some(section) = cache.get(&id) {
                sections.insert(id, section);
            } else {
                kinds.push(id.kind.to_string());
                digests.push(id.digest.to_string());
            }
        }
        if kinds.is_empty() {
            return Ok(sections);
        }
        let query = sqlx::query(
            "SELECT kind, data FROM muster_store.sections
             WHERE (kind, digest) IN (SELECT * FROM unnest($1::text[], $2::text[]))",
        );
        let rows = query.bind(kinds).bind(digests).fetch_all(&mut self.0);
        for row in within(BULK_DEADLINE, rows).await? {
            sections.extend([read_section(&row, cache)?]);
        }
        Ok(sections)
    }
}
