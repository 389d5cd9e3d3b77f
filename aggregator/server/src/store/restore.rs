//! Keeps a revision that a client remembers from a lost history from coming to mean something else.
//!
//! Nothing in Postgres tells a restart from a restore of its files, or from a failover that lost
//! commits. So after each, revisions skip past any that a lost history could have reached. A watcher
//! from before the gap goes on, and one from inside it lists again.

use std::ops::Range;

use super::{BULK_DEADLINE, Connection, Head, QUICK_DEADLINE, Result, within};

/// More than any restore loses.
const JUMP: i64 = 1_000_000_000;

/// A lost history wrote fewer than 100,000 revisions a second, and made its own skips by this same
/// rule. If the clock has gone back, chance must do.
macro_rules! beyond_lost_history {
    () => {
        "head.revision + coalesce((
            SELECT ceil(extract(epoch FROM clock_timestamp() - changed_at) * 1e5)::bigint
            FROM muster_store.log WHERE revision = head.revision AND changed_at < clock_timestamp()
        ), (1e9 + random() * 1e9)::bigint)"
    };
}

/// A database that has never been used has nothing to lose.
const SKIP_REVISIONS: &str = concat!(
    "WITH gap AS (
        INSERT INTO muster_store.skipped_revisions
        SELECT revision, ", beyond_lost_history!(), " FROM muster_store.head
        WHERE revision > 0 OR postgres_started_at IS NOT NULL
        RETURNING first_after
    ), marker AS (
        INSERT INTO muster_store.log (revision, batch_id, changed_at, kind, key, cause, actor, reason)
        SELECT first_after, $1, clock_timestamp(), 'receipt', 'restart', 'restart', 'aggregator', ''
        FROM gap
    ), forgotten AS (
        DELETE FROM muster_store.skipped_revisions
        WHERE first_after < (SELECT min(revision) FROM muster_store.log)
    )
    UPDATE muster_store.head SET
        postgres_started_at = pg_postmaster_start_time(),
        revision = coalesce((TABLE gap), revision),
        batch_id = coalesce((SELECT $1 FROM gap), batch_id)"
);

/// The history is known to have been replaced in either of two cases:
/// - A dump has been loaded. That writes every row anew, so the first migration's row no longer has
///   the transaction id that the head remembers.
/// - The row that this aggregator saw last (`$1`, `$2`) is missing, though the log reaches back that
///   far and nobody has marked a restore past it.
const MARK_RESTORE: &str = concat!(
    "WITH now AS (
        SELECT xmin::text AS xid FROM muster_store.migrations ORDER BY version LIMIT 1
    ), verdict AS MATERIALIZED (
        SELECT coalesce(first_migration_xid <> now.xid, false) OR (
            $1 > 0 AND $1 >= restored_revision
            AND $1 >= coalesce((SELECT min(revision) FROM muster_store.log), 0)
            AND NOT EXISTS (SELECT FROM muster_store.log WHERE revision = $1 AND batch_id = $2)
        ) AS restored, greatest(", beyond_lost_history!(), ", $1) + $3 AS revision
        FROM muster_store.head, now
    ), marker AS (
        INSERT INTO muster_store.log (revision, batch_id, changed_at, kind, key, cause, actor, reason)
        SELECT revision, $4, clock_timestamp(), 'receipt', 'restore', 'restore', 'aggregator', ''
        FROM verdict WHERE restored
    )
    UPDATE muster_store.head SET
        first_migration_xid = now.xid,
        revision = CASE WHEN restored THEN verdict.revision ELSE head.revision END,
        restored_revision = CASE WHEN restored THEN verdict.revision ELSE restored_revision END,
        batch_id = CASE WHEN restored THEN $4 ELSE batch_id END
    FROM now, verdict RETURNING restored"
);

impl Connection {
    /// Looks for a restore since `last_seen`, and returns whether this is the first to notice one.
    pub async fn mark_restore(&mut self, last_seen: Head) -> Result<bool> {
        self.lock().await?;
        let mark = sqlx::query_scalar(MARK_RESTORE)
            .bind(last_seen.revision as i64)
            .bind(last_seen.batch_id)
            .bind(JUMP)
            .bind(fastrand::i64(1..));
        let restored = within(BULK_DEADLINE, mark.fetch_one(&mut self.0)).await?;
        within(BULK_DEADLINE, sqlx::raw_sql("COMMIT").execute(&mut self.0)).await?;
        Ok(restored)
    }

    /// For the first to take the lock since Postgres started. It commits, and so lets the lock go.
    pub(super) async fn skip_revisions(&mut self) -> Result<()> {
        let skip = sqlx::query(SKIP_REVISIONS).bind(fastrand::i64(1..));
        within(BULK_DEADLINE, skip.execute(&mut self.0)).await?;
        within(BULK_DEADLINE, sqlx::raw_sql("COMMIT").execute(&mut self.0)).await.map(drop)
    }

    /// Whether over `limit` changes lie between two heads.
    pub async fn are_far_apart(&mut self, from: Head, to: Head, limit: u64) -> Result<bool> {
        let distance = to.revision.saturating_sub(from.revision);
        if distance <= limit {
            return Ok(false);
        }
        let gaps = self.skipped_revisions().await?.into_iter();
        let between = gaps.filter(|gap| gap.start > from.revision && gap.end <= to.revision);
        Ok(distance.saturating_sub(between.map(|gap| gap.end - gap.start).sum()) > limit)
    }

    /// The gaps in the log, oldest first.
    pub(super) async fn skipped_revisions(&mut self) -> Result<Vec<Range<u64>>> {
        let gaps =
            "SELECT last_before + 1, first_after FROM muster_store.skipped_revisions ORDER BY 2";
        let gaps: Vec<(i64, i64)> =
            within(QUICK_DEADLINE, sqlx::query_as(gaps).fetch_all(&mut self.0)).await?;
        Ok(gaps.into_iter().map(|(start, end)| start as u64..end as u64).collect())
    }
}
