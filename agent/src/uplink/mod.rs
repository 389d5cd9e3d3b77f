//! Keeps the node attached to one of its aggregators.

mod connect;
mod credentials;
mod gaps;
mod journal;
mod ledger;
mod pod;
mod session;

use std::time::Duration;

use fastrand::Rng;
use muster_reconnect::{Attempt, Ending, Reconnect};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tonic::{Code, Status};

pub use self::connect::Address;
pub(crate) use self::connect::connect;
pub use self::credentials::Greeter;
pub(crate) use self::journal::Journal;
use self::ledger::Ledger;
use self::session::Session;
pub(crate) use self::session::within;
use crate::host::tidy;
pub use crate::scanner::{Encoded, Snapshot};

const WAITS_ON_A_PERSON: [Code; 4] =
    [Code::AlreadyExists, Code::InvalidArgument, Code::Unauthenticated, Code::PermissionDenied];

/// What happens on the way to one aggregator.
pub enum Event<'a> {
    /// The agent's own identity cannot be read, or a pod cannot get one.
    CannotGreet(&'a Status),
    NotWelcomed(&'a Status),
    Attached {
        name: &'a str,
    },
    /// The aggregator has committed these sections.
    Stored(&'a [Encoded]),
    ReportFailed(&'a Status),
    CertificateRenewed,
    Lost(&'a Status),
}

impl Event<'_> {
    pub fn trouble(&self) -> Option<&Status> {
        match self {
            Self::CannotGreet(why)
            | Self::NotWelcomed(why)
            | Self::ReportFailed(why)
            | Self::Lost(why) => Some(why),
            Self::Attached { .. } | Self::Stored(_) | Self::CertificateRenewed => None,
        }
    }
}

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

    /// Tries the aggregators in an order that `rng` picks, and stays with one for as long as it
    /// answers. Returns only if there is none.
    pub async fn run(mut self, rng: Rng, mut observe: impl FnMut(&Address, Event<'_>)) {
        let (mut reconnect, mut attempt) = Reconnect::start(self.addresses.len(), rng);
        while let Some(address) = self.addresses.get(attempt.aggregator).cloned() {
            sleep(attempt.after).await;
            let ending = self.attach(&address, attempt, &mut reconnect, &mut observe).await;
            attempt = reconnect.ended(ending);
        }
    }

    async fn attach(
        &mut self,
        address: &Address,
        attempt: Attempt,
        reconnect: &mut Reconnect,
        observe: &mut impl FnMut(&Address, Event<'_>),
    ) -> Ending {
        let greeting = match self.greeter.greeting(address).await {
            Ok(greeting) => greeting,
            Err(trouble) => {
                observe(address, Event::CannotGreet(&trouble));
                let is_refused =
                    matches!(trouble.code(), Code::AlreadyExists | Code::PermissionDenied);
                return if is_refused { Ending::Refused } else { Ending::Failed };
            }
        };
        let mut observe = |event: Event<'_>| observe(&greeting.address, event);
        let session = match within(attempt.welcome_within, Session::open(&greeting)).await {
            Ok(session) => session,
            Err(refusal) => {
                observe(Event::NotWelcomed(&refusal));
                self.greeter.note_refusal(&refusal);
                let is_refused = WAITS_ON_A_PERSON.contains(&refusal.code());
                return if is_refused { Ending::Refused } else { Ending::Failed };
            }
        };
        observe(Event::Attached { name: &greeting.hello.name });
        let (start, (heartbeat, grace)) = (Instant::now(), session.timing());
        let pace = reconnect.welcomed(heartbeat, grace);
        let Err(end) = session.hold(pace, &mut self.ledger, &mut observe).await else {
            observe(Event::CertificateRenewed);
            return Ending::Renewed;
        };
        observe(Event::Lost(&end));
        match end.code() {
            Code::FailedPrecondition => Ending::Over { held_for: start.elapsed() },
            _ => Ending::Lost { held_for: start.elapsed() },
        }
    }
}

pub(crate) fn backoff(failures: u32, longest: Duration) -> Duration {
    muster_reconnect::backoff(failures, longest, &mut Rng::new())
}

pub(crate) fn reason(status: &Status) -> String {
    match std::error::Error::source(status) {
        Some(source) => tidy(&muster_trust::root_cause(source)),
        None => tidy(status.message()),
    }
}
