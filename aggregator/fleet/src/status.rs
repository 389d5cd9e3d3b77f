//! The gRPC status that says why a call fails.

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::error::Error;

/// gRPC carries the message in a header, and clients limit the size of those.
const LONGEST_MESSAGE: usize = 1500;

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
            Error::Aborted(_) | Error::NeedsTime => Code::Aborted,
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
