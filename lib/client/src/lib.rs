//! How `muster` and `muster-kube` find an aggregator, prove who they are, and judge its failures.

pub mod connection;
pub mod login;

use std::error::Error;

use muster_trust::root_cause;
use tonic::{Code, Status};

/// Whether the trouble lies with one aggregator or the way to it, and not with the request.
pub fn is_transient(status: &Status) -> bool {
    let is_transport_failure = status.source().is_some();
    is_transport_failure
        || matches!(
            status.code(),
            Code::Unavailable | Code::ResourceExhausted | Code::Cancelled | Code::DeadlineExceeded
        )
}

/// Why a call failed, for people.
pub fn cause_of(status: &Status) -> String {
    status.source().map_or_else(|| status.message().to_owned(), root_cause)
}
