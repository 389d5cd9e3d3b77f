//! Keeps the node attached to one of its aggregators.

mod connect;
mod credentials;
mod ledger;
mod session;

use std::time::Duration;

pub use connect::{Address, connect};
pub use credentials::Greeter;
use sd_notify::NotifyState;
pub use session::within;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tonic::{Code, Status};

use self::ledger::Ledger;
use self::session::Session;
use crate::host::tidy;
use crate::scanner::Snapshot;

const FIRST_WAIT: Duration = Duration::from_millis(200);
/// Keeps the fleet's return within seconds of an aggregator's.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
/// A refusal waits on a person, and each attempt makes work for the aggregator.
const LONGEST_WAIT_WHEN_REFUSED: Duration = Duration::from_secs(15);
const WAITS_ON_A_PERSON: [Code; 4] =
    [Code::AlreadyExists, Code::InvalidArgument, Code::Unauthenticated, Code::PermissionDenied];
/// An attachment that ends sooner counts as a failed attempt, so that a loop of them slows down.
const STEADY_AFTER: Duration = Duration::from_secs(5);
const REPEAT_COMPLAINT_AFTER: Duration = Duration::from_secs(300);

pub struct Uplink {
    addresses: Vec<Address>,
    greeter: Greeter,
    ledger: Ledger,
}

impl Uplink {
    pub fn new(
        addresses: Vec<Address>,
        greeter: Greeter,
        snapshots: watch::Receiver<Snapshot>,
    ) -> Self {
        Self { addresses, greeter, ledger: Ledger::new(snapshots) }
    }

    /// Tries the aggregators in turn, and stays with one for as long as it answers. Never returns.
    pub async fn run(mut self) {
        let mut complaints = vec![None; self.addresses.len()];
        let mut failed_rounds = 0;
        loop {
            let mut longest_wait = LONGEST_WAIT;
            for (address, last_complaint) in self.addresses.iter().zip(&mut complaints) {
                let greeting = match self.greeter.greeting(address).await {
                    Ok(greeting) => greeting,
                    Err(trouble) => {
                        complain(last_complaint, format!("{}; retrying", reason(&trouble)));
                        continue;
                    }
                };
                let address = &greeting.address;
                let trouble = match Session::open(&greeting).await {
                    Ok(session) => {
                        announce(&format!("attached to {address} as {}", greeting.hello.name));
                        *last_complaint = None;
                        let start = Instant::now();
                        let end = session.hold(&mut self.ledger).await;
                        if start.elapsed() >= STEADY_AFTER || end.is_ok() {
                            failed_rounds = 0;
                        }
                        let Err(end) = end else {
                            announce("renewed the certificate");
                            break;
                        };
                        format!("lost {address}: {}; reconnecting", reason(&end))
                    }
                    Err(refusal) => {
                        if WAITS_ON_A_PERSON.contains(&refusal.code()) {
                            longest_wait = LONGEST_WAIT_WHEN_REFUSED;
                        }
                        advice(address, &refusal)
                    }
                };
                complain(last_complaint, trouble);
            }
            sleep(backoff(failed_rounds, longest_wait)).await;
            failed_rounds = failed_rounds.saturating_add(1);
        }
    }
}

/// A wait that doubles with each failure, and is spread so that a fleet does not act in step.
pub fn backoff(failures: u32, longest: Duration) -> Duration {
    let ceiling = (FIRST_WAIT * (1 << failures.min(10))).min(longest);
    ceiling.mul_f64(0.25 + 0.75 * fastrand::f64())
}

fn advice(address: &Address, refusal: &Status) -> String {
    let reason = reason(refusal);
    match refusal.code() {
        Code::Unavailable | Code::DeadlineExceeded | Code::Unknown | Code::Unimplemented => {
            format!(
                "cannot attach to an aggregator at {address}: {reason}. Start one there with \
             `muster up` or muster-aggregator, or correct --aggregator; retrying"
            )
        }
        _ => format!("{address} refused this agent: {reason}; retrying"),
    }
}

pub fn reason(status: &Status) -> String {
    match std::error::Error::source(status) {
        Some(source) => root_cause(source),
        None => tidy(status.message()),
    }
}

/// The innermost error, since those around it say no more than "transport error".
fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| tidy(&error.to_string()), root_cause)
}

fn complain(last: &mut Option<(String, Instant)>, trouble: String) {
    let is_repeat = |(said, when): &(String, Instant)| {
        *said == trouble && when.elapsed() < REPEAT_COMPLAINT_AFTER
    };
    if !last.as_ref().is_some_and(is_repeat) {
        announce(&trouble);
        *last = Some((trouble, Instant::now()));
    }
}

/// Tells the log and `systemctl status`.
fn announce(news: &str) {
    log!("{news}");
    let _ = sd_notify::notify(&[NotifyState::Status(news)]);
}
