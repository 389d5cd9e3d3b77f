//! Bearer tokens: making, expiry, revocation, and where their secrets are not.

use muster_proto::v1::node_service_client::NodeServiceClient;
use muster_proto::v1::trust_service_client::TrustServiceClient;
use muster_proto::v1::*;
use serde_json::json;
use tonic::{Code, Status, Streaming};

use super::{Secured, start};
use crate::harness::{assert_refused, message, until};

async fn watch(fleet: &Secured, token: &muster_trust::Token) -> Streaming<WatchNodesResponse> {
    let mut nodes = NodeServiceClient::new(fleet.link(Some(token), None).await);
    let mut events = nodes.watch_nodes(WatchNodesRequest::default()).await.unwrap().into_inner();
    events.message().await.unwrap();
    events
}

async fn end_of(mut events: Streaming<WatchNodesResponse>) -> Result<(), Status> {
    while events.message().await?.is_some() {}
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn revoking_a_token_ends_its_watches_on_every_aggregator() {
    let (postgres, first) = start().await;
    let second = first.another(&postgres).await;
    let alice = first.token(json!({"name": "alice", "role": "admin"})).await;
    let watches = [watch(&second, &alice).await, watch(&first, &alice).await];

    let mut own = TrustServiceClient::new(first.link(Some(&alice), None).await);
    own.delete_token(message::<DeleteTokenRequest>(json!({"name": "alice"}))).await.unwrap();
    for events in watches {
        assert_refused(end_of(events).await, Code::Unauthenticated, "token alice has been revoked");
    }
    first.token(json!({"name": "alice", "role": "admin"})).await;
    assert_refused(second.whoami(&alice).await, Code::Unauthenticated, "revoked");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_expired_token_is_told_so_and_frees_its_name() {
    let (_postgres, fleet) = start().await;
    let brief = fleet.token(json!({"name": "brief", "role": "viewer", "ttlSeconds": 5})).await;
    let events = watch(&fleet, &brief).await;
    assert_refused(end_of(events).await, Code::Unauthenticated, "token brief expired at");
    assert_refused(fleet.whoami(&brief).await, Code::Unauthenticated, "token brief expired at");
    fleet.token(json!({"name": "brief", "role": "viewer"})).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn making_a_token_is_checked_and_safe_to_retry() {
    let (_postgres, fleet) = start().await;
    let request = json!({"role": "join", "secret": "AAECAwQFBgcICQoLDA0ODxAREhM="});
    assert_eq!(fleet.token(request.clone()).await.reveal(), fleet.token(request).await.reveal());
    for (request, words) in [
        (json!({"role": "root"}), "is not a role"),
        (json!({"role": "viewer", "labels": ["a=b"]}), "only a join token"),
        (json!({"role": "join", "labels": ["a-"]}), "key=value"),
        (json!({"role": "join", "labels": ["a=b", "a=c"]}), "more than once"),
        (json!({"role": "join", "taints": ["a:Never"]}), "NoSchedule"),
        (json!({"role": "join", "secret": "AAEC"}), "20 bytes"),
        (json!({"role": "join", "ttlSeconds": u64::MAX.to_string()}), "100 years"),
        (json!({"role": "admin", "name": "aggregator"}), "reserved"),
    ] {
        assert_refused(fleet.try_token(request).await, Code::InvalidArgument, words);
    }
    let taken = fleet.try_token(json!({"name": "admin", "role": "admin"})).await;
    assert_refused(taken, Code::AlreadyExists, "token admin exists");

    let (mut request, mut roles) =
        (ListTokensRequest { page_size: 1, ..Default::default() }, vec![]);
    while roles.is_empty() || !request.page_token.is_empty() {
        let page = fleet.trust().await.list_tokens(request.clone()).await.unwrap().into_inner();
        roles.push((page.tokens[0].role.clone(), page.tokens[0].expire_time.is_some()));
        request.page_token = page.next_page_token;
    }
    assert_eq!(roles, [("admin".into(), false), ("join".into(), true)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn changes_name_their_maker_and_no_secret_is_stored_or_shown() {
    let (postgres, mut fleet) = start().await;
    let _node = fleet.enrol("a").await;
    let edit: EditNodesRequest = message(json!({"names": ["a"], "labels": ["x=y"]}));
    fleet.nodes().await.edit_nodes(edit).await.unwrap();
    let actors = "SELECT actor FROM muster_store.log WHERE kind = 'node' ORDER BY revision";
    assert_eq!(postgres.sql(actors).unwrap(), "node:a\nadmin");

    let dump = std::process::Command::new(postgres.program("pg_dump")).arg(postgres.url()).output();
    let dump = String::from_utf8(dump.unwrap().stdout).unwrap();
    assert!(dump.contains("secret_digest") && !dump.contains(&hex::encode(fleet.admin.secret)));
    let key = postgres.sql("SELECT encode(private_key, 'hex') FROM muster_store.authority_keys");
    assert_eq!(dump.matches(&key.unwrap()).count(), 1);

    postgres.open_to_dashboards().unwrap();
    let as_dashboard = |query: &str| postgres.sql(&format!("SET ROLE dashboard; {query}"));
    for table in ["authority_keys", "objects", "log"] {
        let refusal = as_dashboard(&format!("TABLE muster_store.{table}")).unwrap_err();
        assert!(refusal.to_string().contains("permission denied"));
    }
    for view in
        postgres.sql("SELECT viewname FROM pg_views WHERE schemaname = 'muster'").unwrap().lines()
    {
        assert!(
            !as_dashboard(&format!("TABLE muster.{view}")).unwrap().contains("_digest"),
            "{view}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn credentials_work_while_postgres_is_down() {
    let (mut postgres, mut fleet) = start().await;
    let (identity, mut agent) = fleet.enrol("a").await;
    postgres.crash();
    until("the outage is noticed", async || {
        fleet.nodes().await.list_nodes(ListNodesRequest::default()).await.unwrap().get_ref().stale
    })
    .await;
    agent.heartbeat().await.unwrap();
    fleet.renew(&identity).await.unwrap();
    let wrong = muster_trust::Token { secret: [0; 20], ..fleet.admin.clone() };
    assert_refused(fleet.whoami(&wrong).await, Code::Unauthenticated, "mistyped");
}
