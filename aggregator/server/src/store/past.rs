//! Rebuilds a node as it was, by undoing the changes since.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use muster_proto::Timestamp;
use sqlx::Row;
use tokio::sync::Semaphore;
use tokio_stream::StreamExt;

use super::history::{SELECT_HORIZON, from_micros};
use super::sections::find;
use super::{BULK_DEADLINE, Connection, Result, Store, json, within};
use muster_fleet::state::{Node, NodeDiff, SectionCache, SectionId};

const PRESENT: &str = "
    SELECT state::text, details::text, sections::text, labels::text, label_sources::text
    FROM muster_store.node_results JOIN muster_store.nodes USING (name) WHERE name = $1";
/// Cut by revision, since aggregators' clocks may differ a little.
const LATER_CHANGES: &str = "
    SELECT old_state::text, (SELECT body::text FROM muster_store.pieces WHERE id = old_details),
        diff::text
    FROM muster_store.log
    WHERE kind = 'node' AND key = $1 AND revision > (
        SELECT coalesce(max(revision), 0) FROM muster_store.log
        WHERE kind = 'node' AND key = $1 AND changed_at <= $2::timestamptz
    )
    ORDER BY revision DESC";

const CHANGED_SINCE: &str = r#"
    SELECT DISTINCT key COLLATE "C" FROM muster_store.log
    WHERE kind = 'node' AND key COLLATE "C" > $1 AND changed_at > $2::timestamptz ORDER BY 1 LIMIT $3"#;

/// Each reader opens a connection, so that a long history keeps nobody from the pool.
static READERS: Semaphore = Semaphore::const_new(4);

pub enum Past {
    Node(Box<Node>),
    Absent,
    /// The history starts later, at this time.
    Forgotten(Timestamp),
}

/// Some of the nodes that have changed since a time, as they were then.
#[derive(Default)]
pub struct Changed {
    /// `None` for one that did not exist.
    pub nodes: BTreeMap<String, Option<Node>>,
    pub has_more: bool,
}

impl Store {
    pub async fn node_at(&self, name: &str, time: Timestamp, cache: &SectionCache) -> Result<Past> {
        let past = self.read_past(time, async |db| db.node_at(name, time, cache).await).await?;
        Ok(past.map_or_else(Past::Forgotten, |node| {
            node.map_or(Past::Absent, |node| Past::Node(node.into()))
        }))
    }

    /// The first `limit` by name after `after`, or as many as there is `patience` for. The error is the
    /// time at which the history starts.
    pub async fn nodes_changed_since(
        &self,
        time: Timestamp,
        after: &str,
        limit: usize,
        patience: Duration,
        cache: &SectionCache,
    ) -> Result<std::result::Result<Changed, Timestamp>> {
        let read = async |db: &mut Connection| {
            let query = sqlx::query_scalar(CHANGED_SINCE)
                .bind(json::text(after))
                .bind(to_postgres(time))
                .bind(limit as i64 + 1);
            let names: Vec<String> = query.fetch_all(&mut db.0).await?;
            let (start, mut changed) = (Instant::now(), Changed::default());
            for name in names {
                changed.has_more = changed.nodes.len() == limit
                    || !changed.nodes.is_empty() && start.elapsed() > patience;
                if changed.has_more {
                    break;
                }
                let node = db.node_at(&name, time, cache).await?;
                changed.nodes.insert(name, node);
            }
            Ok(changed)
        };
        self.read_past(time, read).await
    }

    async fn read_past<T>(
        &self,
        time: Timestamp,
        read: impl AsyncFnOnce(&mut Connection) -> Result<T>,
    ) -> Result<std::result::Result<T, Timestamp>> {
        within(BULK_DEADLINE, async {
            let _turn = READERS.acquire().await;
            let mut connection = self.connect().await?;
            // One snapshot, so that neither a report nor compaction comes between the reads.
            connection.begin_reading().await?;
            let horizon: Option<i64> =
                sqlx::query_scalar(SELECT_HORIZON).fetch_one(&mut connection.0).await?;
            let past = match horizon.map(from_micros).filter(|horizon| time < *horizon) {
                Some(horizon) => Err(horizon),
                None => Ok(read(&mut connection).await?),
            };
            connection.roll_back().await?;
            sqlx::Connection::close(connection.0).await?;
            Result::Ok(past)
        })
        .await
    }
}

/// Postgres would round to the nearest microsecond, which may be a later one.
fn to_postgres(time: Timestamp) -> String {
    Timestamp { nanos: time.nanos - time.nanos % 1000, ..time }.to_string()
}

impl Connection {
    async fn node_at(
        &mut self,
        name: &str,
        time: Timestamp,
        cache: &SectionCache,
    ) -> Result<Option<Node>> {
        let (mut state, mut details): (Option<String>, Option<String>) = (None, None);
        let (mut digests, mut labels) = (BTreeMap::new(), BTreeMap::new());
        if let Some(row) = sqlx::query(PRESENT).bind(name).fetch_optional(&mut self.0).await? {
            (state, details) = (row.try_get(0)?, row.try_get(1)?);
            digests = json::decode(name, row.try_get(2)?)?;
            labels =
                super::labels::read(name, row.try_get(3)?, row.try_get(4)?)?.into_iter().collect();
        }
        let mut later =
            sqlx::query(LATER_CHANGES).bind(name).bind(to_postgres(time)).fetch(&mut self.0);
        while let Some(row) = later.try_next().await? {
            (state, details) = (row.try_get(0)?, row.try_get(1)?);
            let diff: NodeDiff = json::decode(name, row.try_get(2)?)?;
            if state.is_none() {
                labels.clear();
            }
            undo(&mut labels, diff.labels);
            undo(&mut digests, diff.sections);
        }
        drop(later);

        let Some(state) = state else { return Ok(None) };
        let mut node: Node = json::decode(name, &state)?;
        if let Some(details) = details {
            *node.derived = json::decode(name, &details)?;
        }
        node.derived.labels = labels.into();
        let ids: Vec<_> =
            digests.into_iter().map(|(kind, digest)| SectionId { kind, digest }).collect();
        let sections = self.sections(ids.clone(), cache).await?;
        for id in ids {
            node.set_section(find(&sections, id)?);
        }
        Ok(Some(node))
    }
}

fn undo<K: Ord, V>(map: &mut BTreeMap<K, V>, changes: Vec<muster_model::Change<K, V>>) {
    for change in changes {
        match change.old {
            Some(old) => map.insert(change.key, old),
            None => map.remove(&change.key),
        };
    }
}
