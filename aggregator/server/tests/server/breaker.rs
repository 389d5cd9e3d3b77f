//! The breaker, which holds back taints that would take much of a class out at once.

use muster_postgres::Cluster;
use muster_proto::v1::*;
use serde_json::json;
use tonic::{Code, Status};

use crate::drift::{accept, gpus};
use crate::findings::{FAULT, HEALTH_RULES, finding, nvidia_cards};
use crate::harness::*;

const DRIFT_RULES: &str = include_str!("../../../../deploy/rules/hardware-drift.yaml");
const GPU_RULES: &str = include_str!("../../../../deploy/rules/gpu-dedicated.yaml");

fn gpu_server(cards: u8) -> Inventory {
    let mut inventory = machine(1000);
    inventory.overlay(nvidia_cards(cards));
    inventory
}

/// The nodes `n0`, `n1` and so on, all of one class.
async fn fleet(size: usize) -> (Cluster, Server) {
    let (postgres, server) = start().await;
    server.apply(&[HEALTH_RULES, DRIFT_RULES].join("\n---\n")).await;
    for number in 0..size {
        server.register(&format!("n{number}"), gpu_server(8)).await.unwrap();
    }
    (postgres, server)
}

async fn sicken(server: &Server, number: usize) -> u64 {
    server
        .report_findings(&format!("n{number}"), &[finding("critical", "gpu-xid", "0000:00:00.0")])
        .await
}

fn tainted(postgres: &Cluster) -> String {
    let names = "SELECT string_agg(node, ' ' ORDER BY node) FROM muster.node_taints WHERE key LIKE '%/hardware-%'";
    postgres.sql(names).unwrap()
}

async fn alarms(server: &Server) -> Vec<Alarm> {
    server.health().list_alarms(ListAlarmsRequest::default()).await.unwrap().into_inner().alarms
}

async fn confirm(server: &Server, name: &str) -> Result<Vec<String>, Status> {
    let request = ConfirmAlarmRequest { name: name.into(), ..Default::default() };
    Ok(server.health().confirm_alarm(request).await?.into_inner().nodes)
}

#[tokio::test(flavor = "multi_thread")]
async fn it_is_one_for_all_aggregators_and_outlives_them() {
    let (postgres, first) = fleet(8).await;
    let second = Server::start(&postgres, |_| {}).await;
    for number in 0..7 {
        sicken([&first, &second][number % 2], number).await;
    }
    drop((first, second));
    let server = Server::start(&postgres, |_| {}).await;
    sicken(&server, 7).await;
    assert_eq!(tainted(&postgres), "n0 n1 n2 n3 n4");
    assert_eq!(postgres.sql("SELECT count(*) FROM muster.held_taints").unwrap(), "3");

    let held = server.node("n7").await;
    let conditions: Vec<_> = held.conditions.iter().map(|it| &*it.r#type).collect();
    assert_eq!(held.capacity["nvidia.com/gpu"], "7");
    assert!(conditions.contains(&"HardwareFault") && conditions.contains(&"TaintHeld"));
    let [alarm] = &alarms(&server).await[..] else { panic!("expected one alarm") };
    assert_eq!(alarm.nodes, ["n5", "n6", "n7"]);
    assert!(alarm.message.contains(&format!("muster alarm confirm {}", alarm.name)));

    for name in ["n0", "n6"] {
        server.report_findings(name, &[]).await;
    }
    assert_refused(confirm(&server, "breaker").await, Code::NotFound, "not found");
    assert_eq!(confirm(&server, &alarm.name).await.unwrap(), ["n5", "n7"]);
    assert_eq!((&*tainted(&postgres), alarms(&server).await), ("n1 n2 n3 n4 n5 n7", vec![]));
    sicken(&server, 0).await;
    assert_eq!(server.taints("n0").await, [FAULT]);
}

#[tokio::test(flavor = "multi_thread")]
async fn it_needs_over_a_fifth_of_the_class() {
    let (postgres, server) = fleet(35).await;
    for number in 0..9 {
        sicken(&server, number).await;
    }
    assert_eq!(tainted(&postgres), "n0 n1 n2 n3 n4 n5 n6");
}

#[tokio::test(flavor = "multi_thread")]
async fn nodes_count_in_their_class_from_before_the_loss() {
    let (postgres, server) = fleet(8).await;
    for number in 0..8 {
        server.register(&format!("n{number}"), nvidia_cards(number)).await.unwrap();
    }
    assert_eq!(tainted(&postgres), "n0 n1 n2 n3 n4");
    assert_eq!(server.node("n7").await.capacity["nvidia.com/gpu"], "7");

    server.register("n5", nvidia_cards(8)).await.unwrap();
    accept(&server, json!({"names": ["n6", "n7"]})).await.unwrap();
    assert_eq!((&*tainted(&postgres), alarms(&server).await), ("n0 n1 n2 n3 n4", vec![]));
}

#[tokio::test(flavor = "multi_thread")]
async fn it_holds_no_taint_of_a_new_node_another_class_another_rule_or_a_person() {
    let (_postgres, server) = fleet(8).await;
    server.register("plain", machine(1000)).await.unwrap();
    for number in 0..6 {
        sicken(&server, number).await;
    }
    let mut newcomer = gpu_server(8);
    newcomer.health = Some(message(json!({"findings": [finding("critical", "memory", "A1")]})));
    server.register("new", newcomer).await.unwrap();
    server.report_findings("plain", &[finding("critical", "memory", "A1")]).await;
    assert_eq!([server.taints("new").await, server.taints("plain").await], [[FAULT]; 2]);

    server.edit(json!({"names": ["n5"], "taints": ["by-hand:NoSchedule"]})).await.unwrap();
    server.apply(GPU_RULES).await;
    let expected = ["by-hand", "feature.node.kubernetes.io/gpu"];
    until("the other taints are there", async || server.taints("n5").await == expected).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn its_limits_are_settings_and_old_taints_do_not_count() {
    let (postgres, server) = fleet(4).await;
    server.set(&["breaker-nodes=1", "breaker-window=1s"]).await;
    sicken(&server, 0).await;
    tokio::time::sleep(std::time::Duration::from_millis(1100)).await;
    sicken(&server, 1).await;
    server.set(&["breaker-window=1h"]).await;
    sicken(&server, 2).await;
    assert_eq!(tainted(&postgres), "n0 n1");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_whose_cards_vanish_keeps_its_dedicating_taint_until_that_is_accepted() {
    let (postgres, server) = start().await;
    server.apply(GPU_RULES).await;
    for inventory in [gpu_server(8), gpus(0)] {
        server.register("a", inventory).await.unwrap();
    }
    let server = Server::start(&postgres, |_| {}).await;
    assert_eq!(server.taints("a").await, ["feature.node.kubernetes.io/gpu"]);
    accept(&server, json!({"names": ["a"]})).await.unwrap();
    assert!(server.taints("a").await.is_empty());
}
