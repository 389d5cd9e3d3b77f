//! Rows of the `sections` table.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::json::{Document, Jsonb};
use super::{BULK_DEADLINE, Connection, Result, StoreError, view_facts, within};
use muster_fleet::state::{Change, Digest, Node, Section, SectionCache, SectionId, State};

/// Sections in hand, which the cache alone would let go.
pub type Sections = FxHashMap<SectionId, Arc<Section>>;

#[derive(Default)]
pub struct SectionRows<'a> {
    pub kinds: Vec<&'a str>,
    pub digests: Vec<String>,
    pub data: Vec<&'a [u8]>,
    pub facts: Vec<Option<Jsonb>>,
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
            let uses = i64::from(state.section_uses(section));
            if uses == 0 || uses == gain {
                rows.kinds.push(&id.kind);
                rows.digests.push(id.digest.to_string());
                rows.data.push(&section.data);
                rows.facts.push(view_facts::of(&section.id.kind, &section.data).map(Document));
                rows.released.push(uses == 0);
            }
        }
        rows
    }
}

/// Reads a row of `kind, data`.
pub fn read_section(row: &PgRow, cache: &SectionCache) -> Result<(SectionId, Arc<Section>)> {
    let (kind, data): (&str, Vec<u8>) = (row.try_get(0)?, row.try_get(1)?);
    let id = SectionId { kind: kind.into(), digest: Digest::of(&data) };
    Ok((id.clone(), cache.insert(id, data, None)))
}

pub fn find(sections: &Sections, id: SectionId) -> Result<Arc<Section>> {
    let missing = || StoreError::unreadable(format!("section {}", id.digest), "it is missing");
    sections.get(&id).cloned().ok_or_else(missing)
}

impl Connection {
    /// The sections of as many of the first `wants` as make a modest load, and how many that is.
    pub(super) async fn first_sections(
        &mut self,
        wants: &[Vec<SectionId>],
        cache: &SectionCache,
    ) -> Result<(usize, Sections)> {
        const BYTES_AT_ONCE: i32 = 8 << 20;
        let unknown = wants.iter().flatten().filter(|id| cache.get(id).is_none());
        let (kinds, digests): (Vec<_>, Vec<_>) =
            unknown.map(|id| (id.kind.as_str(), id.digest.to_string())).unzip();
        let (mut sizes, mut small) = (FxHashMap::<String, i32>::default(), Vec::new());
        if !kinds.is_empty() {
            // Small ones come at once, which usually spares a second query.
            let query = sqlx::query(
                "SELECT kind, CASE WHEN octet_length(data) <= 1024 THEN data END, digest, octet_length(data)
                 FROM muster_store.sections
                 WHERE (kind, digest) IN (SELECT * FROM unnest($1::text[], $2::text[]))",
            );
            for row in within(BULK_DEADLINE, query.bind(kinds).bind(digests).fetch_all(&mut self.0))
                .await?
            {
                match row.try_get::<Option<&[u8]>, _>(1)? {
                    Some(_) => small.push(read_section(&row, cache)?),
                    None => drop(sizes.insert(row.try_get(2)?, row.try_get(3)?)),
                }
            }
        }
        let mut bytes = 0;
        let fits = |ids: &&Vec<SectionId>| {
            let has_room = bytes < BYTES_AT_ONCE;
            if !sizes.is_empty() {
                bytes +=
                    ids.iter().filter_map(|id| sizes.remove(&id.digest.to_string())).sum::<i32>();
            }
            has_room
        };
        let count = wants.iter().take_while(fits).count();
        Ok((count, self.sections(wants[..count].concat(), cache).await?))
    }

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
