//! kube-scheduler's recorded answers, through the aggregator and offline alike.

use std::collections::BTreeMap;
use std::fs;

use muster_fleet::placing::place_offline;
use muster_placement::manifest::read_cluster;
use muster_postgres::Cluster;
use muster_proto::v1::{BatchBindRequest, PlaceRequest, PlaceResponse};
use serde_json::{Value, json};

use crate::harness::{Server, machine, message};

#[tokio::test]
async fn every_recorded_query_gets_the_recorded_answer() {
    let Some(cases) = muster_testing::shared("placement/cases") else { return };
    let postgres = Cluster::temporary().unwrap();
    for case in fs::read_dir(cases).unwrap() {
        let read = |name| fs::read_to_string(case.as_ref().unwrap().path().join(name)).unwrap();
        let export = read("cluster.json");
        let server = rebuild(&postgres, &serde_json::from_str(&export).unwrap()).await;
        let offline = read_cluster(&export).unwrap();
        for line in read("queries.jsonl").lines() {
            let query: Value = serde_json::from_str(line).unwrap();
            let request: PlaceRequest =
                message(json!({"object": query["pod"], "limit": 0, "explain": true}));
            let answer = server.placement().place(request.clone()).await;
            let answer = answer.map(|it| PlaceResponse { revision: 0, ..it.into_inner() });
            let answer = answer.map_err(|status| status.message().to_owned());
            assert_eq!(answer, place_offline(&offline, &request), "{line}");
            if !query["invalid"].is_string() {
                check(&answer.unwrap(), &query);
            }
        }
        clear(&postgres, server).await;
    }
}

pub async fn clear(postgres: &Cluster, server: Server) {
    server.aggregator.stop().await;
    postgres.sql("DELETE FROM muster_store.nodes; DELETE FROM muster_store.node_states; DELETE FROM muster_store.objects WHERE kind <> 'rollout'").unwrap();
}

pub fn check(answer: &PlaceResponse, query: &Value) {
    let mut scores = BTreeMap::new();
    for candidate in &answer.candidates {
        scores
            .entry(&candidate.node)
            .or_insert(candidate.scores.clone())
            .insert("total".into(), candidate.score);
    }
    assert_eq!(json!(scores.keys().collect::<Vec<_>>()), query["feasible"], "{query}");
    assert_eq!(answer.message, query["message"].as_str().unwrap_or_default(), "{query}");
    assert!(scores.len() < 2 || json!(scores) == query["scores"], "{query}");
}

/// Starts an aggregator with the export's fleet. No inventory gives a node without a host name,
/// so the nodes are written over in the database. The pods are bound while there is room to spare.
pub async fn rebuild(postgres: &Cluster, export: &Value) -> Server {
    let items = export["items"].as_array().unwrap();
    let (nodes, others): (Vec<_>, Vec<_>) = items.iter().partition(|item| item["kind"] == "Node");
    let server = Server::start(postgres, |_| {}).await;
    for node in &nodes {
        server.register(node["metadata"]["name"].as_str().unwrap(), machine(1000)).await.unwrap();
    }
    let resources = "cpu memory pods ephemeral-storage hugepages-1Gi hugepages-2Mi nvidia.com/gpu example.com/fpga";
    let plenty: Value = resources.split(' ').map(|resource| (resource, "1T")).collect();
    let server = overwrite(postgres, server, &nodes, Some(plenty)).await;

    let is_over =
        |pod: &Value| matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
    let manifest =
        json!(others.into_iter().filter(|item| !is_over(item)).collect::<Vec<_>>()).to_string();
    let mut request = BatchBindRequest { manifest, ..Default::default() };
    loop {
        let page = server.placement().batch_bind(request.clone()).await.unwrap().into_inner();
        assert!(page.responses.iter().all(|it| it.outcome == "CREATED"), "{page:?}");
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return overwrite(postgres, server, &nodes, None).await;
        }
    }
}

async fn overwrite(
    postgres: &Cluster,
    server: Server,
    nodes: &[&Value],
    allocatable: Option<Value>,
) -> Server {
    server.aggregator.stop().await;
    let update = |node: &&Value| {
        let amounts =
            allocatable.as_ref().unwrap_or(&node["status"]["allocatable"]).as_object().unwrap();
        let amounts: Value =
            amounts.iter().map(|(name, n)| (name, n.to_string().replace('"', ""))).collect();
        let taints = node["spec"]["taints"].as_array().into_iter().flatten().map(|taint| {
            let value = json!({"key": taint["key"], "value": taint["value"].as_str().unwrap_or(""), "effect": taint["effect"]});
            json!({"value": value, "source": "operator"})
        });
        let derived = json!({"allocatable": amounts, "taints": taints.collect::<Value>()});
        format!(
            "WITH added AS (
                INSERT INTO muster_store.pieces VALUES (uuid_send(gen_random_uuid()), 0, false, '{derived}')
                RETURNING id
            ) UPDATE muster_store.node_states SET
                label_set = (SELECT id FROM muster_store.pieces WHERE body -> 'labels' = '{{}}' LIMIT 1),
                details = (TABLE added), labels = '{}', label_sources = '{{}}',
                state = jsonb_set(state, '{{operator,unschedulable}}', '{}')
            WHERE name = '{}';",
            json!(node["metadata"]["labels"].as_object().cloned().unwrap_or_default()),
            node["spec"]["unschedulable"] == true,
            node["metadata"]["name"].as_str().unwrap(),
        )
    };
    let no_labels = r#"INSERT INTO muster_store.pieces
        SELECT uuid_send(gen_random_uuid()), 0, false, '{"labels": {}, "sources": {}}'
        WHERE NOT EXISTS (SELECT FROM muster_store.pieces WHERE body -> 'labels' = '{}')"#;
    postgres.sql(no_labels).unwrap();
    postgres.sql(&nodes.iter().map(update).collect::<String>()).unwrap();
    Server::start(postgres, |_| {}).await
}
