//! The ways in which a live node could be tainted. A transaction of the test's own holds a lock, to
//! keep open a moment that would otherwise pass by chance.

use std::sync::Arc;
use std::time::Duration;

use muster_postgres::Cluster;
use muster_proto::v1::AttachRequest;
use serde_json::json;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tonic::Code;

use crate::harness::*;

const LOCK_HEAD: &str = "SELECT FROM muster_store.head FOR UPDATE";

/// The aggregator that shortens the heartbeat gives grace for the old one, so that is done apart.
async fn database() -> Cluster {
    let postgres = Cluster::temporary().unwrap();
    start_on(&postgres, "postgres").await.aggregator.stop().await;
    postgres
}

async fn start_on(postgres: &Cluster, user: &str) -> Server {
    Server::start(postgres, |config| {
        config.database_url += &format!("&user={user}");
        set_timing(config, "200ms", "3s");
    })
    .await
}

/// The locks last until the result is dropped.
async fn hold(postgres: &Cluster, locks: &str) -> PgConnection {
    let mut connection = PgConnection::connect(&postgres.url()).await.unwrap();
    let transaction = AssertSqlSafe(format!("BEGIN; {locks}"));
    sqlx::raw_sql(transaction).execute(&mut connection).await.unwrap();
    connection
}

fn lease_of(server: &Server) -> String {
    format!("FROM muster_store.leases WHERE address = '{}'", server.aggregator.address())
}

/// There are 20 or more in a second, and an aggregator looks for silent nodes at each.
async fn renewals_pass(
    postgres: &Cluster,
    server: &Server,
    count: u64,
    mut meanwhile: impl AsyncFnMut(),
) {
    let renewals = || {
        postgres.sql(&format!("SELECT renewals {}", lease_of(server))).unwrap().parse::<u64>().ok()
    };
    let start = eventually("it has a lease", async || renewals()).await;
    until("it has renewed its lease", async || {
        meanwhile().await;
        renewals() >= Some(start + count)
    })
    .await;
}

fn times_tainted(postgres: &Cluster, node: &str) -> String {
    let taints =
        "SELECT count(DISTINCT revision) FROM muster.taint_changes WHERE old_value IS NULL";
    postgres.sql(&format!("{taints} AND node = '{node}'")).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_attaches_before_its_aggregator_has_renewed_its_lease_is_not_tainted() {
    let postgres = database().await;
    postgres.sql("CREATE ROLE cut_off LOGIN SUPERUSER").unwrap();
    let (peer, cut_off) =
        (start_on(&postgres, "postgres").await, start_on(&postgres, "cut_off").await);
    cut_off.join("a").await.leave().await;
    renewals_pass(&postgres, &cut_off, 1, async || {}).await;
    let cut = "ALTER ROLE cut_off NOLOGIN;
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'cut_off'";
    postgres.sql(cut).unwrap();
    until("the outage has outlasted the grace", async || times_tainted(&postgres, "a") == "1")
        .await;

    let no_renewal = hold(&postgres, &format!("SELECT {} FOR UPDATE", lease_of(&cut_off))).await;
    postgres.sql("ALTER ROLE cut_off LOGIN").unwrap();
    let attach =
        async || eventually("it attaches", async || cut_off.attach("a", "a").await.ok()).await;
    let mut agent = attach().await;
    let mut keep_up = async || {
        if agent.heartbeat().await.is_err() {
            agent = attach().await;
        }
    };
    renewals_pass(&postgres, &peer, 10, async || {}).await;
    drop(no_renewal);
    renewals_pass(&postgres, &peer, 10, &mut keep_up).await;
    assert_eq!(times_tainted(&postgres, "a"), "1");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_verdict_that_waits_for_the_writer_heeds_a_later_heartbeat() {
    let postgres = database().await;
    let server = start_on(&postgres, "postgres").await;
    let (mut late, _dead) = (server.join("late").await, server.join("dead").await);
    let blocked = hold(&postgres, LOCK_HEAD).await;
    renewals_pass(&postgres, &server, 90, async || {}).await;

    // Its stream may have timed out, in which case it calls again.
    let come_back = async {
        if late.heartbeat().await.is_err() {
            late = server.attach("late", "late").await.unwrap();
        }
    };
    tokio::join!(come_back, async {
        renewals_pass(&postgres, &server, 3, async || {}).await;
        drop(blocked);
    });
    until("the dead one is tainted", async || {
        late.heartbeat().await.unwrap();
        times_tainted(&postgres, "dead") == "1"
    })
    .await;
    assert_eq!(times_tainted(&postgres, "late"), "0");
}

#[tokio::test(flavor = "multi_thread")]
async fn heartbeats_are_answered_while_the_writer_and_the_pool_are_stuck() {
    let postgres = database().await;
    let (server, _peer) =
        (start_on(&postgres, "postgres").await, start_on(&postgres, "postgres").await);
    let (mut live, _dead) = (server.join("live").await, server.join("dead").await);
    let _stuck = hold(&postgres, &format!("LOCK muster_store.last_seen; {LOCK_HEAD}")).await;
    renewals_pass(&postgres, &server, 150, async || live.heartbeat().await.unwrap()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_that_one_aggregator_turns_away_is_not_tainted_by_another() {
    let postgres = database().await;
    let setup = "CREATE ROLE refusing LOGIN SUPERUSER;
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN IF session_user = 'refusing' THEN RAISE disk_full; END IF; RETURN NULL; END $$";
    postgres.sql(setup).unwrap();
    let (left, refusing) =
        (start_on(&postgres, "postgres").await, start_on(&postgres, "refusing").await);
    let trigger =
        "CREATE TRIGGER refuse BEFORE INSERT ON muster_store.log EXECUTE FUNCTION refuse()";
    postgres.sql(trigger).unwrap();
    left.join("a").await.leave().await;

    let keep_trying = async || assert!(refusing.attach("a", "a").await.is_err());
    renewals_pass(&postgres, &left, 120, keep_trying).await;
    assert_eq!(times_tainted(&postgres, "a"), "0");
    until("it is tainted once it stops", async || times_tainted(&postgres, "a") == "1").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn agents_in_line_are_welcomed_or_refused_in_their_turn() {
    let (postgres, server) = start().await;
    let _holder = server.join("taken").await;
    let blocked = hold(&postgres, LOCK_HEAD).await;
    let (server, mut calls) = (Arc::new(server), JoinSet::new());
    for index in 0..1100 {
        let (server, name) = (server.clone(), format!("n{index}"));
        calls.spawn(async move {
            let mut attached = server.attach(&name, &name).await;
            while attached.as_ref().is_err_and(|it| it.code() == Code::ResourceExhausted) {
                attached = server.attach(&name, &name).await;
            }
            attached?.heartbeat().await
        });
    }
    // Only a call that has been put in line gets its headers before its answer.
    let hello = || message(json!({"hello": {"name": "taken", "fingerprint": "clone"}}));
    let mut in_line = eventually("there is a line", async || {
        let mut client = server.agents();
        let call = client.attach(tokio_stream::once::<AttachRequest>(hello()));
        timeout(Duration::from_millis(500), call).await.ok()?.ok()
    })
    .await;
    drop(blocked);
    let refusal = in_line.get_mut().message().await.unwrap_err().code();
    assert!([Code::AlreadyExists, Code::ResourceExhausted].contains(&refusal));
    assert!(calls.join_all().await.iter().all(Result::is_ok));
}
