//! `Place` and `BatchPlace`, and the calls that the tests of bindings share.

use muster_postgres::Cluster;
use muster_proto::v1::placement_service_client::PlacementServiceClient;
use muster_proto::v1::*;
use serde_json::{Value, json};
use tonic::transport::Channel;
use tonic::{Code, Status};

use crate::harness::{Server, assert_refused, machine, message, start};

impl Server {
    pub fn placement(&self) -> PlacementServiceClient<Channel> {
        PlacementServiceClient::new(self.channel.clone())
    }

    pub async fn place(&self, request: Value) -> Result<PlaceResponse, Status> {
        Ok(self.placement().place(message::<PlaceRequest>(request)).await?.into_inner())
    }

    pub async fn bind(&self, request: Value) -> Result<BindResponse, Status> {
        Ok(self.placement().bind(message::<BindRequest>(request)).await?.into_inner())
    }
}

/// Nodes `a`, `b` and `c` of 16 CPUs each. Only `c` has a fast link.
pub async fn three_nodes() -> (Cluster, Server) {
    let (postgres, server) = start().await;
    for (name, speed_mbps) in [("a", 1000), ("b", 1000), ("c", 25_000)] {
        server.register(name, machine(speed_mbps)).await.unwrap();
    }
    (postgres, server)
}

/// With the label `app` set to its name. `spec` adds to its spec.
pub fn pod(name: &str, cpu: u32, mut spec: Value) -> Value {
    spec["containers"] = json!([{"name": "main", "resources": {"requests": {"cpu": cpu}}}]);
    json!({"kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": spec})
}

pub fn deployment(name: &str, replicas: u32, cpu: u32) -> Value {
    let Value::Object(mut template) = pod(name, cpu, json!({})) else { unreachable!() };
    template.remove("kind");
    json!({"kind": "Deployment", "metadata": {"name": name}, "spec": {"replicas": replicas, "template": template}})
}

pub fn fast_link() -> Value {
    json!([{"feature": "network.device", "matchExpressions": {"speed": {"op": "Gt", "value": ["10000"]}}}])
}

fn nodes(answer: &PlaceResponse) -> Vec<&str> {
    answer.candidates.iter().map(|candidate| candidate.node.as_str()).collect()
}

#[tokio::test]
async fn a_workload_may_come_in_any_form_and_answers_follow_the_fleet() {
    let (_postgres, server) = three_nodes().await;
    let edit = server.edit(json!({"names": ["b", "c"], "labels": ["size=Large"]})).await.unwrap();
    let object = pod("p", 2, json!({"nodeSelector": {"size": "Large"}}));
    let forms = [
        json!({"manifest": "spec:\n  nodeSelector: {size: Large}"}),
        json!({"object": object}),
        json!({"question": {"selector": "size=Large", "requests": {"cpu": "2"}}}),
    ];
    for request in &forms {
        let answer = server.place(request.clone()).await.unwrap();
        assert_eq!((nodes(&answer), answer.revision), (vec!["b", "c"], edit.revision));
    }
    server.edit(json!({"names": ["b"], "taints": ["k=v:NoSchedule"]})).await.unwrap();
    server.edit(json!({"names": ["c"], "reserved": ["cpu=15"]})).await.unwrap();
    let answer = server.place(json!({"object": object, "explain": true})).await.unwrap();
    assert!(
        answer
            .message
            .starts_with("0/3 nodes are available: 1 Insufficient cpu, 1 node(s) didn't match")
    );
    assert_eq!((answer.rejections.len(), answer.nearest[0].nodes.concat()), (3, "b".into()));
}

#[tokio::test]
async fn hardware_is_matched_without_a_label() {
    let (_postgres, server) = three_nodes().await;
    let beside = json!({"question": {}, "matchFeatures": fast_link()});
    let inside = json!({"object": pod("p", 1, json!({"matchFeatures": fast_link()}))});
    for request in [beside, inside] {
        assert_eq!(nodes(&server.place(request).await.unwrap()), ["c"]);
    }
    let misspelt = json!({"question": {}, "matchFeatures": [{"feature": "network.devise"}]});
    assert_refused(server.place(misspelt).await, Code::InvalidArgument, "network.devise");
}

#[tokio::test]
async fn bad_requests_are_refused_and_long_answers_cut() {
    let (_postgres, server) = three_nodes().await;
    for (request, words) in [
        (json!({}), "give one of"),
        (json!({"manifest": "spec:\n  nodeSelector: Large"}), "manifest:2:3: spec.nodeSelector"),
        (json!({"manifest": "spec: {}\n---\nspec: {}"}), "2 workloads"),
        (json!({"manifest": "kind: Service"}), "holds no Pod"),
        (json!({"question": {"replicas": 10_001}}), "at most 10000"),
    ] {
        assert_refused(server.place(request).await, Code::InvalidArgument, words);
    }
    let answer = server.place(json!({"question": {}, "maxResponseBytes": 150})).await.unwrap();
    assert_eq!((answer.feasible_count, answer.candidates.len()), (3, 1));
    assert!(answer.warnings[0].starts_with("candidates were cut short"));
}

#[tokio::test]
async fn a_batch_answers_each_workload_on_its_own() {
    let (_postgres, server) = three_nodes().await;
    let (big, service) =
        (deployment("big", 3, 16), json!({"kind": "Service", "metadata": {"name": "s"}}));
    let manifest =
        format!("{big}\n{}\n{service}\n{big}", pod("bad", 1, json!({"nodeSelector": 1})));
    let request = BatchPlaceRequest { manifest, ..Default::default() };
    let answer = server.placement().batch_place(request).await.unwrap().into_inner();
    let outcomes: Vec<_> =
        answer.responses.iter().map(|it| (it.placed_replicas, it.error.is_some())).collect();
    assert_eq!(
        (outcomes, answer.skipped),
        (vec![(3, false), (0, true), (3, false)], vec!["Service/s".into()])
    );
}
