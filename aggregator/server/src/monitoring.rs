//! Serves `/metrics` and `/readyz` over plain HTTP. They hold counts only, and need no credential.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{SystemTime, UNIX_EPOCH};

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use muster_hardware::LossKind;
use muster_parts::health::{CRITICAL, WARNING};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tonic::transport::Server;

use crate::alarms::Alarms;
use crate::background::Turns;
use crate::liveness::Liveness;
use crate::metrics::METRICS;
use crate::questions::violations;
use crate::trust::{self, Trust};
use crate::view::View;
use muster_fleet::state::Node;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type NodeTest = (&'static str, fn(&Node) -> bool);

const STATES: [NodeTest; 3] = [
    ("ready", |node| !node.unreachable && !node.operator.unschedulable),
    ("cordoned", |node| !node.unreachable && node.operator.unschedulable),
    ("unreachable", |node| node.unreachable),
];

const TROUBLES: [NodeTest; 12] = [
    ("unreachable_without_hold", |node| node.unreachable && !node.operator.unschedulable),
    ("drift", |node| node.baseline.has_losses()),
    ("critical_finding", |node| node.findings.counts()[0] > 0),
    ("warning_finding", |node| node.findings.counts()[1] > 0),
    ("unknown_check", |node| has_conditions(node, "health")),
    ("unhealthy_gpu", |node| {
        has_conditions(node, "gpu") || node.derived.unusable_gpus.values().any(Option::is_some)
    }),
    ("spec_mismatch", |node| node.derived.shortfalls().next().is_some()),
    ("held_taint", |node| !node.derived.held_taints.is_empty()),
    ("rule_error", |node| node.derived.problems.iter().any(|problem| !problem.dropped)),
    ("dropped_entry", |node| node.derived.problems.iter().any(|problem| problem.dropped)),
    ("probe_failure", |node| has_conditions(node, "probes")),
    ("name_conflict", |node| !node.claimants.is_empty()),
];

fn has_conditions(node: &Node, section: &str) -> bool {
    node.sections.iter().any(|it| it.id.kind == section && !it.reading().conditions.is_empty())
}

pub struct Monitor {
    pub view: Arc<View>,
    pub liveness: Arc<Liveness>,
    pub alarms: Arc<Alarms>,
    pub trust: Arc<Trust>,
}

pub async fn serve(listener: TcpListener, monitor: Monitor) {
    let incoming = trust::connections(listener, monitor.trust.clone());
    let pages = Router::new().route("/metrics", get(metrics)).route("/readyz", get(readiness));
    // No connection is kept past its deadline, so none is offered for a second request.
    let close = async |page: Response| ([(header::CONNECTION, "close")], page);
    let pages = pages.layer(map_response(close)).with_state(Arc::new(monitor));
    let server = Server::builder().accept_http1(true).add_routes(pages.into());
    if let Err(error) = server.serve_with_incoming(incoming).await {
        tracing::error!("the metrics server failed: {error}");
    }
}

async fn readiness(monitor: State<Arc<Monitor>>) -> impl IntoResponse {
    match monitor.view.status().stale {
        false => (StatusCode::OK, "ready\n"),
        true => (StatusCode::SERVICE_UNAVAILABLE, "the database is out of reach\n"),
    }
}

async fn metrics(monitor: State<Arc<Monitor>>) -> impl IntoResponse {
    static TURNS: Turns = Turns::new(2);
    let Ok(registry) = TURNS.run(move || Ok(registry(&monitor))).await else {
        return Err(StatusCode::INTERNAL_SERVER_ERROR);
    };
    let mut text = String::new();
    let encoded = prometheus_client::encoding::text::encode(&mut text, &registry);
    encoded
        .map(|()| ([(header::CONTENT_TYPE, OPEN_METRICS)], text))
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

fn registry(monitor: &Monitor) -> Registry {
    let mut registry = Registry::with_prefix("muster");
    METRICS.register(&mut registry);

    let state = monitor.view.read();
    let count = |(name, test): NodeTest| {
        (name, state.nodes.values().filter(|node| test(node)).count() as u64)
    };
    registry.register("nodes", "Nodes, by state", gauges("state", STATES.map(count)));
    registry.register("troubled_nodes", "Nodes in trouble", gauges("trouble", TROUBLES.map(count)));
    let unwell = || state.unwell.iter().filter_map(|name| state.nodes.get(name));
    let findings = |place: usize| unwell().map(|node| node.findings.counts()[place] as u64).sum();
    let findings = [(CRITICAL, findings(0)), (WARNING, findings(1))];
    registry.register("findings", "Findings that stand, by severity", gauges("severity", findings));
    let losses = LossKind::ALL.map(|kind| {
        let losses = unwell().flat_map(|node| node.baseline.loss_kinds());
        (kind.as_str(), losses.filter(|lost| *lost == kind).count() as u64)
    });
    registry.register("hardware_losses", "Losses of hardware, by kind", gauges("kind", losses));
    let violations = ConstGauge::new(violations::all(&state, SystemTime::now()).count() as i64);
    registry.register(
        "violations",
        "Bound replicas whose node lacks what they require",
        violations,
    );
    let alarms = ConstGauge::new(monitor.alarms.list(&state).len() as i64);
    registry.register("alarms", "Alarms about the whole fleet", alarms);

    let lag = ConstGauge::new(METRICS.log_lag().as_secs_f64());
    registry.register("log_lag_seconds", "Time since it last had the whole log", lag);
    let revision = ConstGauge::new(monitor.view.status().revision as i64);
    registry.register("revision", "The revision that it serves", revision);
    let alarm = ConstGauge::new(i64::from(monitor.liveness.in_mass_silence()));
    registry.register("mass_silence", "1 while too many nodes are silent to taint any", alarm);
    registry.register(
        "certificate_expiry_timestamp_seconds",
        "When the first certificate of each kind expires",
        gauges("certificate", certificate_expiries(monitor)),
    );
    registry
}

fn certificate_expiries(monitor: &Monitor) -> impl Iterator<Item = (&'static str, u64)> {
    let (server, own) = monitor.trust.keys().map(|keys| keys.expiries).unzip();
    let state = monitor.view.read();
    let in_use = state.enrolments.values().filter(|enrolment| !enrolment.revoked);
    let node = in_use.map(|enrolment| enrolment.expires).min().map(SystemTime::from);
    [("server", server), ("own", own.flatten()), ("node", node)].into_iter().filter_map(
        |(kind, expiry)| Some((kind, expiry?.duration_since(UNIX_EPOCH).ok()?.as_secs())),
    )
}

fn gauges(
    label: &'static str,
    values: impl IntoIterator<Item = (&'static str, u64)>,
) -> Family<[(&'static str, &'static str); 1], Gauge<u64, AtomicU64>> {
    let family = Family::<_, Gauge<_, _>>::default();
    for (name, value) in values {
        family.get_or_create(&[(label, name)]).set(value);
    }
    family
}
