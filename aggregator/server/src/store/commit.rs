//! Writes one batch of changes: objects, sections and log, in a single statement.

use std::collections::BTreeMap;

use sqlx::Postgres;
use sqlx::postgres::PgArguments;
use sqlx::query::Query;

use super::sections::SectionRows;
use super::{BULK_DEADLINE, COMMIT_CHANNEL, Connection, Head, Result, json, labels, within};
use crate::state::{Change, Kind, Node, State};
use crate::view::WATCHED;

const WRITE_BATCH: &str = "
    SELECT muster_store.write_batch($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14,
        $15, $16, $17, $18, $19, $20, $21), pg_notify($22, $1::text)";

const DELETE_OBJECTS: &str = "
    WITH deleted AS (SELECT * FROM unnest($1::text[], $2::text[]) AS d (kind, key)),
    deleted_nodes AS (
        DELETE FROM muster_store.nodes WHERE name IN (SELECT key FROM deleted WHERE kind = 'node')
    )
    DELETE FROM muster_store.objects WHERE (kind, key) IN (SELECT kind, key FROM deleted)";

/// A batch, encoded and ready to be sent.
pub struct Rows {
    head: Head,
    write: Query<'static, Postgres, PgArguments>,
    delete: Option<Query<'static, Postgres, PgArguments>>,
}

impl Rows {
    /// For the changes that led to `state`.
    pub fn new(changes: &[Change], state: &State) -> Self {
        let head = Head { revision: state.revision, batch_id: fastrand::i64(1..) };
        let last_revisions: BTreeMap<_, _> = changes.iter().map(|c| (&c.key, c.revision)).collect();
        let is_last = |change: &Change| last_revisions.get(&change.key) == Some(&change.revision);
        let node_column = |encode: fn(&Node) -> String| {
            column(changes, |change| change.new_node().filter(|_| is_last(change)).map(encode))
        };
        let sections = SectionRows::for_batch(changes, state);
        let write = sqlx::query(WRITE_BATCH)
            .bind(head.revision as i64)
            .bind(head.batch_id)
            .bind(sections.kinds)
            .bind(sections.digests)
            .bind(sections.data)
            .bind(sections.facts)
            .bind(sections.released)
            .bind(column(changes, |change| change.revision as i64))
            .bind(column(changes, |change| change.time.to_string()))
            .bind(column(changes, |change| change.key.kind.as_str()))
            .bind(column(changes, |change| change.key.name.as_str()))
            .bind(column(changes, |change| change.origin.cause.as_str()))
            .bind(column(changes, |change| json::text(&change.origin.actor)))
            .bind(column(changes, |change| json::text(&change.origin.reason)))
            .bind(column(changes, |change| change.new.as_ref().map(json::encode)))
            .bind(column(changes, |change| change.node_diff().as_ref().map(json::encode)))
            .bind(column(changes, is_last))
            .bind(node_column(encode_digests))
            .bind(node_column(|node| labels::encode(&node.derived.labels)))
            .bind(node_column(|node| labels::encode_sources(&node.derived.labels)))
            .bind(column(changes, |change| {
                change.old.as_ref().filter(|_| WATCHED.contains(&change.key.kind)).map(json::encode)
            }))
            .bind(COMMIT_CHANNEL);

        let (kinds, keys): (Vec<_>, Vec<_>) = changes
            .iter()
            .filter(|change| change.new.is_none() && is_last(change))
            .map(|change| (Kind::as_str(change.key.kind), change.key.name.as_str()))
            .unzip();
        let delete = (!keys.is_empty()).then(|| sqlx::query(DELETE_OBJECTS).bind(kinds).bind(keys));
        Self { head, write, delete }
    }
}

impl Connection {
    /// The connection must hold the lock.
    pub async fn commit(&mut self, Rows { head, write, delete }: Rows) -> Result<Head> {
        within(BULK_DEADLINE, write.execute(&mut self.0)).await?;
        if let Some(delete) = delete {
            within(BULK_DEADLINE, delete.execute(&mut self.0)).await?;
        }
        within(BULK_DEADLINE, sqlx::raw_sql("COMMIT").execute(&mut self.0)).await?;
        Ok(head)
    }
}

fn column<'a, T>(changes: &'a [Change], cell: impl Fn(&'a Change) -> T) -> Vec<T> {
    changes.iter().map(cell).collect()
}

fn encode_digests(node: &Node) -> String {
    let digests = node.sections.iter().map(|section| (&section.id.kind, section.id.digest));
    json::encode(&digests.collect::<BTreeMap<_, _>>())
}
