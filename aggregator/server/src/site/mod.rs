//! The read-only site. Its pages have no script, and ask the gRPC handlers for what they show.

mod address;
mod download;
mod guard;
mod kept;
mod layout;
mod pages;
mod parcel;
mod roll;
mod session;
mod surveys;
mod table;
mod timeline;
mod widgets;
mod words;

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn_with_state;
use axum::response::{Redirect, Response};
use axum::routing::{get, post};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tonic::transport::Server;

use self::layout::Page;
use self::roll::Roll;
use crate::api::Api;
use crate::api::Backend;
use crate::background::Turns;
use crate::{Config, StartError, trust};
use muster_fleet::state::State as Fleet;

const STYLE: &str = include_str!("style.css");
const ICON: &str = include_str!("icon.svg");
/// As much as a gRPC request may hold.
const LARGEST_FORM: usize = 4 << 20;
/// Anyone may send one. It holds a token and an address.
const LARGEST_SIGN_IN: usize = 32 << 10;
const REQUESTS_AT_ONCE: usize = 64;
/// An older connection is closed once it has no request in progress.
const CONNECTION_AGE: Duration = Duration::from_secs(60);

struct Site {
    backend: Arc<Backend>,
    api: Api,
    /// Further names by which it may be reached.
    tls_names: Vec<String>,
    roll: Mutex<Roll>,
    surveys: surveys::Surveys,
    shelf: parcel::Shelf,
    requests: Semaphore,
    /// Apart from the rest, because anyone may send these, and slowly.
    strangers: Semaphore,
}

impl Site {
    fn is_open(&self) -> bool {
        self.backend.trust.is_open(&self.backend.view.read())
    }

    /// Brings the roll up to date for `work`.
    async fn with_roll<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Roll, &Fleet) -> T + Send + 'static,
    ) -> Result<T, tonic::Status> {
        static TURNS: Turns = Turns::new(1);
        let site = self.clone();
        let work = move || {
            let mut roll = site.roll.lock();
            let state = roll.catch_up(&site.backend);
            Ok(work(&roll, &state))
        };
        Ok(TURNS.run(work).await?)
    }
}

type Context = State<Arc<Site>>;
/// A page or a download, or else a page that says what went wrong.
type Answer = Result<Response, Page>;

pub async fn listen(config: &Config) -> Result<Option<TcpListener>, StartError> {
    let Some(address) = config.http else { return Ok(None) };
    let listener = match TcpListener::bind(address).await {
        Err(cause) if config.http_may_move && cause.kind() == ErrorKind::AddrInUse => {
            TcpListener::bind(SocketAddr::new(address.ip(), 0)).await
        }
        outcome => outcome,
    };
    let advise = |cause| format!("cannot listen on {address}: {cause}; change --http");
    listener.map(Some).map_err(|cause| StartError::Setting(advise(cause)))
}

pub async fn serve(listener: TcpListener, backend: Arc<Backend>, tls_names: Vec<String>) {
    let incoming = trust::connections(listener, backend.trust.clone());
    let site = Arc::new(Site {
        backend: backend.clone(),
        api: Api(backend.clone()),
        tls_names,
        roll: Mutex::default(),
        surveys: Default::default(),
        shelf: Default::default(),
        requests: Semaphore::new(REQUESTS_AT_ONCE),
        strangers: Semaphore::new(REQUESTS_AT_ONCE),
    });
    let sign_in = get(async || Redirect::to("/")).post(session::sign_in);
    let strangers = from_fn_with_state(site.clone(), guard::as_stranger);
    let pages = pages::routes()
        .fallback(async || Page::refusal(StatusCode::NOT_FOUND, "there is no such page"))
        .layer(from_fn_with_state(site.clone(), session::require_viewer))
        .route(
            "/sign-in",
            sign_in.layer(DefaultBodyLimit::max(LARGEST_SIGN_IN)).layer(strangers.clone()),
        )
        .route("/sign-out", post(session::sign_out).layer(strangers))
        .route("/style.css", get(async || ([(CONTENT_TYPE, "text/css; charset=utf-8")], STYLE)))
        .route("/icon.svg", get(async || ([(CONTENT_TYPE, "image/svg+xml")], ICON)))
        .layer(DefaultBodyLimit::max(LARGEST_FORM))
        .layer(from_fn_with_state(site.clone(), guard::guard))
        .with_state(site.clone());
    let mut builder = Server::builder().accept_http1(true).max_connection_age(CONNECTION_AGE);
    let server = builder.add_routes(pages.into());
    tokio::select! {
        outcome = server.serve_with_incoming(incoming) => {
            outcome.unwrap_or_else(|error| tracing::error!("the site failed: {error}"));
        }
        () = site.keep_ready() => {}
    }
}
