use std::process::Command;

use muster_aggregator::{Aggregator, Config};
use muster_postgres::Cluster;
use serde_json::json;
use sqlx::{Connection, PgConnection};
use tokio::task::JoinSet;
use tonic::Code;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::harness::*;
use crate::watches::watch;

async fn health(server: &Server) -> ServingStatus {
    let mut client = HealthClient::new(server.channel.clone());
    client.check(HealthCheckRequest::default()).await.unwrap().into_inner().status()
}

async fn start_error(config: Config) -> String {
    Aggregator::start(config).await.err().unwrap().to_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_aggregators_migrate_once_and_lose_no_write() {
    let postgres = Cluster::temporary().unwrap();
    let (a, b) = tokio::join!(Server::start(&postgres, |_| {}), Server::start(&postgres, |_| {}));
    a.register("n", machine(1000)).await.unwrap();
    let mut edits = JoinSet::new();
    for index in 0..200 {
        let mut client = [&a, &b][index % 2].nodes();
        let request: muster_proto::v1::EditNodesRequest =
            message(json!({"names": ["n"], "labels": [format!("k{index}=v")]}));
        edits.spawn(async move { client.edit_nodes(request).await.unwrap().into_inner().revision });
    }
    let last = edits.join_all().await.into_iter().max().unwrap();

    let [on_a, on_b] = [a.node_at("n", last).await.unwrap(), b.node_at("n", last).await.unwrap()];
    assert_eq!(on_a.label_sources.values().filter(|source| *source == "operator").count(), 200);
    assert_eq!((on_a.labels, on_a.inventory), (on_b.labels, on_b.inventory));
    assert_eq!(postgres.sql("SELECT count(*) = max(revision) FROM muster_store.log").unwrap(), "t");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_migration_that_waits_for_an_open_transaction_lets_the_others_write() {
    let (postgres, old) = start().await;
    postgres.sql("DELETE FROM muster_store.migrations WHERE version = 16").unwrap();
    let mut visitor = PgConnection::connect(&postgres.url()).await.unwrap();
    let open = "BEGIN; LOCK muster_store.log IN ROW EXCLUSIVE MODE";
    sqlx::raw_sql(open).execute(&mut visitor).await.unwrap();
    let meanwhile = async {
        let waiting = "SELECT count(*) FROM pg_locks WHERE mode = 'ShareLock' AND NOT granted";
        until("the migration waits", async || postgres.sql(waiting).unwrap() != "0").await;
        until("a write passes", async || old.register("a", machine(1000)).await.is_ok()).await;
        sqlx::raw_sql("COMMIT").execute(&mut visitor).await.unwrap();
    };
    let (new, ()) = tokio::join!(Server::start(&postgres, |_| {}), meanwhile);
    assert_eq!(new.node("a").await.name, "a");
}

#[tokio::test(flavor = "multi_thread")]
async fn reads_go_on_while_postgres_is_down() {
    let (mut postgres, server) = start().await;
    server.register("a", machine(1000)).await.unwrap();
    postgres.crash();
    assert_refused(server.register("b", machine(1000)).await, Code::Unavailable, "database");
    until("it is unhealthy", async || health(&server).await == ServingStatus::NotServing).await;
    let list = server.list(json!({})).await.unwrap();
    assert_eq!((list.nodes.len(), list.stale), (1, true));

    postgres.restart().unwrap();
    until("it is healthy", async || health(&server).await == ServingStatus::Serving).await;
    server.register("b", machine(1000)).await.unwrap();
    assert_eq!(postgres.sql("SELECT count(*) FROM muster.nodes").unwrap(), "2");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frozen_writer_is_ended() {
    let (postgres, server) = start().await;
    let url = format!("{}&application_name=muster-aggregator", postgres.url());
    let mut frozen = PgConnection::connect(&url).await.unwrap();
    let lock = "BEGIN; SELECT FROM muster_store.head FOR UPDATE";
    sqlx::raw_sql(lock).execute(&mut frozen).await.unwrap();
    server.register("a", machine(1000)).await.unwrap();
    assert!(frozen.ping().await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_command_that_postgres_refuses_fails_alone() {
    let (postgres, server) = start().await;
    postgres.sql("ALTER TABLE muster_store.nodes ADD CHECK (name <> 'n7')").unwrap();
    let mut reports = JoinSet::new();
    for index in 0..30 {
        let (mut client, name) = (server.agents(), format!("n{index}"));
        let request = muster_proto::v1::ReportInventoryRequest {
            name,
            inventory: Some(machine(1)),
            ..Default::default()
        };
        reports.spawn(async move { client.report_inventory(request).await.err().map(|_| index) });
    }
    assert_eq!(reports.join_all().await.into_iter().flatten().collect::<Vec<_>>(), [7]);
    assert_eq!(server.list(json!({})).await.unwrap().nodes.len(), 29);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restored_database_is_noticed() {
    let (postgres, server) = start().await;
    let mut agent = server.join("a").await;
    let tables = ["head", "log", "nodes", "objects", "sections"];
    let for_each = |sql: &str| tables.map(|table| sql.replace('#', table)).concat();
    postgres.sql(&for_each("CREATE TABLE backup_# AS TABLE muster_store.#;")).unwrap();
    let lost = agent.report(network(2500).into_sections()).await.unwrap();
    let mut events = watch(&server, json!({"name": "nobody"})).await;

    let restore =
        for_each("DELETE FROM muster_store.#; INSERT INTO muster_store.# TABLE backup_#;");
    postgres.sql(&format!("BEGIN; {restore} COMMIT")).unwrap();
    let ended = eventually("the watch ends", async || events.message().await.err()).await;
    assert_eq!(ended.code(), Code::OutOfRange);
    assert_eq!(server.node("a").await.inventory, Some(machine(1000)));
    assert_refused(agent.heartbeat().await, Code::FailedPrecondition, "attach again");

    // New changes must not give the lost revision a new meaning, on any aggregator.
    assert!(server.register("b", machine(10)).await.unwrap() > lost);
    let later = Server::start(&postgres, |_| {}).await;
    let mut resumed = watch(&later, json!({"afterRevision": lost})).await;
    assert_refused(resumed.message().await, Code::OutOfRange, "list again");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dump_loaded_while_every_aggregator_was_down_is_noticed() {
    let (postgres, server) = start().await;
    let dumped = server.register("a", machine(1000)).await.unwrap();
    let dump =
        Command::new(postgres.program("pg_dump")).arg("--clean").arg(postgres.url()).output();
    server.aggregator.stop().await;
    postgres.sql(&String::from_utf8(dump.unwrap().stdout).unwrap()).unwrap();

    let server = Server::start(&postgres, |_| {}).await;
    assert_eq!(server.node("a").await.inventory, Some(machine(1000)));
    let mut resumed = watch(&server, json!({"afterRevision": dumped})).await;
    assert_refused(resumed.message().await, Code::OutOfRange, "list again");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_aggregator_stops_writing_once_a_newer_one_has_migrated() {
    let (postgres, server) = start().await;
    server.register("a", machine(1000)).await.unwrap();
    postgres
        .sql("INSERT INTO muster_store.migrations VALUES (9999, '', now(), true, '', 0)")
        .unwrap();
    assert_refused(server.register("b", machine(10)).await, Code::Unavailable, "database");
    until("answers are marked stale", async || server.list(json!({})).await.unwrap().stale).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn retention_removes_old_changes_and_the_sections_that_only_they_used() {
    let postgres = Cluster::temporary().unwrap();
    let server = Server::start(&postgres, keep_no_history).await;
    for speed in [10, 100, 1000, 10] {
        server.register("a", machine(speed)).await.unwrap();
    }
    server.edit(json!({"all": true, "labels": ["a=b"]})).await.unwrap();
    let counts =
        "SELECT (SELECT count(*) FROM muster_store.log), count(*) FROM muster_store.sections";
    until("only the present is left", async || postgres.sql(counts).unwrap() == "1|4").await;
    let later = Server::start(&postgres, |_| {}).await;
    assert_eq!(later.node("a").await.inventory, Some(machine(10)));
}

#[tokio::test(flavor = "multi_thread")]
async fn failures_to_start_say_what_to_do() {
    let (mut postgres, server) = start().await;
    let adjusted = |adjust: &dyn Fn(&mut Config)| {
        let mut config = config(&postgres);
        adjust(&mut config);
        config
    };
    let taken = adjusted(&|config| config.listen = server.aggregator.address());
    assert!(start_error(taken).await.contains("choose another with --listen"));
    let exposed = adjusted(&|config| config.listen.set_ip([0, 0, 0, 0].into()));
    assert!(start_error(exposed).await.contains("--insecure"));
    let missing = adjusted(&|config| config.database_url += "&dbname=absent");
    assert!(start_error(missing).await.contains("createdb --owner postgres absent"));

    postgres
        .sql("INSERT INTO muster_store.migrations VALUES (9999, '', now(), true, '', 0)")
        .unwrap();
    assert!(start_error(config(&postgres)).await.contains("upgrade this aggregator"));

    postgres.crash();
    let mut down = config(&postgres);
    down.database_url += "&password=hunter2";
    let error = start_error(down).await;
    assert!(error.contains("start Postgres") && !error.contains("hunter2"), "{error}");
}
