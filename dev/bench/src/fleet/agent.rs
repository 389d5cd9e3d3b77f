//! An agent without probes: it attaches, sends what differs, heartbeats and fails over.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use muster_proto::report::Outgoing;
use muster_proto::v1::agent_service_client::AgentServiceClient;
use muster_proto::v1::attach_request::Message;
use muster_proto::v1::{
    AttachRequest, AttachResponse, Heartbeat, Hello, ReportSectionsRequest, attach_response,
};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Channel;
use tonic::{Status, Streaming};

use super::{Encoded, Machine};

/// As in the real agent.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

pub enum Event<'a> {
    Attached,
    /// A report has brought the aggregator up to date.
    Acknowledged,
    /// An attachment, or an attempt at one, has ended.
    Failed(&'a Status),
}

pub type Observer = Arc<dyn Fn(Event<'_>) + Send + Sync>;

/// Dropping it switches the machine off.
pub struct Agent {
    machine: watch::Sender<Machine>,
    task: JoinHandle<()>,
}

impl Agent {
    /// It tries `channels` in turn, and gives up on one that takes `patience` to answer.
    pub fn start(
        machine: Machine,
        channels: Vec<Channel>,
        patience: Duration,
        observer: Observer,
    ) -> Self {
        Self::start_in_phase(fastrand::f64(), machine, channels, patience, observer)
    }

    /// Its heartbeats come at the fraction `beat_phase` of each period.
    pub fn start_in_phase(
        beat_phase: f64,
        machine: Machine,
        channels: Vec<Channel>,
        patience: Duration,
        observer: Observer,
    ) -> Self {
        let (machine, changes) = watch::channel(machine);
        let uplink = Uplink { machine: changes, beat_phase, patience, observer };
        Self { machine, task: tokio::spawn(uplink.run(channels)) }
    }

    pub fn change(&self, change: impl FnOnce(&mut Machine)) {
        self.machine.send_modify(change);
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Uplink {
    machine: watch::Receiver<Machine>,
    beat_phase: f64,
    patience: Duration,
    observer: Observer,
}

impl Uplink {
    async fn run(self, channels: Vec<Channel>) {
        let mut wait = Duration::from_millis(200);
        loop {
            for channel in &channels {
                let Err(status) = Box::pin(self.hold(channel, &mut wait)).await;
                (self.observer)(Event::Failed(&status));
            }
            sleep(wait.mul_f64(0.25 + 0.75 * fastrand::f64())).await;
            wait = LONGEST_WAIT.min(self.patience).min(wait * 2);
        }
    }

    async fn hold(&self, channel: &Channel, wait: &mut Duration) -> Result<Infallible, Status> {
        let mut client = AgentServiceClient::new(channel.clone());
        let (outbound, queue) = mpsc::channel(2);
        let Machine { name, fingerprint, .. } = self.machine.borrow().clone();
        let hello =
            Hello { name, fingerprint, agent_version: "simulated".into(), ..Hello::default() };
        let _ = outbound.try_send(AttachRequest { message: Some(Message::Hello(hello)) });
        let attach = Box::pin(client.attach(ReceiverStream::new(queue)));
        let mut inbound = self.within(attach).await?.into_inner();
        let first = self.within(inbound.message()).await?.and_then(|first| first.message);
        let Some(attach_response::Message::Welcome(welcome)) = first else {
            return Err(Status::unavailable("no welcome"));
        };
        (self.observer)(Event::Attached);
        *wait = Duration::from_millis(200);
        let period = Duration::from_millis(welcome.heartbeat_millis.into());
        tokio::select! {
            end = self.beat(period, outbound, inbound) => end,
            end = self.report(client, welcome.epoch, welcome.digests) => end,
        }
    }

    async fn beat(
        &self,
        period: Duration,
        outbound: mpsc::Sender<AttachRequest>,
        mut inbound: Streaming<AttachResponse>,
    ) -> Result<Infallible, Status> {
        let closed = || Status::unavailable("the stream was closed");
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        let rounds = START.elapsed().div_duration_f64(period).floor();
        let mut due = *START + period.mul_f64(rounds + self.beat_phase);
        loop {
            while due <= Instant::now() {
                due += period;
            }
            if let Ok(unasked) = timeout_at(due, inbound.message()).await {
                unasked?.ok_or_else(closed)?;
            }
            let _ = outbound
                .try_send(AttachRequest { message: Some(Message::Heartbeat(Heartbeat {})) });
            self.within(inbound.message()).await?.ok_or_else(closed)?;
        }
    }

    async fn report(
        &self,
        mut client: AgentServiceClient<Channel>,
        epoch: u64,
        mut stored: BTreeMap<String, Vec<u8>>,
    ) -> Result<Infallible, Status> {
        let (mut changes, mut sequence) = (self.machine.clone(), 0);
        loop {
            let machine = changes.borrow_and_update().clone();
            let mut sections = Vec::new();
            for Encoded { section, digest } in machine.sections.iter().map(Arc::as_ref) {
                if stored
                    .insert(section.kind.clone(), digest.into())
                    .is_none_or(|old| old != digest)
                {
                    sections.push(Outgoing { kind: &section.kind, data: &section.data, digest });
                }
            }
            if !sections.is_empty() {
                sequence += 1;
                let name = machine.name.clone();
                let header = ReportSectionsRequest { name, epoch, sequence, ..Default::default() };
                self.within(Box::pin(client.offer_and_report(header, &sections))).await?;
                (self.observer)(Event::Acknowledged);
            }
            changes.changed().await.map_err(|_| Status::cancelled("switched off"))?;
        }
    }

    async fn within<T>(&self, call: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
        timeout(self.patience, call).await.map_err(|_| Status::deadline_exceeded("no answer"))?
    }
}
