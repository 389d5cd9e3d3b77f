//! Serves `/metrics`, `/readyz` and `/livez` over plain HTTP. They hold counts only.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::time::timeout;

use crate::decide::{Mirror, SyncCounts};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// For a connection's one request and its answer.
const CONNECTION_DEADLINE: Duration = Duration::from_secs(10);

type Gauges = Family<[(&'static str, &'static str); 1], Gauge>;

#[derive(Default)]
pub struct Metrics {
    pub patches: Counter,
    pub write_failures: Counter,
    pub import_problems: Gauge,
    pub feature_problems: Gauge,
    nodes: Gauges,
    connected: Gauges,
}

impl Metrics {
    pub fn show(&self, counts: SyncCounts, mirror: &Mirror) {
        let SyncCounts { synced, waiting, failing, held, reregistered, unknown } = counts;
        for (state, count) in [
            ("synced", synced),
            ("waiting", waiting),
            ("failing", failing),
            ("held", held + reregistered),
            ("unknown", unknown),
        ] {
            self.nodes.get_or_create(&[("state", state)]).set(count as i64);
        }
        self.connected("muster").set(mirror.muster.is_live.into());
        self.connected("cluster").set(mirror.cluster.is_live.into());
    }

    fn connected(&self, side: &'static str) -> Gauge {
        self.connected.get_or_create(&[("side", side)]).clone()
    }

    /// Returns the server, once the address is taken.
    pub async fn listen(
        self: Arc<Self>,
        address: SocketAddr,
    ) -> Result<impl Future<Output = Result<Infallible>>> {
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        let pages = Router::new()
            .route("/metrics", get(metrics))
            .route("/readyz", get(readiness))
            .route("/livez", get(async || "alive\n"));
        Ok(serve(listener, pages.with_state(self)))
    }
}

/// `axum::serve` would wait for a request for ever.
async fn serve(mut listener: TcpListener, pages: Router) -> Result<Infallible> {
    loop {
        let socket = TokioIo::new(Listener::accept(&mut listener).await.0);
        let service = TowerToHyperService::new(pages.clone());
        let connection = http1::Builder::new().keep_alive(false).serve_connection(socket, service);
        tokio::spawn(timeout(CONNECTION_DEADLINE, connection));
    }
}

async fn readiness(metrics: State<Arc<Metrics>>) -> impl IntoResponse {
    match ["muster", "cluster"].into_iter().find(|side| metrics.connected(side).get() == 0) {
        None => (StatusCode::OK, "ready\n".into()),
        Some(side) => (StatusCode::SERVICE_UNAVAILABLE, format!("not connected: {side}\n")),
    }
}

async fn metrics(State(all): State<Arc<Metrics>>) -> impl IntoResponse {
    let mut registry = Registry::with_prefix("muster_kube");
    registry.register("nodes", "Nodes, by state", all.nodes.clone());
    registry.register("connected", "1 while this side is watched", all.connected.clone());
    registry.register("patches", "Patches of Nodes", all.patches.clone());
    registry.register("write_failures", "Failed tries to write a Node", all.write_failures.clone());
    registry.register(
        "import_problems",
        "Rules that are not imported",
        all.import_problems.clone(),
    );
    registry.register(
        "feature_problems",
        "Nodes with a NodeFeature that is not imported",
        all.feature_problems.clone(),
    );
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .map(|()| ([(header::CONTENT_TYPE, OPEN_METRICS)], text))
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

#[cfg(test)]
mod tests {
    use std::io::{Write, read_to_string};
    use std::net::TcpStream;

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_connection_ends_after_one_answer_or_at_its_deadline() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(serve(listener, Router::new().route("/", get(async || "page"))));
        let answer_to = |request: &str| {
            let mut stream = TcpStream::connect(address).unwrap();
            stream.set_read_timeout(Some(4 * CONNECTION_DEADLINE)).unwrap();
            stream.write_all(request.as_bytes()).unwrap();
            read_to_string(stream).unwrap()
        };
        assert!(answer_to("GET / HTTP/1.1\r\nHost: test\r\n\r\n").ends_with("page"));
        assert_eq!(answer_to(""), "");
    }
}
