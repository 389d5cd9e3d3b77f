//! What `NodeFeature` objects add to a node.

use muster_model::Derived;
use serde_json::{Value, json};

use crate::fixture::*;

fn with_objects(objects: Value, rules: &str) -> Derived {
    let mut inventory = server();
    inventory["nodeFeatures"] = json!({"objects": objects});
    run_on(&inventory, &object(rules))
}

#[test]
fn their_labels_rank_between_feature_files_and_rules() {
    let first = json!({"labels": {"rack": "first", "a": "first", "b": "first", "bad key": "1"}});
    let second = json!({"labels": {format!("{PREFIX}a"): "second", "muster/cpu-cores": "1"}});
    let derived = with_objects(json!([first, second]), "{name: r, labels: {b: rule}}");
    assert_eq!(labels(&derived, "node-feature"), ["a=second", "rack=first"]);
    assert_eq!(labels(&derived, "rule"), ["b=rule"]);
    assert_eq!(derived.problems.iter().filter(|problem| problem.dropped).count(), 2);
}

#[test]
fn rules_see_their_features_merged_into_the_machines_own() {
    let features = json!({
        "vendor.config": {"flags": ["fast"], "attributes": {"mode": "old", "slots": "2"}},
        "cpu.cpuid": {"flags": ["EXTRA"]},
        "pci.device": {"instances": [{"attributes": {"class": "0300", "vendor": "abcd"}}]},
        "hardware.drift": {"instances": [{"attributes": {"kind": "gpu"}}]},
    });
    let later = json!({"vendor.config": {"attributes": {"mode": "new"}}});
    let rule = |name, feature, tests| {
        format!(
            "{{name: {name}, labels: {{{name}: y}}, matchFeatures: [{{feature: {feature}, matchExpressions: {tests}}}]}}"
        )
    };
    let rules = [
        rule("later", "vendor.config", "[fast, mode=new, slots=2]"),
        rule("both", "cpu.cpuid", "[AVX2, EXTRA]"),
        rule("added", "pci.device", "[vendor=abcd]"),
        rule("own", "pci.device", "[vendor=10de]"),
        rule("forged", "hardware.drift", "[kind=gpu]"),
        "{name: copy, labels: {copy: '@vendor.config.slots'}}".into(),
    ];
    let derived =
        with_objects(json!([{"features": features}, {"features": later}]), &rules.join(","));
    assert_eq!(labels(&derived, "rule"), ["added=y", "both=y", "copy=2", "later=y", "own=y"]);
    assert_eq!(labels(&derived, "built-in"), labels(&run(""), "built-in"));
}
