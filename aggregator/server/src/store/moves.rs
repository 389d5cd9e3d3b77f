//! The serials and addresses that have come to a node or left it. A first report adds no row.

use muster_fleet::state::Change;
use muster_hardware::{Machine, identifiers};
use muster_proto::Timestamp;
use muster_proto::v1::PartStay;
use sqlx::Postgres;
use sqlx::postgres::PgArguments;
use sqlx::query::Query;

use super::history::{from_micros, to_micros};
use super::{BULK_DEADLINE, Result, Store, json};

const INSERT: &str = "
    INSERT INTO muster_store.part_moves
    SELECT revision, 'epoch'::timestamptz + micros * interval '1 microsecond', node, key, id, part, device, is_arrival
    FROM unnest($1::bigint[], $2::bigint[], $3::text[], $4::text[], $5::text[], $6::text[], $7::text[], $8::boolean[])
        AS m (revision, micros, node, key, id, part, device, is_arrival)";

pub(super) const COLLECT: &str = "
    DELETE FROM muster_store.part_moves WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM muster_store.part_moves
        WHERE revision < (SELECT min(revision) FROM muster_store.log)
        LIMIT $1 FOR UPDATE SKIP LOCKED
    ))";

macro_rules! select_moves {
    ($condition:literal) => {
        concat!(
            "SELECT key, is_arrival, (extract(epoch FROM moved_at) * 1e6)::bigint, node, id, part, device
            FROM muster_store.part_moves WHERE ",
            $condition,
            " ORDER BY revision DESC LIMIT $2"
        )
    };
}

/// A flood of made-up identifiers from one node must not fill the table.
const MOST_OF_A_CHANGE: usize = 1000;

pub struct PartMove {
    pub key: String,
    pub is_arrival: bool,
    pub time: Timestamp,
    /// Without its times.
    pub stay: PartStay,
}

/// The statement that records the moves in `changes`, if there are any.
pub(super) fn insertion(changes: &[Change]) -> Option<Query<'static, Postgres, PgArguments>> {
    let mut rows = Vec::new();
    for change in changes {
        let Some(old) = change.old_node() else { continue };
        if muster_fleet::state::Node::sections_not_in(Some(old), change.new_node()).next().is_none()
        {
            continue;
        }
        let new = change.new_node().map_or_else(|| Machine::new([]), |node| node.machine());
        for (moved, is_arrival) in
            identifiers::changes(&old.machine(), &new).into_iter().zip([false, true])
        {
            rows.extend(
                moved.into_iter().take(MOST_OF_A_CHANGE).map(|it| (change, it, is_arrival)),
            );
        }
    }
    let texts = |text: fn(&identifiers::Identifier) -> &str| {
        Vec::from_iter(rows.iter().map(|row| json::text(text(&row.1))))
    };
    (!rows.is_empty()).then(|| {
        sqlx::query(INSERT)
            .bind(Vec::from_iter(rows.iter().map(|row| row.0.revision as i64)))
            .bind(Vec::from_iter(rows.iter().map(|row| to_micros(row.0.time))))
            .bind(Vec::from_iter(rows.iter().map(|row| row.0.key.name.as_str())))
            .bind(texts(|it| &it.key))
            .bind(texts(|it| &it.id))
            .bind(texts(|it| it.part))
            .bind(texts(|it| &it.device))
            .bind(Vec::from_iter(rows.iter().map(|row| row.2)))
    })
}

impl Store {
    /// Newest first, those whose search key is `key` or, unless it `is_whole`, holds it.
    pub async fn part_moves(
        &self,
        key: &str,
        is_whole: bool,
        limit: usize,
    ) -> Result<Vec<PartMove>> {
        let sql =
            if is_whole { select_moves!("key = $1") } else { select_moves!("strpos(key, $1) > 0") };
        let query = sqlx::query_as(sql).bind(json::text(key)).bind(limit as i64);
        let rows: Vec<(String, bool, i64, String, String, String, String)> =
            self.transact(BULK_DEADLINE, async |db| query.fetch_all(db).await).await?;
        let moves = rows.into_iter().map(|(key, is_arrival, micros, node, id, part, device)| {
            let stay = PartStay { node, id, part, device, ..PartStay::default() };
            PartMove { key, is_arrival, time: from_micros(micros), stay }
        });
        Ok(moves.collect())
    }
}
