//! Devices from inventories, as bindings hold them.

use muster_postgres::Cluster;
use muster_proto::v1::*;
use muster_simulated::demo::gpu_server;
use prost::Message;
use serde_json::{Value, json};
use tonic::Code;

use crate::findings::finding;
use crate::harness::*;

async fn fleet(names: &[&str]) -> (Cluster, Server) {
    let (postgres, server) = start().await;
    for name in names {
        server.register(name, message(gpu_server(name, "r1"))).await.unwrap();
    }
    (postgres, server)
}

fn asking(name: &str, gpus: u32) -> Value {
    json!({"question": {"name": name, "requests": {"nvidia.com/gpu": gpus.to_string()}}})
}

fn claiming(name: &str, devices: Value) -> Value {
    let template = json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate", "metadata": {"name": name}, "spec": {"spec": {"devices": devices}}});
    let spec = json!({"containers": [{"name": "c"}], "resourceClaims": [{"name": "a", "resourceClaimTemplateName": name}]});
    json!({"manifest": format!("{template}\n{}", json!({"kind": "Pod", "metadata": {"name": name}, "spec": spec}))})
}

fn of_class(name: &str, class: &str, count: u32) -> Value {
    json!({"name": name, "exactly": {"deviceClassName": class, "count": count}})
}

async fn cards(server: &Server, request: Value) -> Vec<u32> {
    let answer = server.bind(request).await.unwrap().placement.unwrap();
    answer.assignments.iter().flat_map(|it| &it.devices).filter_map(|it| it.index).collect()
}

async fn in_violation(server: &Server) -> Vec<String> {
    let answer = server
        .placement()
        .list_violations(ListViolationsRequest::default())
        .await
        .unwrap()
        .into_inner();
    answer.violations.into_iter().map(|it| it.binding.unwrap().name).collect()
}

#[tokio::test]
async fn plain_requests_get_close_cards_from_the_pool_of_the_claims() {
    let (postgres, server) = fleet(&["a"]).await;
    assert_eq!(cards(&server, asking("one", 1)).await, [0]);
    assert_eq!(cards(&server, asking("four", 4)).await, [4, 5, 6, 7]);
    assert_eq!(cards(&server, asking("two", 2)).await, [2, 3]);
    let claim = |name| claiming(name, json!({"requests": [of_class("gpu", "gpu.nvidia.com", 1)]}));
    assert_eq!(cards(&server, claim("last")).await, [1]);

    let server = Server::start(&postgres, |_| {}).await;
    assert_refused(
        server.bind(asking("more", 1)).await,
        Code::FailedPrecondition,
        "Insufficient nvidia.com/gpu",
    );
    assert_refused(
        server.bind(claim("more")).await,
        Code::FailedPrecondition,
        "cannot allocate all claims",
    );
    let stored = "SELECT count(DISTINCT uuid), count(DISTINCT index), count(claim) FROM muster.binding_devices";
    assert_eq!(postgres.sql(stored).unwrap(), "8|8|1");
    assert_eq!(
        postgres
            .sql("SELECT requested FROM muster.node_requests WHERE resource = 'nvidia.com/gpu'")
            .unwrap(),
        "8"
    );
    assert_eq!(server.node("a").await.requested["nvidia.com/gpu"], "8");
}

#[tokio::test]
async fn a_claim_gets_a_card_a_nic_and_a_disk_on_one_root() {
    let (_postgres, server) = fleet(&["a"]).await;
    let mut card = of_class("gpu", "gpu.nvidia.com", 1);
    let selector = "device.attributes['gpu.nvidia.com'].architecture == 'Hopper' && \
        device.attributes['resource.kubernetes.io'].numaNode == 1";
    card["exactly"]["selectors"] = json!([{"cel": {"expression": selector}}]);
    let requests = [card, of_class("nic", "dra.net", 1), of_class("disk", "nvme.muster", 1)];
    let devices = json!({"requests": requests, "constraints": [{"matchAttribute": "resource.kubernetes.io/pcieRoot"}]});
    let answer = server.place(claiming("p", devices)).await.unwrap();
    let names: Vec<_> = answer.assignments[0].devices.iter().map(|it| &*it.device).collect();
    assert_eq!(names, ["gpu-0000-c4-00-0", "pci-0000-d4-00-0", "nvme-0000-e2-00-0-n1"]);
}

#[tokio::test]
async fn no_claim_gets_the_disk_that_the_system_is_on() {
    let (_postgres, server) = start().await;
    let mut inventory = gpu_server("a", "r1");
    inventory["storage"]["disks"] = json!([
        {"name": "nvme0n1", "transport": "nvme", "sizeBytes": 1u64 << 40, "holdsSystem": true},
        {"name": "nvme1n1", "transport": "nvme", "sizeBytes": 1u64 << 40},
    ]);
    server.register("a", message(inventory)).await.unwrap();
    let disks =
        |count| claiming("p", json!({"requests": [of_class("disk", "nvme.muster", count)]}));
    let answer = server.place(disks(1)).await.unwrap();
    assert_eq!(answer.assignments[0].devices[0].device, "nvme1n1");
    assert_eq!(server.place(disks(2)).await.unwrap().assignments, []);
}

#[tokio::test]
async fn a_sick_card_puts_only_its_holder_in_violation_and_is_given_to_nobody() {
    let (_postgres, server) = fleet(&["a"]).await;
    assert_eq!(
        [cards(&server, asking("left", 4)).await, cards(&server, asking("right", 4)).await],
        [[0, 1, 2, 3], [4, 5, 6, 7]]
    );
    server.report_findings("a", &[finding("critical", "gpu-xid", "0000:c5:00.0")]).await;
    assert_eq!(in_violation(&server).await, ["right-0"]);
    server
        .placement()
        .release(ReleaseRequest { name: "right".into(), ..<_>::default() })
        .await
        .unwrap();
    assert_eq!(cards(&server, asking("rest", 3)).await, [4, 6, 7]);
    assert!(in_violation(&server).await.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_aggregators_never_give_a_device_twice() {
    let (postgres, first) = fleet(&["a", "b"]).await;
    let second = Server::start(&postgres, |_| {}).await;
    let mut calls = tokio::task::JoinSet::new();
    for number in 0..24 {
        let mut request = asking(&format!("j{number}"), 1);
        request["question"]["nicPerGpu"] = (number % 3 == 0).into();
        let (mut client, request) =
            ([&first, &second][number % 2].placement(), message::<BindRequest>(request));
        calls.spawn(async move { client.bind(request).await.is_ok() });
    }
    assert_eq!(calls.join_all().await.into_iter().filter(|it| *it).count(), 16);
    let twice = "SELECT count(*) - count(DISTINCT (node, device)), count(index) FROM muster.binding_devices";
    assert_eq!(postgres.sql(twice).unwrap(), "0|16");
}

#[tokio::test]
async fn bindings_that_were_stored_without_cards_get_them_oldest_first() {
    let (postgres, server) = fleet(&["a"]).await;
    for name in ["older", "newer"] {
        server.bind(asking(name, 4)).await.unwrap();
    }
    server.aggregator.stop().await;
    postgres
        .sql("UPDATE muster_store.objects SET state = state - 'grants' WHERE kind = 'binding'")
        .unwrap();
    let _server = Server::start(&postgres, |_| {}).await;
    let given = "SELECT workload, array_agg(index ORDER BY index) FROM muster.binding_devices GROUP BY 1 ORDER BY 2";
    assert_eq!(postgres.sql(given).unwrap(), "older|{0,1,2,3}\nnewer|{4,5,6,7}");
}

#[tokio::test]
async fn a_failed_bind_carries_its_explanation_and_stores_no_definition() {
    let (postgres, server) = fleet(&["a", "b"]).await;
    let request = claiming("p", json!({"requests": [of_class("gpu", "gpu.nvidia.com", 9)]}));
    let status =
        tonic_types::Status::decode(server.bind(request).await.unwrap_err().details()).unwrap();
    let answer = PlaceResponse::decode(&*status.details[0].value).unwrap();
    assert_eq!(answer.nearest[0].failures[0].actual, "8 free of 8 gpu.nvidia.com");
    assert_eq!(
        postgres
            .sql("SELECT count(*) FROM muster_store.objects WHERE kind = 'definition'")
            .unwrap(),
        "0"
    );

    let chosen = json!({"question": {"name": "q", "replicas": 3}, "nodes": ["b", "a", "b"]});
    let answer = server.bind(chosen).await.unwrap().placement.unwrap();
    assert_eq!(Vec::from_iter(answer.assignments.iter().map(|it| &*it.node)), ["b", "a", "b"]);
}

#[tokio::test]
async fn preempting_one_replica_leaves_the_others_their_names_and_cards() {
    let (postgres, server) = fleet(&["a"]).await;
    server.bind(json!({"question": {"name": "low", "replicas": 4, "requests": {"nvidia.com/gpu": "2"}}})).await.unwrap();
    let rows =
        || postgres.sql("SELECT name, device FROM muster.binding_devices ORDER BY 1, 2").unwrap();
    let before = rows();
    let spec = json!({"priority": 5, "containers": [{"name": "c", "resources": {"limits": {"nvidia.com/gpu": 2}}}]});
    let mut request = json!({"object": {"kind": "Pod", "metadata": {"name": "top"}, "spec": spec}});
    assert_refused(
        server.bind(request.clone()).await,
        Code::FailedPrecondition,
        "if 1 replica of lower priority",
    );
    assert_eq!(server.place(request.clone()).await.unwrap().preemption.unwrap().victims.len(), 1);
    request["preempt"] = true.into();
    let victim = server
        .bind(request)
        .await
        .unwrap()
        .placement
        .unwrap()
        .preemption
        .unwrap()
        .victims
        .remove(0)
        .name;
    let mut expected: Vec<_> = before.lines().map(|row| row.replace(&victim, "top")).collect();
    expected.sort();
    assert_eq!(rows(), expected.join("\n"));
}

#[tokio::test]
async fn a_claim_in_use_neither_changes_nor_goes() {
    let (_postgres, server) = fleet(&["a"]).await;
    let request = |name: &str, count| {
        let devices = json!({"requests": [of_class("gpu", "gpu.nvidia.com", count)]});
        let claim = json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": {"name": "c"}, "spec": {"devices": devices}});
        let spec = json!({"containers": [{"name": "c"}], "resourceClaims": [{"name": "a", "resourceClaimName": "c"}]});
        json!({"manifest": json!([claim, {"kind": "Pod", "metadata": {"name": name}, "spec": spec}]).to_string()})
    };
    let release = async |kind: &str, name: &str| {
        server
            .placement()
            .release(ReleaseRequest { kind: kind.into(), name: name.into(), ..<_>::default() })
            .await
    };
    assert_eq!(
        [cards(&server, request("p", 1)).await, cards(&server, request("q", 1)).await],
        [[0], [0]]
    );
    release("Pod", "p").await.unwrap();
    assert_refused(server.bind(request("r", 2)).await, Code::FailedPrecondition, "in use");
    assert_refused(server.place(request("r", 2)).await, Code::FailedPrecondition, "in use");
    assert_refused(release("ResourceClaim", "c").await, Code::FailedPrecondition, "in use");
    release("Pod", "q").await.unwrap();
    assert_eq!(cards(&server, request("r", 2)).await, [0, 1]);

    assert_refused(
        server.place(json!({"question": {"requests": {"nvidia.com/gpu": "0.5"}}})).await,
        Code::InvalidArgument,
        "whole",
    );
}
