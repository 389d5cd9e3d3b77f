//! Accepts connections. Each handshake is a task of its own, so a slow one holds up nobody.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use muster_trust::NodeCertificate;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_stream::{Stream, StreamExt};
use tonic::transport::server::TcpIncoming;

use super::Trust;
use super::connection::{Connection, Peer};

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
/// Past this the oldest is dropped, so that silent connections cannot keep others out.
const HANDSHAKES_AT_ONCE: usize = 4096;
const TLS_HANDSHAKE_RECORD: u8 = 0x16;

pub fn connections(
    listener: TcpListener,
    trust: Arc<Trust>,
) -> impl Stream<Item = io::Result<Connection>> {
    // TCP keep-alives close the connections of machines that lost power.
    let mut sockets = TcpIncoming::from(listener)
        .with_nodelay(Some(true))
        .with_keepalive(Some(Duration::from_secs(60)));
    async_stream::stream! {
        let (mut handshakes, mut by_age, mut count) = (JoinSet::new(), BTreeMap::new(), 0u64);
        loop {
            let accepted = tokio::select! {
                biased;
                Some(finished) = handshakes.join_next() => {
                    if let Ok((number, connection)) = finished {
                        by_age.remove(&number);
                        if let Some(connection) = connection {
                            yield Ok(connection);
                        }
                    }
                    continue;
                }
                Some(accepted) = sockets.next() => accepted,
            };
            let is_out_of_room = accepted.is_err() || by_age.len() >= HANDSHAKES_AT_ONCE;
            if is_out_of_room && let Some((_, oldest)) = by_age.pop_first() {
                tokio::task::AbortHandle::abort(&oldest);
            }
            match accepted {
                Ok(socket) => {
                    let (trust, number) = (trust.clone(), count);
                    let task = async move { (number, greet(socket, &trust).await) };
                    by_age.insert(number, handshakes.spawn(task));
                    count += 1;
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}; is the limit on open files too low?");
                    sleep(Duration::from_millis(fastrand::u64(200..400))).await;
                }
            }
        }
    }
}

async fn greet(socket: TcpStream, trust: &Trust) -> Option<Connection> {
    let address = socket.peer_addr().ok()?;
    let outcome = timeout(HANDSHAKE_DEADLINE, shake_hands(socket, address, trust)).await;
    let outcome = outcome.unwrap_or_else(|elapsed| Err(elapsed.into()));
    outcome.inspect_err(|error| tracing::debug!("no handshake with {address}: {error}")).ok()
}

async fn shake_hands(
    socket: TcpStream,
    address: SocketAddr,
    trust: &Trust,
) -> io::Result<Connection> {
    // Plain text gets through to the access check, which refuses it in words that say why.
    let mut first = [0];
    if trust.keys().is_some() {
        socket.peek(&mut first).await?;
    }
    let Some(keys) = trust.keys().filter(|_| first == [TLS_HANDSHAKE_RECORD]) else {
        return Ok(Connection::new(Peer::plain(address), socket));
    };
    let stream = TlsAcceptor::from(keys.tls.clone()).accept(socket).await?;
    let presented = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let certificate = presented.and_then(NodeCertificate::read).map(Arc::new);
    Ok(Connection::new(Peer::encrypted(address, certificate), stream))
}
