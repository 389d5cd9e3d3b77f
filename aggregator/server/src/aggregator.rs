//! Starts and stops the aggregator's parts.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use muster_model::ArcStr;
use muster_proto::v1::agent_service_server::AgentService;
use muster_proto::v1::node_service_server::NodeService;
use muster_proto::v1::placement_service_server::PlacementService;
use muster_proto::v1::rule_service_server::RuleService;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::transport::Server;

use crate::liveness::{self, Sessions};
use crate::state::SectionCache;
use crate::store::{Store, StoreError};
use crate::trust::{self, OwnCertificate, Trust};
use crate::view::View;
use crate::writer::Writer;
use crate::{Config, api, janitor, placing, rollout};

/// How long calls in progress get to finish when the aggregator stops.
const DRAIN_DEADLINE: Duration = Duration::from_secs(3);

/// What handlers and background tasks have in common.
pub(crate) struct Shared {
    /// Random, and new at each start.
    pub id: ArcStr,
    pub address: SocketAddr,
    pub config: Config,
    pub store: Store,
    pub view: Arc<View>,
    pub writer: Writer,
    pub sections: Arc<SectionCache>,
    pub sessions: Sessions,
    pub quotas: api::Quotas,
    pub admission: api::Admission,
    /// Whether so much of the fleet is silent that nobody is being tainted.
    pub mass_silence: AtomicBool,
    /// When it last renewed its lease while it could also write.
    pub lease_renewed_at: Mutex<Instant>,
    pub trust: Trust,
    /// Ends every stream.
    pub stopping: CancellationToken,
}

/// Why an aggregator cannot start. The message says what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    #[error("{0}")]
    Setting(String),
    #[error("cannot listen on {address}: {cause}; {}", listen_advice(.cause))]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("{0}")]
    Database(String),
}

fn listen_advice(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::AddrInUse => "stop what is using that port, or choose another with --listen",
        _ => "choose an address of this machine and a port above 1023 with --listen",
    }
}

impl From<StoreError> for StartError {
    fn from(error: StoreError) -> Self {
        Self::Database(error.to_string())
    }
}

impl From<crate::error::Error> for StartError {
    fn from(error: crate::error::Error) -> Self {
        Self::Database(error.to_string())
    }
}

/// A running aggregator. Dropping it stops it abruptly.
pub struct Aggregator {
    shared: Arc<Shared>,
    metrics_address: Option<SocketAddr>,
    site_address: Option<SocketAddr>,
    server: JoinSet<()>,
    background: JoinSet<()>,
    writer_thread: JoinHandle<()>,
    stop_writer: DropGuard,
    stop_streams: DropGuard,
}

impl Aggregator {
    /// Migrates the database, loads the fleet, and returns once it is serving.
    pub async fn start(config: Config) -> Result<Self, StartError> {
        config.check().map_err(StartError::Setting)?;
        let own_certificate = OwnCertificate::load(&config).map_err(StartError::Setting)?;
        let listen_error = |cause| StartError::Listen { address: config.listen, cause };
        let listener = TcpListener::bind(config.listen).await.map_err(listen_error)?;
        let address = listener.local_addr().map_err(listen_error)?;

        let monitoring = match config.metrics {
            None => None,
            Some(address) => Some(TcpListener::bind(address).await.map_err(|cause| {
                StartError::Setting(format!(
                    "cannot listen on {address}: {cause}; change --metrics"
                ))
            })?),
        };
        let metrics_address = monitoring.as_ref().and_then(|listener| listener.local_addr().ok());
        let site = crate::site::listen(&config).await?;
        let site_address = site.as_ref().and_then(|listener| listener.local_addr().ok());

        let store =
            Store::open(&config.database_url, config.database_password_file.as_deref()).await?;
        let (view, sections) =
            (Arc::new(View::new(config.watch_history)), Arc::<SectionCache>::default());
        let writer_token = CancellationToken::new();
        let stop_writer = writer_token.clone().drop_guard();
        let (writer, writer_thread) =
            Writer::start(store.clone(), view.clone(), sections.clone(), writer_token).await?;
        let is_secured = view.read().authority().is_some();
        if !is_secured {
            config.check_open().map_err(StartError::Setting)?;
        } else if config.insecure {
            tracing::warn!("ignoring --insecure, because this database is secured");
        }
        let shared = Arc::new(Shared {
            id: format!("{:016x}", fastrand::u64(..)).into(),
            address,
            config,
            store,
            view,
            writer,
            sections,
            sessions: Sessions::default(),
            quotas: api::Quotas::default(),
            admission: api::Admission::default(),
            mass_silence: AtomicBool::default(),
            lease_renewed_at: Mutex::new(Instant::now()),
            trust: Trust::new(is_secured),
            stopping: CancellationToken::new(),
        });
        let prepared = async {
            trust::refresh(&shared, own_certificate.as_ref(), false).await?;
            rollout::adopt(shared.config.label_flags.clone(), &shared.writer).await?;
            liveness::last_seen::read_all(&shared).await
        };
        prepared.await?;

        let (routes, health) = api::routes(shared.clone());
        let mut background = JoinSet::new();
        background.spawn(api::report_health(shared.view.clone(), health));
        background.spawn(rollout::run(shared.clone()));
        background.spawn(placing::leases::run(shared.clone()));
        background.spawn(crate::drift::confirm_losses(shared.clone()));
        background.spawn(trust::keep_current(shared.clone(), own_certificate));
        background.spawn(janitor::run(shared.clone()));
        background.spawn(liveness::watch_over_nodes(shared.clone()));
        background.spawn(liveness::last_seen::share(shared.clone()));
        if let Some(listener) = monitoring {
            background.spawn(crate::monitoring::serve(listener, shared.clone()));
        }
        if let Some(listener) = site {
            background.spawn(crate::site::serve(listener, shared.clone()));
        }
        let mut server = JoinSet::new();
        server.spawn(serve(listener, routes, shared.clone()));

        let stop_streams = shared.stopping.clone().drop_guard();
        Ok(Self {
            shared,
            metrics_address,
            site_address,
            server,
            background,
            writer_thread,
            stop_writer,
            stop_streams,
        })
    }

    /// Where it listens, with the real port if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.shared.address
    }

    /// Whether it requires TLS and credentials.
    pub fn is_secured(&self) -> bool {
        !self.shared.trust.is_open(&self.shared.view.read())
    }

    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_address
    }

    pub fn site_address(&self) -> Option<SocketAddr> {
        self.site_address
    }

    /// Its handlers, to call in process. No access check stands before them, and a write must
    /// carry a [`Staged`](crate::Staged).
    pub fn services(
        &self,
    ) -> impl AgentService + NodeService + PlacementService + RuleService + use<> {
        api::Api(self.shared.clone())
    }

    /// False if one of its parts has died, after which it must be restarted.
    pub fn is_intact(&mut self) -> bool {
        !self.writer_thread.is_finished()
            && self.server.try_join_next().is_none()
            && self.background.try_join_next().is_none()
    }

    /// Ends streams, lets calls in progress finish, and gives up the lease.
    pub async fn stop(mut self) {
        drop(self.stop_streams);
        self.background.shutdown().await;
        let _ = timeout(DRAIN_DEADLINE, self.server.join_next()).await;
        drop(self.stop_writer);
        let _ = self.writer_thread.await;
        let Shared { id, store, .. } = &*self.shared;
        let goodbye = async {
            liveness::last_seen::write_all(&self.shared).await.ok()?;
            store.release_lease(id).await.ok()
        };
        if !self.shared.view.status().stale {
            let _ = timeout(DRAIN_DEADLINE, goodbye).await;
        }
        store.close().await;
    }
}

async fn serve(listener: TcpListener, routes: tonic::service::Routes, shared: Arc<Shared>) {
    let stopping = shared.stopping.clone();
    let incoming = trust::connections(listener, shared);
    let server = Server::builder().max_concurrent_streams(None).add_routes(routes);
    if let Err(error) = server.serve_with_incoming_shutdown(incoming, stopping.cancelled()).await {
        tracing::error!("the gRPC server failed: {error}");
    }
}
