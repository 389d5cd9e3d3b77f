//! Loads the whole stored state.

use std::collections::BTreeMap;

use muster_model::ArcStr;
use sqlx::Row;
use sqlx::postgres::PgRow;
use tokio_stream::StreamExt;

use super::sections::{Sections, find, read_section};
use super::{Connection, Head, LOAD_DEADLINE, Result, StoreError, json, labels, within};
use crate::state::{Digest, Key, Kind, Node, Object, SectionCache, SectionId, State};
use crate::view::History;

/// Every object at one revision.
pub struct Snapshot {
    pub head: Head,
    /// The last changes that led here, so that watches resume across a restart.
    pub history: History,
    pub state: State,
}

impl Connection {
    pub async fn snapshot(&mut self, cache: &SectionCache) -> Result<Snapshot> {
        within(LOAD_DEADLINE, self.read_snapshot(cache)).await
    }

    async fn read_snapshot(&mut self, cache: &SectionCache) -> Result<Snapshot> {
        let head = self.begin_reading().await?;

        let mut sections = Sections::default();
        let in_use = "SELECT kind, data FROM muster_store.sections WHERE released_revision IS NULL";
        self.for_each_row(in_use, |row| {
            sections.extend([read_section(row, cache)?]);
            Ok(())
        })
        .await?;

        let mut state = State::default();
        state.revision = head.revision;
        let nodes = "SELECT name, sections::text, labels::text, label_sources::text, state::text
                     FROM muster_store.nodes";
        self.for_each_row(nodes, |row| {
            let (key, node) = read_node(row, &sections)?;
            state.set(&key, Some(node));
            Ok(())
        })
        .await?;
        let others = "SELECT kind, key, state::text FROM muster_store.objects";
        self.for_each_row(others, |row| {
            let key = read_key(row.try_get(0)?, row.try_get(1)?)?;
            let object = read_object(&key, row.try_get(2)?)?;
            state.set(&key, Some(object));
            Ok(())
        })
        .await?;
        let history = self.rewind(head, &state, cache).await?;
        self.roll_back().await?;
        Ok(Snapshot { head, history, state })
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
    node.derived.labels = labels::read(&what, row.try_get(2)?, row.try_get(3)?)?;
    Ok((Key::new(Kind::Node, name), node.into()))
}
