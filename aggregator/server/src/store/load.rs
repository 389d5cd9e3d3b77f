//! Brings the stored state into memory: a snapshot at first, and then the log.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_model::{ArcStr, LabelKey, Labels, Source, Sourced};
use sqlx::Row;
use sqlx::postgres::PgRow;
use tokio_stream::StreamExt;

use super::history::{RecordedChange, read_change, select_changes};
use super::sections::{Sections, find, read_section};
use super::{BULK_DEADLINE, Connection, Head, LOAD_DEADLINE, Result, StoreError, json, within};
use crate::state::{
    Change, Digest, Key, Kind, Node, NodeDiff, Object, SectionCache, SectionId, State,
};

const LOG_PAGE: u64 = 2000;

/// Every object at one revision.
pub struct Snapshot {
    pub head: Head,
    objects: Vec<(Key, Object)>,
}

impl Snapshot {
    pub fn to_state(&self) -> State {
        let mut state = State::default();
        for (key, object) in &self.objects {
            state.set(key, Some(object.clone()));
        }
        state.revision = self.head.revision;
        state
    }
}

impl Connection {
    pub async fn snapshot(&mut self, cache: &SectionCache) -> Result<Snapshot> {
        within(LOAD_DEADLINE, self.read_snapshot(cache)).await
    }

    async fn read_snapshot(&mut self, cache: &SectionCache) -> Result<Snapshot> {
        let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY";
        sqlx::raw_sql(begin).execute(&mut self.0).await?;
        let head = self.head().await?;

        let mut sections = Sections::new();
        let in_use = "SELECT kind, data FROM muster_store.sections WHERE released_revision IS NULL";
        self.for_each_row(in_use, |row| {
            sections.extend([read_section(row, cache)?]);
            Ok(())
        })
        .await?;

        let mut objects = Vec::new();
        let nodes = "SELECT name, sections::text, labels::text, label_sources::text, state::text
                     FROM muster_store.nodes";
        self.for_each_row(nodes, |row| read_node(row, &sections).map(|node| objects.push(node)))
            .await?;
        let others = "SELECT kind, key, state::text FROM muster_store.objects";
        self.for_each_row(others, |row| {
            let key = read_key(row.try_get(0)?, row.try_get(1)?)?;
            let object = read_object(&key, row.try_get(2)?)?;
            objects.push((key, object));
            Ok(())
        })
        .await?;
        self.unlock().await?;
        Ok(Snapshot { head, objects })
    }

    async fn for_each_row(
        &mut self,
        sql: &'static str,
        mut take: impl FnMut(&PgRow) -> Result<()>,
    ) -> Result<()> {
        let mut rows = sqlx::query(sql).fetch(&mut self.0);
        while let Some(row) = rows.try_next().await? {
            take(&row)?;
        }
        Ok(())
    }

    /// Applies the log after `from` and up to `to` to `state`, and adds each change to `applied`.
    ///
    /// Returns false if the log does not continue from `from`, because the database was restored
    /// or that part has been compacted.
    pub async fn replay(
        &mut self,
        (from, to): (Head, Head),
        state: &mut State,
        cache: &SectionCache,
        applied: &mut Vec<Change>,
    ) -> Result<bool> {
        let mut last = from;
        while last.revision < to.revision {
            let end = to.revision.min(last.revision + LOG_PAGE);
            let query =
                sqlx::query(select_changes!("revision BETWEEN $1 AND $2 ORDER BY revision"));
            let query = query.persistent(false).bind(last.revision as i64).bind(end as i64);
            let rows = within(BULK_DEADLINE, query.fetch_all(&mut self.0)).await?;
            let mut entries: Vec<_> = rows.iter().map(read_change).collect::<Result<_>>()?;

            // The page starts with the entry last seen, as proof that this is the same history.
            if last.revision > 0 && (entries.is_empty() || entries.remove(0).head != last) {
                return Ok(false);
            }
            if entries.len() as u64 != end - last.revision {
                return Ok(false);
            }
            let wanted = entries.iter().flat_map(|entry| new_sections(&entry.diff)).collect();
            let sections = self.sections(wanted, cache).await?;
            for entry in entries {
                last = entry.head;
                applied.push(apply(entry, state, &sections)?);
            }
        }
        Ok(last == to)
    }
}

fn new_sections(diff: &NodeDiff) -> impl Iterator<Item = SectionId> {
    let changes = diff.sections.iter();
    changes.filter_map(|change| Some(SectionId { kind: change.key.clone(), digest: change.new? }))
}

fn apply(entry: RecordedChange, state: &mut State, sections: &Sections) -> Result<Change> {
    let RecordedChange { head, time, origin, key, state: json, diff } = entry;
    let new = match (json, key.kind) {
        (None, _) => None,
        (Some(json), Kind::Node) => {
            let mut node: Node = json::decode(&key.name, &json)?;
            if let Some(old) = state.nodes.get(&node.name) {
                node.derived.labels = old.derived.labels.clone();
                node.sections = old.sections.clone();
            }
            for id in new_sections(&diff) {
                node.set_section(find(sections, id)?);
            }
            for change in diff.labels {
                match change.new {
                    Some(label) => node.derived.labels.insert(change.key, label),
                    None => node.derived.labels.remove(&change.key),
                };
            }
            Some(node.into_shared())
        }
        (Some(json), _) => Some(read_object(&key, &json)?),
    };
    let old = state.set(&key, new.clone());
    state.revision = head.revision;
    Ok(Change { revision: head.revision, time, origin: Arc::new(origin), key, old, new })
}

pub(super) fn read_key(kind: &str, name: &str) -> Result<Key> {
    let unknown = || StoreError::unreadable(kind, "it is from a newer Muster; upgrade this one");
    Ok(Key::new(Kind::from_name(kind).ok_or_else(unknown)?, name))
}

fn read_object(key: &Key, json: &str) -> Result<Object> {
    let what = || format!("{} {}", key.kind.as_str(), key.name);
    Object::from_json(key.kind, json).map_err(|error| StoreError::unreadable(what(), error))
}

fn read_node(row: &PgRow, sections: &Sections) -> Result<(Key, Object)> {
    let name: &str = row.try_get(0)?;
    let what = format!("node {name}");
    let digests: BTreeMap<ArcStr, Digest> = json::decode(&what, row.try_get(1)?)?;
    let labels: Labels = json::decode(&what, row.try_get(2)?)?;
    let mut sources: BTreeMap<LabelKey, Source> = json::decode(&what, row.try_get(3)?)?;
    let mut node: Node = json::decode(&what, row.try_get(4)?)?;

    for (kind, digest) in digests {
        node.set_section(find(sections, SectionId { kind, digest })?);
    }
    let with_source = |(key, value)| {
        let source = sources.remove(&key).unwrap_or(Source::BuiltIn);
        (key, Sourced { value, source })
    };
    node.derived.labels = labels.into_iter().map(with_source).collect();
    Ok((Key::new(Kind::Node, name), node.into_shared()))
}
