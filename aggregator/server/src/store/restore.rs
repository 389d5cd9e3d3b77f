//! After a restore, revisions jump ahead. Otherwise a number that a client remembers from the lost
//! history would come to mean something else.

use super::{BULK_DEADLINE, Connection, Head, Result, within};

/// More than any restore loses.
const JUMP: i64 = 1_000_000_000;

/// The history was replaced in either of two cases:
/// - A dump has been loaded. That writes every row anew, so the first migration's row no longer has
///   the transaction id (the "birthmark") that the head remembers.
/// - The row that this aggregator saw last (`$1`, `$2`) is missing, though the log reaches back that
///   far and nobody has jumped past it.
const MARK_RESTORE: &str = "
    WITH now AS (
        SELECT xmin::text AS birthmark FROM muster_store.migrations ORDER BY version LIMIT 1
    ), verdict AS (
        SELECT coalesce(head.birthmark <> now.birthmark, false) OR (
            $1 > 0 AND $1 >= restored_revision
            AND $1 >= coalesce((SELECT min(revision) FROM muster_store.log), 0)
            AND NOT EXISTS (SELECT FROM muster_store.log WHERE revision = $1 AND batch_id = $2)
        ) AS restored, greatest(revision, $1) + $3 AS revision
        FROM muster_store.head, now
    ), marker AS (
        INSERT INTO muster_store.log (revision, batch_id, changed_at, kind, key, cause, actor, reason)
        SELECT revision, $4, now(), 'receipt', 'restore', 'restore', 'aggregator', ''
        FROM verdict WHERE restored
    )
    UPDATE muster_store.head SET
        birthmark = now.birthmark,
        revision = CASE WHEN restored THEN verdict.revision ELSE head.revision END,
        restored_revision = CASE WHEN restored THEN verdict.revision ELSE restored_revision END,
        batch_id = CASE WHEN restored THEN $4 ELSE batch_id END
    FROM now, verdict RETURNING restored";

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
}
