//! One attachment: a stream of heartbeats, and reports beside it. Neither waits for the other.

use std::time::Duration;

use muster_proto::report::Outgoing;
use muster_proto::v1::agent_service_client::AgentServiceClient;
use muster_proto::v1::{
    AttachRequest, AttachResponse, FetchSectionRequest, Heartbeat, ReportSectionsRequest, Welcome,
    attach_request, attach_response,
};
use muster_reconnect::{LONGEST_WAIT, Pace};
use muster_trust::Dialer;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Channel;
use tonic::{Code, Status, Streaming};

use super::connect::connect;
use super::credentials::Greeting;
use super::ledger::{Ledger, Task};
use super::{Event, backoff, reason};

const FETCH_DEADLINE: Duration = Duration::from_secs(5);
const REPORT_DEADLINE: Duration = Duration::from_secs(20);
/// After so many failed reports in a row, another aggregator may do better.
const MOST_FAILED_REPORTS: u32 = 6;

type Client = AgentServiceClient<Channel>;

pub struct Session<'a> {
    channel: Channel,
    greeting: &'a Greeting,
    welcome: Welcome,
    requests: mpsc::Sender<AttachRequest>,
    responses: Streaming<AttachResponse>,
}

impl<'a> Session<'a> {
    pub async fn open(greeting: &'a Greeting) -> Result<Self, Status> {
        let tls = greeting.identity.as_deref().map(|own| Dialer::new(own.ca(), Some(own)));
        let channel = connect(&greeting.address, tls.as_ref()).await?;
        let mut client = Client::new(channel.clone());
        let (requests, queue) = mpsc::channel(2);
        send(&requests, attach_request::Message::Hello(greeting.hello.clone()))?;
        let mut responses = client.attach(ReceiverStream::new(queue)).await?.into_inner();
        match receive(&mut responses).await?.message {
            Some(attach_response::Message::Welcome(welcome)) => {
                Ok(Self { channel, greeting, welcome, requests, responses })
            }
            _ => Err(Status::unknown("it sent no welcome")),
        }
    }

    /// The heartbeat, and the grace if the aggregator tells it.
    pub fn timing(&self) -> (Duration, Option<Duration>) {
        let heartbeat = Duration::from_millis(self.welcome.heartbeat_millis.into());
        (heartbeat, self.welcome.grace_millis.map(Duration::from_millis))
    }

    /// Runs until the attachment is over, or until it should begin again with a new certificate.
    pub async fn hold(
        self,
        pace: Pace,
        ledger: &mut Ledger,
        observe: impl FnMut(Event<'_>),
    ) -> Result<(), Status> {
        let Self { channel, greeting, welcome, requests, responses } = self;
        ledger.stored = welcome.digests;
        let (client, name) = (Client::new(channel.clone()), greeting.hello.name.clone());
        let renewal_due = welcome.renew_after_millis.map(Duration::from_millis);
        let Err(end) = tokio::select! {
            () = greeting.renew(channel, renewal_due) => return Ok(()),
            end = beat(pace, requests, responses) => end,
            end = report(client, name, welcome.epoch, ledger, observe) => end,
        };
        Err(end)
    }
}

type Broken = Result<std::convert::Infallible, Status>;

async fn beat(
    pace: Pace,
    requests: mpsc::Sender<AttachRequest>,
    mut responses: Streaming<AttachResponse>,
) -> Broken {
    let mut next = Instant::now() + pace.first_heartbeat;
    loop {
        tokio::select! {
            unasked = receive(&mut responses) => drop(unasked?),
            () = sleep_until(next) => {
                next = Instant::now() + pace.heartbeat;
                send(&requests, attach_request::Message::Heartbeat(Heartbeat {}))?;
                within(pace.reply_within, receive(&mut responses)).await?;
            }
        }
    }
}

async fn report(
    mut client: Client,
    name: String,
    epoch: u64,
    ledger: &mut Ledger,
    mut observe: impl FnMut(Event<'_>),
) -> Broken {
    let (mut sequence, mut failures) = (0, 0);
    loop {
        let report = match ledger.next_task().await {
            Task::Report(report) => report,
            Task::Fetch(kind) => {
                let request = FetchSectionRequest { name: name.clone(), kind: kind.into() };
                let answer = within(FETCH_DEADLINE, client.fetch_section(request)).await;
                let data = answer.map(|answer| answer.into_inner().data);
                ledger.fetched(kind, data.map_err(|status| reason(&status)));
                continue;
            }
        };
        let sections =
            report.iter().map(|s| Outgoing { kind: s.kind, data: &s.data, digest: &s.digest });
        let sections: Vec<_> = sections.collect();
        sequence += 1;
        let header =
            ReportSectionsRequest { name: name.clone(), epoch, sequence, ..Default::default() };
        let outcome = within(REPORT_DEADLINE, client.offer_and_report(header, &sections)).await;
        ledger.settle(&report, outcome.is_ok());
        let Err(status) = outcome else {
            observe(Event::Stored(&report));
            failures = 0;
            continue;
        };
        failures += 1;
        if status.code() == Code::FailedPrecondition || failures == MOST_FAILED_REPORTS {
            return Err(status);
        }
        observe(Event::ReportFailed(&status));
        sleep(backoff(failures, LONGEST_WAIT)).await;
    }
}

fn send(
    requests: &mpsc::Sender<AttachRequest>,
    message: attach_request::Message,
) -> Result<(), Status> {
    let request = AttachRequest { message: Some(message) };
    requests.try_send(request).map_err(|_| Status::unavailable("it has stopped listening"))
}

async fn receive(responses: &mut Streaming<AttachResponse>) -> Result<AttachResponse, Status> {
    responses.message().await?.ok_or_else(|| Status::unavailable("it closed the stream"))
}

pub async fn within<T>(
    deadline: Duration,
    call: impl Future<Output = Result<T, Status>>,
) -> Result<T, Status> {
    let late = || Status::deadline_exceeded(format!("no answer within {} s", deadline.as_secs()));
    timeout(deadline, call).await.unwrap_or_else(|_| Err(late()))
}
