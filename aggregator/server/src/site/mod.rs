//! The read-only site. Its pages have no script, and ask the gRPC handlers for what they show.

mod counts;
mod discovery;
mod facet;
mod form;
mod guard;
mod hardware;
mod layout;
mod node;
mod nodes;
mod overview;
mod place;
mod session;
mod timeline;
mod words;

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn_with_state;
use axum::response::Redirect;
use axum::routing::{get, post};
use tokio::net::TcpListener;
use tokio::sync::{Mutex, Semaphore};
use tonic::transport::Server;

use self::layout::Page;
use crate::api::Api;
use crate::api::Backend;
use crate::background::SURVEYS;
use crate::{Config, StartError, trust};
use muster_fleet::state::Node;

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
    counts: Mutex<Option<Arc<counts::FleetCounts>>>,
    requests: Semaphore,
    /// Apart from the rest, because anyone may send one, and slowly.
    sign_ins: Semaphore,
}

impl Site {
    fn is_open(&self) -> bool {
        self.backend.trust.is_open(&self.backend.view.read())
    }

    /// Gives `work` every node, in order of name.
    async fn survey<T: Send + 'static>(
        &self,
        work: impl FnOnce(Vec<Arc<Node>>) -> T + Send + 'static,
    ) -> muster_fleet::error::Result<T> {
        let state = self.backend.view.read();
        SURVEYS.run(move || Ok(work(state.nodes.values().cloned().collect()))).await
    }
}

type Context = State<Arc<Site>>;
/// Either way it is a page: the second says what went wrong.
type Answer = Result<Page, Page>;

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
        counts: Mutex::default(),
        requests: Semaphore::new(REQUESTS_AT_ONCE),
        sign_ins: Semaphore::new(REQUESTS_AT_ONCE),
    });
    let sign_in = get(async || Redirect::to("/")).post(session::sign_in);
    let pages = Router::new()
        .route("/", get(overview::page))
        .route("/nodes", get(nodes::page))
        .route("/nodes/", get(nodes::page))
        .route("/nodes/{name}", get(node::page))
        .route("/prometheus", get(discovery::targets))
        .route("/place", get(place::blank).post(place::explained))
        .fallback(async || Page::refusal(StatusCode::NOT_FOUND, "there is no such page"))
        .layer(from_fn_with_state(site.clone(), session::require_viewer))
        .route("/sign-in", sign_in.layer(DefaultBodyLimit::max(LARGEST_SIGN_IN)))
        .route("/sign-out", post(session::sign_out))
        .route("/style.css", get(async || ([(CONTENT_TYPE, "text/css; charset=utf-8")], STYLE)))
        .route("/icon.svg", get(async || ([(CONTENT_TYPE, "image/svg+xml")], ICON)))
        .layer(DefaultBodyLimit::max(LARGEST_FORM))
        .layer(from_fn_with_state(site.clone(), guard::guard))
        .with_state(site);
    let mut builder = Server::builder().accept_http1(true).max_connection_age(CONNECTION_AGE);
    let server = builder.add_routes(pages.into());
    if let Err(error) = server.serve_with_incoming(incoming).await {
        tracing::error!("the site failed: {error}");
    }
}
