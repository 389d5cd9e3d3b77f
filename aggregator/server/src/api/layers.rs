//! The tower layers around every call: tracing, a concurrency limit and a time-out.
//!
//! They cover a call up to its first answer, so an open stream holds no permit and never times out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::Response;
use tokio::sync::Semaphore;
use tonic::service::Routes;
use tonic::{Code, Status};
use tracing::Instrument;

use crate::error::Error;

const CALL_DEADLINE: Duration = Duration::from_secs(60);
const CALLS_AT_ONCE: usize = 1024;

/// Agents have a limit of their own, so that a reconnect storm cannot shut people out.
struct Limits {
    agents: Semaphore,
    others: Semaphore,
}

pub fn wrap(routes: Routes) -> Routes {
    let limits =
        Limits { agents: Semaphore::new(CALLS_AT_ONCE), others: Semaphore::new(CALLS_AT_ONCE) };
    routes
        .into_axum_router()
        .layer(from_fn(time_out))
        .layer(from_fn_with_state(Arc::new(limits), limit_concurrency))
        .layer(from_fn(trace))
        .into()
}

async fn trace(request: Request, next: Next) -> Response {
    let span = tracing::info_span!("call", method = request.uri().path());
    let start = Instant::now();
    let response = next.run(request).instrument(span.clone()).await;
    let _entered = span.enter();
    match Status::from_header_map(response.headers()) {
        Some(status) if matches!(status.code(), Code::Internal | Code::DeadlineExceeded) => {
            tracing::error!(code = ?status.code(), message = ?status.message());
        }
        status => {
            let code = status.map_or(Code::Ok, |status| status.code());
            tracing::debug!(?code, elapsed = ?start.elapsed());
        }
    }
    response
}

async fn limit_concurrency(limits: State<Arc<Limits>>, request: Request, next: Next) -> Response {
    let is_agent = request.uri().path().starts_with("/muster.v1.AgentService/");
    match if is_agent { &limits.agents } else { &limits.others }.try_acquire() {
        Ok(_permit) => next.run(request).await,
        Err(_) => Status::from(Error::Overloaded).into_http(),
    }
}

async fn time_out(request: Request, next: Next) -> Response {
    tokio::time::timeout(CALL_DEADLINE, next.run(request)).await.unwrap_or_else(|_| {
        Status::deadline_exceeded(format!("the call took over {CALL_DEADLINE:?}")).into_http()
    })
}
