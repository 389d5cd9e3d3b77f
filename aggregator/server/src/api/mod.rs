//! The gRPC services. Handlers parse a request, call the writer or the view, and shape the answer.

mod access;
mod agent;
mod attach;
mod authorize;
mod awaited;
mod bindings;
mod changes;
mod find;
mod hardware;
mod health;
mod import;
mod intake;
mod layers;
mod mask;
mod node;
mod node_list;
mod node_message;
mod paging;
mod placement;
mod quota;
mod request;
mod rule;
mod settings;
mod trust;
mod trust_message;
mod unwell;
mod watch;

use std::sync::Arc;

use axum::routing::post;
use muster_proto::v1::agent_service_server::AgentServiceServer;
use muster_proto::v1::hardware_service_server::HardwareServiceServer;
use muster_proto::v1::health_service_server::HealthServiceServer;
use muster_proto::v1::node_service_server::NodeServiceServer;
use muster_proto::v1::placement_service_server::PlacementServiceServer;
use muster_proto::v1::rule_service_server::RuleServiceServer;
use muster_proto::v1::settings_service_server::SettingsServiceServer;
use muster_proto::v1::trust_service_server::TrustServiceServer;
use prost::Message;
use tokio_util::sync::CancellationToken;
use tonic::server::NamedService;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

pub use node_message::standing;
pub use quota::Quotas;
pub use request::{Staged, selector};

use crate::alarms::Alarms;
use crate::kubernetes::Cluster;
use crate::liveness::Liveness;
use crate::settings::FleetFlags;
use crate::store::Store;
use crate::trust::Trust;
use crate::view::View;
use crate::writer::Writer;
use muster_fleet::state::{Origin, SectionCache};
use muster_fleet::{Draft, RequestId};

/// What the handlers call. Nothing below this layer sees it.
pub struct Backend {
    /// Whether the fleet is simulated.
    pub is_demo: bool,
    /// The fleet's settings that this aggregator was started with.
    pub flags: FleetFlags,
    pub store: Store,
    pub view: Arc<View>,
    pub writer: Writer,
    pub sections: Arc<SectionCache>,
    pub liveness: Arc<Liveness>,
    pub quotas: Quotas,
    pub part_index: find::PartIndex,
    pub trust: Arc<Trust>,
    /// Present with `--kubernetes`.
    pub cluster: Option<Arc<Cluster>>,
    pub alarms: Arc<Alarms>,
    /// Ends every stream.
    pub stopping: CancellationToken,
}

impl Backend {
    /// The demo's machines stand for ones with agents.
    pub fn is_unmonitored(
        &self,
        state: &muster_fleet::state::State,
        name: &muster_model::Name,
    ) -> bool {
        !self.is_demo && state.is_unmonitored(name)
    }
}

/// Implements every service.
#[derive(Clone)]
pub struct Api(pub Arc<Backend>);

type Answer<T> = Result<tonic::Response<T>, tonic::Status>;
type Stream<T> = tonic::codegen::BoxStream<T>;

impl Api {
    /// Commits `command`, or repeats the answer that it already gave under `id`.
    async fn write_once<T: Message + Default + 'static>(
        &self,
        origin: Origin,
        id: RequestId,
        command: impl Fn(&mut Draft<'_>) -> muster_fleet::error::Result<T> + Send + 'static,
    ) -> Answer<T> {
        let answer = self.0.writer.submit(origin, move |draft| id.once(draft, &command)).await?;
        Ok(tonic::Response::new(answer))
    }
}

/// The names that health checks may ask about; the empty one is the whole server.
const SERVICES: &[&str] = &[
    "",
    AgentServiceServer::<Api>::NAME,
    HardwareServiceServer::<Api>::NAME,
    HealthServiceServer::<Api>::NAME,
    NodeServiceServer::<Api>::NAME,
    PlacementServiceServer::<Api>::NAME,
    RuleServiceServer::<Api>::NAME,
    SettingsServiceServer::<Api>::NAME,
    TrustServiceServer::<Api>::NAME,
];

pub fn routes(backend: Arc<Backend>) -> (Routes, HealthReporter) {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(muster_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    let (reporter, health) = tonic_health::server::health_reporter();
    let api = Api(backend.clone());
    let mut routes = Routes::new(health)
        .add_service(reflection().build_v1().expect("compiled descriptors"))
        .add_service(reflection().build_v1alpha().expect("compiled descriptors"))
        .add_service(
            RuleServiceServer::new(api.clone()).max_decoding_message_size(rule::LARGEST_REQUEST),
        )
        .add_service(SettingsServiceServer::new(api.clone()))
        .add_service(TrustServiceServer::new(api.clone()))
        .add_service(AgentServiceServer::new(api.clone()))
        .add_service(PlacementServiceServer::new(api.clone()))
        .add_service(HardwareServiceServer::new(api.clone()))
        .add_service(HealthServiceServer::new(api.clone()))
        .add_service(NodeServiceServer::new(api));
    let for_attach = backend.clone();
    let attach = post(move |request| attach::serve(for_attach, request));
    let router = routes.axum_router_mut();
    *router = std::mem::take(router).route(attach::PATH, attach);
    (layers::wrap(routes, backend), reporter)
}

/// Reports the services as serving for as long as the database is in reach.
pub async fn report_health(view: Arc<View>, reporter: HealthReporter) {
    let mut status = view.subscribe();
    loop {
        let stale = view.status().stale;
        let serving = if stale { ServingStatus::NotServing } else { ServingStatus::Serving };
        for service in SERVICES {
            reporter.set_service_status(service, serving).await;
        }
        let _ = status.wait_for(|status| status.stale != stale).await;
    }
}
