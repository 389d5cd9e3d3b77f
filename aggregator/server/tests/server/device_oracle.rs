//! kube-scheduler's recorded answers to claims, through the aggregator and offline alike.

use std::fs;

use muster_fleet::placing::place_offline;
use muster_placement::Index;
use muster_placement::manifest::read_cluster;
use muster_postgres::Cluster;
use muster_proto::v1::{PlaceRequest, PlaceResponse};
use serde_json::{Map, Value, json};

use crate::harness::{Server, message};
use crate::oracle::{check, clear, rebuild};

#[tokio::test]
async fn every_recorded_claim_gets_the_recorded_answer() {
    let Some(cases) = muster_testing::shared("devices/cases") else { return };
    let (postgres, mut count) = (Cluster::temporary().unwrap(), 0);
    for case in fs::read_dir(cases).unwrap() {
        let read = |name| fs::read_to_string(case.as_ref().unwrap().path().join(name)).unwrap();
        let export = read("cluster.json");
        let both = Both {
            server: rebuild(&postgres, &export.parse().unwrap()).await,
            offline: read_cluster(&export).unwrap(),
        };
        for line in read("queries.jsonl").lines() {
            both.check(&line.parse().unwrap()).await;
            count += 1;
        }
        clear(&postgres, both.server).await;
    }
    assert!(count > 0);
}

struct Both {
    server: Server,
    offline: Index,
}

fn manifest(query: &Value) -> String {
    json!(Vec::from_iter(query["claims"].as_array().into_iter().flatten().chain([&query["pod"]])))
        .to_string()
}

/// As `allocations` has them, for the claims that it lists.
fn allocation(answer: &PlaceResponse, recorded: &Value) -> [Map<String, Value>; 2] {
    let claims = recorded.as_object().unwrap();
    let devices = |claim: &String| {
        let own = answer.assignments[0].devices.iter().filter(|it| it.claim == *claim);
        (claim.clone(), own.map(|it| json!([it.request, it.driver, it.pool, it.device])).collect())
    };
    [
        claims.keys().map(devices).collect(),
        claims.iter().map(|(claim, it)| (claim.clone(), it["devices"].clone())).collect(),
    ]
}

impl Both {
    async fn ask(&self, query: &Value, node: &str) -> Result<PlaceResponse, String> {
        let request: PlaceRequest =
            message(json!({"manifest": manifest(query), "limit": 0, "node": node}));
        let answer = self.server.placement().place(request.clone()).await;
        let answer = answer
            .map(|it| PlaceResponse { revision: 0, ..it.into_inner() })
            .map_err(|status| status.message().to_owned());
        assert_eq!(answer, place_offline(&self.offline, &request), "{query}");
        answer
    }

    async fn check(&self, query: &Value) {
        let (name, answer) = (query["name"].as_str().unwrap(), self.ask(query, "").await);
        if query["invalid"].is_string() {
            // Muster counts the steps that it takes, and estimates none.
            let is_costly = query["invalid"].as_str().unwrap().contains("cost");
            return assert!(answer.is_err() || is_costly, "{query}");
        }
        let answer = answer.unwrap_or_else(|why| panic!("{why}: {query}"));
        if let Some(expected) = corrected(name) {
            let devices =
                answer.assignments.iter().flat_map(|it| &it.devices).map(|it| &*it.request);
            let requests: Vec<_> = devices.collect();
            let runs =
                requests.chunk_by(|a, b| a == b).map(|run| format!("{} {}", run.len(), run[0]));
            return assert_eq!(Vec::from_iter(runs).join(", "), expected, "{query}");
        }
        if let Some(why) = query["gated"].as_str() {
            return assert_eq!((&*answer.message, answer.placed_replicas), (why, 0), "{query}");
        }
        if let Some(errors) = query["errors"].as_object() {
            let opening = |text: &str| text.split("CEL runtime error").next().unwrap().to_owned();
            let is_recorded = errors.keys().any(|error| opening(error) == opening(&answer.message));
            assert!(is_recorded && answer.candidates.is_empty(), "{}: {query}", answer.message);
            for node in query["feasibleAlone"].as_array().unwrap() {
                assert_eq!(
                    self.ask(query, node.as_str().unwrap()).await.unwrap().placed_replicas,
                    1,
                    "{node}: {query}"
                );
            }
            return;
        }
        check(&answer, query);
        for (node, recorded) in query["allocations"].as_object().into_iter().flatten() {
            let [given, recorded] = allocation(&self.ask(query, node).await.unwrap(), recorded);
            let is_unordered =
                query["unordered"].as_array().is_some_and(|all| all.contains(&json!(node)));
            assert!(is_unordered || given == recorded, "{given:?} on {node}: {query}");
        }
        if query["second"].is_object() {
            self.check_second(query, &query["second"]).await;
        }
    }

    async fn check_second(&self, query: &Value, second: &Value) {
        self.server
            .bind(json!({"manifest": manifest(query), "node": second["after"]}))
            .await
            .unwrap();
        let answer = self.server.place(json!({"object": second["pod"], "limit": 0})).await.unwrap();
        let feasible =
            std::collections::BTreeSet::from_iter(answer.candidates.iter().map(|it| &it.node));
        assert_eq!(json!(feasible), second["feasible"], "{query}");
        for object in [&query["pod"]].into_iter().chain(query["claims"].as_array().unwrap()) {
            let metadata = &object["metadata"];
            let target = json!({"kind": object["kind"], "name": metadata["name"], "namespace": metadata["namespace"]});
            self.server
                .placement()
                .release(message::<muster_proto::v1::ReleaseRequest>(target))
                .await
                .unwrap();
        }
    }
}

/// What is right where kube-scheduler 1.34 has a bug, or runs out of time.
fn corrected(name: &str) -> Option<&'static str> {
    match name {
        "all-as-later-alternative" | "all-after-larger-alternative" => Some("8 gpu/all"),
        "timeout-though-it-fits" => Some("7 gpu, 8 nic, 1 last"),
        _ => None,
    }
}
