//! Why a call fails, and the gRPC status that says so.

use std::fmt::Display;

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

/// gRPC carries the message in a header, and clients limit the size of those.
const LONGEST_MESSAGE: usize = 1500;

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
    /// Someone else changed the same thing first.
    #[error("{0}")]
    Aborted(String),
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
    #[error("that is before the history that is kept, which starts at {0}; see --retention")]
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

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let mut message = error.to_string();
        if message.len() > LONGEST_MESSAGE {
            message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
            message.push_str("...");
        }
        let code = match error {
            Error::Invalid { field, .. } => {
                let details = ErrorDetails::with_bad_request_violation(field, &message);
                return Status::with_error_details(Code::InvalidArgument, message, details);
            }
            Error::NotFound(_) => Code::NotFound,
            Error::AlreadyExists(_) => Code::AlreadyExists,
            Error::Precondition(_) => Code::FailedPrecondition,
            Error::Aborted(_) => Code::Aborted,
            Error::Unauthenticated(_) => Code::Unauthenticated,
            Error::Denied(_) => Code::PermissionDenied,
            Error::Unavailable(_) => Code::Unavailable,
            Error::Overloaded | Error::TooFrequent(_) => Code::ResourceExhausted,
            Error::Relist(_) | Error::Forgotten(_) => Code::OutOfRange,
            Error::Internal(_) => Code::Internal,
        };
        Status::new(code, message)
    }
}
