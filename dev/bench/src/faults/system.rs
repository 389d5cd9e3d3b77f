//! Two aggregators and their database, with every link between them and their clients cuttable.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use muster_agent::uplink::Address;
use nix::sys::signal::Signal;
use tokio::time::{sleep, timeout};
use tonic::transport::Channel;
use tonic::{Code, Response, Status};

use super::CALL_PATIENCE;
use super::database::Database;
use super::logbook::Logbook;
use crate::rig::{Aggregator, Proxy, channel};

const FLAGS: [&str; 2] = ["--heartbeat=1s", "--grace=8s"];
/// Longer than a lease's term and a grace, after which a peer judges an aggregator's nodes.
pub const LONG_FAULT: Duration = Duration::from_secs(13);

pub struct Member {
    pub aggregator: Aggregator,
    /// To each of the database's hosts.
    pub database_links: [Proxy; 2],
    pub client_link: Proxy,
    /// These two lead through `client_link`.
    pub channel: Channel,
    pub agents_address: Address,
}

pub struct System {
    pub members: [Member; 2],
    pub database: Database,
    pub logbook: Logbook,
}

impl System {
    pub async fn start(logbook: Logbook) -> Result<Self> {
        let database = Database::start(logbook.clone())?;
        let member = async |name: &str| {
            let (database_links, url) = database.links_for(name)?;
            let aggregator = Aggregator::start(&url, &FLAGS, &logbook.directory).await?;
            let (client_link, address) = Proxy::to_aggregator(aggregator.address).await?;
            logbook
                .note(format_args!("{address} leads to the aggregator at {}", aggregator.address));
            let agents_address =
                format!("http://{address}").parse().map_err(|why| anyhow!("{why}"))?;
            let channel = channel(address);
            anyhow::Ok(Member { aggregator, database_links, client_link, channel, agents_address })
        };
        // Together, so that they race to migrate.
        let members = tokio::try_join!(member("a"), member("b"))?.into();
        Ok(Self { members, database, logbook })
    }

    /// Fails, with its exit code or signal, if an aggregator has ended by itself.
    pub fn check_aggregators(&mut self) -> Result<()> {
        for Member { aggregator, .. } in &mut self.members {
            if let Some(status) = aggregator.exit_status() {
                let hint = match status.signal() == Some(Signal::SIGHUP as i32) {
                    true => "; a frozen one gets that if the shell that started this run exits",
                    false => "",
                };
                bail!("the aggregator at {} ended by itself ({status}){hint}", aggregator.address);
            }
        }
        Ok(())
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
    persist_for(CALL_PATIENCE, channels, call).await
}

/// The same, giving the first try `patience`. Each that runs out gives the next more.
pub async fn persist_for<T, F>(
    mut patience: Duration,
    channels: &[Channel],
    call: impl Fn(Channel) -> F,
) -> Result<T, Status>
where
    F: Future<Output = Result<Response<T>, Status>>,
{
    for channel in channels.iter().cycle().take(2000) {
        match timeout(patience, call(channel.clone())).await {
            Ok(Err(status)) if is_transient(&status) => {}
            Ok(answer) => return answer.map(Response::into_inner),
            Err(_) => patience = patience.mul_f64(1.5),
        }
        sleep(Duration::from_millis(fastrand::u64(20..80))).await;
    }
    Err(Status::unavailable("no aggregator ever answered"))
}
