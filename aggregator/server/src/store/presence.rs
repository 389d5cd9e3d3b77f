//! Who is alive: aggregators' leases and nodes' last-seen times. Neither goes through the log.

use muster_liveness::AggregatorLease;
use muster_model::{ArcStr, Name};
use muster_proto::Timestamp;
use sqlx::Row;

use super::{BULK_DEADLINE, QUICK_DEADLINE, Result, Store};

/// What an aggregator says of itself.
pub struct LeaseUpdate<'a> {
    pub aggregator: &'a str,
    pub address: &'a str,
    pub silent_nodes: usize,
    pub mass_silence: bool,
    pub refusals: u64,
}

/// A renewal that a crash loses does no harm, so it waits for no disk and no standby.
const RENEW_LEASE: &str = "
    WITH renewed AS (
        INSERT INTO muster_store.leases AS l
            (aggregator, address, version, silent_nodes, mass_silence, refusals)
        VALUES ($1, $2, $3, $4, $5, $6)
        ON CONFLICT (aggregator) DO UPDATE SET renewals = l.renewals + 1, renewed_at = now(),
            silent_nodes = $4, mass_silence = $5, refusals = $6
    )
    SELECT revision, aggregator, renewals, silent_nodes, refusals,
        set_config('synchronous_commit', 'off', true)
    FROM muster_store.head LEFT JOIN muster_store.leases ON aggregator <> $1";

const FLUSH_LAST_SEEN: &str = "
    INSERT INTO muster_store.last_seen
    SELECT node, to_timestamp(seconds) FROM unnest($1::text[], $2::bigint[]) AS s (node, seconds)
    ORDER BY node
    ON CONFLICT (node) DO UPDATE SET seen_at = excluded.seen_at";

const LAST_SEEN_AFTER: &str = "
    SELECT node, date_part('epoch', seen_at)::bigint FROM muster_store.last_seen
    WHERE node > $1 ORDER BY node LIMIT $2";

const FORGET_DEAD_AGGREGATORS: &str =
    "DELETE FROM muster_store.leases WHERE renewed_at < now() - interval '10 minutes'";

const FORGET_DELETED_NODES: &str = "
    DELETE FROM muster_store.last_seen AS s
    WHERE NOT EXISTS (SELECT FROM muster_store.nodes AS n WHERE n.name = s.node)";

impl Store {
    /// Renews this aggregator's lease, and returns the end of the log and the others' leases.
    pub async fn renew_lease(
        &self,
        own: &LeaseUpdate<'_>,
    ) -> Result<(u64, Vec<AggregatorLease<ArcStr>>)> {
        let query = sqlx::query(RENEW_LEASE)
            .bind(own.aggregator)
            .bind(own.address)
            .bind(env!("CARGO_PKG_VERSION"))
            .bind(own.silent_nodes as i64)
            .bind(own.mass_silence)
            .bind(own.refusals as i64);
        let renewal =
            self.lease_connection.transact(QUICK_DEADLINE, async |db| query.fetch_all(db).await);
        let (mut head, mut peers) = (0, Vec::new());
        for row in renewal.await? {
            let number = |column: usize| row.try_get::<i64, _>(column).map(|it| it as u64);
            head = number(0)?;
            if let Some(aggregator) = row.try_get::<Option<&str>, _>(1)? {
                let (renewals, silent_nodes, refusals) =
                    (number(2)?, number(3)? as usize, number(4)?);
                peers.push(AggregatorLease {
                    aggregator: aggregator.into(),
                    renewals,
                    silent_nodes,
                    refusals,
                });
            }
        }
        Ok((head, peers))
    }

    pub async fn release_lease(&self, aggregator: &str) -> Result<()> {
        let query = sqlx::query("DELETE FROM muster_store.leases WHERE aggregator = $1");
        self.execute(QUICK_DEADLINE, query.bind(aggregator)).await.map(drop)
    }

    pub async fn flush_last_seen(&self, seen: &[(Name, Timestamp)]) -> Result<()> {
        let (nodes, times): (Vec<_>, Vec<_>) =
            seen.iter().map(|(node, time)| (node.as_str(), time.seconds)).unzip();
        let query = sqlx::query(FLUSH_LAST_SEEN).bind(nodes).bind(times);
        self.execute(BULK_DEADLINE, query).await.map(drop)
    }

    /// When any aggregator last heard the `limit` nodes whose names follow `name`, in Unix seconds.
    pub async fn last_seen_after(&self, name: &str, limit: usize) -> Result<Vec<(String, i64)>> {
        let query = sqlx::query_as(LAST_SEEN_AFTER).bind(name).bind(limit as i64);
        self.transact(BULK_DEADLINE, async |db| query.fetch_all(db).await).await
    }

    pub async fn forget_dead_aggregators(&self) -> Result<()> {
        self.execute(QUICK_DEADLINE, sqlx::query(FORGET_DEAD_AGGREGATORS)).await.map(drop)
    }

    /// Reads the name of every node.
    pub async fn forget_deleted_nodes(&self) -> Result<()> {
        self.execute(BULK_DEADLINE, sqlx::query(FORGET_DELETED_NODES)).await.map(drop)
    }
}
