//! No node, read or write takes an aggregator from the others.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_aggregator::Aggregator;
use muster_proto::v1::{Inventory, WatchNodesRequest};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tonic::Code;

use crate::harness::*;

/// One section of 1.5 MiB.
fn large(version: usize) -> Inventory {
    let option = |index| (format!("O{index}"), json!(format!("{version:08}").repeat(8000)));
    message(json!({"kernelConfig": {"options": Value::Object((0..24).map(option).collect())}}))
}

async fn resumes(server: &Server, revision: u64) -> Result<(), Code> {
    let request: WatchNodesRequest = message(json!({"afterRevision": revision}));
    let mut events = server.nodes().watch_nodes(request).await.unwrap().into_inner();
    events.message().await.map(drop).map_err(|status| status.code())
}

/// An offer is taken only while the aggregator holds the section.
async fn holds(server: &Server, section: Inventory) -> bool {
    let name = format!("asker-{}", fastrand::u32(..));
    server.attach(&name, &name).await.unwrap().offer(&section.into_sections()).await.is_empty()
}

#[tokio::test(flavor = "multi_thread")]
async fn sections_that_were_replaced_are_let_go_by_their_size_here_on_a_peer_and_at_a_start() {
    let (postgres, server) = start().await;
    let peer = Server::start(&postgres, |_| {}).await;
    let mut revisions = Vec::new();
    // Spread over nodes, so that no quota slows the test.
    for version in 0..48 {
        revisions
            .push(server.register(&format!("n{}", version % 16), large(version)).await.unwrap());
    }
    peer.node_at("n0", revisions[47]).await.unwrap();
    let restarted = Server::start(&postgres, |_| {}).await;
    for server in [&server, &peer, &restarted] {
        assert_eq!(resumes(server, revisions[15]).await, Err(Code::OutOfRange));
        assert_eq!(resumes(server, revisions[40]).await, Ok(()));
        assert!(!holds(server, large(0)).await);
    }
    let forgetful = Server::start(&postgres, |config| config.watch_history = 2).await;
    assert!(!holds(&forgetful, large(28)).await);
    assert!(holds(&server, large(28)).await);
}

async fn register_many(server: &Arc<Server>, count: usize, inventory: fn(usize) -> Inventory) {
    let register = |index| {
        let server = server.clone();
        async move { server.register(&format!("n{index}"), inventory(index)).await.unwrap() }
    };
    JoinSet::from_iter((0..count).map(register)).join_all().await;
}

async fn edit(server: &Server, count: usize) {
    let labels = [format!("count={count}")];
    let request = json!({"names": ["n0"], "labels": labels, "overwrite": true});
    let revision = server.edit(request).await.unwrap().revision;
    assert_eq!(server.node_at("n0", revision).await.unwrap().labels["count"], count.to_string());
}

#[tokio::test(flavor = "multi_thread")]
async fn writes_and_reads_go_on_during_a_slow_read() {
    let (_postgres, server) = start().await;
    let server = Arc::new(server);
    let unlike = |index| {
        let loaded = Vec::from_iter((0..400).map(|module| format!("module_{index}_{module}")));
        message(json!({"modules": {"loaded": loaded}}))
    };
    register_many(&server, 500, unlike).await;
    let patterns = Vec::from_iter((0..100).map(|index| format!("^m.*[a-z]_[0-9]+x{index}$")));
    let terms = json!([{"feature": "kernel.loadedmodule", "matchName": {"op": "InRegexp", "value": patterns}}]);
    let reader = server.clone();
    let slow =
        tokio::spawn(
            async move { reader.place(json!({"question": {}, "matchFeatures": terms})).await },
        );

    let mut edits = 0;
    while !slow.is_finished() {
        edits += 1;
        edit(&server, edits).await;
    }
    if let Err(refusal) = slow.await.unwrap() {
        assert!(refusal.message().contains("too slow"), "{refusal}");
    }
    assert!(edits > 8, "only {edits} edits got past the read");
}

#[tokio::test(flavor = "multi_thread")]
async fn large_binds_and_a_bystander_succeed_while_a_peer_keeps_writing() {
    const REPLICAS: usize = 600;
    let (postgres, server) = start().await;
    let (server, peer) = (Arc::new(server), Server::start(&postgres, |_| {}).await);
    register_many(&server, 900, |_| machine(1000)).await;
    let bind = |index| {
        let (server, name) = (server.clone(), format!("job-{index}"));
        let question =
            json!({"name": name, "replicas": REPLICAS, "spreadBy": ["kubernetes.io/hostname"]});
        async move { server.bind(json!({"question": question})).await.unwrap().placement.unwrap() }
    };
    let binds = tokio::spawn(JoinSet::from_iter((0..60).map(bind)).join_all());
    let bystander = server.clone();
    let bystander =
        tokio::spawn(
            async move { bystander.edit(json!({"names": ["n1"], "labels": ["a=b"]})).await },
        );
    for count in (0..).take_while(|_| !binds.is_finished()) {
        edit(&peer, count).await;
    }
    bystander.await.unwrap().unwrap();
    for placement in binds.await.unwrap() {
        let nodes = BTreeSet::from_iter(placement.assignments.iter().map(|it| &it.node));
        assert_eq!(nodes.len(), REPLICAS);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_older_release_derives_nothing_once_a_newer_one_has_begun() {
    let (postgres, server) = start().await;
    server.register("n0", machine(1000)).await.unwrap();
    let newer_release = "BEGIN;
        UPDATE muster_store.head SET revision = revision + 1, batch_id = 7;
        UPDATE muster_store.objects SET state = state || '{\"deriver_version\": 999}' WHERE kind = 'rollout';
        INSERT INTO muster_store.log (revision, batch_id, changed_at, kind, key, cause, actor, reason, state)
        SELECT revision, 7, now(), kind, key, 'upgrade', '', '', state::json
        FROM muster_store.head, muster_store.objects WHERE kind = 'rollout';
        COMMIT";
    postgres.sql(newer_release).unwrap();

    assert_refused(server.register("n0", machine(2500)).await, Code::Unavailable, "upgrade this");
    until("it sends clients away", async || server.list(json!({})).await.unwrap().stale).await;
    assert_eq!(server.node("n0").await.labels["muster/nic-speed-mbps"], "1000");
    let refusal = Aggregator::start(config(&postgres)).await.err().unwrap();
    assert!(refusal.to_string().contains("upgrade this aggregator"), "{refusal}");
}
