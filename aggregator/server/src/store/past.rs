//! Rebuilds a node as it was, by undoing the changes since.

use std::collections::BTreeMap;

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

/// Each reader opens a connection, so that a long history keeps nobody from the pool.
static READERS: Semaphore = Semaphore::const_new(4);

pub enum Past {
    Node(Box<Node>),
    Absent,
    /// The history starts later, at this time.
    Forgotten(Timestamp),
}

impl Store {
    pub async fn node_at(&self, name: &str, time: Timestamp, cache: &SectionCache) -> Result<Past> {
        within(BULK_DEADLINE, async {
            let _turn = READERS.acquire().await;
            let mut connection = self.connect().await?;
            // One snapshot, so that neither a report nor compaction comes between the reads.
            connection.begin_reading().await?;
            let past = connection.node_at(name, time, cache).await?;
            connection.roll_back().await?;
            sqlx::Connection::close(connection.0).await?;
            Result::Ok(past)
        })
        .await
    }
}

impl Connection {
    async fn node_at(&mut self, name: &str, time: Timestamp, cache: &SectionCache) -> Result<Past> {
        let horizon: Option<i64> =
            sqlx::query_scalar(SELECT_HORIZON).fetch_one(&mut self.0).await?;
        if let Some(horizon) = horizon.map(from_micros).filter(|horizon| time < *horizon) {
            return Ok(Past::Forgotten(horizon));
        }
        let (mut state, mut details): (Option<String>, Option<String>) = (None, None);
        let (mut digests, mut labels) = (BTreeMap::new(), BTreeMap::new());
        if let Some(row) = sqlx::query(PRESENT).bind(name).fetch_optional(&mut self.0).await? {
            (state, details) = (row.try_get(0)?, row.try_get(1)?);
            digests = json::decode(name, row.try_get(2)?)?;
            labels =
                super::labels::read(name, row.try_get(3)?, row.try_get(4)?)?.into_iter().collect();
        }
        // Postgres would round to the nearest microsecond, which may be a later one.
        let time = Timestamp { nanos: time.nanos - time.nanos % 1000, ..time }.to_string();
        let mut later = sqlx::query(LATER_CHANGES).bind(name).bind(time).fetch(&mut self.0);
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

        let Some(state) = state else { return Ok(Past::Absent) };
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
        Ok(Past::Node(node.into()))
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
