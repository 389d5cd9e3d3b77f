//! Several reasons to keep work off one node.

use serde_json::{Value, json};
use tonic::Code;

use crate::harness::*;

async fn hold(server: &Server, is_placed: bool, mut request: Value) -> Vec<String> {
    (request["names"], request["unschedulable"]) = (json!(["a"]), is_placed.into());
    let holds = server.edit(request).await.unwrap().nodes.remove(0).holds;
    holds.into_iter().map(|hold| format!("{}: {}", hold.name, hold.reason)).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_is_cordoned_until_its_last_hold_is_lifted() {
    let (postgres, server) = start().await;
    server.register("a", machine(1000)).await.unwrap();
    hold(&server, true, json!({"reason": "new DIMMs"})).await;
    let both = hold(&server, true, json!({"hold": "network", "reason": "switch"})).await;
    assert_eq!(both, ["default: new DIMMs", "network: switch"]);
    let rows = "SELECT name, reason, actor IS NOT NULL, ends_at FROM muster.holds ORDER BY 1";
    assert_eq!(postgres.sql(rows).unwrap(), "default|new DIMMs|t|\nnetwork|switch|t|");

    let server = Server::start(&postgres, |_| {}).await;
    assert_eq!(hold(&server, false, json!({})).await, ["network: switch"]);
    assert!(server.node("a").await.unschedulable);
    assert!(hold(&server, false, json!({"hold": "network"})).await.is_empty());
    assert!(!server.node("a").await.unschedulable);
    assert_eq!(postgres.sql(rows).unwrap(), "");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hold_ends_by_itself_and_leaves_the_others() {
    let (_postgres, server) = start().await;
    server.register("a", machine(1000)).await.unwrap();
    for (name, seconds) in [("long", 3600), ("short", 1)] {
        hold(&server, true, json!({"hold": name, "holdSeconds": seconds})).await;
    }
    until("one has ended", async || server.node("a").await.holds.len() == 1).await;
    assert_eq!(server.node("a").await.holds[0].name, "long");
    hold(&server, true, json!({"hold": "long", "holdSeconds": 1})).await;
    until("it takes work", async || !server.node("a").await.unschedulable).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn bad_holds_are_refused() {
    let (_postgres, server) = start().await;
    server.register("a", machine(1000)).await.unwrap();
    let place = |name: &str| json!({"names": ["a"], "unschedulable": true, "hold": name});
    assert_refused(server.edit(place("two words")).await, Code::InvalidArgument, "two words");
    let aimless = json!({"names": ["a"], "hold": "network", "labels": ["a=b"]});
    assert_refused(server.edit(aimless).await, Code::InvalidArgument, "unschedulable");
    for number in 0..16 {
        server.edit(place(&format!("h{number}"))).await.unwrap();
    }
    assert!(server.edit(place("more")).await.unwrap_err().message().contains("at most 16"));
}
