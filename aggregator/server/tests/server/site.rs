//! The site, over HTTP. `cli/tests/e2e/site.rs` uses it in a browser.

use axum::body::Body;
use axum::http::request::Builder;
use axum::http::{HeaderMap, Request, StatusCode};
use muster_aggregator::{Aggregator, Config};
use muster_postgres::Cluster;
use serde_json::json;
use tonic::codegen::Service;
use tonic::transport::{Channel, Endpoint};

use crate::drift::gpus;
use crate::harness::*;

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
        self.send(Request::get(path), &[]).await
    }

    async fn explain(&self, manifest: &str) -> Reply {
        self.send(Request::post("/place"), &[("manifest", manifest)]).await
    }

    /// A large fleet's counts may be a moment old.
    async fn overview_with(&self, phrase: &str) -> Reply {
        eventually(phrase, async || {
            Some(self.get("/").await).filter(|it| it.text().contains(phrase))
        })
        .await
    }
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

#[tokio::test(flavor = "multi_thread")]
async fn the_charts_follow_the_fleet_and_lead_to_their_nodes() {
    let (_postgres, server, visitor) = start_site().await;
    visitor.get("/").await.says(200, &["No nodes yet"]);
    for (name, speed) in [("a", 1000), ("b", 2500), ("c", 2500)] {
        server.register(name, machine(speed)).await.unwrap();
    }
    server.register("c", gpus(3)).await.unwrap();
    server.register("c", gpus(2)).await.unwrap();
    server.edit(json!({"names": ["a"], "unschedulable": true})).await.unwrap();

    let overview = visitor.overview_with("Cordoned 1").await;
    overview.says(
        200,
        &[
            "Nodes 3 CPU cores 24 GPUs 2 Unreachable 0 With drift 1",
            "AMD family 25 model 1 3",
            "GPUs by model X1 2",
            "2.5 Gb/s 2 1 Gb/s 1",
            "Lost a GPU 1",
            "Needs attention c GPU",
        ],
    );
    for (bar, count) in
        [("cpu=", "3 nodes"), ("link=2.5", "2 nodes"), ("gpu=", "1 node"), ("drift=", "1 node")]
    {
        visitor.get(&overview.link(bar)).await.says(200, &[&format!("of {count}")]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_list_is_filtered_and_paged() {
    let (_postgres, server, visitor) = start_site().await;
    for number in 0..53 {
        server.register(&format!("n{number:02}"), network(1000 + number)).await.unwrap();
    }
    let first = visitor.get("/nodes?selector=muster/nic-speed-mbps%3E1000").await;
    first.says(200, &["n01 Ready", "n50 Ready", "1–50 of 52 nodes Next"]);
    let second = visitor.get(&first.link("page=2")).await;
    second.says(200, &["Link n51 Ready", "51–52 of 52 nodes Previous"]);
    visitor.get("/nodes?name=N5&page=99").await.says(200, &["1–3 of 3 nodes"]);
    visitor.get("/nodes?selector=rack").await.says(200, &["No node matches, of 53 nodes"]);
    visitor.get("/nodes?selector=a+in+b").await.says(400, &["Label selector", "a in b"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_shows_its_hardware_labels_and_past() {
    let (mut postgres, server, visitor) = start_site().await;
    for name in ["kube04", "gone"] {
        server.register(name, machine(1000)).await.unwrap();
    }
    server.register("kube04", network(2500)).await.unwrap();
    let edit = json!({"names": ["kube04"], "labels": ["size=L"], "taints": ["k=v:NoSchedule"], "reason": "big"});
    server.edit(edit).await.unwrap();

    let page = visitor.get("/nodes/kube04").await;
    page.says(
        200,
        &[
            "Machine Box 9 BIOS 2.14",
            "eth0 up 2.5 Gb/s",
            "size=L operator",
            "kubernetes.io/arch=amd64 built-in",
            "k v NoSchedule operator",
            "cpu 0 of 16",
            "big + taint k:NoSchedule=v + size=L",
            "eth0 1000 -&gt; 2500 Mb/s",
        ],
    );
    let registered = server.node("kube04").await.create_time.unwrap();
    let past = page.link(&format!("at={registered}").replace(':', "%3A"));
    visitor.get(&past).await.says(200, &["This is how it was", "eth0 up 1 Gb/s"]);
    visitor.get("/nodes/kube04?at=noon").await.says(400, &["write the time as"]);

    for number in 0..20 {
        server.edit(json!({"names": ["gone"], "labels": [format!("l{number}=")]})).await.unwrap();
    }
    server
        .nodes()
        .delete_node(message::<muster_proto::v1::DeleteNodeRequest>(json!({"name": "gone"})))
        .await
        .unwrap();
    let gone = visitor.get("/nodes/gone").await;
    let older = gone.says(404, &["not found", "deleted"]).link("before=");
    visitor.get(older.trim_end_matches("#timeline")).await.says(404, &["registered"]);
    visitor.get("/nodes/kube4").await.says(404, &["did you mean &quot;kube04&quot;"]);
    visitor.get("/elsewhere").await.says(404, &["no such page"]);

    postgres.crash();
    visitor.overview_with("The database is out of reach").await;
    visitor.get("/nodes/kube04").await.says(200, &["Machine Box 9"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pasted_manifest_is_explained_and_not_bound() {
    let (postgres, server, visitor) = start_site().await;
    server.register("a", machine(1000)).await.unwrap();
    server.register("b", machine(2500)).await.unwrap();
    let pod = |cpu| {
        format!(
            "\u{feff}spec:\r\n  nodeSelector: {{muster/nic-speed-mbps: 2500}}\r\n  containers:\r\n  \
             - {{name: c, resources: {{requests: {{cpu: {cpu}}}}}}}\r\n"
        )
    };
    visitor.explain(&pod(1)).await.says(200, &["Fits 1 node", "Nodes Why a Wanted:", "Found:"]);
    let refused = visitor.explain(&pod(20)).await;
    refused.says(
        200,
        &["Fits nowhere", "1 Insufficient cpu", "It would fit 1 node without this: cpu 20"],
    );
    assert!(visitor.explain("spec:\n  nodeSelecter: {}").await.text().contains("nodeSelector"));
    visitor.explain("").await.says(200, &["holds no workload"]);
    visitor.explain("a: [").await.says(400, &["a: ["]);
    assert_eq!(postgres.sql("SELECT count(*) FROM muster.bindings").unwrap(), "0");
}

#[tokio::test(flavor = "multi_thread")]
async fn text_from_nodes_and_visitors_stays_text() {
    let (_postgres, server, visitor) = start_site().await;
    server.register("a", machine(1000)).await.unwrap();
    let text = "\"></textarea><marquee>\u{202e}";
    let inventory = json!({
        "cpu": {"modelName": text, "flags": [text], "microcode": text},
        "gpu": {"devices": [{"address": text, "product": text, "error": text}]},
        "network": {"interfaces": [{"name": text, "driver": text}]},
        "system": {"dmi": {"product_name": text, "bios_version": text}},
        "kernel": {"release": text},
    });
    server.register("a", message(inventory)).await.unwrap();
    server.edit(json!({"all": true, "labels": ["k=v"], "reason": text})).await.unwrap();
    let overview = visitor.overview_with("marquee").await;
    let filtered = visitor.get(&overview.link("model=")).await;
    filtered.says(200, &["of 1 node"]);
    for page in [overview, filtered, visitor.get("/nodes/a").await] {
        assert!(page.html.contains("&lt;marquee&gt;") && !page.html.contains("<marquee"));
        assert!(!page.html.contains('\u{202e}'));
        let policy = page.headers["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("script"));
    }
    for path in ["/nodes?selector=%22%3E%3Cmarquee%3E&name=%3Cmarquee%3E", "/nodes/%3Cmarquee%3E"] {
        assert!(!visitor.get(path).await.says(400, &["marquee"]).html.contains("<marquee"));
    }
    assert!(!visitor.explain(text).await.html.contains("<marquee"));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_open_site_is_closed_to_other_sites_and_networks() {
    let postgres = Cluster::temporary().unwrap();
    let server = Server::start(&postgres, |config| {
        with_site(config);
        config.tls_names.push("muster.test".into());
    });
    let server = server.await;
    // Only the name in the request changes. The connection is to loopback.
    let calling_it = |name: &str| {
        let origin = format!("http://{name}:80").parse().unwrap();
        Visitor(Visitor::endpoint(&server).origin(origin).connect_lazy())
    };
    for name in ["localhost", "[::1]", "MUSTER.test"] {
        calling_it(name).get("/").await.says(200, &["Fleet"]);
    }
    calling_it("other.test").get("/").await.says(421, &["--tls-name other.test"]);
    let forged = Request::post("/place").header("sec-fetch-site", "cross-site");
    calling_it("localhost").send(forged, &[]).await.says(403, &["Another site"]);

    let mut config = config(&postgres);
    config.http = server.aggregator.site_address();
    let refusal = Aggregator::start(config.clone()).await.err().unwrap().to_string();
    assert!(refusal.contains("change --http"), "{refusal}");
    config.http_may_move = true;
    assert_ne!(Aggregator::start(config.clone()).await.unwrap().site_address(), config.http);
    config.http = Some("0.0.0.0:0".parse().unwrap());
    assert!(config.check_open().unwrap_err().contains("refusing to serve the site"));
}
