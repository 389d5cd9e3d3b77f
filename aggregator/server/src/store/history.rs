//! Reads and trims the log.

use std::time::Duration;

use muster_model::{Change, Name, StoredId};
use muster_proto::Timestamp;
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::load::read_key;
use super::pieces::Pieces;
use super::{BULK_DEADLINE, Head, QUICK_DEADLINE, Result, Store, json};
use muster_fleet::state::{Key, NodeDiff, Origin};

/// The query whose rows `read_change` reads. `$side` is `old_` for the state before each change.
macro_rules! select_changes {
    ($side:literal, $condition:expr) => {
        concat!(
            "SELECT revision, batch_id, (extract(epoch FROM changed_at) * 1e6)::bigint, kind, key,
                 cause, actor, reason, ",
            $side,
            "state::text, diff::text, ",
            $side,
            "details, first_labels FROM muster_store.log WHERE ",
            $condition
        )
    };
}
pub(super) use select_changes;

/// Passes over most rows that a [`Sieve`] does not want, without reading their states.
macro_rules! sieve {
    () => {
        "changed_at <= $4::timestamptz AND $5 IN ('', actor)
        AND ($6 = '' OR strpos(lower(diff::text || ' ' || reason), $6) > 0)
        AND CASE $7
            WHEN '' THEN true
            WHEN 'taint' THEN json_array_length(diff -> 'taints') > 0
            WHEN 'label' THEN old_state IS NOT NULL AND json_array_length(diff -> 'labels') > 0
            WHEN 'hardware' THEN old_state IS NOT NULL AND json_array_length(diff -> 'sections') > 0
            ELSE strpos(diff::text, '\"' || $7 || '\"') > 0
        END"
    };
}

const NTH_CHANGE: &str = "
    SELECT revision, (extract(epoch FROM changed_at) * 1e6)::bigint FROM muster_store.log WHERE revision = (
        SELECT revision FROM muster_store.log WHERE kind = 'node' AND revision < $1
        ORDER BY revision DESC OFFSET $2 LIMIT 1
    )";

const DELETIONS: &str = "
    SELECT key, (extract(epoch FROM changed_at) * 1e6)::bigint, actor, reason FROM muster_store.log
    WHERE revision = ANY (ARRAY(
        SELECT max(revision) FROM muster_store.log AS gone
        WHERE kind = 'node' AND state IS NULL AND strpos(key, $1) > 0
            AND NOT EXISTS (SELECT FROM muster_store.nodes WHERE name = gone.key)
        GROUP BY key ORDER BY key = $1 DESC, 1 DESC LIMIT $2
    )) ORDER BY key = $1 DESC, revision DESC";

/// Rows deleted in one statement, so that no transaction is long.
const COMPACTION_STEP: u64 = 5000;

/// Only a prefix is deleted, so the log never has a gap, and never its last row, which readers
/// check their place against. The horizon moves up in the same statement.
const COMPACT_LOG: &str = "
    WITH oldest AS (SELECT revision, changed_at FROM muster_store.log ORDER BY revision LIMIT $2),
    deleted AS (
        DELETE FROM muster_store.log WHERE revision < (
            SELECT least(
                min(revision) FILTER (WHERE changed_at >= now() - make_interval(secs => $1)),
                max(revision)
            ) FROM oldest
        ) RETURNING changed_at
    ), moved AS (
        UPDATE muster_store.horizon
        SET changed_at = greatest(changed_at, (SELECT max(changed_at) FROM deleted))
        WHERE EXISTS (SELECT FROM deleted)
    )
    SELECT FROM deleted";

const COUNT_OLDER: &str = "
    SELECT count(*), (extract(epoch FROM min(changed_at)) * 1e6)::bigint FROM muster_store.log
    WHERE changed_at < now() - make_interval(secs => $1)";

pub(super) const SELECT_HORIZON: &str =
    "SELECT (extract(epoch FROM changed_at) * 1e6)::bigint FROM muster_store.horizon";

/// Needs no lock: a writer that takes a section back into use writes the whole row again.
const COLLECT_SECTIONS: &str = "
    DELETE FROM muster_store.sections WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM muster_store.sections
        WHERE released_revision < (SELECT min(revision) FROM muster_store.log)
        LIMIT $1 FOR UPDATE SKIP LOCKED
    ))";

/// Which changes of nodes to read.
pub struct ChangeFilter {
    /// Absent for all nodes.
    pub names: Option<Vec<Name>>,
    /// Revisions, neither included.
    pub before: i64,
    pub after: i64,
    /// Applies only together with names.
    pub since: Timestamp,
    pub limit: usize,
    pub sieve: Option<Sieve>,
}

/// Lets through the changes that may be wanted, and a few more. An empty text wants all.
pub struct Sieve {
    pub until: Timestamp,
    pub actor: String,
    /// Letters and digits, in lower case.
    pub word: String,
    pub about: String,
}

pub struct Deletion {
    pub node: String,
    pub time: Timestamp,
    pub actor: String,
    pub reason: String,
}

/// One row of the log.
pub struct RecordedChange {
    pub head: Head,
    pub time: Timestamp,
    pub origin: Origin,
    pub key: Key,
    pub(super) state: Option<String>,
    pub diff: NodeDiff,
    pub(super) details: Option<StoredId>,
    pub(super) first_labels: Option<StoredId>,
}

pub(super) fn read_change(row: &PgRow) -> Result<RecordedChange> {
    let diff: Option<&str> = row.try_get(9)?;
    Ok(RecordedChange {
        head: Head { revision: row.try_get::<i64, _>(0)? as u64, batch_id: row.try_get(1)? },
        time: from_micros(row.try_get(2)?),
        key: read_key(row.try_get(3)?, row.try_get(4)?)?,
        origin: Origin::new(row.try_get(5)?, row.try_get(6)?).because(row.try_get::<&str, _>(7)?),
        state: row.try_get(8)?,
        diff: diff.map(|diff| json::decode("log", diff)).transpose()?.unwrap_or_default(),
        details: row.try_get(10)?,
        first_labels: row.try_get(11)?,
    })
}

pub(super) fn from_micros(micros: i64) -> Timestamp {
    Timestamp { seconds: micros / 1_000_000, nanos: (micros % 1_000_000) as i32 * 1000 }
}

pub(super) fn to_micros(time: Timestamp) -> i64 {
    time.seconds * 1_000_000 + i64::from(time.nanos / 1000)
}

impl Store {
    /// Newest first.
    pub async fn node_changes(&self, filter: &ChangeFilter) -> Result<Vec<RecordedChange>> {
        let query = match (&filter.names, &filter.sieve) {
            // Without the time, which would send it through the whole log once no more is that new.
            (None, None) => sqlx::query(select_changes!(
                "",
                "kind = 'node' AND revision < $1 AND revision > $2 ORDER BY revision DESC LIMIT $3"
            )),
            (None, Some(_)) => sqlx::query(select_changes!(
                "",
                concat!(
                    "kind = 'node' AND revision < $1 AND revision > $2 AND ",
                    sieve!(),
                    " ORDER BY revision DESC LIMIT $3"
                )
            )),
            (Some(_), _) => sqlx::query(select_changes!(
                "",
                concat!(
                    "revision = ANY (ARRAY(
                    SELECT own.revision FROM unnest($8::text[]) AS wanted CROSS JOIN LATERAL (
                        SELECT revision FROM muster_store.log
                        WHERE kind = 'node' AND key = wanted AND revision < $1 AND revision > $2
                            AND changed_at >= $9::timestamptz AND ",
                    sieve!(),
                    " ORDER BY revision DESC LIMIT $3
                    ) AS own ORDER BY 1 DESC LIMIT $3
                )) ORDER BY revision DESC"
                )
            )),
        };
        let mut query = query.bind(filter.before).bind(filter.after).bind(filter.limit as i64);
        query = match &filter.sieve {
            Some(Sieve { until, actor, word, about }) => {
                query.bind(until.to_string()).bind(json::text(actor)).bind(word).bind(about)
            }
            None if filter.names.is_some() => query.bind("infinity").bind("").bind("").bind(""),
            None => query,
        };
        if let Some(names) = &filter.names {
            query = query
                .bind(Vec::from_iter(names.iter().map(Name::as_str)))
                .bind(filter.since.to_string());
        }
        let read = async |db: &mut sqlx::PgConnection, rows: Vec<PgRow>| {
            let mut changes: Vec<_> = rows.iter().map(read_change).collect::<Result<_>>()?;
            let mut pieces = Pieces::default();
            let ids: Vec<_> = changes.iter().filter_map(|change| change.first_labels).collect();
            pieces.fetch(db, ids).await?;
            for RecordedChange { first_labels, diff, .. } in &mut changes {
                let Some(id) = first_labels else { continue };
                for (key, label) in pieces.label_set(id)?.iter().cloned() {
                    diff.labels.push(Change { key, old: None, new: Some(label) });
                }
                diff.labels.sort_by(|a, b| a.key.cmp(&b.key));
            }
            Ok(changes)
        };
        let work = async |db: &mut sqlx::PgConnection| {
            let rows = query.fetch_all(&mut *db).await?;
            Ok(read(db, rows).await)
        };
        self.transact(BULK_DEADLINE, work).await?
    }

    /// The revision and time of the change of a node that lies `count` such changes before a revision.
    pub async fn change_before(
        &self,
        revision: i64,
        count: i64,
    ) -> Result<Option<(i64, Timestamp)>> {
        let query = sqlx::query_as::<_, (i64, i64)>(NTH_CHANGE).bind(revision).bind(count);
        let row = self.transact(BULK_DEADLINE, async |db| query.fetch_optional(db).await).await?;
        Ok(row.map(|(revision, micros)| (revision, from_micros(micros))))
    }

    /// The nodes that are gone and whose name holds `part`: one of just that name, and then the latest.
    pub async fn deletions(&self, part: &str, limit: usize) -> Result<Vec<Deletion>> {
        let query = sqlx::query_as(DELETIONS).bind(json::text(part)).bind(limit as i64);
        let rows = self.transact(BULK_DEADLINE, async |db| query.fetch_all(db).await).await?;
        let deletion = |(node, micros, actor, reason)| Deletion {
            node,
            time: from_micros(micros),
            actor,
            reason,
        };
        Ok(rows.into_iter().map(deletion).collect())
    }

    /// The time up to which changes have been deleted, if any has.
    pub async fn horizon(&self) -> Result<Option<Timestamp>> {
        let micros = sqlx::query_scalar::<_, Option<i64>>(SELECT_HORIZON);
        Ok(self
            .transact(QUICK_DEADLINE, async |db| micros.fetch_one(db).await)
            .await?
            .map(from_micros))
    }

    /// How many changes a retention would delete now, and the time of the oldest.
    pub async fn changes_older_than(&self, age: Duration) -> Result<(i64, Option<Timestamp>)> {
        let query = sqlx::query_as::<_, (i64, Option<i64>)>(COUNT_OLDER).bind(age.as_secs_f64());
        let (count, oldest) =
            self.transact(BULK_DEADLINE, async |db| query.fetch_one(db).await).await?;
        Ok((count, oldest.map(from_micros)))
    }

    /// Deletes some of the changes older than `retention`, and the sections that only they
    /// mention. Returns whether there may be more.
    pub async fn compact(&self, retention: Duration) -> Result<bool> {
        let step = COMPACTION_STEP as i64;
        let log = sqlx::query(COMPACT_LOG).bind(retention.as_secs_f64()).bind(step);
        let changes = self.execute(BULK_DEADLINE, log).await?;
        let sections = sqlx::query(COLLECT_SECTIONS).bind(step);
        let sections = self.execute(BULK_DEADLINE, sections).await?;
        let moves =
            self.execute(BULK_DEADLINE, sqlx::query(super::moves::COLLECT).bind(step)).await?;
        Ok(changes.max(sections).max(moves) > COMPACTION_STEP / 2)
    }
}
