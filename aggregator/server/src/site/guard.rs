//! The layer around every request. It turns away other sites' pages, and frames the answer.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderValue};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::layout::{self, Page};
use super::{Context, Site};
use crate::trust::Peer;
use muster_fleet::error::Error;

const REQUEST_DEADLINE: Duration = Duration::from_secs(60);

const LONGEST_QUERY: usize = 20 << 10;

/// With these, text that escaped its markup could still neither run nor be sent anywhere.
const HEADERS: [(header::HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; \
         base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub async fn guard(
    State(site): Context,
    Extension(peer): Extension<Arc<Peer>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match check(&site, &peer, &request) {
        Err(refusal) => refusal.into_response(),
        Ok(()) => {
            peer.keep();
            layout::frame(&site, answer(request, next).await)
        }
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn answer(request: Request, next: Next) -> Response {
    timeout(REQUEST_DEADLINE, next.run(request)).await.unwrap_or_else(|_| {
        Page::refusal(StatusCode::GATEWAY_TIMEOUT, "this page took too long").into_response()
    })
}

/// Runs `work` if one of `turns` is free.
pub async fn in_turn(turns: &Semaphore, work: impl Future<Output = Response>) -> Response {
    match turns.try_acquire() {
        Ok(_turn) => work.await,
        Err(_) => Page::from(Error::Overloaded).into_response(),
    }
}

/// For what anyone may send.
pub async fn as_stranger(State(site): Context, request: Request, next: Next) -> Response {
    in_turn(&site.strangers, next.run(request)).await
}

fn check(site: &Site, peer: &Peer, request: &Request) -> Result<(), (StatusCode, String)> {
    let text = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
    if request.method() == Method::POST
        && text("sec-fetch-site").is_some_and(|sender| !matches!(sender, "same-origin" | "none"))
    {
        return Err((StatusCode::FORBIDDEN, "Another site sent this form.\n".into()));
    }
    // Pages repeat their address in their links.
    if request.uri().query().is_some_and(|query| query.len() > LONGEST_QUERY) {
        return Err((StatusCode::URI_TOO_LONG, "This address is too long.\n".into()));
    }
    let authority: Option<Authority> =
        request.uri().authority().cloned().or_else(|| text("host")?.parse().ok());
    let Some(authority) = authority else {
        return Err((StatusCode::BAD_REQUEST, "The request names no host.\n".into()));
    };
    if site.is_open() {
        if is_own_name(site, authority.host()) {
            return Ok(());
        }
        let message = format!(
            "This aggregator is not secured, so it answers only to its addresses and its own \
             names. To allow {0}, start it with --tls-name {0}\n",
            authority.host()
        );
        return Err((StatusCode::MISDIRECTED_REQUEST, message));
    }
    if !peer.is_encrypted {
        let message = format!("This aggregator is secured. Open https://{authority}/\n");
        return Err((StatusCode::FORBIDDEN, message));
    }
    Ok(())
}

/// Any site can point its own name at this address, and a browser would then let it read the fleet.
fn is_own_name(site: &Site, host: &str) -> bool {
    let host_name = nix::unistd::gethostname().unwrap_or_default();
    let given = site.tls_names.iter().map(String::as_str);
    let mut names = given.chain(["localhost"]).chain(host_name.to_str());
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || names.any(|name| name.eq_ignore_ascii_case(host))
}
