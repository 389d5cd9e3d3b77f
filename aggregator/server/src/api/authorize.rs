//! The layer that checks every call's credential, and ends a stream when its credential lapses.
//!
//! It reads only the view, so it works while the database is out of reach.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, SystemTime};

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::response::Response;
use http_body::Frame;
use tonic::Status;

use super::access::{self, Access};
use super::layers::Inner;
use crate::api::Backend;
use crate::trust::{Peer, claimed_caller, lapse};
use muster_fleet::Caller;
use muster_fleet::error::{Error, Result};
use muster_fleet::state::Role;

/// A credential made on another aggregator takes up to one poll of the log to get here.
const ARRIVAL_TIME: Duration = Duration::from_millis(500);

pub async fn authorize(backend: Arc<Backend>, request: Request, next: impl Inner) -> Response {
    let (mut head, body) = request.into_parts();
    let path = head.uri.path();
    let Some(access) = access::to(path, None) else {
        return Status::unimplemented("there is no such method, or nobody may call it").into_http();
    };
    let is_from_machine = path.contains("/Join")
        || path.starts_with("/muster.v1.AgentService/") && !path.ends_with("/ImportNodeFeatures");
    if backend.is_demo && is_from_machine {
        let message =
            "this is a demo, which takes no real machines; run `muster up` without --demo";
        return Status::permission_denied(message).into_http();
    }
    let peer = head.extensions.get::<Arc<Peer>>().map(Arc::as_ref);
    if let Access::Public = access {
        peer.inspect(|peer| peer.keep());
        return next(Request::from_parts(head, body)).await;
    }
    // Boxed, so that its size is not paid for by every call in progress.
    match Box::pin(admit(&backend, path, access, peer, &head.headers)).await {
        Ok(caller) => {
            peer.inspect(|peer| peer.keep());
            head.extensions.insert(caller.clone());
            let response = next(Request::from_parts(head, body)).await;
            let lapse = Box::pin(lapse(caller, backend.view.clone()));
            response.map(|body| Body::new(Revocable { body: Some(body), lapse, has_begun: false }))
        }
        Err(refusal) => Status::from(refusal).into_http(),
    }
}

async fn admit(
    backend: &Backend,
    path: &str,
    access: Access,
    peer: Option<&Peer>,
    headers: &HeaderMap,
) -> Result<Caller> {
    if backend.trust.is_open(&backend.view.read()) {
        return Ok(Caller::Anyone);
    }
    let peer = peer.ok_or_else(|| Error::Internal("the call has no connection".into()))?;
    let caller = claimed_caller(peer, headers.get(AUTHORIZATION).map(|value| value.as_bytes()))?;
    let _ = tokio::time::timeout(ARRIVAL_TIME, arrival(backend, &caller)).await;
    let role = caller.confirm(&backend.view.read(), SystemTime::now().into())?.role;

    let (method, name) = (path.rsplit('/').next().unwrap_or(path), caller.name());
    Err(Error::Denied(match (access::to(path, role).unwrap_or(access), role) {
        (Access::Public | Access::Known, _) | (Access::Node, None) => return Ok(caller),
        (Access::Token(needed), Some(role)) if role.includes(needed) => return Ok(caller),
        (Access::Token(Role::Join), Some(role)) => format!(
            "{method} needs the join role, and token {name} has the {role} role; make a join token \
             with `muster token create`"
        ),
        (Access::Token(needed), Some(role)) => format!(
            "{method} needs the {needed} role, and token {name} has the {role} role; ask an admin \
             for a token from `muster token create --role {needed}`"
        ),
        (Access::Token(needed), None) => {
            format!("{method} needs the {needed} role, and node {name} may only report itself")
        }
        (Access::Node, Some(_)) => {
            format!("{method} needs a node's certificate, not a token; run `muster-agent join`")
        }
    }))
}

async fn arrival(backend: &Backend, caller: &Caller) {
    loop {
        let change = backend.view.credentials.slot(caller.name()).notified();
        if caller.is_known(&backend.view.read()) {
            return;
        }
        change.await;
    }
}

/// A response that ends with an error once `lapse` does. Its first message and its own ending
/// always pass, so a call that revokes its own token is still answered.
struct Revocable {
    body: Option<Body>,
    lapse: Pin<Box<dyn Future<Output = Error> + Send>>,
    has_begun: bool,
}

impl http_body::Body for Revocable {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let Some(body) = &mut self.body else { return Poll::Ready(None) };
        let next = Pin::new(body).poll_frame(cx);
        let is_message = matches!(&next, Poll::Ready(Some(Ok(frame))) if frame.is_data());
        let is_guarded = next.is_pending() || (is_message && self.has_begun);
        self.has_begun |= is_message;
        if is_guarded && let Poll::Ready(refusal) = self.lapse.as_mut().poll(cx) {
            self.body = None;
            let mut trailers = HeaderMap::new();
            let added = Status::from(refusal).add_header(&mut trailers);
            return Poll::Ready(Some(
                added.map(|()| Frame::trailers(trailers)).map_err(axum::Error::new),
            ));
        }
        next
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }
}
