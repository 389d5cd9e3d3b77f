//! Loads the whole stored state.

use muster_model::{Derived, NodeLabels};
use sqlx::Row;
use sqlx::postgres::PgRow;
use tokio_stream::StreamExt;

use super::listing::SectionsByEntry;
use super::pieces::{Pieces, select_pieces};
use super::sections::read_section;
use super::{Connection, Head, LOAD_DEADLINE, Result, StoreError, json, labels, within};
use muster_fleet::state::{Key, Kind, Node, Object, SectionCache, State};
use muster_fleet::{History, HistoryLimits};

const NODES: &str = "
    SELECT name, state::text, label_set, details, labels::text, label_sources::text, listing
    FROM muster_store.node_states JOIN muster_store.nodes USING (name) ORDER BY name";

/// Every object at one revision.
pub struct Snapshot {
    pub head: Head,
    /// The last changes that led here, so that watches resume across a restart.
    pub history: History,
    pub state: State,
}

impl Connection {
    pub async fn snapshot(
        &mut self,
        cache: &SectionCache,
        limits: HistoryLimits,
    ) -> Result<Snapshot> {
        within(LOAD_DEADLINE, self.read_snapshot(cache, limits)).await
    }

    async fn read_snapshot(
        &mut self,
        cache: &SectionCache,
        limits: HistoryLimits,
    ) -> Result<Snapshot> {
        let head = self.begin_reading().await?;

        let mut sections = SectionsByEntry::default();
        let in_use = "SELECT kind, data FROM muster_store.sections WHERE released_revision IS NULL";
        self.for_each_row(in_use, |row| {
            sections.insert(read_section(row, cache)?.1);
            Ok(())
        })
        .await?;
        let mut pieces = Pieces::default();
        let in_use = select_pieces!(
            "id IN (SELECT DISTINCT unnest(ARRAY[label_set, details]) FROM muster_store.node_states)"
        );
        self.for_each_row(in_use, |row| pieces.add(row)).await?;

        let mut state = State::default();
        state.revision = head.revision;
        self.for_each_row(NODES, |row| {
            let node = read_node(row, &pieces, &sections)?;
            state.set(&Key { kind: Kind::Node, name: node.name.clone().into() }, Some(node.into()));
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
        let history = self.rewind(&state, cache, limits).await?;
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

/// A row of [`NODES`].
fn read_node(row: &PgRow, pieces: &Pieces, sections: &SectionsByEntry) -> Result<Node> {
    let name: &str = row.try_get(0)?;
    let mut node: Node = json::decode(name, row.try_get(1)?)?;
    let own = labels::read(name, row.try_get(4)?, row.try_get(5)?)?;
    let labels = NodeLabels::from_parts(pieces.label_set(&row.try_get(2)?)?, own);
    node.derived = Derived { labels, details: pieces.details(&row.try_get(3)?)? };
    node.sections = sections.listed(name, row.try_get(6)?)?;
    Ok(node)
}
