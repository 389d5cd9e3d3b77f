//! What is wrong now.

use serde_json::json;

use super::*;
use crate::drift::gpus;
use crate::findings::{HEALTH_RULES, finding};
use crate::placing::pod;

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

    let overview = visitor.page_with("/", "Cordoned 1").await;
    overview.says(
        200,
        &[
            "Nodes 3 CPU cores 24 GPUs 2 Unreachable 0 With drift 1",
            "AMD family 25 model 1 3",
            "GPUs by model X1 2",
            "2.5 Gb/s 2 1 Gb/s 1",
            "Lost a GPU 1",
            "c HardwareDrift critical",
        ],
    );
    for (bar, count) in
        [("cpu=", "3 nodes"), ("link=2.5", "2 nodes"), ("gpu=", "1 node"), ("drift=", "1 node")]
    {
        visitor.get(&overview.link(bar)).await.says(200, &[&format!("of {count}")]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_kind_of_problem_is_listed_worst_and_newest_first() {
    let (_postgres, server, visitor) = start_site().await;
    for name in ["drifted", "held", "left", "noisy", "short", "sick"] {
        server.register(name, machine(1000)).await.unwrap();
    }
    let _holder = server.join("cloned").await;
    visitor.get("/").await.says(200, &["Nothing is wrong"]);

    for cards in [2, 1] {
        server.register("drifted", gpus(cards)).await.unwrap();
    }
    server.report_findings("noisy", &[finding("warning", "memory", "A1")]).await;
    server.report_findings("sick", &[finding("critical", "memory", "B1")]).await;
    server.attach("cloned", "another").await.err().unwrap();
    server.edit(json!({"names": ["held"], "unschedulable": true, "reason": "fan"})).await.unwrap();
    server.apply(SPEC).await;
    server.edit(json!({"names": ["short"], "labels": ["pool=fast"]})).await.unwrap();
    server.edit(json!({"names": ["left"], "labels": ["here=yes"]})).await.unwrap();
    let object = pod("web", 1, json!({"nodeSelector": {"here": "yes"}}));
    server.bind(json!({"object": object})).await.unwrap();
    server.edit(json!({"names": ["left"], "labels": ["here-"]})).await.unwrap();

    let in_order = [
        "sick HardwareFault critical",
        "drifted HardwareDrift critical",
        "cloned NameConflict warning",
        "noisy HardwareWarning warning",
        "left Violation warning",
        "short SpecMismatch warning",
        "held Hold notice",
    ];
    let overview = visitor.get("/").await;
    overview.says(200, &["2 critical problems and 4 warnings on 6 nodes"]).lists(&in_order);
    visitor.get("/problems").await.lists(&in_order);
    for (query, count) in [("severity=critical", 2), ("kind=Hold", 1), ("selector=pool=fast", 1)] {
        let page = visitor.get(&format!("/problems?{query}")).await;
        page.says(200, &[&format!("of {count} problem")]);
    }
    visitor.get("/problems?severity=bad").await.says(400, &["critical, warning, notice"]);
    visitor.get("/findings").await.says(200, &["noisy", "A1", "sick", "B1"]);
    visitor.get("/drift").await.says(200, &["drifted", "0000:01:00.0"]);

    server.register("drifted", gpus(2)).await.unwrap();
    server.delete("sick", "").await;
    visitor.get("/problems?severity=critical").await.says(200, &["No problem matches"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unhealthy_gpu_is_on_the_first_page_as_it_is_in_the_nodes_status() {
    let (_postgres, server, visitor) = start_site().await;
    let card = json!({"gpu": {"devices": [{"address": "0000:01:00.0", "error": "it is lost"}]}});
    server.register("a", message(card)).await.unwrap();
    assert_eq!(server.node("a").await.conditions[0].r#type, "GpuUnhealthy");
    visitor.get("/").await.says(200, &["a GpuUnhealthy critical"]).lacks("reachable and whole");
    visitor.get("/nodes/a").await.says(200, &["it is lost", "ago , at", "report by"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_alarm_comes_first_is_on_every_page_and_the_rest_is_a_link_away() {
    let (_postgres, server, visitor) = start_site().await;
    server.apply(HEALTH_RULES).await;
    let names = Vec::from_iter((0..30).map(|number| format!("n{number:02}")));
    for name in &names {
        server.register(name, machine(1000)).await.unwrap();
    }
    for name in &names {
        server.report_findings(name, &[finding("critical", "memory", "A1")]).await;
    }
    let overview = visitor.get("/").await;
    overview.lists(&["Alarm critical", "muster alarm confirm", "n29 HardwareFault"]);
    assert!(overview.html.contains(r#"<a href="/problems">and 45 other problems</a>"#));
    let first = visitor.get("/problems").await;
    let second = visitor.get(&first.says(200, &["1–50 of 55 problems"]).link("page=2")).await;
    second.says(200, &["TaintHeld warning", "51–55 of 55 problems"]);
    for path in ["/nodes", "/map", "/place", "/nodes/n00"] {
        visitor.get(path).await.says(200, &["Alarm losses or findings would taint"]);
    }
}
