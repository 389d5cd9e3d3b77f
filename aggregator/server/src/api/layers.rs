//! The layers around every call: tracing, the access check, a concurrency limit and a time-out.
//!
//! They cover a call up to its first answer, so an open stream holds no permit and never times out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tonic::service::Routes;
use tonic::{Code, Status};
use tracing::Instrument;

use super::access;
use super::authorize::authorize;
use crate::api::Backend;
use crate::metrics::METRICS;
use muster_fleet::Caller;
use muster_fleet::error::Error;
use muster_model::SweptMap;

const CALL_DEADLINE: Duration = Duration::from_secs(60);
const CALLS_AT_ONCE: usize = 1024;

/// Those that have yet to send a hello, or are being committed. The ones in line are not counted.
const ATTACHMENTS_AT_ONCE: usize = 20_000;
const CALLS_OF_ONE_NODE: usize = 8;

/// Agents have limits of their own, so that a reconnect storm cannot shut people out. So do calls
/// that need no credential.
struct Limits {
    /// Each call in progress holds a copy of its node's `Arc`.
    nodes: Mutex<SweptMap<String, Arc<()>>>,
    attachments: Semaphore,
    agents: Semaphore,
    public: Semaphore,
    others: Semaphore,
}

pub fn wrap(routes: Routes, backend: Arc<Backend>) -> Routes {
    let [agents, public, others] = [CALLS_AT_ONCE; 3].map(Semaphore::new);
    let attachments = Semaphore::new(ATTACHMENTS_AT_ONCE);
    let limits = Arc::new(Limits { nodes: Mutex::default(), attachments, agents, public, others });
    // They make one tower layer, since each layer clones all those inside it for every call.
    let layers = move |request: Request, next: Next| {
        let (backend, limits) = (backend.clone(), limits.clone());
        let timed = move |request| time_out(next.run(request));
        let limited = move |request| limit_concurrency(limits, request, timed);
        trace(request, move |request| authorize(backend, request, limited))
    };
    routes.into_axum_router().layer(from_fn(layers)).into()
}

/// The layers inside a layer.
pub trait Inner: FnOnce(Request) -> Self::Call {
    type Call: Future<Output = Response>;
}

impl<F: FnOnce(Request) -> Call, Call: Future<Output = Response>> Inner for F {
    type Call = Call;
}

async fn trace(request: Request, next: impl Inner) -> Response {
    let span = tracing::info_span!("call", method = request.uri().path());
    // Callers choose the path, so one that is no method must not become a metric.
    let path = Some(request.uri().path()).filter(|path| access::to(path, None).is_some());
    let method = path.and_then(|path| path.rsplit('/').next()).unwrap_or("unknown").to_owned();
    let start = Instant::now();
    let response = next(request).instrument(span.clone()).await;
    let status = Status::from_header_map(response.headers()).unwrap_or_else(|| Status::ok(""));
    METRICS.call_answered(&method, status.code(), start.elapsed());
    span.in_scope(|| match status.code() {
        code @ (Code::Internal | Code::DeadlineExceeded) => {
            tracing::error!(?code, message = ?status.message());
        }
        code => tracing::debug!(?code, elapsed = ?start.elapsed()),
    });
    response
}

async fn limit_concurrency(limits: Arc<Limits>, request: Request, next: impl Inner) -> Response {
    let own_call = match request.extensions().get() {
        Some(Caller::Node(certificate)) => {
            let mut nodes = limits.nodes.lock();
            let nodes = nodes.swept(|calls| Arc::strong_count(calls) > 1);
            Some(nodes.entry(certificate.name.clone()).or_default().clone())
        }
        _ => None,
    };
    if own_call.as_ref().is_some_and(|calls| Arc::strong_count(calls) > 1 + CALLS_OF_ONE_NODE) {
        return Status::from(Error::Overloaded).into_http();
    }
    let limit = match request.extensions().get() {
        None => &limits.public,
        _ if request.uri().path() == super::attach::PATH => &limits.attachments,
        Some(Caller::Node(_)) => &limits.agents,
        _ if request.uri().path().starts_with("/muster.v1.AgentService/") => &limits.agents,
        _ => &limits.others,
    };
    match limit.try_acquire() {
        Ok(_permit) => next(request).await,
        Err(_) => Status::from(Error::Overloaded).into_http(),
    }
}

async fn time_out(call: impl Future<Output = Response>) -> Response {
    tokio::time::timeout(CALL_DEADLINE, call).await.unwrap_or_else(|_| {
        Status::deadline_exceeded(format!("the call took over {CALL_DEADLINE:?}")).into_http()
    })
}
