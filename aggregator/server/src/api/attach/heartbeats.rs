//! An open stream: its welcome, and its heartbeats.

use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::Bytes;
use muster_fleet::error::Error;
use muster_proto::v1::attach_response::Message;
use muster_proto::v1::{Heartbeat, Welcome};
use tokio::time::{Instant, Sleep, sleep};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};
use tonic::Status;

use super::framing::{Inbound, frame};
use crate::liveness::OpenStream;

/// An agent that floods its stream is answered no faster than this.
const HEARTBEAT_FLOOR: Duration = Duration::from_millis(20);

static REPLY: LazyLock<Bytes> = LazyLock::new(|| frame(Message::Heartbeat(Heartbeat {})));

pub struct Heartbeats {
    stream: OpenStream,
    inbound: Inbound,
    welcome: Option<Bytes>,
    /// Well past the grace: it is for liveness to judge the node, and this only frees the stream.
    patience: Duration,
    answered_at: Instant,
    /// Whether the timer stands for a reply that is held back, and not for the end of patience.
    is_throttled: bool,
    timer: Pin<Box<Sleep>>,
    stopping: Pin<Box<WaitForCancellationFutureOwned>>,
}

impl Heartbeats {
    pub fn new(
        stream: OpenStream,
        welcome: Welcome,
        inbound: Inbound,
        stopping: CancellationToken,
    ) -> Self {
        let patience = 2 * Duration::from_millis(welcome.grace_millis());
        Self {
            stream,
            inbound,
            welcome: Some(frame(Message::Welcome(welcome))),
            patience,
            answered_at: Instant::now(),
            is_throttled: false,
            timer: Box::pin(sleep(patience)),
            stopping: Box::pin(stopping.cancelled_owned()),
        }
    }

    /// The error is the status that ends the stream, which may be `OK`.
    pub fn poll_reply(&mut self, cx: &mut Context<'_>) -> Poll<Result<Bytes, Status>> {
        if let Some(welcome) = self.welcome.take() {
            return Poll::Ready(Ok(welcome));
        }
        if self.stopping.as_mut().poll(cx).is_ready() {
            return Poll::Ready(Err(Error::shutting_down().into()));
        }
        if !self.is_throttled {
            let Poll::Ready(message) = self.inbound.poll_message(cx) else {
                ready!(self.timer.as_mut().poll(cx));
                return Poll::Ready(Err(Status::deadline_exceeded("no heartbeat came")));
            };
            message?.ok_or_else(|| Status::ok(""))?;
            self.stream.heartbeat()?;
            self.is_throttled = self.answered_at.elapsed() < HEARTBEAT_FLOOR;
            if self.is_throttled {
                self.timer.as_mut().reset(self.answered_at + HEARTBEAT_FLOOR);
            }
        }
        if self.is_throttled {
            ready!(self.timer.as_mut().poll(cx));
        }
        (self.is_throttled, self.answered_at) = (false, Instant::now());
        self.timer.as_mut().reset(self.answered_at + self.patience);
        Poll::Ready(Ok(REPLY.clone()))
    }
}
