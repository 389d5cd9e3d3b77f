//! The site, over HTTP. `cli/tests/e2e/site/` uses it in a browser, and holds it to the command.

mod looking_up;
mod nodes;
mod past;
mod placing;
mod problems;
mod safety;
mod supply;

use axum::body::Body;
use axum::http::request::Builder;
use axum::http::{HeaderMap, Request, StatusCode};
use muster_aggregator::Config;
use muster_postgres::Cluster;
use muster_proto::v1::DeleteNodeRequest;
use serde_json::{Value, json};
use tonic::codegen::Service;
use tonic::transport::{Channel, Endpoint};

use crate::harness::*;

const LARGEST_PAGE: usize = 300_000;
const SPEC: &str = "
apiVersion: muster/v1
kind: HardwareSpec
metadata: {name: fast}
spec:
  selector: {pool: fast}
  requirements:
    - name: link
      matchFeatures:
        - {feature: network.interface, matchExpressions: {speed_mbps: {op: Ge, value: [25000]}}}
";

#[derive(Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub html: String,
}

impl Reply {
    /// Its text, with a space in place of each run of tags and spaces.
    pub fn text(&self) -> String {
        let pieces =
            self.html.split('<').map(|piece| piece.split_once('>').map_or(piece, |it| it.1));
        pieces.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn says(&self, status: u16, phrases: &[&str]) -> &Self {
        let text = self.text();
        assert_eq!(self.status, status, "{text}");
        for phrase in phrases {
            assert!(text.contains(phrase), "{phrase:?} is not in: {text}");
        }
        self
    }

    /// Its text has these, in this order.
    #[track_caller]
    fn lists(&self, phrases: &[&str]) -> &Self {
        let text = self.says(200, &[]).text();
        let mut rest = &*text;
        for phrase in phrases {
            let found = rest.split_once(phrase);
            assert!(found.is_some(), "{phrase:?} is not next in: {text}");
            rest = found.unwrap().1;
        }
        self
    }

    #[track_caller]
    fn lacks(&self, phrase: &str) {
        assert!(!self.text().contains(phrase), "{phrase:?} is in: {}", self.text());
    }

    /// Where the first link leads whose address holds `part`.
    fn link(&self, part: &str) -> String {
        let mut links =
            self.html.split("href=\"").filter_map(|rest| rest.split('"').next()).skip(1);
        links.find(|link| link.contains(part)).expect(part).replace("&amp;", "&")
    }
}

#[derive(Clone)]
pub struct Visitor(pub Channel);

impl Visitor {
    pub fn endpoint(server: &Server) -> Endpoint {
        Endpoint::from_shared(format!("http://{}", server.aggregator.site_address().unwrap()))
            .unwrap()
    }

    pub async fn send(&self, request: Builder, fields: &[(&str, &str)]) -> Reply {
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let mut channel = self.0.clone();
        std::future::poll_fn(|context| channel.poll_ready(context)).await.unwrap();
        let request = request.body(tonic::body::Body::new(form)).unwrap();
        let (head, body) = channel.call(request).await.unwrap().into_parts();
        let html = axum::body::to_bytes(Body::new(body), usize::MAX).await.unwrap();
        Reply {
            status: head.status,
            headers: head.headers,
            html: String::from_utf8(html.into()).unwrap(),
        }
    }

    pub async fn get(&self, path: &str) -> Reply {
        let reply = self.send(Request::get(path), &[]).await;
        assert!(reply.html.len() < LARGEST_PAGE || path.contains("format=csv"), "{path}");
        reply
    }

    /// Follows the first link that has just these words.
    async fn follow(&self, page: &Reply, words: &str) -> Reply {
        let before = page.html.split_once(&format!(">{words}</a>"));
        let (before, _) = before.unwrap_or_else(|| panic!("no link {words:?} in {}", page.text()));
        let link = before.rsplit_once("href=\"").unwrap().1.split(['"', '#']).next().unwrap();
        self.get(&link.replace("&amp;", "&")).await
    }

    /// It and those that "Next" leads to.
    async fn all_pages(&self, path: &str) -> Vec<Reply> {
        let mut pages = vec![self.get(path).await];
        while let Some(page) = pages.last().filter(|it| it.html.contains(">Next</a>")) {
            pages.push(self.follow(page, "Next").await);
        }
        pages
    }

    async fn address_of(&self, manifest: &str) -> String {
        let reply = self.send(Request::post("/place"), &[("manifest", manifest)]).await;
        reply.says(303, &[]).headers["location"].to_str().unwrap().into()
    }

    async fn explain(&self, manifest: &str) -> Reply {
        self.get(&self.address_of(manifest).await).await
    }

    async fn page_with(&self, path: &str, phrase: &str) -> Reply {
        eventually(phrase, async || {
            Some(self.get(path).await).filter(|it| it.text().contains(phrase))
        })
        .await
    }
}

impl Server {
    async fn delete(&self, name: &str, reason: &str) {
        let request: DeleteNodeRequest = message(json!({"name": name, "reason": reason}));
        self.nodes().delete_node(request).await.unwrap();
    }
}

fn gpu_pod(name: &str, cards: u32) -> Value {
    let container = json!({"name": "main", "resources": {"limits": {"nvidia.com/gpu": cards}}});
    json!({"kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [container]}})
}

pub fn with_site(config: &mut Config) {
    config.http = Some(config.listen);
}

async fn start_site() -> (Cluster, Server, Visitor) {
    let postgres = Cluster::temporary().unwrap();
    let server = Server::start(&postgres, with_site).await;
    let visitor = Visitor(Visitor::endpoint(&server).connect_lazy());
    (postgres, server, visitor)
}
