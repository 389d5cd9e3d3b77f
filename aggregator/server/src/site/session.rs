//! Signing in to a secured aggregator.
//!
//! Browsers send a cookie to every port of a host, so it holds no token: only the token's name and
//! a session, signed with the token's digest. That opens this site, on any aggregator of the fleet,
//! and not the API. It stops working when the token does, or the session is signed out.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::Extension;
use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, COOKIE, SET_COOKIE, WWW_AUTHENTICATE};
use axum::http::uri::PathAndQuery;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use muster_proto::Timestamp;
use ring::hmac;

use super::address::Address;
use super::guard::in_turn;
use super::layout::Page;
use super::parcel;
use super::widgets::alert;
use super::{Context, Site};
use crate::trust::{Peer, claimed_caller};
use muster_fleet::Caller;
use muster_fleet::Draft;
use muster_fleet::commands::tokens;
use muster_fleet::error::{Error, Result};
use muster_fleet::state::{Cause, Digest, Origin, Role, SiteSession};

const LIFETIME: Duration = Duration::from_secs(12 * 3600);
/// Anyone may send one, and is sent it back.
const LARGEST_KEPT_FORM: usize = 1 << 20;

/// On a response: the name of the token that it was made for.
#[derive(Clone)]
pub struct SignedIn(pub String);

pub async fn require_viewer(
    State(site): Context,
    Extension(peer): Extension<Arc<Peer>>,
    request: Request,
    next: Next,
) -> Response {
    if site.is_open() {
        return in_turn(&site.requests, next.run(request)).await;
    }
    let claim = match request.headers().get(AUTHORIZATION) {
        Some(header) => Some(claimed_caller(&peer, Some(header.as_bytes()))),
        None => from_cookie(&site, request.headers()).map(|session| Ok(session?.0)),
    };
    match claim.map(|claim| confirm_viewer(&site, claim?)).transpose() {
        Ok(Some(caller)) => {
            let page = in_turn(&site.requests, next.run(request)).await;
            (Extension(SignedIn(caller.name().into())), page).into_response()
        }
        other => in_turn(&site.strangers, turn_away(request, other.err())).await,
    }
}

/// Asks for a token, and keeps what was asked for and typed.
async fn turn_away(request: Request, refusal: Option<Error>) -> Response {
    let wanted = request.uri().path_and_query().map_or("/", PathAndQuery::as_str).to_owned();
    if request.method() != Method::POST || request.uri().path() != "/place" {
        return form(&wanted, refusal, "");
    }
    let body =
        axum::body::to_bytes(request.into_body(), LARGEST_KEPT_FORM).await.unwrap_or_default();
    let manifest = Address::read("", &body).exactly("manifest").to_owned();
    let refusal = refusal.or_else(|| Some(ended("your session has ended; sign in again")));
    match parcel::address(&manifest) {
        Some(address) if !manifest.is_empty() => form(&address.to_string(), refusal, ""),
        _ => form(&wanted, refusal, &manifest),
    }
}

fn ended(message: impl Into<String>) -> Error {
    Error::Unauthenticated(message.into())
}

pub async fn sign_in(
    State(site): Context,
    Extension(peer): Extension<Arc<Peer>>,
    body: Bytes,
) -> Response {
    let fields = Address::read("", &body);
    let wanted = Some(fields.get("next")).filter(|path| is_local(path)).unwrap_or("/");
    if site.is_open() {
        return Redirect::to(wanted).into_response();
    }
    let header = format!("Bearer {}", fields.get("token"));
    let claim = claimed_caller(&peer, Some(header.as_bytes()));
    match claim.and_then(|claim| confirm_viewer(&site, claim)) {
        Ok(Caller::Token { name, secret_digest }) => {
            let end = Timestamp::from(SystemTime::now() + LIFETIME).seconds;
            let terms = format!("{name}:{end}:{}", fastrand::u32(..));
            let signature = hex::encode(hmac::sign(&key(secret_digest), terms.as_bytes()));
            leave_for(wanted, &site, &format!("{terms}:{signature}"), LIFETIME)
        }
        other => form(wanted, other.err(), ""),
    }
}

pub async fn sign_out(State(site): Context, headers: HeaderMap) -> Response {
    if let Some(Ok((caller, session))) = from_cookie(&site, &headers) {
        let origin = Origin::new(Cause::OPERATOR, caller.name()).because("signed out of the site");
        let command = move |draft: &mut Draft<'_>| {
            tokens::sign_out(caller.name(), session, draft);
            Ok(())
        };
        // The browser keeps its cookie, so that it can try again.
        if let Err(error) = site.backend.writer.submit(origin, command).await {
            let message = format!("you are still signed in, so try again shortly: {error}");
            return Page::refusal(StatusCode::SERVICE_UNAVAILABLE, &message).into_response();
        }
    }
    leave_for("/", &site, "", Duration::ZERO)
}

/// Browsers read `//host` and `/\host` as another site.
fn is_local(path: &str) -> bool {
    path.starts_with('/')
        && !path.starts_with("//")
        && path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
}

fn leave_for(path: &str, site: &Site, cookie: &str, lifetime: Duration) -> Response {
    let (name, seconds) = (cookie_name(site), lifetime.as_secs());
    let cookie =
        format!("{name}={cookie}; Max-Age={seconds}; Path=/; Secure; HttpOnly; SameSite=Lax");
    ([(SET_COOKIE, cookie)], Redirect::to(path)).into_response()
}

/// Each fleet has its own, so that two on one host do not sign each other out.
fn cookie_name(site: &Site) -> String {
    let fleet = site.backend.view.read().authority().map(|ca| format!("{:.12}", ca.pin()));
    format!("__Host-muster-{}", fleet.unwrap_or_default())
}

fn key(secret_digest: Digest) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, &secret_digest.0)
}

/// A stranger's cookie must not tell which tokens exist, so one that does not hold gets one message.
fn from_cookie(site: &Site, headers: &HeaderMap) -> Option<Result<(Caller, SiteSession)>> {
    let prefix = cookie_name(site) + "=";
    let lists =
        headers.get_all(COOKIE).iter().filter_map(|list| str::from_utf8(list.as_bytes()).ok());
    let cookie =
        lists.flat_map(|list| list.split(';')).find_map(|it| it.trim().strip_prefix(&prefix))?;
    let why = "your session has ended: its token was revoked, it was signed out, or its 12 hours are over";
    Some(session(site, cookie).ok_or_else(|| ended(why)))
}

fn session(site: &Site, cookie: &str) -> Option<(Caller, SiteSession)> {
    let (terms, signature) = cookie.rsplit_once(':')?;
    let (name, session) = terms.split_once(':')?;
    let (end, id) = session.split_once(':')?;
    let session = SiteSession { end: end.parse().ok()?, id: id.parse().ok()? };
    let token = site.backend.view.read().tokens.get(name)?.clone();
    let secret_digest = token.secret_digest;
    hmac::verify(&key(secret_digest), terms.as_bytes(), &hex::decode(signature).ok()?).ok()?;
    let is_current = session.end > Timestamp::from(SystemTime::now()).seconds
        && !token.sign_outs.includes(session);
    is_current.then_some((Caller::Token { name: name.parse().ok()?, secret_digest }, session))
}

fn confirm_viewer(site: &Site, caller: Caller) -> Result<Caller> {
    match caller.confirm(&site.backend.view.read(), std::time::SystemTime::now().into())?.role {
        Some(role) if role.includes(Role::Viewer) => Ok(caller),
        _ => Err(Error::Denied(format!("token {} does not have the viewer role", caller.name()))),
    }
}

/// `manifest` is one that was typed, and that `wanted` may not hold.
fn form(wanted: &str, refusal: Option<Error>, manifest: &str) -> Response {
    let body = html! {
        form.card.narrow method="post" action="/sign-in" {
            h1 { "Sign in" }
            @if let Some(refusal) = refusal { (alert(&refusal.to_string())) }
            input type="hidden" name="next" value=(wanted);
            label for="token" { "Token" }
            input #token type="password" name="token" required autofocus autocomplete="current-password";
            p.muted { "An admin makes one with " code { "muster token create --role viewer" } "." }
            button { "Sign in" }
        }
        @if let Some(carried) = parcel::carried_by(wanted) {
            (typed("Your manifest is kept, and is explained once you have signed in", &carried))
        } @else if !manifest.is_empty() {
            (typed("Your manifest cannot be carried along. Copy it before you sign in", manifest))
        }
    };
    let page = Page::new("Sign in", body).with_status(StatusCode::UNAUTHORIZED);
    ([(WWW_AUTHENTICATE, "Bearer")], page).into_response()
}

fn typed(label: &str, manifest: &str) -> Markup {
    html! { label.card.narrow { (label) textarea readonly rows="12" wrap="off" { "\n" (manifest) } } }
}
