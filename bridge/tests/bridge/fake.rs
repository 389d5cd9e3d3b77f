//! An API server for Nodes alone, which fails when it is told to.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::kubernetes::{Kubernetes, NODES, write_kubeconfig};

pub struct Fake {
    pub kubernetes: Kubernetes,
    state: Arc<Mutex<Store>>,
    _home: TempDir,
}

#[derive(Default)]
pub struct Store {
    nodes: BTreeMap<String, Value>,
    /// The event that made each version, from 1.
    history: Vec<String>,
    watches: Vec<UnboundedSender<String>>,
    /// The next patches get these codes.
    pub patch_failures: VecDeque<u16>,
    /// A page holds one Node, and every later page than the first is refused.
    pub breaks_lists: bool,
    /// Watches are not told of changes.
    pub is_silent: bool,
    pub patches: usize,
}

impl Fake {
    pub fn start() -> Self {
        let (home, state) = (TempDir::new().unwrap(), Arc::default());
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let cluster = json!({"server": format!("http://{}", listener.local_addr().unwrap())});
        write_kubeconfig(&home.path().join("kubeconfig"), &cluster, "none");
        let kubernetes = Kubernetes::open(&home.path().join("kubeconfig"));
        let router = Router::new().fallback(answer).with_state(Arc::clone(&state));
        kubernetes.runtime.spawn(async {
            axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await
        });
        Self { kubernetes, state, _home: home }
    }

    pub fn with<T>(&self, action: impl FnOnce(&mut Store) -> T) -> T {
        action(&mut self.state.lock().unwrap())
    }
}

async fn answer(
    State(store): State<Arc<Mutex<Store>>>,
    method: Method,
    uri: Uri,
    body: String,
) -> Response {
    let mut store = store.lock().unwrap();
    let parameter = |name: &str| {
        uri.query()?.split('&').find_map(|it| it.strip_prefix(name)?.strip_prefix('='))
    };
    let name = uri.path().trim_start_matches(NODES).split('/').nth(1);
    let body = serde_json::from_str(&body).unwrap_or_default();
    let answer = match (method.as_str(), name) {
        ("GET", None) if parameter("watch").is_some() => {
            return store.watch(parameter("resourceVersion").unwrap().parse().unwrap());
        }
        ("GET", None) => store.list(parameter("continue").is_some()),
        ("GET", Some(name)) => store.nodes.get(name).cloned().ok_or(404),
        ("POST", None) => Ok(store.put(body)),
        ("PATCH", Some(name)) => store.patch(name, &body),
        _ => Err(405),
    };
    match answer {
        Ok(object) => object.to_string().into_response(),
        Err(code) => {
            (StatusCode::from_u16(code).unwrap(), [("retry-after", "1")], failure(code).to_string())
                .into_response()
        }
    }
}

fn failure(code: u16) -> Value {
    json!({"kind": "Status", "status": "Failure", "code": code, "message": format!("failure {code}")})
}

impl Store {
    pub fn expire_watches(&mut self) {
        let event = json!({"type": "ERROR", "object": failure(410)});
        self.watches.drain(..).for_each(|watch| drop(watch.send(format!("{event}\n"))));
    }

    fn list(&self, is_later_page: bool) -> Result<Value, u16> {
        let mut list = json!({"metadata": {"resourceVersion": self.history.len().to_string()}});
        let size = if self.breaks_lists { 1 } else { usize::MAX };
        list["items"] = self.nodes.values().take(size).cloned().collect();
        if self.breaks_lists {
            list["metadata"]["continue"] = "more".into();
        }
        if is_later_page { Err(410) } else { Ok(list) }
    }

    fn watch(&mut self, after: usize) -> Response {
        let (watch, mut events) = unbounded_channel();
        self.history[after..].iter().for_each(|event| watch.send(event.clone()).unwrap());
        self.watches.push(watch);
        let next = move |context: &mut std::task::Context| {
            events.poll_recv(context).map(|it| it.map(Ok::<_, Infallible>))
        };
        Body::from_stream(futures_util::stream::poll_fn(next)).into_response()
    }

    fn patch(&mut self, name: &str, patch: &Value) -> Result<Value, u16> {
        self.patches += 1;
        self.patch_failures.pop_front().map_or(Ok(()), Err)?;
        let mut node = self.nodes.get(name).cloned().ok_or(404_u16)?;
        if patch["metadata"]
            .get("resourceVersion")
            .is_some_and(|it| *it != node["metadata"]["resourceVersion"])
        {
            return Err(409);
        }
        json_patch::merge(&mut node, patch);
        Ok(self.put(node))
    }

    fn put(&mut self, mut node: Value) -> Value {
        node["metadata"]["resourceVersion"] = (self.history.len() + 1).to_string().into();
        let event = format!("{}\n", json!({"type": "MODIFIED", "object": node}));
        self.watches.retain(|watch| self.is_silent || watch.send(event.clone()).is_ok());
        self.history.push(event);
        self.nodes.insert(node["metadata"]["name"].as_str().unwrap().into(), node.clone());
        node
    }
}
