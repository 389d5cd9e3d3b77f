//! An accepted connection, which closes by itself unless a request on it is let in.

use std::io::{self, ErrorKind, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use muster_trust::NodeCertificate;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};
use tonic::transport::server::Connected;

/// hyper has no time-out for this on HTTP/2, nor while it waits to learn a connection's protocol.
const FIRST_REQUEST_DEADLINE: Duration = Duration::from_secs(10);

/// The other end of a connection. Every request carries an `Arc` of it as an extension.
pub struct Peer {
    pub address: SocketAddr,
    pub is_encrypted: bool,
    /// Signed by the fleet's CA, but perhaps expired or revoked.
    pub certificate: Option<Arc<NodeCertificate>>,
    is_kept: AtomicBool,
}

impl Peer {
    pub fn plain(address: SocketAddr) -> Self {
        Self { address, is_encrypted: false, certificate: None, is_kept: false.into() }
    }

    pub fn encrypted(address: SocketAddr, certificate: Option<Arc<NodeCertificate>>) -> Self {
        Self { is_encrypted: true, certificate, ..Self::plain(address) }
    }

    /// Lifts the connection's deadline.
    pub fn keep(&self) {
        self.is_kept.store(true, Ordering::Relaxed);
    }
}

pub trait Transport: AsyncRead + AsyncWrite + Send + Unpin + 'static {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Transport for T {}

pub struct Connection {
    peer: Arc<Peer>,
    transport: Box<dyn Transport>,
    /// Dropped once the peer is kept, so that an idle agent holds no timer.
    deadline: Option<Pin<Box<Sleep>>>,
}

impl Connection {
    pub fn new(peer: Peer, transport: impl Transport) -> Self {
        let deadline = Some(Box::pin(sleep(FIRST_REQUEST_DEADLINE)));
        Self { peer: peer.into(), transport: Box::new(transport), deadline }
    }

    fn check_deadline(&mut self, cx: &mut Context) -> io::Result<()> {
        let Some(deadline) = &mut self.deadline else { return Ok(()) };
        if self.peer.is_kept.load(Ordering::Relaxed) {
            self.deadline = None;
        } else if deadline.as_mut().poll(cx).is_ready() {
            return Err(ErrorKind::TimedOut.into());
        }
        Ok(())
    }
}

impl Connected for Connection {
    type ConnectInfo = Arc<Peer>;

    fn connect_info(&self) -> Arc<Peer> {
        self.peer.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        into: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.check_deadline(cx)?;
        Pin::new(&mut self.transport).poll_read(cx, into)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.check_deadline(cx)?;
        Pin::new(&mut self.transport).poll_write(cx, data)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        data: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.check_deadline(cx)?;
        Pin::new(&mut self.transport).poll_write_vectored(cx, data)
    }

    fn is_write_vectored(&self) -> bool {
        self.transport.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_shutdown(cx)
    }
}
