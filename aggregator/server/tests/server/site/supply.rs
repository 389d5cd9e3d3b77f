//! What is free, and the map.

use muster_proto::v1::ReportInventoryRequest;
use muster_simulated::demo::gpu_server;
use serde_json::json;
use tokio::task::JoinSet;

use super::*;
use crate::findings::finding;

#[tokio::test(flavor = "multi_thread")]
async fn what_is_free_is_counted_and_drawn_by_model_rack_or_any_label() {
    let (_postgres, server, visitor) = start_site().await;
    for (name, rack, pool) in [("a", "r2", "ml"), ("b", "r10", "ml"), ("c", "r10", "spare")] {
        server.register(name, message(gpu_server(name, rack))).await.unwrap();
        let labels = [format!("rack={rack}"), format!("pool={pool}")];
        server.edit(json!({"names": [name], "labels": labels})).await.unwrap();
    }
    let mut object = gpu_pod("train", 3);
    object["spec"]["nodeSelector"] = json!({"rack": "r2"});
    server.bind(json!({"object": object})).await.unwrap();
    server.edit(json!({"names": ["c"], "unschedulable": true})).await.unwrap();
    server.report_findings("b", &[finding("warning", "memory", "A1")]).await;

    visitor.get("/").await.lists(&["Free now", "H100", "13 of 24"]);
    let by_model = visitor.get("/capacity").await;
    by_model.lists(&["H100", "3 2 13 of 24 8 on 1 node"]);
    let by_rack = visitor.follow(&by_model, "By rack").await;
    by_rack.lists(&["r2 1 1 5 of 8", "r10 2 1 8 of 16"]);
    visitor.follow(&by_rack, "r10").await.says(200, &["of 2 nodes"]);
    visitor.follow(&by_model, "By pool").await.says(200, &["ml 2 2 13 of 16", "spare 1 0 0 of 8"]);
    visitor.get("/capacity?by=rak").await.says(200, &["did you mean &quot;rack&quot;"]);

    visitor.get("/map").await.lists(&["r2 1 node · 5 of 8 GPUs free a", "r10 2 nodes", "b c"]);
    for (colour, cells) in [
        ("state", ["a: Well", "b: Warning, HardwareWarning", "c: Held, Hold"]),
        ("use", ["a: Half or more free, 5 of 8", "b: All free", "c: Takes no work"]),
        ("pool", ["a: ml", "b: ml", "c: spare"]),
    ] {
        let page = visitor.get(&format!("/map?colour={colour}")).await;
        assert!(cells.iter().all(|it| page.html.contains(&format!("title=\"{it}"))), "{page:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_fleet_has_a_cell_for_each_rack_and_counts_that_catch_up() {
    let (_postgres, server, visitor) = start_site().await;
    let names = Vec::from_iter((0..5100).map(|number| format!("n{number:04}")));
    for (rack, names) in names.chunks(300).enumerate() {
        let reports = names.iter().map(|name| {
            let request: ReportInventoryRequest =
                message(json!({"name": name, "inventory": {"system": {"os": "linux"}}}));
            let mut agents = server.agents();
            async move { agents.report_inventory(request).await.unwrap() }
        });
        JoinSet::from_iter(reports).join_all().await;
        server.edit(json!({"names": names, "labels": [format!("rack=r{rack}")]})).await.unwrap();
    }
    server.report_findings("n0301", &[finding("critical", "memory", "A1")]).await;
    let map = visitor.page_with("/map", "Each cell is a rack. Critical 1 Well 16").await;
    assert!(map.html.contains(r#"name="open" value="r1" title="r1: Critical, 1 of 300 nodes""#));
    let rack = visitor.get("/map?open=r1").await;
    rack.says(200, &["Each cell is a node. Critical 1 Well 299", "The whole map"]);

    let names_of_rack = "/map?colour=kubernetes.io/hostname";
    assert!(visitor.get(names_of_rack).await.html.contains("r1: n0300, 1 of 300"));

    until("the count is up to date", async || {
        !visitor.get("/capacity?by=rack").await.text().contains("has changed since")
    })
    .await;
    server.edit(json!({"names": ["n0000"], "unschedulable": true})).await.unwrap();
    visitor.get("/capacity?by=rack").await.says(200, &["r0 300 300", "has changed since"]);
    visitor.get("/capacity?by=rack&selector=rack=r0").await.says(200, &["r0 300 299"]);
    visitor.page_with("/capacity?by=rack", "r0 300 299").await;

    let pages = visitor.all_pages("/map?by=kubernetes.io/os").await;
    let cells = pages.iter().map(|page| page.html.matches("href=\"/nodes/n").count());
    assert_eq!(cells.sum::<usize>(), names.len());
    assert_eq!(visitor.get("/nodes?format=csv").await.html.lines().count(), 1 + names.len());
}
