//! Who is alive: aggregators' leases and nodes' last-seen times. Neither goes through the log.

use muster_model::{ArcStr, Name};
use muster_proto::Timestamp;

use super::history::from_micros;
use super::{BULK_DEADLINE, QUICK_DEADLINE, Result, Store, within};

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
    SELECT node, $1, seen_at::timestamptz FROM unnest($2::text[], $3::text[]) AS s (node, seen_at)
    ORDER BY node
    ON CONFLICT (node) DO UPDATE SET aggregator = $1, seen_at = excluded.seen_at";

const SEEN_BY_OTHERS: &str = "
    SELECT node, (extract(epoch FROM seen_at) * 1e6)::bigint FROM muster_store.last_seen
    WHERE aggregator <> $1";

const FORGET_THE_GONE: &str = "
    DELETE FROM muster_store.leases WHERE renewed_at < now() - interval '10 minutes';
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

    pub async fn flush_last_seen(
        &self,
        aggregator: &str,
        seen: &[(Name, Timestamp)],
    ) -> Result<()> {
        let (nodes, times): (Vec<_>, Vec<_>) =
            seen.iter().map(|(node, time)| (node.as_str(), time.to_string())).unzip();
        let query = sqlx::query(FLUSH_LAST_SEEN).bind(aggregator).bind(nodes).bind(times);
        self.execute(BULK_DEADLINE, query).await.map(drop)
    }

    /// The nodes that were last heard by another aggregator, running or not, and when.
    pub async fn seen_by_others(&self, aggregator: &str) -> Result<Vec<(Name, Timestamp)>> {
        let query = sqlx::query_as::<_, (String, i64)>(SEEN_BY_OTHERS).bind(aggregator);
        let rows = self.transact(BULK_DEADLINE, async |db| query.fetch_all(db).await).await?;
        let read = |(node, micros): (String, i64)| Some((node.parse().ok()?, from_micros(micros)));
        Ok(rows.into_iter().filter_map(read).collect())
    }

    /// Deletes the leases of dead aggregators and the last-seen times of deleted nodes.
    pub async fn forget_the_gone(&self) -> Result<()> {
        within(BULK_DEADLINE, sqlx::raw_sql(FORGET_THE_GONE).execute(&self.pool)).await.map(drop)
    }
}
