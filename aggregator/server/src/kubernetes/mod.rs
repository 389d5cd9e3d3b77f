//! `--kubernetes`: what lets the chart come up secured, with no token in a person's hands.
//!
//! The chart makes no secret, so rendering it again changes none. The aggregator makes them, and
//! fills in the chart's empty objects.

mod client;
mod publish;
mod review;

use muster_fleet::error::{Error, Result};
use muster_model::Name;
use tokio::sync::Semaphore;

use crate::store::Store;
use crate::trust::init::make_authority;
use crate::writer::Writer;
use client::Client;

/// Anyone who reaches the aggregator can ask for one, and the API server must not suffer for it.
const REVIEWS_AT_ONCE: usize = 32;

pub struct Cluster {
    client: Client,
    /// Begins the name of each of the chart's objects.
    release: Name,
    reviews: Semaphore,
}

impl Cluster {
    pub fn open(release: &Name) -> Result<Self, String> {
        let client =
            Client::in_pod().map_err(|why| format!("--kubernetes works only in a pod: {why}"))?;
        Ok(Self { client, release: release.clone(), reviews: Semaphore::new(REVIEWS_AT_ONCE) })
    }
}

/// Does what `init` does, unless another aggregator has just done so.
pub async fn secure(store: &Store, writer: &Writer) -> Result<()> {
    match make_authority(store, writer, false, |_| Ok(())).await {
        Err(Error::Precondition(_)) => Ok(()),
        outcome => outcome,
    }
}
