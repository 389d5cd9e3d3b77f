//! Why a call fails.

use std::fmt::Display;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// `field` is the request's field that is at fault.
    #[error("{message}")]
    Invalid { field: String, message: String },
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    AlreadyExists(String),
    /// The request is well formed, but the fleet's state forbids it.
    #[error("{0}")]
    Precondition(String),
    /// A workload does not fit, and this says why.
    #[error("{}", crate::placing::message::refusal(.0))]
    Unplaced(Box<muster_proto::v1::PlaceResponse>),
    /// Someone else changed the same thing first.
    #[error("{0}")]
    Aborted(String),
    /// A command that must hurry cannot. The writer runs it again, away from the lock, a few times.
    #[error("others keep changing what this depends on; try again")]
    NeedsTime,
    /// The credential is missing, or no longer holds.
    #[error("{0}")]
    Unauthenticated(String),
    /// The credential holds, but does not allow this.
    #[error("{0}")]
    Denied(String),
    #[error("{0}")]
    Unavailable(String),
    #[error("the aggregator is overloaded; try again shortly")]
    Overloaded,
    #[error("node {0} is reporting too often; it may report 20 times or 640 KiB a second")]
    TooFrequent(muster_model::Name),
    #[error("the history after revision {0} is gone; list again and watch from there")]
    Relist(u64),
    #[error("that is before the history that is kept, which starts at {0}; see `muster settings`")]
    Forgotten(muster_proto::Timestamp),
    #[error("{0}")]
    Internal(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn invalid(field: impl Into<String>, message: impl Display) -> Self {
        Self::Invalid { field: field.into(), message: message.to_string() }
    }

    pub fn shutting_down() -> Self {
        Self::Unavailable("the aggregator is shutting down".into())
    }
}
