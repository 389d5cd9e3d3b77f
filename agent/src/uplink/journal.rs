//! Tells the log and `systemctl status` how the uplink fares, without repeating itself.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use sd_notify::NotifyState;
use tonic::{Code, Status};

use super::{Address, Event, reason};

const REPEAT_COMPLAINT_AFTER: Duration = Duration::from_secs(300);

/// What was last said, and when.
type Complaint = Option<(String, Instant)>;

#[derive(Default)]
pub struct Journal {
    by_address: BTreeMap<String, Complaint>,
}

impl Journal {
    pub fn note(&mut self, address: &Address, event: Event<'_>) {
        let last = self.by_address.entry(address.to_string()).or_default();
        match event {
            Event::CannotGreet(why) => complain(last, format!("{}; retrying", reason(why))),
            Event::NotWelcomed(refusal) => complain(last, advice(address, refusal)),
            Event::Attached { name } => {
                announce(&format!("attached to {address} as {name}"));
                *last = None;
            }
            Event::Stored(_) => {}
            Event::ReportFailed(why) => log!("a report failed: {}; retrying", reason(why)),
            Event::CertificateRenewed => announce("renewed the certificate"),
            Event::Lost(why) => {
                complain(last, format!("lost {address}: {}; reconnecting", reason(why)));
            }
        }
    }
}

fn advice(address: &Address, refusal: &Status) -> String {
    let reason = reason(refusal);
    // Only a status that came from an aggregator has headers.
    let was_answered = !refusal.metadata().is_empty();
    match refusal.code() {
        Code::Unavailable if was_answered => {
            format!("{address} cannot take this agent now: {reason}; retrying")
        }
        Code::Unavailable | Code::DeadlineExceeded | Code::Unknown | Code::Unimplemented => {
            format!(
                "cannot attach to an aggregator at {address}: {reason}. Start one there with \
                 `muster up` or muster-aggregator, or correct --aggregator; retrying"
            )
        }
        _ => format!("{address} refused this agent: {reason}; retrying"),
    }
}

pub fn complain(last: &mut Complaint, trouble: String) {
    let is_repeat = |(said, when): &(String, Instant)| {
        *said == trouble && when.elapsed() < REPEAT_COMPLAINT_AFTER
    };
    if !last.as_ref().is_some_and(is_repeat) {
        announce(&trouble);
        *last = Some((trouble, Instant::now()));
    }
}

fn announce(news: &str) {
    log!("{news}");
    let _ = sd_notify::notify(&[NotifyState::Status(news)]);
}
