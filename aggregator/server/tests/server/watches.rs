use muster_proto::v1::{WatchNodesRequest, WatchNodesResponse};
use serde_json::{Value, json};
use tonic::{Code, Streaming};

use crate::harness::*;

pub async fn watch(server: &Server, request: Value) -> Streaming<WatchNodesResponse> {
    server.nodes().watch_nodes(message::<WatchNodesRequest>(request)).await.unwrap().into_inner()
}

/// The next event that is no bookmark: its type, node and revision.
async fn next(events: &mut Streaming<WatchNodesResponse>) -> (String, String, u64) {
    loop {
        let event = events.message().await.unwrap().unwrap();
        if let Some(node) = event.node {
            return (event.r#type, node.name, event.revision);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watch_lists_then_follows_its_selector_and_resumes_elsewhere() {
    let (postgres, server) = start().await;
    let other = Server::start(&postgres, |_| {}).await;
    let listed_at = server.register("a", machine(2500)).await.unwrap();
    let selector = "muster/nic-speed-mbps>1000";
    let mut events = watch(&server, json!({"selector": selector})).await;
    assert_eq!(next(&mut events).await, ("ADDED".into(), "a".into(), 0));
    let bookmark = events.message().await.unwrap().unwrap();
    assert_eq!((&*bookmark.r#type, bookmark.revision), ("BOOKMARK", listed_at));

    server.register("b", machine(1000)).await.unwrap();
    let mut expected = Vec::new();
    for (kind, name, speed) in [("ADDED", "b", 2500), ("MODIFIED", "b", 5000), ("DELETED", "a", 10)]
    {
        expected.push((
            kind.into(),
            name.into(),
            server.register(name, network(speed)).await.unwrap(),
        ));
    }
    let mut resumed =
        watch(&other, json!({"selector": selector, "afterRevision": listed_at})).await;
    for event in expected {
        assert_eq!(next(&mut events).await, event);
        assert_eq!(next(&mut resumed).await, event);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watch_from_forgotten_history_is_told_to_list_again() {
    let (postgres, server) = start().await;
    let old = server.register("a", machine(1000)).await.unwrap();
    server.register("a", network(2500)).await.unwrap();
    let later = Server::start(&postgres, |_| {}).await;
    let mut events = watch(&later, json!({"afterRevision": old})).await;
    assert_refused(events.message().await, Code::OutOfRange, "list again");
}
