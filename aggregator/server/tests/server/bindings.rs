//! Binding, releasing, leases, lists, watches and violations.

use muster_proto::v1::*;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tonic::{Code, Status};

use crate::harness::{Server, assert_refused, message, network, until};
use crate::placing::{deployment, fast_link, pod, three_nodes};

#[allow(dead_code)]
#[path = "../../examples/scheduler.rs"]
mod scheduler;

/// `NAME@NODE` for each chosen replica, read two to a page.
async fn bound(server: &Server, filter: Value) -> String {
    let mut request: ListBindingsRequest = message(json!({"filter": filter, "pageSize": 2}));
    let mut rows = Vec::new();
    loop {
        let page = server.placement().list_bindings(request.clone()).await.unwrap().into_inner();
        rows.extend(page.bindings.iter().map(|it| format!("{}@{}", it.name, it.node)));
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return rows.join(" ");
        }
    }
}

async fn release(server: &Server, request: Value) -> Result<u32, Status> {
    let response = server.placement().release(message::<ReleaseRequest>(request)).await?;
    Ok(response.into_inner().released_replicas)
}

/// `NAME: WHAT THE NODE HAS` for each violation.
async fn violations(server: &Server) -> Vec<String> {
    let page = server.placement().list_violations(ListViolationsRequest::default()).await.unwrap();
    let row = |it: Violation| format!("{}: {}", it.binding.unwrap().name, it.failures[0].actual);
    page.into_inner().violations.into_iter().map(row).collect()
}

#[tokio::test]
async fn a_workload_is_bound_whole_then_scaled_stored_and_released() {
    let (postgres, server) = three_nodes().await;
    let web = |replicas| json!({"object": deployment("web", replicas, 8)});
    assert_refused(server.bind(web(7)).await, Code::FailedPrecondition, "6 of 7 replicas fit");
    server.bind(json!({"object": deployment("web", 2, 8), "validateOnly": true})).await.unwrap();
    assert_eq!(bound(&server, json!({})).await, "");

    for (replicas, outcome) in [(2, "CREATED"), (2, "UNCHANGED"), (5, "CHANGED"), (4, "CHANGED")] {
        assert_eq!(server.bind(web(replicas)).await.unwrap().outcome, outcome);
    }
    assert_refused(server.bind(web(7)).await, Code::FailedPrecondition, "3 Insufficient cpu");
    server.aggregator.stop().await;
    let server = Server::start(&postgres, |_| {}).await;
    assert_eq!(bound(&server, json!({})).await, "web-0@a web-1@b web-2@c web-3@a");
    assert_eq!(
        bound(&server, json!({"node": "a", "selector": "app=web"})).await,
        "web-0@a web-3@a"
    );
    assert_eq!(bound(&server, json!({"name": "web-1"})).await, "web-1@b");
    assert_eq!(server.node("a").await.requested["cpu"], "16");
    let sql = |query| postgres.sql(query).unwrap();
    let on_a = "SELECT name, cpu_millis, labels ->> 'app' FROM muster.bindings WHERE node = 'a' ORDER BY 1";
    assert_eq!(sql(on_a).trim(), "web-0|8000|web\nweb-3|8000|web");
    assert_eq!(
        sql("SELECT requested FROM muster.node_requests WHERE node = 'a' AND resource = 'cpu'")
            .trim(),
        "16"
    );

    assert_refused(
        release(&server, json!({"name": "web-1"})).await,
        Code::NotFound,
        "a replica of",
    );
    assert_eq!(release(&server, json!({"name": "web"})).await.unwrap(), 4);
    assert!(server.node("a").await.requested.is_empty());
}

#[tokio::test]
async fn a_retry_returns_the_first_answer_and_binds_nothing() {
    let (_postgres, server) = three_nodes().await;
    let request = json!({"object": pod("p", 1, json!({})), "requestId": "once"});
    let first = server.bind(request.clone()).await.unwrap();
    release(&server, json!({"name": "p"})).await.unwrap();
    assert_eq!(server.bind(request).await.unwrap(), first);
    assert_eq!(bound(&server, json!({})).await, "");
}

#[tokio::test]
async fn a_chosen_node_must_meet_every_constraint() {
    let (_postgres, server) = three_nodes().await;
    server.edit(json!({"names": ["b"], "taints": ["k:NoSchedule"]})).await.unwrap();
    let on = |node| json!({"object": pod("p", 1, json!({})), "node": node});
    assert_refused(
        server.bind(on("b")).await,
        Code::FailedPrecondition,
        "found tainted k:NoSchedule",
    );
    assert_refused(server.bind(on("d")).await, Code::FailedPrecondition, "no node is named");
    server.bind(on("c")).await.unwrap();
    assert_eq!(bound(&server, json!({})).await, "p@c");
}

#[tokio::test]
async fn racing_callers_on_two_aggregators_never_overcommit_or_break_anti_affinity() {
    let (postgres, first) = three_nodes().await;
    let second = Server::start(&postgres, |_| {}).await;
    let mut callers = JoinSet::new();
    for number in 0..60 {
        let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "apart"}}});
        let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
        let mut object =
            if number % 3 == 0 { pod("apart", 0, apart) } else { pod("big", 5, json!({})) };
        object["metadata"]["name"] = format!("p{number}").into();
        let mut client = [&first, &second][number % 2].placement();
        callers.spawn(async move {
            client.bind(message::<BindRequest>(json!({"object": object}))).await
        });
    }
    let mut refusals = callers.join_all().await.into_iter().filter_map(Result::err);
    assert!(refusals.all(|status| status.code() == Code::FailedPrecondition));
    let counts = "SELECT DISTINCT labels ->> 'app', count(*), count(*) OVER () FROM muster.bindings GROUP BY 1, node ORDER BY 1";
    assert_eq!(postgres.sql(counts).unwrap().trim(), "apart|1|6\nbig|3|6");
}

#[tokio::test]
async fn a_batch_goes_in_order_and_passes_over_what_does_not_fit() {
    let (_postgres, server) = three_nodes().await;
    let shop =
        json!({"kind": "Namespace", "metadata": {"name": "shop", "labels": {"env": "prod"}}});
    let mut db = pod("db", 1, json!({"nodeName": "b"}));
    db["metadata"]["namespace"] = "shop".into();
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {}, "namespaceSelector": {"matchLabels": {"env": "prod"}}});
    let near = json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let manifest = format!("{shop}\n{db}\n{}\n{}", pod("huge", 99, json!({})), pod("web", 1, near));
    let bind = async |manifest: &str, validate_only| {
        let request =
            BatchBindRequest { manifest: manifest.into(), validate_only, ..Default::default() };
        let responses = server.placement().batch_bind(request).await?.into_inner().responses;
        Ok(responses.into_iter().map(|it| it.outcome).collect::<Vec<_>>())
    };
    assert_refused(
        bind(&format!("{manifest}\n{{\"spec\": 1}}"), false).await,
        Code::InvalidArgument,
        "manifest:5:",
    );
    for validate_only in [true, false] {
        assert_eq!(
            bind(&manifest, validate_only).await.unwrap(),
            ["CREATED", "CREATED", "UNPLACED", "CREATED"]
        );
    }
    assert_eq!(bound(&server, json!({})).await, "web@b db@b");
}

#[tokio::test]
async fn a_lease_frees_a_workload_unless_it_is_renewed() {
    let (_postgres, server) = three_nodes().await;
    let renew = async |name: &str, seconds: u32| {
        server
            .placement()
            .renew_lease(message::<RenewLeaseRequest>(
                json!({"name": name, "leaseSeconds": seconds}),
            ))
            .await
    };
    for (name, seconds) in [("kept", 600), ("lapsing", 600), ("plain", 0)] {
        server
            .bind(json!({"object": pod(name, 1, json!({})), "node": "a", "leaseSeconds": seconds}))
            .await
            .unwrap();
    }
    renew("kept", 0).await.unwrap();
    renew("lapsing", 1).await.unwrap();
    until("the lease lapses", async || bound(&server, json!({})).await == "kept@a plain@a").await;
    assert_refused(renew("lapsing", 0).await, Code::NotFound, "not found");
    assert_refused(renew("plain", 0).await, Code::FailedPrecondition, "has no lease");
}

#[tokio::test]
async fn a_watch_sees_each_replica_come_and_go() {
    let (_postgres, server) = three_nodes().await;
    server.bind(json!({"object": deployment("web", 1, 1)})).await.unwrap();
    let request: WatchBindingsRequest = message(json!({"filter": {"selector": "app=web"}}));
    let mut stream = server.placement().watch_bindings(request).await.unwrap().into_inner();
    for object in [deployment("other", 1, 1), deployment("web", 3, 1), deployment("web", 1, 2)] {
        server.bind(json!({"object": object})).await.unwrap();
    }
    let mut events = Vec::new();
    while events.len() < 6 {
        let event = stream.message().await.unwrap().unwrap();
        events.extend(event.binding.map(|binding| format!("{} {}", event.r#type, binding.name)));
    }
    assert_eq!(
        events.join(", "),
        "ADDED web-0, ADDED web-1, ADDED web-2, MODIFIED web-0, DELETED web-1, DELETED web-2"
    );
}

#[tokio::test]
async fn violations_follow_labels_hardware_taints_and_deletions() {
    let (_postgres, server) = three_nodes().await;
    server.edit(json!({"names": ["a"], "labels": ["size=Large"]})).await.unwrap();
    let tolerating = |seconds| json!({"nodeName": "b", "tolerations": [{"key": "k", "effect": "NoExecute", "tolerationSeconds": seconds}]});
    for object in [
        pod("brief", 1, tolerating(1)),
        pod("fast", 1, json!({"matchFeatures": fast_link()})),
        pod("large", 1, json!({"nodeSelector": {"size": "Large"}})),
        pod("patient", 1, tolerating(3600)),
    ] {
        server.bind(json!({"object": object})).await.unwrap();
    }
    assert!(violations(&server).await.is_empty());

    server.edit(json!({"names": ["a"], "labels": ["size-"]})).await.unwrap();
    server.edit(json!({"names": ["b"], "taints": ["k:NoExecute"]})).await.unwrap();
    server.register("c", network(1000)).await.unwrap();
    let expected = ["brief: tainted k:NoExecute", "fast: other hardware", "large: no label size"];
    until("the toleration runs out", async || violations(&server).await == expected).await;
    server.nodes().delete_node(message::<DeleteNodeRequest>(json!({"name": "b"}))).await.unwrap();
    assert_eq!(violations(&server).await[3], "patient: no such node");
}

#[tokio::test]
async fn the_example_scheduler_packs_nodes() {
    let (_postgres, server) = three_nodes().await;
    let mut nodes = Vec::new();
    for (name, cpu) in [("p", 6), ("q", 6), ("r", 6), ("s", 99)] {
        let manifest = pod(name, cpu, json!({})).to_string();
        nodes.push(
            scheduler::schedule(server.channel.clone(), &manifest)
                .await
                .unwrap_or_else(|why| why.to_string()),
        );
    }
    assert_eq!(nodes, ["a", "a", "b", "0/3 nodes are available: 3 Insufficient cpu."]);
}
