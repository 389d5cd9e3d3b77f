//! The body of an answer to `Attach`: a welcome, a reply to each heartbeat, and a status.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use axum::body::Bytes;
use axum::http::HeaderMap;
use http_body::Frame;
use tonic::Status;

use super::heartbeats::Heartbeats;

pub enum Reply {
    Attaching(Pin<Box<dyn Future<Output = Result<Heartbeats, Status>> + Send>>),
    Open(Heartbeats),
    Ended,
}

impl http_body::Body for Reply {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let end = loop {
            match &mut *self {
                Self::Attaching(attaching) => match ready!(attaching.as_mut().poll(cx)) {
                    Ok(heartbeats) => *self = Self::Open(heartbeats),
                    Err(refusal) => break refusal,
                },
                Self::Open(heartbeats) => match ready!(heartbeats.poll_reply(cx)) {
                    Ok(reply) => return Poll::Ready(Some(Ok(Frame::data(reply)))),
                    Err(end) => break end,
                },
                Self::Ended => return Poll::Ready(None),
            }
        };
        // First, so that an agent which reads the status can attach again at once.
        *self = Self::Ended;
        let mut trailers = HeaderMap::new();
        Poll::Ready(Some(end.add_header(&mut trailers).map(|()| Frame::trailers(trailers))))
    }
}
