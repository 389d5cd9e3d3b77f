//! Renews this aggregator's lease, on a connection of its own, and reads the others'.

use std::time::Duration;

use muster_fleet::error::{Error, Result};
use muster_liveness::Renewal;

use super::{Liveness, MASS_SILENCE};
use crate::store::LeaseUpdate;

impl Liveness {
    pub(super) async fn keep_lease(&self) {
        loop {
            let pause = self.tracking.with(|tracker, _| tracker.timing().renewal_pause());
            self.view.sleep(|_| Duration::from_millis(fastrand::u64(pause))).await;
            if let Err(error) = self.renew_lease().await {
                tracing::debug!("the lease is not renewed: {error}");
                self.tracking.with(|tracker, now| tracker.renewal_failed(now));
            }
        }
    }

    pub(super) async fn renew_lease(&self) -> Result<()> {
        if self.view.status().stale {
            // It can commit no verdict, so its dead nodes must fall to its peers.
            return Err(Error::Unavailable("the writer cannot use the database".into()));
        }
        let (update, started) = self.tracking.with(|tracker, now| {
            let update = LeaseUpdate {
                aggregator: &self.id,
                address: &self.address,
                silent_nodes: tracker.silent_nodes(),
                mass_silence: tracker.in_mass_silence(),
                refusals: tracker.refusals(),
            };
            (update, now)
        });
        let (head, peers) = self.store.renew_lease(&update).await?;
        let mass_silence = self.tracking.with(|tracker, now| {
            tracker.renewed(Renewal { started, head, peers: &peers }, now);
            tracker.in_mass_silence()
        });
        match (update.mass_silence, mass_silence) {
            (false, true) => tracing::error!("{MASS_SILENCE}"),
            (true, false) => tracing::info!("most of the fleet is heard from again"),
            _ => {}
        }
        self.renewed.notify_one();
        Ok(())
    }
}
