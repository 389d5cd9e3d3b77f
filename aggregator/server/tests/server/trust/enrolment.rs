//! Joining, and what an enrolled node may and may not do.

use std::time::Duration;

use muster_proto::v1::agent_service_client::AgentServiceClient;
use muster_proto::v1::trust_service_client::TrustServiceClient;
use muster_proto::v1::*;
use muster_trust::Key;
use serde_json::json;
use tonic::Code::{AlreadyExists, InvalidArgument, PermissionDenied, Unauthenticated};

use super::{start, start_with};
use crate::harness::{assert_refused, machine, message, network};

#[tokio::test(flavor = "multi_thread")]
async fn a_tokens_labels_and_taints_are_there_from_the_first_revision() {
    let (postgres, mut fleet) = start().await;
    let terms = json!({"role": "join", "labels": ["rack=r7"], "taints": ["new:NoSchedule"]});
    let identity = fleet.join("a", &fleet.token(terms).await).await.unwrap();
    let mut agent = fleet.attach(&identity, "a", "a").await.unwrap();
    let mut inventory = machine(1000);
    let forged = json!({"rack": "r1", "muster/gpu": "true", "kubernetes.io/role": "x", "ok": "1"});
    inventory.local = Some(message(json!({"labels": forged})));
    agent.report(inventory.into_sections()).await.unwrap();

    let node = fleet.node("a").await;
    assert_eq!((&*node.labels["rack"], &*node.taints[0].key), ("r7", "new"));
    assert!(node.labels.contains_key("feature.node.kubernetes.io/ok"));
    assert!(
        !node.labels.contains_key("muster/gpu") && !node.labels.contains_key("kubernetes.io/role")
    );
    assert_eq!(
        postgres.sql("SELECT count(*) FROM muster_store.log WHERE kind = 'node'").unwrap(),
        "1"
    );
    let untaint: EditNodesRequest = message(json!({"names": ["a"], "taints": ["new-"]}));
    fleet.nodes().await.edit_nodes(untaint).await.unwrap();
    agent.report(network(100).into_sections()).await.unwrap();
    assert_eq!(fleet.node("a").await.taints, []);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_single_use_token_serves_one_machine_which_may_ask_again() {
    let (postgres, mut fleet) = start().await;
    let second = fleet.another(&postgres).await;
    let token = fleet.token(json!({"role": "join"})).await;
    let key = Key::generate().to_pem();
    let key = || Key::from_pem(key.as_bytes()).unwrap();
    let _lost = fleet.join_with("a", &token, key(), None).await.unwrap();
    let identity = second.join_with("a", &token, key(), None).await.unwrap();
    fleet.join_with("a", &token, Key::generate(), Some(&identity)).await.unwrap();
    fleet.attach(&identity, "a", "a").await.unwrap();
    for name in ["a", "b"] {
        assert_refused(fleet.join(name, &token).await, PermissionDenied, "already been used");
    }
    let again = fleet.join_with("b", &token, key(), Some(&identity)).await;
    assert_refused(again, PermissionDenied, "already been used");

    let two = fleet.token(json!({"role": "join", "maxUses": 2})).await;
    let race = tokio::join!(fleet.join("c", &two), second.join("d", &two), fleet.join("e", &two));
    assert_eq!([race.0, race.1, race.2].iter().flatten().count(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_speaks_only_for_itself() {
    let (_postgres, mut fleet) = start().await;
    let ((a, _a_agent), (b, b_agent)) = (fleet.enrol("a").await, fleet.enrol("b").await);
    let words = "node a speaks only for itself, not for b";
    // More often than b may call, since none of these may count against it.
    for _ in 0..300 {
        assert_refused(fleet.attach(&a, "b", "b").await, PermissionDenied, words);
    }
    let (epoch, sections) = (b_agent.welcome.epoch, network(10).into_sections());
    let report = ReportSectionsRequest {
        name: "b".into(),
        epoch,
        sequence: 9,
        sections,
        ..Default::default()
    };
    let mut as_a = AgentServiceClient::new(fleet.channel(Some(&a)).await);
    assert_refused(as_a.report_sections(report).await, PermissionDenied, words);
    let fetch = muster_proto::v1::FetchSectionRequest { name: "b".into(), kind: "network".into() };
    assert_refused(as_a.fetch_section(fetch).await, PermissionDenied, words);
    assert_eq!(fleet.renew(&a).await.unwrap().node().name, "a");
    assert_refused(fleet.attach(&b, "b", "a clone").await, AlreadyExists, "another machine holds");

    let any = fleet.token(json!({"role": "join", "maxUses": 0})).await;
    let takeover = fleet.join_with("b", &any, Key::generate(), Some(&a)).await;
    assert_refused(takeover, AlreadyExists, "--rejoin b");
    let proof = Key::generate().join_proof("c");
    let unproven = JoinRequest {
        name: "c".into(),
        public_key: Key::generate().public().into(),
        proof,
        ..Default::default()
    };
    let mut joiner = TrustServiceClient::new(fleet.link(Some(&any), None).await);
    assert_refused(joiner.join(unproven).await, InvalidArgument, "not a signature");

    let mut script = AgentServiceClient::new(fleet.link(Some(&fleet.admin), None).await);
    let inventory = |name: &str| ReportInventoryRequest {
        name: name.into(),
        inventory: Some(machine(10)),
        ..Default::default()
    };
    fleet.join("idle", &any).await.unwrap();
    assert_refused(script.report_inventory(inventory("idle")).await, AlreadyExists, "is enrolled");
    script.report_inventory(inventory("switch")).await.unwrap();
    assert_refused(fleet.join("switch", &any).await, AlreadyExists, "registered by a script");
}

#[tokio::test(flavor = "multi_thread")]
async fn revoking_or_deleting_a_node_ends_its_stream_on_another_aggregator() {
    let (postgres, first) = start().await;
    let mut second = first.another(&postgres).await;
    let ((a, a_agent), (b, b_agent)) = (second.enrol("a").await, second.enrol("b").await);
    let any = first.token(json!({"role": "join", "maxUses": 0})).await;

    let revoke: RevokeNodeRequest = message(json!({"name": "a"}));
    first.trust().await.revoke_node(revoke).await.unwrap();
    assert_refused(a_agent.dismissal().await, Unauthenticated, "node a has been revoked");
    assert_refused(second.renew(&a).await, Unauthenticated, "node a has been revoked");
    let back = first.join_with("a", &any, Key::generate(), Some(&a)).await;
    assert_refused(back, AlreadyExists, "node a has been revoked");

    first
        .nodes()
        .await
        .delete_node(message::<DeleteNodeRequest>(json!({"name": "b"})))
        .await
        .unwrap();
    assert_refused(b_agent.dismissal().await, Unauthenticated, "node b has been deleted");
    first.join("b", &any).await.unwrap();
    assert_refused(second.attach(&b, "b", "b").await, Unauthenticated, "another machine has since");
    first
        .nodes()
        .await
        .delete_node(message::<DeleteNodeRequest>(json!({"name": "b"})))
        .await
        .unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reinstalled_machine_rejoins_with_consent_and_keeps_its_node() {
    let (_postgres, mut fleet) = start().await;
    let (_old, old_agent) = fleet.enrol("a").await;
    let label: EditNodesRequest = message(json!({"names": ["a"], "labels": ["owner=ml"]}));
    fleet.nodes().await.edit_nodes(label).await.unwrap();
    let before = fleet.node("a").await;

    let consent = json!({"role": "join", "rejoin": ["a", "b"], "labels": ["rack=r2"]});
    let consent = fleet.token(consent).await;
    assert_refused(fleet.join("c", &consent).await, PermissionDenied, "c is not one");
    let new = fleet.join("a", &consent).await.unwrap();
    assert_refused(
        fleet.join("a", &consent).await,
        PermissionDenied,
        "already been used for node a",
    );
    assert_refused(old_agent.dismissal().await, Unauthenticated, "another machine has since");
    fleet.attach(&new, "a", "a new board").await.unwrap();

    let after = fleet.node("a").await;
    assert_eq!((after.uid, after.create_time), (before.uid, before.create_time));
    assert_eq!((&*after.labels["owner"], &*after.labels["rack"]), ("ml", "r2"));
    let history: ListNodeChangesRequest = message(json!({"name": "a"}));
    let history = fleet.nodes().await.list_node_changes(history).await.unwrap().into_inner();
    let actors: Vec<_> = history.changes.iter().map(|change| change.actor.as_str()).collect();
    assert_eq!(actors, [&consent.name, "admin", "node:a"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_renewal_does_no_harm_and_an_expired_node_needs_only_a_new_join() {
    let lifetime = Duration::from_secs(8);
    let (_postgres, mut fleet) =
        start_with(|config| config.fleet.node_certificate_lifetime = Some(format!("{lifetime:?}")))
            .await;
    let (identity, agent) = fleet.enrol("a").await;
    assert!(agent.welcome.renew_after_millis.unwrap() <= 4000);
    let _lost = fleet.renew(&identity).await.unwrap();
    fleet.renew(&identity).await.unwrap();

    assert_refused(agent.dismissal().await, Unauthenticated, "certificate of node a expired");
    assert_refused(fleet.renew(&identity).await, Unauthenticated, "muster-agent join --name a");
    let token = fleet.token(json!({"role": "join"})).await;
    let new = fleet.join_with("a", &token, Key::generate(), Some(&identity)).await.unwrap();
    fleet.attach(&new, "a", "a").await.unwrap();
}
