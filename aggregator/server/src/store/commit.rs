//! Writes one batch of changes: objects, sections and log, in a single statement.

use std::collections::BTreeMap;

use muster_model::Source;

use super::sections::SectionRows;
use super::{BULK_DEADLINE, COMMIT_CHANNEL, Connection, Head, Result, json, within};
use crate::state::{Change, Kind, Node, State};
use crate::view::WATCHED;

/// Each group of parameters is a table passed as one array for each column.
const WRITE_BATCH: &str = "
    WITH new_sections AS (
        INSERT INTO muster_store.sections
        SELECT kind, digest, data, facts::jsonb, CASE WHEN released THEN $1 END
        FROM unnest($4::text[], $5::text[], $6::bytea[], $7::text[], $8::boolean[])
            AS s (kind, digest, data, facts, released)
        ON CONFLICT (kind, digest) DO UPDATE SET released_revision = excluded.released_revision
    ), entries AS (
        SELECT * FROM unnest(
            $9::bigint[], $10::text[], $11::text[], $12::text[], $13::text[], $14::text[],
            $15::text[], $16::text[], $17::text[], $18::boolean[], $19::text[], $20::text[],
            $21::text[], $22::text[]
        ) AS e (
            revision, changed_at, kind, key, cause, actor,
            reason, state, diff, is_last, sections, labels,
            label_sources, old_state
        )
    ), logged AS (
        INSERT INTO muster_store.log
        SELECT revision, $2, changed_at::timestamptz, kind, key, cause, actor, reason,
            old_state::json, state::json, diff::json
        FROM entries
    ), set_nodes AS (
        INSERT INTO muster_store.nodes
        SELECT key, sections::jsonb, labels::jsonb, label_sources::jsonb, state::jsonb
        FROM entries WHERE is_last AND kind = 'node' AND state IS NOT NULL
        ON CONFLICT (name) DO UPDATE SET sections = excluded.sections, labels = excluded.labels,
            label_sources = excluded.label_sources, state = excluded.state
    ), set_objects AS (
        INSERT INTO muster_store.objects
        SELECT kind, key, state::jsonb
        FROM entries WHERE is_last AND kind <> 'node' AND state IS NOT NULL
        ON CONFLICT (kind, key) DO UPDATE SET state = excluded.state
    )
    UPDATE muster_store.head SET revision = $1, batch_id = $2 RETURNING pg_notify($3, $1::text)";

const DELETE_OBJECTS: &str = "
    WITH deleted AS (SELECT * FROM unnest($1::text[], $2::text[]) AS d (kind, key)),
    deleted_nodes AS (
        DELETE FROM muster_store.nodes WHERE name IN (SELECT key FROM deleted WHERE kind = 'node')
    )
    DELETE FROM muster_store.objects WHERE (kind, key) IN (SELECT kind, key FROM deleted)";

impl Connection {
    /// Commits the changes that led to `state`. The connection must hold the lock.
    pub async fn commit(&mut self, changes: &[Change], state: &State) -> Result<Head> {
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
            .bind(COMMIT_CHANNEL)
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
            .bind(node_column(encode_labels))
            .bind(node_column(encode_label_sources))
            .bind(column(changes, |change| {
                change.old.as_ref().filter(|_| WATCHED.contains(&change.key.kind)).map(json::encode)
            }));
        within(BULK_DEADLINE, write.execute(&mut self.0)).await?;

        let (kinds, keys): (Vec<_>, Vec<_>) = changes
            .iter()
            .filter(|change| change.new.is_none() && is_last(change))
            .map(|change| (Kind::as_str(change.key.kind), change.key.name.as_str()))
            .unzip();
        if !keys.is_empty() {
            let delete = sqlx::query(DELETE_OBJECTS).bind(kinds).bind(keys);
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
    json::object(node.sections.iter().map(|s| (s.id.kind.as_str(), s.id.digest)))
}

fn encode_labels(node: &Node) -> String {
    json::object(node.derived.labels.iter().map(|(key, label)| (key.as_str(), &label.value)))
}

fn encode_label_sources(node: &Node) -> String {
    let sources = node.derived.labels.iter().map(|(key, label)| (key.as_str(), &label.source));
    json::object(sources.filter(|(_, source)| **source != Source::BuiltIn))
}
