//! Loads the whole stored state.

use std::collections::{BTreeMap, HashMap};

use muster_model::{ArcStr, LabelKey, LabelValue, Labels, Source, Sourced};
use sqlx::Row;
use sqlx::postgres::PgRow;
use tokio_stream::StreamExt;

use super::sections::{Sections, find, read_section};
use super::{Connection, Head, LOAD_DEADLINE, Result, StoreError, json, within};
use crate::state::{Digest, Key, Kind, Node, Object, SectionCache, SectionId, State};
use crate::view::History;

/// Every object at one revision.
pub struct Snapshot {
    pub head: Head,
    /// The last changes that led here, so that watches resume across a restart.
    pub history: History,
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
        let head = self.begin_reading().await?;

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
        let latest: HashMap<_, _> = objects.iter().cloned().collect();
        let history = self.rewind(head, latest, cache).await?;
        self.roll_back().await?;
        Ok(Snapshot { head, history, objects })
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
}

pub(super) fn read_key(kind: &str, name: &str) -> Result<Key> {
    let unknown = || StoreError::unreadable(kind, "it is from a newer Muster; upgrade this one");
    Ok(Key::new(Kind::from_name(kind).ok_or_else(unknown)?, name))
}

pub(super) fn read_object(key: &Key, json: &str) -> Result<Object> {
    let what = || format!("{} {}", key.kind.as_str(), key.name);
    Object::from_json(key.kind, json).map_err(|error| StoreError::unreadable(what(), error))
}

fn read_node(row: &PgRow, sections: &Sections) -> Result<(Key, Object)> {
    let name: &str = row.try_get(0)?;
    let what = format!("node {name}");
    let digests: BTreeMap<ArcStr, Digest> = json::decode(&what, row.try_get(1)?)?;
    let mut node: Node = json::decode(&what, row.try_get(4)?)?;

    for (kind, digest) in digests {
        node.set_section(find(sections, SectionId { kind, digest })?);
    }
    node.derived.labels = read_labels(&what, row.try_get(2)?, row.try_get(3)?)?;
    Ok((Key::new(Kind::Node, name), node.into_shared()))
}

/// Joins the columns `labels` and `label_sources`.
pub(super) fn read_labels(
    what: &str,
    labels: &str,
    sources: &str,
) -> Result<BTreeMap<LabelKey, Sourced<LabelValue>>> {
    let labels: Labels = json::decode(what, labels)?;
    let mut sources: BTreeMap<LabelKey, Source> = json::decode(what, sources)?;
    let with_source = |(key, value)| {
        let source = sources.remove(&key).unwrap_or(Source::BuiltIn);
        (key, Sourced { value, source })
    };
    Ok(labels.into_iter().map(with_source).collect())
}
