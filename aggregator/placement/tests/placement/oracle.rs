//! kube-scheduler's recorded answers.

use std::collections::BTreeMap;
use std::fs;

use muster_placement::Answer;
use muster_placement::manifest::read_cluster;
use serde_json::{Value, json};

use crate::{place, try_workload};

/// Label values that are not quoted, which the API server refuses and Muster reads as typed.
const READ_AS_TYPED: [&str; 2] = ["unquoted-true", "selector-number"];

#[test]
fn every_recorded_query_gets_the_recorded_answer() {
    let Some(cases) = muster_testing::shared("placement/cases") else { return };
    let mut queries = 0;
    for case in fs::read_dir(cases).unwrap() {
        let case = case.unwrap().path();
        let index = read_cluster(&fs::read_to_string(case.join("cluster.json")).unwrap()).unwrap();
        for line in fs::read_to_string(case.join("queries.jsonl")).unwrap().lines() {
            let query: Value = serde_json::from_str(line).unwrap();
            let name = query["name"].as_str().unwrap();
            let context = format!("{name} in {}", case.display());
            let is_invalid = query["invalid"].is_string();
            match try_workload(&query["pod"].to_string()) {
                Err(error) => assert!(is_invalid, "{context}: {error}"),
                Ok(_) if is_invalid => assert!(READ_AS_TYPED.contains(&name), "{context}"),
                Ok(workload) => check(&place(&index, &workload), &query, &context),
            }
            queries += 1;
        }
    }
    assert!(queries > 0);
}

fn check(answer: &Answer, query: &Value, context: &str) {
    let mut scores = BTreeMap::new();
    for candidate in &answer.candidates {
        let all = candidate.scores.iter().copied().chain([("total", candidate.score)]);
        scores.insert(candidate.node.as_str(), all.collect::<BTreeMap<_, _>>());
    }
    assert_eq!(json!(scores.keys().collect::<Vec<_>>()), query["feasible"], "{context}");
    assert_eq!(json!(answer.message), query["message"], "{context}");
    if scores.len() > 1 {
        assert_eq!(json!(scores), query["scores"], "{context}");
    }

    let is_resource =
        |reason: &str| reason.starts_with("Insufficient") || reason == "Too many pods";
    let mut reasons = BTreeMap::<_, usize>::new();
    for rejection in &answer.rejections {
        let all = rejection.failures.iter().map(|failure| failure.reason.as_str());
        let first = &rejection.failures[0].reason;
        let spoken = all.take_while(|reason| is_resource(reason)).skip(1);
        for reason in spoken.chain([first.as_str()]) {
            *reasons.entry(reason).or_default() += rejection.node_count;
        }
    }
    if query["reasons"].is_object() {
        assert_eq!(json!(reasons), query["reasons"], "{context}");
    }
}
