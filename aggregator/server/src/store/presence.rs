//! Who is alive: aggregators' leases and nodes' last-seen times. Neither goes through the log.

use muster_model::{ArcStr, Name};
use muster_proto::Timestamp;

use super::{BULK_DEADLINE, QUICK_DEADLINE, Result, Store};

/// What an aggregator says of itself.
pub struct Lease {
    pub aggregator: ArcStr,
    pub address: String,
    pub silent_nodes: usize,
    pub mass_silence: bool,
}

pub struct PeerLease {
    pub aggregator: ArcStr,
    /// Peers watch this change instead of comparing clocks.
    pub renewals: i64,
    pub silent_nodes: usize,
}

const RENEW_LEASE: &str = "
    WITH renewed AS (
        INSERT INTO muster_store.leases AS l (aggregator, address, version, silent_nodes, mass_silence)
        VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT (aggregator) DO UPDATE SET renewals = l.renewals + 1, renewed_at = now(),
            silent_nodes = $4, mass_silence = $5
    )
    SELECT aggregator, renewals, silent_nodes FROM muster_store.leases WHERE aggregator <> $1";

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
    /// Renews this aggregator's lease, and returns the others'.
    pub async fn renew_lease(&self, lease: &Lease) -> Result<Vec<PeerLease>> {
        let query = sqlx::query_as::<_, (String, i64, i64)>(RENEW_LEASE)
            .bind(lease.aggregator.as_str())
            .bind(&lease.address)
            .bind(env!("CARGO_PKG_VERSION"))
            .bind(lease.silent_nodes as i64)
            .bind(lease.mass_silence);
        let rows = self.transact(QUICK_DEADLINE, async |db| query.fetch_all(db).await).await?;
        let peer = |(id, renewals, silent): (String, i64, i64)| PeerLease {
            aggregator: id.into(),
            renewals,
            silent_nodes: silent as usize,
        };
        Ok(rows.into_iter().map(peer).collect())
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

    /// When any aggregator last heard the `limit` nodes whose names follow `name`.
    pub async fn last_seen_after(
        &self,
        name: &str,
        limit: usize,
    ) -> Result<Vec<(Name, Timestamp)>> {
        let query = sqlx::query_as(LAST_SEEN_AFTER).bind(name).bind(limit as i64);
        let rows = self.transact(BULK_DEADLINE, async |db| query.fetch_all(db).await).await?;
        let read = |(node, seconds): (String, i64)| {
            Some((node.parse().ok()?, Timestamp { seconds, nanos: 0 }))
        };
        Ok(rows.into_iter().filter_map(read).collect())
    }

    pub async fn forget_dead_aggregators(&self) -> Result<()> {
        self.execute(QUICK_DEADLINE, sqlx::query(FORGET_DEAD_AGGREGATORS)).await.map(drop)
    }

    /// Reads the name of every node.
    pub async fn forget_deleted_nodes(&self) -> Result<()> {
        self.execute(BULK_DEADLINE, sqlx::query(FORGET_DELETED_NODES)).await.map(drop)
    }
}
