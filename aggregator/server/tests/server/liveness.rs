use muster_aggregator::Config;
use muster_postgres::Cluster;
use serde_json::json;

use crate::harness::*;

fn hurry(config: &mut Config) {
    set_timing(config, "200ms", "3s");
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
async fn a_fleet_that_falls_silent_together_is_not_tainted_and_takes_no_new_work() {
    let postgres = Cluster::temporary().unwrap();
    let server = Server::start(&postgres, |config| set_timing(config, "200ms", "1h")).await;
    for index in 0..10 {
        server.join(&format!("n{index}")).await;
    }
    let daemons = json!({"manifest": "{kind: DaemonSet, apiVersion: apps/v1, metadata: {name: d}, spec: {
        selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c}]}}}}"});
    server.bind(daemons.clone()).await.unwrap();
    server.set(&["grace=3s"]).await;
    let count = |rows: &str| postgres.sql(&format!("SELECT count(*) FROM muster.{rows}")).unwrap();
    until("none is ready", async || count("nodes WHERE ready") == "0").await;

    // The alarm outlasts a restart, which gives every node fresh grace.
    server.aggregator.stop().await;
    let server = Server::start(&postgres, |_| {}).await;
    let past_grace = "SELECT bool_or(mass_silence AND renewals > 100) FROM muster_store.leases";
    until("the alarm outlasts the grace", async || postgres.sql(past_grace).unwrap() == "t").await;
    assert!(server.list(json!({})).await.unwrap().alarms[0].contains("55%"));
    for spec in ["", "tolerations: [{operator: Exists}]", "nodeName: n3"] {
        let pod = json!({"manifest": format!("{{kind: Pod, metadata: {{name: p}}, spec: {{containers: [{{name: c}}], {spec}}}}}")});
        assert_refused(server.bind(pod).await, tonic::Code::FailedPrecondition, "silent past");
    }
    assert_eq!(server.bind(daemons).await.unwrap().outcome, "UNCHANGED");
    assert_eq!([count("node_taints"), count("bindings")], ["0", "10"]);

    let mut agents = Vec::new();
    for index in 0..8 {
        agents.push(server.join(&format!("n{index}")).await);
    }
    until("those that stay away are tainted", async || {
        for agent in &mut agents {
            agent.heartbeat().await.unwrap();
        }
        count("node_taints") == "4"
    })
    .await;
    assert_eq!(count("nodes WHERE ready"), "8");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_learns_a_new_heartbeat_before_it_is_held_to_it() {
    let postgres = Cluster::temporary().unwrap();
    let server = Server::start(&postgres, |config| set_timing(config, "1h", "3h")).await;
    let mut agent = server.join("a").await;
    let _hasty = Server::start(&postgres, |config| set_timing(config, "50ms", "150ms")).await;
    let long_after = "SELECT min(renewals) > 100 FROM muster_store.leases";
    until("many new graces have passed", async || postgres.sql(long_after).unwrap() == "t").await;
    assert!(server.node("a").await.ready);
    assert_refused(agent.heartbeat().await, tonic::Code::FailedPrecondition, "attach again");
    assert_eq!(server.attach("a", "a").await.unwrap().welcome.heartbeat_millis, 50);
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

#[tokio::test(flavor = "multi_thread")]
async fn a_start_reads_last_seen_times_in_the_background_and_shows_no_wrong_one() {
    let (postgres, server) = start().await;
    server.register("z", machine(1000)).await.unwrap();
    server.aggregator.stop().await;
    let times = "UPDATE muster_store.last_seen SET seen_at = '2030-01-01Z';
        INSERT INTO muster_store.last_seen SELECT 'n' || n, now() FROM generate_series(1, 25000) AS n";
    postgres.sql(times).unwrap();
    let server = Server::start(&postgres, |_| {}).await;
    let time = eventually("its time is read", async || server.node("z").await.last_seen_time).await;
    assert_eq!(time.to_string(), "2030-01-01T00:00:00Z");
}
