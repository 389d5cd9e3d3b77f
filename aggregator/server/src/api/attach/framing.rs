//! gRPC's framing of messages: a flag for compression, a length of four bytes, and the message.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use axum::body::{Body, Bytes};
use http_body::Body as _;
use muster_proto::v1::{AttachRequest, AttachResponse, attach_response};
use prost::Message;
use tonic::Status;

const HEADER_BYTES: usize = 5;
/// Many times the longest hello.
const LARGEST_MESSAGE: usize = 16 << 10;

pub struct Inbound {
    body: Body,
    /// It holds memory only in the middle of a message.
    unread: Vec<u8>,
}

impl Inbound {
    pub fn new(body: Body) -> Self {
        Self { body, unread: Vec::new() }
    }

    /// Gives `None` once the agent has ended its side.
    pub fn poll_message(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<AttachRequest>, Status>> {
        loop {
            if let Some(message) = self.take_message()? {
                return Poll::Ready(Ok(Some(message)));
            }
            match ready!(Pin::new(&mut self.body).poll_frame(cx)) {
                Some(Ok(frame)) => {
                    self.unread.extend_from_slice(&frame.into_data().unwrap_or_default())
                }
                Some(Err(_)) => return Poll::Ready(Err(Status::cancelled("the stream broke"))),
                None => return Poll::Ready(Ok(None)),
            }
        }
    }

    fn take_message(&mut self) -> Result<Option<AttachRequest>, Status> {
        let Some((&[is_compressed, length @ ..], rest)) =
            self.unread.split_first_chunk::<HEADER_BYTES>()
        else {
            return Ok(None);
        };
        let length = u32::from_be_bytes(length) as usize;
        if is_compressed != 0 {
            return Err(Status::unimplemented("messages may not be compressed"));
        }
        if length > LARGEST_MESSAGE {
            return Err(Status::out_of_range(format!(
                "a message has at most {LARGEST_MESSAGE} bytes"
            )));
        }
        let Some((message, rest)) = rest.split_at_checked(length) else { return Ok(None) };
        let message = AttachRequest::decode(message);
        self.unread = rest.to_vec();
        message.map(Some).map_err(|why| Status::invalid_argument(why.to_string()))
    }
}

pub fn frame(message: attach_response::Message) -> Bytes {
    let message = AttachResponse { message: Some(message) }.encode_to_vec();
    [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat().into()
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use tonic::Code;

    use super::*;

    const HEARTBEAT: [u8; 7] = [0, 0, 0, 0, 2, 0x12, 0];

    /// How many messages `bytes` hold when they come `at_a_time`, and how they end.
    async fn read(bytes: &[u8], at_a_time: usize) -> (usize, Code) {
        let chunks: Vec<_> =
            bytes.chunks(at_a_time).map(|it| Ok::<_, Status>(it.to_vec())).collect();
        let mut inbound = Inbound::new(Body::from_stream(tokio_stream::iter(chunks)));
        for count in 0.. {
            match poll_fn(|cx| inbound.poll_message(cx)).await {
                Ok(Some(message)) => assert!(message.message.is_some()),
                Ok(None) => return (count, Code::Ok),
                Err(status) => return (count, status.code()),
            }
        }
        unreachable!()
    }

    #[tokio::test]
    async fn messages_are_found_however_they_are_split() {
        for at_a_time in 1..=21 {
            assert_eq!(read(&HEARTBEAT.repeat(3), at_a_time).await, (3, Code::Ok));
        }
    }

    #[tokio::test]
    async fn a_bad_message_ends_the_stream() {
        for (bad, code) in [
            (&[1, 0, 0, 0, 0][..], Code::Unimplemented),
            (&[0, 255, 255, 255, 255], Code::OutOfRange),
            (&[0, 0, 0, 0, 1, 0xff], Code::InvalidArgument),
        ] {
            assert_eq!(read(&[&HEARTBEAT, bad].concat(), 3).await, (1, code));
        }
    }
}
