//! The gRPC status that says why a call fails.

use muster_proto::v1::PlaceResponse;
use prost::Message;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::error::Error;

/// gRPC carries the message in a header, and clients limit the size of those.
const LONGEST_MESSAGE: usize = 1500;
const LONGEST_DETAILS: usize = 2500;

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
            Error::Unplaced(answer) => {
                let (code, type_url) = (
                    Code::FailedPrecondition,
                    "type.googleapis.com/muster.v1.PlaceResponse".into(),
                );
                let details =
                    vec![prost_types::Any { type_url, value: abridged(*answer).encode_to_vec() }];
                let status =
                    tonic_types::Status { code: code as i32, message: message.clone(), details };
                return Status::with_details(code, message, status.encode_to_vec().into());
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

/// Drops items from the ends of its lists until it fits a header.
fn abridged(mut answer: PlaceResponse) -> PlaceResponse {
    (answer.assignments, answer.candidates, answer.rejections) = Default::default();
    if let Some(preemption) = &mut answer.preemption {
        preemption.assignments.clear();
        preemption.victims.truncate(8);
    }
    while answer.encoded_len() > LONGEST_DETAILS {
        let has_dropped = (answer.domains.len() > 3 && answer.domains.pop().is_some())
            || answer.warnings.pop().is_some()
            || answer.nearest.pop().is_some()
            || answer.domains.pop().is_some()
            || answer.preemption.take().is_some();
        if !has_dropped {
            answer.message.truncate(answer.message.floor_char_boundary(LONGEST_MESSAGE));
            break;
        }
    }
    answer
}
