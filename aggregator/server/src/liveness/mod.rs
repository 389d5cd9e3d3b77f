//! Connects the liveness tracker to the clock, the log, the database and agents' streams.
//! Heartbeats stay in memory; only attachments and verdicts reach the log.

mod admission;
mod attachment;
mod last_seen;
mod lease;
mod tracking;
mod verdicts;

use std::net::SocketAddr;
use std::sync::Arc;

use muster_fleet::error::Result;
use muster_model::ArcStr;
use tokio::sync::Notify;
use tokio::task::JoinSet;

pub use attachment::{Accepted, OpenStream};

use crate::store::Store;
use crate::view::View;
use crate::writer::Writer;
use admission::Admission;
use last_seen::LastSeen;
use tracking::Tracking;

pub const MASS_SILENCE: &str = "over 55% of the fleet has gone silent at once, so no node is being \
    tainted, but the silent ones take no new work; check the power, and the network between the \
    agents and the aggregators";

pub struct Liveness {
    /// Random, and new at each start.
    pub id: ArcStr,
    pub last_seen: LastSeen,
    address: String,
    store: Store,
    view: Arc<View>,
    writer: Writer,
    tracking: Arc<Tracking>,
    admission: Admission,
    /// Nodes become overdue only at a renewal.
    renewed: Notify,
}

impl Liveness {
    /// To be called before this start changes the settings, since agents were told the earlier ones.
    pub fn new(address: SocketAddr, store: Store, view: Arc<View>, writer: Writer) -> Self {
        let id: ArcStr = format!("{:016x}", fastrand::u64(..)).into();
        let tracking = Arc::new(Tracking::new(id.clone(), &view.settings()));
        view.follow(tracking.clone());
        let last_seen = LastSeen::new(store.clone(), view.clone());
        let (address, admission, renewed) =
            (address.to_string(), Admission::default(), Notify::new());
        Self { id, last_seen, address, store, view, writer, tracking, admission, renewed }
    }

    /// Takes the lease. Each loop is a task of its own, so that none can hold up another.
    pub async fn start(self: &Arc<Self>, tasks: &mut JoinSet<()>) -> Result<()> {
        let (cursor, ()) = tokio::try_join!(self.last_seen.read_first(), self.renew_lease())?;
        let [renewing, judging, sharing] = [self; 3].map(Arc::clone);
        tasks.spawn(async move { renewing.keep_lease().await });
        tasks.spawn(async move { judging.commit_verdicts().await });
        tasks.spawn(async move { sharing.last_seen.exchange(cursor).await });
        Ok(())
    }

    /// To be called once every stream has ended.
    pub async fn stop(&self) -> Result<()> {
        self.store.release_lease(&self.id).await?;
        self.last_seen.write_all().await
    }

    /// Whether so much of the fleet is silent that nobody is being tainted.
    pub fn in_mass_silence(&self) -> bool {
        self.tracking.with(|tracker, _| tracker.in_mass_silence())
    }
}
