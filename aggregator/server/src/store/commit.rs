//! Writes one batch of changes: objects, sections and log, in a single statement.

use std::collections::BTreeMap;

use muster_model::NodeLabels;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use sqlx::Postgres;
use sqlx::postgres::PgArguments;
use sqlx::query::Query;

use super::history::to_micros;
use super::json::{Document, Json, Jsonb};
use super::pieces::{PieceRows, Vouched};
use super::sections::SectionRows;
use super::{
    BULK_DEADLINE, COMMIT_CHANNEL, Connection, Head, Result, json, labels, listing, within,
};
use muster_fleet::WATCHED;
use muster_fleet::state::{Change, Kind, Node, NodeDiff, State};

const WRITE_BATCH: &str = "
    SELECT muster_store.write_batch($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14,
        $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, $25, $26, $27, $28, $29),
        pg_notify($30, $1::text)";

const DELETE_OBJECTS: &str = "
    WITH deleted AS (SELECT * FROM unnest($1::text[], $2::text[]) AS d (kind, key)),
    deleted_nodes AS (
        DELETE FROM muster_store.nodes WHERE name IN (SELECT key FROM deleted WHERE kind = 'node')
    ), deleted_states AS (
        DELETE FROM muster_store.node_states
        WHERE name IN (SELECT key FROM deleted WHERE kind = 'node')
    )
    DELETE FROM muster_store.objects WHERE (kind, key) IN (SELECT kind, key FROM deleted)";

/// A batch, encoded and ready to be sent.
pub struct Rows {
    head: Head,
    write: Query<'static, Postgres, PgArguments>,
    /// What few batches need.
    others: Vec<Query<'static, Postgres, PgArguments>>,
}

impl Rows {
    /// For the changes that led to `state`. If they are not committed, `vouched` must be dropped.
    pub fn new(changes: &[Change], state: &State, vouched: &mut Vouched) -> Self {
        let head = Head { revision: state.revision, batch_id: fastrand::i64(1..) };
        let last_revisions: FxHashMap<_, _> =
            changes.iter().map(|c| (&c.key, c.revision)).collect();
        let is_last = |change: &Change| last_revisions.get(&change.key) == Some(&change.revision);
        let has_new_sections = |change: &&Change| {
            let (old, new) = (change.old_node(), change.new_node());
            new.is_some() && (old.is_none() || Node::sections_not_in(new, old).next().is_some())
        };
        let with_new_sections: FxHashSet<_> =
            changes.iter().filter(has_new_sections).map(|change| &change.key).collect();
        let has_new_labels = |change: &&Change| {
            let [old, new] = [change.old_node(), change.new_node()]
                .map(|it| it.map(|it| it.derived.labels.own()));
            old != new
        };
        let with_new_labels: FxHashSet<_> =
            changes.iter().filter(has_new_labels).map(|change| &change.key).collect();
        let node_column = |encode: &dyn Fn(&Change, &Node) -> Option<String>| {
            column(changes, |it| {
                encode(it, it.new_node().filter(|_| is_last(it))?).map(Document::<true>)
            })
        };

        let mut pieces = PieceRows::new(vouched, head.revision);
        let old_details = column(changes, |it| Some(pieces.details(&it.old_node()?.derived)));
        let details = column(changes, |it| Some(pieces.details(&it.new_node()?.derived)));
        let label_sets = column(changes, |it| {
            let node = it.new_node().filter(|_| it.old.is_none() || is_last(it))?;
            Some(pieces.label_set(&node.derived, it.old.is_none()))
        });
        let (era, piece_ids, piece_bodies, are_in_log) = pieces.into_columns();
        let sections = SectionRows::for_batch(changes, state);
        let write = sqlx::query(WRITE_BATCH)
            .bind(head.revision as i64)
            .bind(head.batch_id)
            .bind(sections.kinds)
            .bind(sections.digests)
            .bind(sections.data)
            .bind(sections.facts)
            .bind(sections.released)
            .bind(era)
            .bind(piece_ids)
            .bind(Vec::<Jsonb>::from_iter(piece_bodies.into_iter().map(Document)))
            .bind(are_in_log)
            .bind(column(changes, |change| change.revision as i64))
            .bind(column(changes, |change| to_micros(change.time)))
            .bind(column(changes, |change| change.key.kind.as_str()))
            .bind(column(changes, |change| change.key.name.as_str()))
            .bind(column(changes, |change| change.origin.cause.as_str()))
            .bind(column(changes, |change| json::text(&change.origin.actor)))
            .bind(column(changes, |change| json::text(&change.origin.reason)))
            .bind(column(changes, |change| {
                change.old.as_ref().filter(|_| WATCHED.contains(&change.key.kind)).map(as_json)
            }))
            .bind(column(changes, |change| change.new.as_ref().map(as_json)))
            .bind(column(changes, |change| logged_diff(change).as_ref().map(as_json)))
            .bind(old_details)
            .bind(details)
            .bind(label_sets)
            .bind(column(changes, is_last))
            .bind(node_column(&|change, node| {
                with_new_sections.contains(&change.key).then(|| encode_digests(node))
            }))
            .bind(column(changes, |it| {
                it.new_node()
                    .filter(|_| is_last(it) && with_new_sections.contains(&it.key))
                    .map(listing::of)
            }))
            .bind(node_column(&|change, node| {
                with_new_labels
                    .contains(&change.key)
                    .then(|| json::encode(&labels::values(node.derived.labels.own())))
            }))
            .bind(node_column(&|change, node| {
                with_new_labels
                    .contains(&change.key)
                    .then(|| json::encode(&labels::sources(node.derived.labels.own())))
            }))
            .bind(COMMIT_CHANNEL);

        let (kinds, keys): (Vec<_>, Vec<_>) = changes
            .iter()
            .filter(|change| change.new.is_none() && is_last(change))
            .map(|change| (Kind::as_str(change.key.kind), change.key.name.as_str()))
            .unzip();
        let delete = (!keys.is_empty()).then(|| sqlx::query(DELETE_OBJECTS).bind(kinds).bind(keys));
        Self {
            head,
            write,
            others: delete.into_iter().chain(super::moves::insertion(changes)).collect(),
        }
    }
}

impl Connection {
    /// The connection must hold the lock.
    pub async fn commit(&mut self, Rows { head, write, others }: Rows) -> Result<Head> {
        within(BULK_DEADLINE, write.execute(&mut self.0)).await?;
        for statement in others {
            within(BULK_DEADLINE, statement.execute(&mut self.0)).await?;
        }
        within(BULK_DEADLINE, sqlx::raw_sql("COMMIT").execute(&mut self.0)).await?;
        Ok(head)
    }
}

fn column<'a, T>(changes: &'a [Change], cell: impl FnMut(&'a Change) -> T) -> Vec<T> {
    changes.iter().map(cell).collect()
}

fn encode_digests(node: &Node) -> String {
    let digests = node.sections.iter().map(|section| (&section.id.kind, section.id.digest));
    json::encode(&digests.collect::<BTreeMap<_, _>>())
}

fn as_json(value: &impl Serialize) -> Json {
    Document(json::encode(value))
}

/// A first report's row names the label set that it gained, in place of listing it.
fn logged_diff(change: &Change) -> Option<NodeDiff> {
    match change.old {
        None => change.node_diff_with(NodeLabels::own_changes_to),
        Some(_) => change.node_diff(),
    }
}
