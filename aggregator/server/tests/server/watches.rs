use muster_proto::v1::node_service_client::NodeServiceClient;
use muster_proto::v1::{DeleteNodeRequest, WatchNodesRequest, WatchNodesResponse};
use serde_json::{Value, json};
use tonic::transport::Channel;
use tonic::{Code, Streaming};

use crate::harness::*;

pub async fn watch(server: &Server, request: Value) -> Streaming<WatchNodesResponse> {
    server.nodes().watch_nodes(message::<WatchNodesRequest>(request)).await.unwrap().into_inner()
}

/// The next event that is no bookmark, less the time that each aggregator keeps for itself.
async fn next_whole(events: &mut Streaming<WatchNodesResponse>) -> WatchNodesResponse {
    loop {
        let mut event = events.message().await.unwrap().unwrap();
        if let Some(node) = &mut event.node {
            (node.last_seen_time, node.unmonitored) = (None, false);
            return event;
        }
    }
}

async fn next(events: &mut Streaming<WatchNodesResponse>) -> (String, String, u64) {
    let event = next_whole(events).await;
    (event.r#type, event.node.unwrap().name, event.revision)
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
async fn an_aggregator_that_starts_later_gives_the_same_events() {
    let (postgres, server) = start().await;
    let first = server.register("a", network(10)).await.unwrap();
    let request = json!({"afterRevision": first, "includeInventory": true, "selector": "!hidden"});
    let mut live = watch(&server, request.clone()).await;
    server.register("b", machine(1000)).await.unwrap();
    server.register("a", machine(2500)).await.unwrap();
    server.edit(json!({"names": ["a"], "labels": ["hidden=1"]})).await.unwrap();
    server.nodes().delete_node(message::<DeleteNodeRequest>(json!({"name": "b"}))).await.unwrap();

    let later = Server::start(&postgres, |_| {}).await;
    let mut recovered = watch(&later, request).await;
    for _ in 0..4 {
        assert_eq!(next_whole(&mut recovered).await, next_whole(&mut live).await);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watch_from_compacted_history_is_told_to_list_again() {
    let (postgres, server) = start().await;
    let old = server.register("a", machine(10)).await.unwrap();
    server.register("a", network(100)).await.unwrap();
    let kept = server.register("a", network(1000)).await.unwrap();
    postgres.sql(&format!("DELETE FROM muster_store.log WHERE revision < {kept}")).unwrap();
    let later = Server::start(&postgres, |_| {}).await;
    let mut events = watch(&later, json!({"afterRevision": old})).await;
    assert_refused(events.message().await, Code::OutOfRange, "list again");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_watcher_is_cut_off_and_holds_up_no_write() {
    let postgres = muster_postgres::Cluster::temporary().unwrap();
    let server = Server::start(&postgres, |config| config.watch_history = 100).await;
    for index in 0..40 {
        server.register(&format!("n{index}"), network(10)).await.unwrap();
    }
    let endpoint = Channel::from_shared(format!("http://{}", server.aggregator.address())).unwrap();
    let narrow = endpoint.initial_stream_window_size(1024).connect().await.unwrap();
    let stalled = NodeServiceClient::new(narrow).watch_nodes(WatchNodesRequest::default()).await;
    let mut stalled = stalled.unwrap().into_inner();
    // More changes than an aggregator keeps.
    for round in 0..4 {
        let label = format!("round={round}");
        server.edit(json!({"all": true, "labels": [label], "overwrite": true})).await.unwrap();
    }
    let cut = loop {
        if let Err(status) = stalled.message().await {
            break status;
        }
    };
    assert_eq!(cut.code(), Code::OutOfRange);
}
