use std::time::Duration;

use muster_aggregator::Config;
use muster_postgres::Cluster;
use serde_json::json;

use crate::harness::*;

fn hurry(config: &mut Config) {
    (config.heartbeat, config.grace) = (Duration::from_millis(200), Duration::from_secs(3));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_silent_node_is_tainted_keeps_its_labels_and_recovers() {
    let postgres = Cluster::temporary().unwrap();
    let server = Server::start(&postgres, hurry).await;
    server.register("script", machine(1000)).await.unwrap();
    let _silent = server.join("silent").await;
    let labels = server.node("silent").await.labels;
    let mut talking = server.join("talking").await;
    until("the silent node is unreachable", async || {
        talking.heartbeat().await.unwrap();
        !server.node("silent").await.ready
    })
    .await;

    assert_eq!(server.node("silent").await.labels, labels);
    let taints =
        "SELECT string_agg(concat_ws(' ', node, key, effect), ', ') FROM muster.node_taints";
    assert_eq!(
        postgres.sql(taints).unwrap(),
        "silent node.kubernetes.io/unreachable NoSchedule, silent node.kubernetes.io/unreachable NoExecute"
    );
    let seen_later = "SELECT name FROM muster.nodes WHERE ready AND last_seen > created_at";
    assert_eq!(postgres.sql(seen_later).unwrap(), "talking");

    let _back = server.attach("silent", "silent").await.unwrap();
    assert_eq!(server.node("silent").await.taints, []);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_aggregators_nodes_are_judged_by_another() {
    let postgres = Cluster::temporary().unwrap();
    let (dying, survivor) =
        (Server::start(&postgres, hurry).await, Server::start(&postgres, hurry).await);
    let agent = dying.join("a").await;
    drop(dying);
    survivor.node_at("a", agent.welcome.epoch + 1).await.unwrap();
    until("the node is unreachable", async || !survivor.node("a").await.ready).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fleet_that_falls_silent_together_raises_an_alarm_instead_of_taints() {
    let postgres = Cluster::temporary().unwrap();
    let server = Server::start(&postgres, |_| {}).await;
    for index in 0..10 {
        server.join(&format!("n{index}")).await;
    }
    server.aggregator.stop().await;

    let server = Server::start(&postgres, hurry).await;
    let past_grace = "SELECT bool_or(mass_silence AND renewals > 100) FROM muster_store.leases";
    until("the alarm outlasts the grace", async || postgres.sql(past_grace).unwrap() == "t").await;
    assert_eq!(postgres.sql("SELECT count(*) FROM muster.node_taints").unwrap(), "0");
    assert!(server.list(json!({})).await.unwrap().alarms[0].contains("55%"));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_aggregator_without_its_database_sends_its_agents_elsewhere() {
    let mut postgres = Cluster::temporary().unwrap();
    let server = Server::start(&postgres, hurry).await;
    let mut agent = server.join("a").await;
    postgres.crash();
    let end = eventually("the stream ends", async || agent.heartbeat().await.err()).await;
    assert_eq!(end.code(), tonic::Code::Unavailable);
}
