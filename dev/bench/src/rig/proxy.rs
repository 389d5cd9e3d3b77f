//! A link that can be cut. While it is, bytes wait and nothing is refused, as in a real partition.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::Result;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

pub struct Proxy {
    is_cut: watch::Sender<bool>,
    _acceptor: JoinSet<io::Result<()>>,
}

impl Proxy {
    /// Returns the proxy, and the address that leads to `target` through it.
    pub async fn to_aggregator(target: SocketAddr) -> Result<(Self, SocketAddr)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, is_cut) = (listener.local_addr()?, watch::Sender::new(false));
        let (state, mut acceptor) = (is_cut.subscribe(), JoinSet::new());
        acceptor.spawn(async move {
            loop {
                let (client, _) = listener.accept().await?;
                if let Ok(server) = TcpStream::connect(target).await {
                    let _ = (client.set_nodelay(true), server.set_nodelay(true));
                    tokio::spawn(relay(client, server, state.clone()));
                }
            }
        });
        Ok((Self { is_cut, _acceptor: acceptor }, address))
    }

    /// Leads from one Unix socket to another, which need not exist yet.
    pub fn to_socket(path: &Path, target: PathBuf) -> Result<Self> {
        let listener = UnixListener::bind(path)?;
        let is_cut = watch::Sender::new(false);
        let (state, mut acceptor) = (is_cut.subscribe(), JoinSet::new());
        acceptor.spawn(async move {
            loop {
                let (client, _) = listener.accept().await?;
                let (target, mut state) = (target.clone(), state.clone());
                tokio::spawn(async move {
                    // A host that is cut off does not even refuse.
                    let _ = state.wait_for(|is_cut| !is_cut).await;
                    if let Ok(server) = UnixStream::connect(target).await {
                        relay(client, server, state).await;
                    }
                });
            }
        });
        Ok(Self { is_cut, _acceptor: acceptor })
    }

    pub fn set_cut(&self, is_cut: bool) {
        self.is_cut.send_replace(is_cut);
    }
}

async fn relay<S>(mut client: S, mut server: S, mut is_cut: watch::Receiver<bool>)
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    let mut copy = std::pin::pin!(copy_bidirectional(&mut client, &mut server));
    while is_cut.wait_for(|is_cut| !is_cut).await.is_ok() {
        tokio::select! {
            _ = &mut copy => return,
            _ = is_cut.changed() => {}
        }
    }
}
