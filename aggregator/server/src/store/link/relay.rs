//! Carries sqlx's connections to Postgres, over TLS as far as the policy asks.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::policy::Policy;
use super::verifier::explain;
use crate::store::CONNECT_DEADLINE;

/// The SQLSTATEs under which the relay's own failures reach sqlx.
const CANNOT_CONNECT: &str = "08001";
pub const CANNOT_SECURE: &str = "08TLS";
/// Postgres's `SSLRequest`: its length, then its code.
const SSL_REQUEST: [u32; 2] = [8, 80_877_103];
const BUFFER_BYTES: usize = 64 << 10;

trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

type Dialled = Result<Box<dyn Transport>, (&'static str, String)>;

pub enum Destination {
    Socket(PathBuf),
    Tcp(Policy),
}

/// Its connections end when it is dropped.
pub struct Relay {
    directory: String,
    hang_up: Arc<Notify>,
    _task: JoinSet<()>,
}

impl Relay {
    pub fn start(destination: Destination, port: u16) -> io::Result<Self> {
        // An abstract socket, which needs no writable directory.
        let directory = format!("\0muster-{}", hex::encode(muster_trust::random::<16>()));
        let listener = UnixListener::bind(format!("{directory}/.s.PGSQL.{port}"))?;
        let (mut _task, hang_up) = (JoinSet::new(), Arc::new(Notify::new()));
        _task.spawn(serve(listener, Arc::new(destination), hang_up.clone()));
        Ok(Self { directory, hang_up, _task })
    }

    pub fn directory(&self) -> &str {
        &self.directory
    }

    /// Ends the connections that are open now.
    pub fn hang_up(&self) {
        self.hang_up.notify_one();
    }
}

async fn serve(listener: UnixListener, destination: Arc<Destination>, hang_up: Arc<Notify>) {
    let mut connections = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            biased;
            () = hang_up.notified() => {
                connections.abort_all();
                continue;
            }
            accepted = listener.accept() => accepted,
        };
        match accepted {
            // Any user can reach an abstract socket, and would get this process's client certificate.
            Ok((client, _)) if is_this_process(&client) => {
                while connections.try_join_next().is_some() {}
                connections.spawn(carry(client, destination.clone()));
            }
            Ok(_) => {}
            Err(_) => tokio::time::sleep(Duration::from_millis(fastrand::u64(50..150))).await,
        }
    }
}

fn is_this_process(client: &UnixStream) -> bool {
    client.peer_cred().is_ok_and(|peer| peer.pid() == Some(std::process::id() as i32))
}

async fn carry(client: UnixStream, destination: Arc<Destination>) {
    let (from_client, mut to_client) = client.into_split();
    match timeout(CONNECT_DEADLINE, dial(&destination)).await {
        Ok(Ok(server)) => {
            let (from_server, to_server) = tokio::io::split(server);
            // Waiting for both to end would wait for ever on a server that is gone.
            tokio::select! {
                _ = pass_on(from_client, to_server) => {}
                _ = pass_on(from_server, to_client) => {}
            }
        }
        Ok(Err((code, message))) => {
            let _ = to_client.write_all(&error_response(code, &message)).await;
            // Closing first would fail sqlx's own write, and hide the message.
            let _ = pass_on(from_client, tokio::io::sink()).await;
        }
        Err(_) => {}
    }
}

async fn pass_on(from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<u64> {
    tokio::io::copy_buf(&mut BufReader::with_capacity(BUFFER_BYTES, from), &mut to).await
}

async fn dial(destination: &Destination) -> Dialled {
    let unreachable = |error: io::Error| (CANNOT_CONNECT, error.to_string());
    match destination {
        Destination::Socket(path) => {
            Ok(Box::new(UnixStream::connect(path).await.map_err(unreachable)?))
        }
        Destination::Tcp(policy) => {
            let server = TcpStream::connect((&*policy.address, policy.port)).await;
            let server =
                server.and_then(|it| it.set_nodelay(true).map(|()| it)).map_err(unreachable)?;
            if policy.is_disabled() { Ok(Box::new(server)) } else { secure(server, policy).await }
        }
    }
}

async fn secure(mut server: TcpStream, policy: &Policy) -> Dialled {
    let greet = async {
        server.write_all(SSL_REQUEST.map(u32::to_be_bytes).as_flattened()).await?;
        let is_loopback = server.peer_addr()?.ip().to_canonical().is_loopback();
        io::Result::Ok((server.read_u8().await?, is_loopback))
    };
    let (answer, is_loopback) = greet.await.map_err(|error| (CANNOT_CONNECT, error.to_string()))?;
    let insecure = |message| (CANNOT_SECURE, message);
    match answer {
        b'S' => {
            let config = policy.client_config(is_loopback).map_err(insecure)?;
            let name = ServerName::try_from(policy.host.clone());
            let name = name.map_err(|why| insecure(why.to_string()))?;
            let stream = TlsConnector::from(Arc::new(config)).connect(name, server).await;
            Ok(Box::new(stream.map_err(|error| insecure(explain(&error, &policy.host)))?))
        }
        b'N' if policy.allows_plain_text(is_loopback) => Ok(Box::new(server)),
        b'N' => Err(insecure(
            "it offers no TLS, and the database holds the fleet's key; turn `ssl` on in Postgres \
             or, on a network that you trust, put sslmode=disable in the URL"
                .into(),
        )),
        _ => Err((CANNOT_CONNECT, "it did not answer as Postgres does".into())),
    }
}

/// Postgres's `ErrorResponse`.
fn error_response(code: &str, message: &str) -> Vec<u8> {
    let fields = format!("SFATAL\0VFATAL\0C{code}\0M{}\0\0", message.replace('\0', " "));
    [b"E", &(fields.len() as u32 + 4).to_be_bytes()[..], fields.as_bytes()].concat()
}
