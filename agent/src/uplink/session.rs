//! One attachment: a stream of heartbeats, and reports beside it. Neither waits for the other.

use std::time::Duration;

use muster_proto::v1::{
    AttachRequest, AttachResponse, Heartbeat, Hello, ReportSectionsRequest, Section, Welcome,
    attach_request, attach_response,
};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status, Streaming};

use super::connect::{Address, Client, connect};
use super::ledger::Ledger;
use super::{LONGEST_WAIT, backoff, reason, root_cause};

const WELCOME_DEADLINE: Duration = Duration::from_secs(10);
const REPLY_DEADLINE: Duration = Duration::from_secs(5);
const REPORT_DEADLINE: Duration = Duration::from_secs(20);
/// After so many failed reports in a row, another aggregator may do better.
const MOST_FAILED_REPORTS: u32 = 6;

pub struct Session {
    client: Client,
    name: String,
    welcome: Welcome,
    requests: mpsc::Sender<AttachRequest>,
    responses: Streaming<AttachResponse>,
}

impl Session {
    pub async fn open(address: &Address, hello: &Hello) -> Result<Self, Status> {
        within(WELCOME_DEADLINE, async {
            let unreachable = |error| Status::unavailable(root_cause(&error));
            let mut client = connect(address).await.map_err(unreachable)?;
            let (requests, queue) = mpsc::channel(2);
            send(&requests, attach_request::Message::Hello(hello.clone()))?;
            let mut responses = client.attach(ReceiverStream::new(queue)).await?.into_inner();
            match receive(&mut responses).await?.message {
                Some(attach_response::Message::Welcome(welcome)) => {
                    Ok(Self { client, name: hello.name.clone(), welcome, requests, responses })
                }
                _ => Err(Status::unknown("it sent no welcome")),
            }
        })
        .await
    }

    /// Runs until the attachment is over, and says why it is.
    pub async fn hold(self, ledger: &mut Ledger) -> Status {
        let Self { client, name, welcome, requests, responses } = self;
        ledger.stored = welcome.digests;
        let period = Duration::from_millis(welcome.heartbeat_millis.clamp(10, 600_000).into());
        let Err(end) = tokio::select! {
            end = beat(period, requests, responses) => end,
            end = report(client, name, welcome.epoch, ledger) => end,
        };
        end
    }
}

type Ending = Result<std::convert::Infallible, Status>;

async fn beat(
    period: Duration,
    requests: mpsc::Sender<AttachRequest>,
    mut responses: Streaming<AttachResponse>,
) -> Ending {
    // Agents that attached together drift apart at the first beat.
    let mut next = Instant::now() + period.mul_f64(0.5 + fastrand::f64() / 2.0);
    loop {
        tokio::select! {
            unasked = receive(&mut responses) => drop(unasked?),
            () = sleep_until(next) => {
                next = Instant::now() + period;
                send(&requests, attach_request::Message::Heartbeat(Heartbeat {}))?;
                within(REPLY_DEADLINE, receive(&mut responses)).await?;
            }
        }
    }
}

async fn report(mut client: Client, name: String, epoch: u64, ledger: &mut Ledger) -> Ending {
    let (mut sequence, mut failures) = (0, 0);
    loop {
        let report = ledger.next_report().await;
        let sections = report
            .iter()
            .map(|section| Section { kind: section.kind.into(), data: section.data.to_vec() })
            .collect();
        sequence += 1;
        let request = ReportSectionsRequest { name: name.clone(), epoch, sequence, sections };
        let outcome = within(REPORT_DEADLINE, client.report_sections(request)).await;
        ledger.settle(&report, outcome.is_ok());
        let Err(status) = outcome else {
            failures = 0;
            continue;
        };
        failures += 1;
        if status.code() == Code::FailedPrecondition || failures == MOST_FAILED_REPORTS {
            return Err(status);
        }
        log!("a report failed: {}; retrying", reason(&status));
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

async fn within<T>(
    deadline: Duration,
    call: impl Future<Output = Result<T, Status>>,
) -> Result<T, Status> {
    let late = || Status::deadline_exceeded(format!("no answer within {} s", deadline.as_secs()));
    timeout(deadline, call).await.unwrap_or_else(|_| Err(late()))
}
