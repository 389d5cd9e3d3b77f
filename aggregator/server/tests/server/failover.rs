//! Postgres as people run it: with standbys, restored from files, and short of room.

use muster_aggregator::Aggregator;
use muster_postgres::Cluster;
use serde_json::json;
use tonic::Code;

use crate::harness::*;
use crate::watches::watch;

fn url_of(clusters: [&Cluster; 2]) -> String {
    let [(first, first_port), (second, second_port)] = clusters.map(Cluster::socket);
    format!(
        "postgres:///postgres?user=postgres&host={first},{second}&port={first_port},{second_port}\
         &target_session_attrs=read-write"
    )
}

async fn register_soon(server: &Server, name: &str) -> u64 {
    eventually("it writes", async || server.register(name, machine(1000)).await.ok()).await
}

/// The name in the first event after `revision`.
async fn resume(server: &Server, revision: u64) -> Result<String, tonic::Status> {
    let mut events = watch(server, json!({"afterRevision": revision})).await;
    Ok(events.message().await?.unwrap().node.unwrap().name)
}

#[tokio::test(flavor = "multi_thread")]
async fn aggregators_follow_the_primary_among_several_hosts() {
    let mut primary = Cluster::temporary().unwrap();
    let standby = primary.standby().unwrap();
    primary.wait_for_standby_from_now_on().unwrap();
    let url = url_of([&standby, &primary]);
    let start = || Server::start(&primary, |config| config.database_url = url.clone());
    let (a, b) = (start().await, start().await);
    let mut agent = a.join("before").await;
    let before = a.node("before").await.revision;
    let mut events = watch(&b, json!({"afterRevision": before})).await;

    primary.crash();
    until("it has no primary", async || a.list(json!({})).await.unwrap().stale).await;
    standby.promote().unwrap();
    let after = register_soon(&a, "after").await;
    // Nothing was lost, so neither watchers nor agents start again.
    let event =
        eventually("the event comes", async || events.message().await.unwrap().unwrap().node).await;
    assert_eq!((&*event.name, event.revision), ("after", after));
    agent.heartbeat().await.unwrap();

    let followed = "SELECT (SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'LISTEN%'),
        (SELECT count(*) FROM muster.aggregators WHERE last_seen > (SELECT created_at FROM muster.nodes WHERE name = 'after')),
        (SELECT count(*) FROM muster_store.last_seen WHERE node = 'after')";
    until("listeners, leases and pools follow", async || standby.sql(followed).unwrap() == "2|2|1")
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watcher_is_told_of_a_failover_to_a_standby_that_lagged() {
    let (mut primary, earlier) = start().await;
    let kept = earlier.register("kept", machine(1000)).await.unwrap();
    earlier.aggregator.stop().await;
    let mut standby = primary.standby().unwrap();
    let elsewhere = Server::start(&primary, |_| {}).await;
    standby.crash();
    let lost = elsewhere.register("lost", machine(1000)).await.unwrap();
    drop(elsewhere);
    primary.crash();
    standby.restart().unwrap();
    standby.promote().unwrap();

    let server =
        Server::start(&primary, |config| config.database_url = url_of([&primary, &standby])).await;
    for name in ["new-1", "new-2", "new-3"] {
        server.register(name, machine(1000)).await.unwrap();
    }
    assert_refused(resume(&server, lost).await, Code::OutOfRange, "list again");
    assert_eq!(resume(&server, kept).await.unwrap(), "new-1");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watcher_is_told_of_files_restored_while_no_aggregator_ran() {
    let (mut postgres, server) = start().await;
    let kept = server.register("kept", machine(1000)).await.unwrap();
    server.aggregator.stop().await;
    let backups = [postgres.copy().unwrap(), postgres.copy().unwrap()];

    // The original goes on, and then the same backup is restored twice.
    let mut lost = Vec::new();
    for postgres in [&postgres].into_iter().chain(&backups) {
        let server = Server::start(postgres, |_| {}).await;
        let first = server.register("first", machine(1000)).await.unwrap();
        server.register("second", machine(1000)).await.unwrap();
        let later = Server::start(postgres, |_| {}).await;
        for server in [&server, &later] {
            assert_eq!(resume(server, kept).await.unwrap(), "first");
            assert_eq!(resume(server, first).await.unwrap(), "second");
            for revision in &lost {
                assert_refused(resume(server, *revision).await, Code::OutOfRange, "list again");
            }
        }
        lost.push(first);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failure_to_find_a_primary_names_each_host() {
    let mut primary = Cluster::temporary().unwrap();
    let standby = primary.standby().unwrap();
    primary.crash();
    let mut config = config(&primary);
    config.database_url = url_of([&primary, &standby]);
    let error = Aggregator::start(config).await.err().unwrap().to_string();
    for words in [&primary.socket().0, &standby.socket().0, "is a standby", "promote"] {
        assert!(error.contains(words), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_disk_gets_its_own_advice_at_a_start_and_at_a_write() {
    let postgres = Cluster::temporary().unwrap();
    let full = "CREATE FUNCTION no_ddl() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
        CREATE FUNCTION no_rows() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
        CREATE EVENT TRIGGER no_ddl ON ddl_command_start WHEN TAG IN ('CREATE VIEW') EXECUTE FUNCTION no_ddl()";
    postgres.sql(full).unwrap();
    let error = Aggregator::start(config(&postgres)).await.err().unwrap().to_string();
    assert!(error.contains("free some space") && !error.contains("must own"), "{error}");

    postgres.sql("DROP EVENT TRIGGER no_ddl").unwrap();
    let server = Server::start(&postgres, |_| {}).await;
    postgres
        .sql("CREATE TRIGGER no_rows BEFORE INSERT ON muster_store.log EXECUTE FUNCTION no_rows()")
        .unwrap();
    assert_refused(server.register("a", machine(1000)).await, Code::Unavailable, "free some space");

    // This is what a managed service does about a full disk.
    postgres.sql("ALTER DATABASE postgres SET default_transaction_read_only = on").unwrap();
    let error = Aggregator::start(config(&postgres)).await.err().unwrap().to_string();
    assert!(error.contains("read-only") && error.contains("disk"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn too_many_connections_get_their_own_advice_whichever_is_refused() {
    let postgres = Cluster::temporary().unwrap();
    postgres.sql("CREATE ROLE muster LOGIN; CREATE DATABASE muster OWNER muster").unwrap();
    let mut config = config(&postgres);
    config.database_url += "&user=muster&dbname=muster";
    for limit in 0..2 {
        postgres.sql(&format!("ALTER ROLE muster CONNECTION LIMIT {limit}")).unwrap();
        let error = Aggregator::start(config.clone()).await.err().unwrap().to_string();
        assert!(error.contains("raise max_connections"), "with {limit}: {error}");
    }

    postgres.sql("ALTER ROLE muster CONNECTION LIMIT -1").unwrap();
    let server = Server::start(&postgres, |own| *own = config).await;
    let crowded = "ALTER ROLE muster CONNECTION LIMIT 0;
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'muster'";
    postgres.sql(crowded).unwrap();
    until("answers are stale", async || server.list(json!({})).await.unwrap().stale).await;
    assert_refused(
        server.register("a", machine(1000)).await,
        Code::Unavailable,
        "raise max_connections",
    );
}
