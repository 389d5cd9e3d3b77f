//! The site is safe from nodes, visitors and other sites.

use muster_aggregator::Aggregator;
use serde_json::json;

use super::*;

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
    let overview = visitor.page_with("/", "marquee").await;
    let filtered = visitor.get(&overview.link("model=")).await;
    filtered.says(200, &["of 1 node"]);
    let mut pages = vec![overview, filtered];
    for path in ["/nodes/a", "/problems", "/changes", "/gpus", "/search?q=marquee"] {
        pages.push(visitor.get(path).await);
    }
    for page in pages {
        assert!(
            page.html.contains("&lt;marquee&gt;") && !page.html.contains("<marquee"),
            "{page:?}"
        );
        assert!(!page.html.contains('\u{202e}'));
        let policy = page.headers["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("script"));
    }
    for path in ["/nodes?selector=%22%3E%3Cmarquee%3E&name=%3Cmarquee%3E", "/nodes/%3Cmarquee%3E"] {
        assert!(!visitor.get(path).await.says(400, &["marquee"]).html.contains("<marquee"));
    }
    for path in ["/map", "/capacity", "/changes", "/compare", "/nodes/a", "/nodes/a/why", "/place"]
    {
        for field in ["by", "colour", "open", "text", "node", "first", "at", "before", "key", "m"] {
            let page = visitor.get(&format!("{path}?{field}=%22%3E%3Cmarquee%3E%00")).await;
            assert!(page.status.as_u16() < 500 && !page.html.contains("<marquee"), "{page:?}");
        }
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
