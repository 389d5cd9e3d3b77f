//! Two aggregators and one Postgres, with every link between them and their clients cuttable.

use std::time::Duration;

use anyhow::Result;
use muster_postgres::Cluster;
use tempfile::TempDir;
use tokio::time::{sleep, timeout};
use tonic::transport::Channel;
use tonic::{Code, Response, Status};

use super::CALL_PATIENCE;
use crate::rig::{Aggregator, Proxy, channel};

const FLAGS: [&str; 2] = ["--heartbeat=500ms", "--grace=8s"];

pub struct Member {
    pub aggregator: Aggregator,
    pub database_link: Proxy,
    pub client_link: Proxy,
    /// Leads through `client_link`.
    pub channel: Channel,
}

pub struct System {
    pub members: [Member; 2],
    pub postgres: Cluster,
    _directory: TempDir,
}

impl System {
    pub async fn start() -> Result<Self> {
        let (postgres, directory) =
            (Cluster::temporary()?, TempDir::with_prefix("muster-faults-")?);
        let member = async |name: &str| {
            let sockets = directory.path().join(name);
            let (database_link, url) = Proxy::to_postgres(&postgres.url(), &sockets)?;
            let aggregator = Aggregator::start(&url, &FLAGS, directory.path()).await?;
            let (client_link, address) = Proxy::to_aggregator(aggregator.address).await?;
            anyhow::Ok(Member { aggregator, database_link, client_link, channel: channel(address) })
        };
        // Together, so that they race to migrate.
        let members = tokio::try_join!(member("a"), member("b"))?.into();
        Ok(Self { members, postgres, _directory: directory })
    }

    /// Both aggregators, starting with the one at `first`.
    pub fn channels(&self, first: usize) -> Vec<Channel> {
        [first % 2, (first + 1) % 2].map(|index| self.members[index].channel.clone()).into()
    }
}

/// Whether a call's outcome is unknown, so that it should be made again.
pub fn is_transient(status: &Status) -> bool {
    // A status with a source was made up by the client, for a broken connection.
    std::error::Error::source(status).is_some()
        || matches!(status.code(), Code::Unavailable | Code::DeadlineExceeded | Code::Cancelled)
}

/// Makes a call on each channel in turn until one gives a definite answer.
pub async fn persist<T, F>(channels: &[Channel], call: impl Fn(Channel) -> F) -> Result<T, Status>
where
    F: Future<Output = Result<Response<T>, Status>>,
{
    let mut patience = CALL_PATIENCE;
    for channel in channels.iter().cycle().take(2000) {
        match timeout(patience, call(channel.clone())).await {
            Ok(Err(status)) if is_transient(&status) => {}
            Ok(answer) => return answer.map(Response::into_inner),
            Err(_) => patience = patience.mul_f64(1.2),
        }
        sleep(Duration::from_millis(fastrand::u64(20..80))).await;
    }
    Err(Status::unavailable("no aggregator ever answered"))
}
