//! Lost hardware. What counts as a loss is tested in `muster-hardware`.

use muster_proto::v1::hardware_service_client::HardwareServiceClient;
use muster_proto::v1::*;
use serde_json::{Value, json};
use tonic::{Code, Status};

use crate::harness::*;

const DRIFT: &str = "muster/hardware-drift";

pub fn gpus(count: u8) -> Inventory {
    let device = |n| json!({"address": format!("0000:0{n}:00.0"), "product": "X1"});
    message(json!({"gpu": {"devices": (0..count).map(device).collect::<Value>()}}))
}

pub async fn accept(server: &Server, request: Value) -> Result<AcceptHardwareResponse, Status> {
    let mut client = HardwareServiceClient::new(server.channel.clone());
    Ok(client.accept_hardware(message::<AcceptHardwareRequest>(request)).await?.into_inner())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_gpu_is_drift_on_every_aggregator_until_it_is_accepted() {
    let (postgres, server) = start().await;
    let follower = Server::start(&postgres, |_| {}).await;
    for inventory in [machine(1000), gpus(2)] {
        server.register("a", inventory).await.unwrap();
    }
    assert!(!server.node("a").await.labels.contains_key(DRIFT));
    let revision = server.register("a", gpus(1)).await.unwrap();

    let restarted = Server::start(&postgres, |_| {}).await;
    let loss = "GPU 0000:01:00.0 (X1) is missing";
    let since = server.node("a").await.conditions[0].since_time.unwrap();
    for aggregator in [&server, &follower, &restarted] {
        let node = aggregator.node_at("a", revision).await.unwrap();
        assert_eq!(node.labels[DRIFT], "true");
        let condition = json!({"type": "HardwareDrift", "message": loss, "severity": "critical", "sinceTime": since});
        assert_eq!(node.conditions, [message(condition)]);
    }
    let mut client = HardwareServiceClient::new(server.channel.clone());
    let listed = client.list_drift(ListDriftRequest::default()).await.unwrap().into_inner();
    assert_eq!((&*listed.nodes[0].name, &*listed.nodes[0].losses[0].message), ("a", loss));
    let view = postgres.sql("SELECT node, kind, device, message FROM muster.hardware_drift");
    assert_eq!(view.unwrap(), format!("a|gpu|0000:01:00.0|{loss}"));

    assert_refused(accept(&server, json!({"names": ["a", "b"]})).await, Code::NotFound, "b");
    assert_refused(accept(&server, json!({})).await, Code::InvalidArgument, "exactly one");
    assert!(
        accept(&server, json!({"all": true, "validateOnly": true})).await.unwrap().nodes[0].changed
    );
    assert!(server.node("a").await.labels.contains_key(DRIFT));

    accept(&restarted, json!({"names": ["a"], "reason": "sold"})).await.unwrap();
    let node = restarted.node("a").await;
    assert!(!node.labels.contains_key(DRIFT) && node.conditions.is_empty());
    assert!(!accept(&restarted, json!({"all": true})).await.unwrap().nodes[0].changed);
    let story =
        "SELECT description, reason FROM muster.changes WHERE subject = 'drift' ORDER BY revision";
    assert_eq!(postgres.sql(story).unwrap(), format!("drift: {loss}|\naccepted: {loss}|sold"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_disk_that_vanishes_is_lost_unless_its_controller_turns_up_under_vfio() {
    let (postgres, server) = start().await;
    let card = |driver| json!({"devices": [{"address": "0000:01:00.0", "classId": "0108", "driver": driver}]});
    let disks = json!({"disks": [{"name": "nvme0n1", "controllers": ["0000:01:00.0"]}]});
    for name in ["lent", "lost"] {
        server
            .register(name, message(json!({"pci": card("nvme"), "storage": disks})))
            .await
            .unwrap();
        server.register(name, message(json!({"storage": {}}))).await.unwrap();
        if name == "lent" {
            server.register(name, message(json!({"pci": card("vfio-pci")}))).await.unwrap();
        }
    }
    until("the loss is certain", async || server.node("lost").await.labels.contains_key(DRIFT))
        .await;
    let ever = format!("SELECT node, cause FROM muster.label_changes WHERE key = '{DRIFT}'");
    assert_eq!(postgres.sql(&ever).unwrap(), "lost|drift");
}
