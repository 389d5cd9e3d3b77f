//! The list of nodes, and each node.

use muster_proto::v1::{Hold, Inventory};
use muster_simulated::demo::gpu_server;
use serde_json::json;

use super::*;
use crate::drift::gpus;
use crate::findings::finding;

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
async fn a_filter_that_cannot_be_meant_gets_a_hint() {
    let (_postgres, server, visitor) = start_site().await;
    server.register("a", message(gpu_server("a", "r1"))).await.unwrap();
    server.edit(json!({"all": true, "labels": ["pool=hypervisors"]})).await.unwrap();
    for path in ["/nodes", "/problems", "/map", "/capacity", "/changes", "/outliers", "/gpus"] {
        for (selector, hint) in [
            ("pool=hypervisor", "did you mean &quot;hypervisors&quot;"),
            ("pol!=x", "did you mean &quot;pool&quot;"),
            ("H100", "Search the fleet for H100"),
        ] {
            visitor.get(&format!("{path}?selector={selector}")).await.says(200, &[hint]);
        }
        visitor.get(&format!("{path}?selector=pool=hypervisors")).await.lacks("no node has");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_shows_its_hardware_labels_and_taints_as_they_were_typed() {
    let (mut postgres, server, visitor) = start_site().await;
    server.register("kube04", machine(2500)).await.unwrap();
    let taints = ["maint=fan:NoExecute"];
    let edit = json!({"all": true, "labels": ["size=L"], "taints": taints, "reason": "big"});
    server.edit(edit).await.unwrap();
    visitor.get("/nodes/kube04").await.says(
        200,
        &[
            "Machine Box 9 BIOS 2.14",
            "eth0 up 2.5 Gb/s",
            "size=L operator",
            "kubernetes.io/arch=amd64 built-in",
            "maint=fan:NoExecute operator",
            "cpu 0 of 16",
            "label +size=L taint +maint=fan:NoExecute big",
        ],
    );
    visitor.get("/nodes/kube4").await.says(404, &["did you mean &quot;kube04&quot;"]);
    visitor.get("/elsewhere").await.says(404, &["no such page"]);

    postgres.crash();
    visitor.page_with("/", "The database is out of reach").await;
    visitor.get("/nodes/kube04").await.says(200, &["Machine Box 9"]);
    visitor.get("/search?q=kube").await.says(200, &["kube04 Ready", "were not searched"]);
    for path in ["/problems", "/nodes", "/map", "/capacity", "/rules", "/outliers", "/gpus"] {
        visitor.get(path).await.says(200, &["may be out of date"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn conditions_and_cordons_say_when_who_and_why() {
    let (_postgres, server, visitor) = start_site().await;
    for inventory in [machine(1000), gpus(2), gpus(1)] {
        server.register("a", inventory).await.unwrap();
    }
    let hold = json!({"all": true, "unschedulable": true, "hold": "power", "reason": "new PSU"});
    server.edit(hold).await.unwrap();
    let node = server.node("a").await;
    let at = |time: Option<muster_proto::Timestamp>| {
        format!("ago , at {} UTC", time.unwrap().to_string()[..19].replace('T', " "))
    };
    let Hold { actor, since_time, .. } = &node.holds[0];
    visitor.get("/nodes/a").await.lists(&[
        "HardwareDrift critical",
        &format!("{} · report by", at(node.conditions[0].since_time)),
        &format!("{} cordoned by {actor} (hold power): new PSU", at(*since_time)),
        "Timeline",
    ]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_picture_shows_where_each_card_sits_who_holds_it_and_which_is_sick() {
    let (_postgres, server, visitor) = start_site().await;
    let inventory: Inventory = message(gpu_server("a", "r1"));
    let last = inventory.gpu.as_ref().unwrap().devices[7].address.clone();
    server.register("a", inventory).await.unwrap();
    server.bind(json!({"object": gpu_pod("train", 1)})).await.unwrap();
    server.report_findings("a", &[finding("critical", "gpu-xid", &last)]).await;

    let page = visitor.get("/nodes/a").await;
    page.lists(&["socket 0 NUMA node 0", "PCIe root", "switch", "GPU 0", "socket 1", "GPU 7"]);
    let cards = |class: &str| {
        let start = format!(r#"<li class="{class}"><strong>GPU"#);
        let cards = page.html.split(&start).skip(1);
        Vec::from_iter(cards.map(|rest| rest.split("</li>").next().unwrap()))
    };
    assert!(matches!(cards("info")[..], [held] if held.contains("train")));
    assert!(matches!(cards("bad")[..], [sick] if sick.contains("it is unwell")));
    assert_eq!(cards("good").len(), 6);

    page.lists(&["HardwareFault critical", "report by"]).lacks("GpuUnhealthy");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_machine_that_differs_from_its_peers_is_found_and_compared() {
    let (_postgres, server, visitor) = start_site().await;
    for name in ["a", "b", "c", "odd"] {
        server.register(name, machine(1000)).await.unwrap();
    }
    visitor.get("/outliers").await.says(200, &["No outliers found among 4 nodes"]);
    let system = json!({"os": "linux", "dmi": {"product_name": "Box 9", "bios_version": "2.09"}});
    server.register("odd", message(json!({"system": system}))).await.unwrap();
    let outliers = visitor.get("/outliers").await;
    let pair =
        visitor.get(&outliers.says(200, &["odd BIOS 2.09 2.14 3 of 4"]).link("first=")).await;
    pair.says(200, &["How odd and a differ", "BIOS 2.09 2.14"]);
    visitor.get("/compare?first=a&second=b").await.says(200, &["No differences found"]);
    visitor.get("/compare?first=a&second=od").await.says(404, &["did you mean"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn parts_are_paged_past_the_nodes_that_have_none() {
    let (_postgres, server, visitor) = start_site().await;
    for number in 0..30 {
        let cards = if number % 3 == 0 { 8 } else { 0 };
        server.register(&format!("n{number:02}"), gpus(cards)).await.unwrap();
    }
    for path in ["/gpus", "/gpus?at=0s"] {
        let (pages, count) =
            (visitor.all_pages(path).await, |it: &Reply| it.text().matches("X1").count());
        assert!(pages.len() > 1 && pages.iter().map(count).sum::<usize>() == 80, "{pages:?}");
    }
    visitor.get("/gpus?name=n27").await.says(200, &["n27 0000:07:00.0"]).lacks("n24");
    visitor.get("/dimms").await.says(200, &["No memory module was found"]).lacks("Next");
}
