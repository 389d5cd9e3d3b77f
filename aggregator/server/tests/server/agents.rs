use muster_proto::v1::{DeleteNodeRequest, FetchSectionRequest, HandOverNodeRequest, Section};
use serde_json::json;
use tonic::Code;

use crate::harness::*;

const SPEED: &str = "muster/nic-speed-mbps";

#[tokio::test(flavor = "multi_thread")]
async fn a_node_exists_from_its_first_report_and_keeps_omitted_sections() {
    let (postgres, server) = start().await;
    let mut agent = server.attach("a", "a").await.unwrap();
    assert_refused(server.node_at("a", 0).await, Code::NotFound, "not found");

    agent.report(machine(1000).into_sections()).await.unwrap();
    let revision = agent.report(network(2500).into_sections()).await.unwrap();
    let node = server.node("a").await;
    assert_eq!(node.inventory, Some(machine(2500)));
    assert_eq!((&*node.labels[SPEED], &*node.agent_version), ("2500", "1.2.3"));
    let sql = "SELECT key, old_value, new_value, cause FROM muster.label_changes WHERE revision =";
    assert_eq!(
        postgres.sql(&format!("{sql} {revision}")).unwrap(),
        format!("{SPEED}|1000|2500|report")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_can_fetch_a_section_as_it_was_sent() {
    let (_postgres, server) = start().await;
    let sent = network(2500).into_sections();
    server.join("a").await.report(sent.clone()).await.unwrap();
    for (name, kind, expected) in
        [("a", "network", &sent[0].data[..]), ("a", "quantum", &[]), ("b", "network", &[])]
    {
        let request = FetchSectionRequest { name: name.into(), kind: kind.into() };
        let answer = server.agents().fetch_section(request).await.unwrap();
        assert_eq!(answer.into_inner().data, expected, "{name} {kind}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_keeps_everything_and_changes_nothing() {
    let (postgres, server) = start().await;
    let mut agent = server.join("a").await;
    let from_the_future = Section { kind: "quantum".into(), data: vec![1, 2, 3] };
    agent.report(vec![from_the_future]).await.unwrap();
    let edit = json!({"names": ["a"], "labels": ["size=L"], "taints": ["k:NoSchedule"], "unschedulable": true});
    server.edit(edit).await.unwrap();
    let before = server.node("a").await;
    server.aggregator.stop().await;
    assert_refused(agent.heartbeat().await, Code::Unavailable, "shutting down");

    let server = Server::start(&postgres, |_| {}).await;
    assert_eq!(server.node("a").await, before);
    let mut agent = server.attach("a", "a").await.unwrap();
    assert_eq!(agent.welcome.digests["quantum"], muster_proto::section::digest(&[1, 2, 3]));
    agent.report(machine(1000).into_sections()).await.unwrap();
    assert_eq!(server.node("a").await.revision, before.revision);
}

#[tokio::test(flavor = "multi_thread")]
async fn like_machines_share_their_sections() {
    let (postgres, server) = start().await;
    for name in ["a", "b", "c"] {
        server.register(name, machine(1000)).await.unwrap();
    }
    assert_eq!(postgres.sql("SELECT count(*) FROM muster_store.sections").unwrap(), "4");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_offer_stands_for_a_known_section_and_an_unknown_one_stores_nothing() {
    let (_postgres, server) = start().await;
    let _first = server.join("a").await;
    let mut agent = server.attach("b", "b").await.unwrap();
    assert_eq!(agent.offer(&machine(2500).into_sections()).await, ["network"]);
    assert_refused(server.node_at("b", 0).await, Code::NotFound, "not found");

    assert!(agent.offer(&machine(1000).into_sections()).await.is_empty());
    assert_eq!(server.node("b").await.inventory, Some(machine(1000)));
}

#[tokio::test(flavor = "multi_thread")]
async fn older_reports_are_refused() {
    let (postgres, server) = start().await;
    let mut old = server.join("a").await;
    old.report(network(2500).into_sections()).await.unwrap();
    old.sequence = 0;
    assert_refused(
        old.report(network(10).into_sections()).await,
        Code::FailedPrecondition,
        "older",
    );

    let other = Server::start(&postgres, |_| {}).await;
    let _new = other.attach("a", "a").await.unwrap();
    old.sequence = 9;
    assert_refused(old.report(network(10).into_sections()).await, Code::FailedPrecondition, "over");
    assert_refused(old.heartbeat().await, Code::FailedPrecondition, "attach again");
    assert_eq!(server.node("a").await.labels[SPEED], "2500");
}

#[tokio::test(flavor = "multi_thread")]
async fn two_machines_never_take_turns_with_a_name() {
    let (postgres, server) = start().await;
    let holder = server.join("a").await;
    assert_refused(server.attach("a", "a").await, Code::AlreadyExists, "another agent");
    assert_refused(server.attach("a", "clone").await, Code::AlreadyExists, "another machine");
    assert_refused(server.register("a", machine(10)).await, Code::AlreadyExists, "by an agent");
    assert_eq!(server.node("a").await.conditions[0].r#type, "NameConflict");
    let listed = postgres.sql("SELECT node, address FROM muster.name_conflicts").unwrap();
    assert_eq!(listed, "a|127.0.0.1");

    holder.leave().await;
    assert_refused(server.attach("a", "clone").await, Code::AlreadyExists, "another machine");
    server.attach("a", "a").await.unwrap().leave().await;
    assert!(server.attach("a", "new motherboard").await.is_ok());
}

#[tokio::test(flavor = "multi_thread")]
async fn any_number_of_refused_machines_need_consent_and_the_right_one_gets_it() {
    let (_postgres, server) = start().await;
    let holder = server.join("a").await;
    let clones: Vec<_> = (0..80).map(|number| format!("clone{number:02}")).collect();
    for clone in &clones {
        assert_refused(server.attach("a", clone).await, Code::AlreadyExists, "muster handover a");
    }
    holder.leave().await;
    for clone in &clones {
        assert_refused(server.attach("a", clone).await, Code::AlreadyExists, "another machine");
    }

    let hand_over = async |machine: &str| {
        let request: HandOverNodeRequest = message(json!({"name": "a", "machine": machine}));
        server.nodes().hand_over_node(request).await
    };
    assert_refused(hand_over("").await, Code::FailedPrecondition, "clone03 at 127.0.0.1");
    hand_over("clone03").await.unwrap();
    server.attach("a", "clone03").await.unwrap().leave().await;
    for other in ["a", "clone04", "clone79"] {
        assert_refused(server.attach("a", other).await, Code::AlreadyExists, "another machine");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_probe_shows_as_a_condition_and_removes_no_label() {
    let (postgres, server) = start().await;
    server.register("a", machine(1000)).await.unwrap();
    let labels = server.node("a").await.labels;
    let failure = json!({"probes": {"failures": {"network": "timed out"}}});
    server.register("a", message(failure)).await.unwrap();
    let node = server.node("a").await;
    assert_eq!(node.labels, labels);
    assert_eq!(node.conditions[0].message, "network: timed out");
    assert_eq!(postgres.sql("TABLE muster.probe_failures").unwrap(), "a|network|timed out");
}

#[tokio::test(flavor = "multi_thread")]
async fn deleting_a_node_ends_its_attachment() {
    let (postgres, server) = start().await;
    let mut agent = server.join("a").await;
    let uid = server.node("a").await.uid;
    server.nodes().delete_node(message::<DeleteNodeRequest>(json!({"name": "a"}))).await.unwrap();
    assert_eq!(postgres.sql("SELECT count(*) FROM muster.nodes").unwrap(), "0");
    assert_refused(agent.heartbeat().await, Code::FailedPrecondition, "attach again");
    server.join("a").await;
    assert_ne!(server.node("a").await.uid, uid);
}

#[tokio::test(flavor = "multi_thread")]
async fn bad_reports_are_refused_whole() {
    let (_postgres, server) = start().await;
    let invalid = Code::InvalidArgument;
    assert_refused(server.register("a b", machine(1)).await, invalid, "name");
    assert_refused(server.register("a", message(json!({}))).await, invalid, "empty");
    let crowd = json!({"pci": {"devices": vec![json!({}); 20_000]}});
    assert_refused(server.register("a", message(crowd)).await, invalid, "16384 devices");
    let long = json!({"cpu": {"modelName": "x".repeat(70_000)}});
    assert_refused(server.register("a", message(long)).await, invalid, "65536 bytes");

    let mut sections = machine(1000).into_sections();
    sections.push(Section { kind: "gpu".into(), data: vec![0xff; 4] });
    let mut agent = server.attach("a", "a").await.unwrap();
    assert_refused(agent.report(sections).await, invalid, "section \"gpu\"");
    assert_eq!(server.list(json!({})).await.unwrap().nodes, []);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_noisy_node_is_slowed_and_others_are_not() {
    let (_postgres, server) = start().await;
    let mut noisy = server.join("noisy").await;
    let bulk = Section { kind: "bulk".into(), data: vec![0; 2 << 20] };
    let refusal =
        eventually("it is refused", async || noisy.report(vec![bulk.clone()]).await.err());
    assert_eq!(refusal.await.code(), Code::ResourceExhausted);
    assert!(server.register("quiet", machine(1000)).await.is_ok());
}
