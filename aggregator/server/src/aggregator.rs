//! Starts and stops the aggregator's parts.

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use muster_proto::v1::agent_service_server::AgentService;
use muster_proto::v1::node_service_server::NodeService;
use muster_proto::v1::placement_service_server::PlacementService;
use muster_proto::v1::rule_service_server::RuleService;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::transport::Server;

use crate::alarms::Alarms;
use crate::alerting::{self, Endpoint};
use crate::kubernetes::{self, Cluster};
use crate::liveness::Liveness;
use crate::store::Store;
use crate::trust::{self, KeyKeeper, OwnCertificate, Trust};
use crate::upkeep::{drift, holds, janitor, leases, promises, rollout};
use crate::view::View;
use crate::writer::Writer;
use crate::{Config, StartError, api, monitoring, own_files, settings, site};
use muster_fleet::state::SectionCache;

/// How long calls in progress get to finish when the aggregator stops.
const DRAIN_DEADLINE: Duration = Duration::from_secs(3);

/// A running aggregator. Dropping it stops it abruptly.
pub struct Aggregator {
    backend: Arc<api::Backend>,
    address: SocketAddr,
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
    pub fn start(config: Config) -> Pin<Box<dyn Future<Output = Result<Self, StartError>>>> {
        // Boxed, or each program that calls this would compile the whole server again.
        Box::pin(Self::assemble(config))
    }

    async fn assemble(config: Config) -> Result<Self, StartError> {
        config.check().map_err(StartError::Setting)?;
        let alertmanagers =
            config.alertmanager.iter().filter(|url| !url.is_empty()).map(|url| Endpoint::new(url));
        let alertmanagers = alertmanagers.collect::<Result<_, _>>().map_err(StartError::Setting)?;
        let own_certificate = OwnCertificate::load(&config).map_err(StartError::Setting)?;
        let cluster = config.kubernetes.as_ref().map(Cluster::open).transpose();
        let cluster = cluster.map_err(StartError::Setting)?.map(Arc::new);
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
        let site = site::listen(&config).await?;
        let site_address = site.as_ref().and_then(|listener| listener.local_addr().ok());

        let store =
            Store::open(&config.database_url, config.database_password_file.as_deref()).await?;
        let (view, sections) =
            (Arc::new(View::new(config.watch_history)), Arc::<SectionCache>::default());
        let writer_token = CancellationToken::new();
        let stop_writer = writer_token.clone().drop_guard();
        let (writer, writer_thread) =
            Writer::start(store.clone(), view.clone(), sections.clone(), writer_token).await?;
        if cluster.is_some() && view.read().authority().is_none() {
            kubernetes::secure(&store, &writer).await?;
        }
        let is_secured = view.read().authority().is_some();
        if !is_secured {
            config.check_open().map_err(StartError::Setting)?;
        } else if config.insecure {
            tracing::warn!("ignoring --insecure, because this database is secured");
        }
        let liveness =
            Arc::new(Liveness::new(address, store.clone(), view.clone(), writer.clone()));
        let withheld_flags = settings::adopt_flags(&config.fleet, &view, &store, &writer).await?;
        let trust = Arc::new(Trust::new(is_secured));
        let mut keeper = KeyKeeper {
            trust: trust.clone(),
            view: view.clone(),
            store: store.clone(),
            config: config.clone(),
            own_certificate,
        };
        keeper.refresh(false).await?;
        rollout::adopt(&writer).await?;
        crate::upkeep::cards::give_missing(&view, &writer).await?;
        let mut background = JoinSet::new();
        liveness.start(&mut background).await?;
        let alarms = Arc::new(Alarms {
            liveness: liveness.clone(),
            withheld_flags,
            held_files: Default::default(),
        });
        let site_url = alerting::site_url(&config, site_address, is_secured);
        alerting::start(alertmanagers, site_url, view.clone(), alarms.clone(), &mut background);
        let backend = Arc::new(api::Backend {
            is_demo: config.demo,
            flags: config.fleet.clone(),
            store: store.clone(),
            view: view.clone(),
            writer: writer.clone(),
            sections,
            liveness: liveness.clone(),
            quotas: api::Quotas::default(),
            part_index: Default::default(),
            trust: trust.clone(),
            cluster: cluster.clone(),
            alarms: alarms.clone(),
            stopping: CancellationToken::new(),
        });
        if let Some(directory) = &config.apply {
            own_files::apply(directory, &backend).await?;
        }

        let (routes, health) = api::routes(backend.clone());
        background.spawn(api::report_health(view.clone(), health));
        background.spawn(rollout::run(view.clone(), writer.clone()));
        background.spawn(leases::run(view.clone(), writer.clone()));
        background.spawn(promises::run(view.clone(), writer.clone()));
        background.spawn(holds::run(view.clone(), writer.clone()));
        background.spawn(drift::confirm_losses(view.clone(), writer.clone()));
        background.spawn(async move { keeper.keep_current().await });
        if let Some(cluster) = cluster {
            background.spawn(cluster.keep_publishing(view.clone(), writer.clone()));
        }
        background.spawn(janitor::run(view.clone(), writer, store));
        if let Some(listener) = monitoring {
            let monitor = monitoring::Monitor { view, liveness, alarms, trust: trust.clone() };
            background.spawn(monitoring::serve(listener, monitor));
        }
        if let Some(listener) = site {
            background.spawn(site::serve(listener, backend.clone(), config.tls_names));
        }
        let mut server = JoinSet::new();
        server.spawn(serve(listener, routes, trust, backend.stopping.clone()));

        let stop_streams = backend.stopping.clone().drop_guard();
        Ok(Self {
            backend,
            address,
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
        self.address
    }

    /// Whether it requires TLS and credentials.
    pub fn is_secured(&self) -> bool {
        !self.backend.trust.is_open(&self.backend.view.read())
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
        api::Api(self.backend.clone())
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
        let api::Backend { liveness, store, .. } = &*self.backend;
        if !self.backend.view.status().stale {
            let _ = timeout(DRAIN_DEADLINE, liveness.stop()).await;
        }
        store.close().await;
    }
}

async fn serve(
    listener: TcpListener,
    routes: tonic::service::Routes,
    trust: Arc<Trust>,
    stopping: CancellationToken,
) {
    let incoming = trust::connections(listener, trust);
    let server = Server::builder().max_concurrent_streams(None).add_routes(routes);
    if let Err(error) = server.serve_with_incoming_shutdown(incoming, stopping.cancelled()).await {
        tracing::error!("the gRPC server failed: {error}");
    }
}
