//! Hardware in; labels and placement answers out.

use std::fs;

use serde_json::Value;

use crate::harness::{Fleet, Machine, eventually};

const SPEED_RULES: &str = r#"
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata: {name: link-speed}
spec:
  rules:
    - name: gigabit
      labels: {feature.node.kubernetes.io/network-1G: "true"}
      matchFeatures:
        - feature: network.device
          matchExpressions: {speed: {op: In, value: ["1000"]}}
    - name: faster
      labels: {feature.node.kubernetes.io/network-2.5G: "true"}
      matchFeatures:
        - feature: network.device
          matchExpressions: {speed: {op: In, value: ["2500"]}}
"#;

fn pod(spec: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\nspec:\n  \
         containers: [{{name: web, image: web}}]\n  {spec}\n"
    )
}

/// The nodes that `manifest` fits, by name.
fn fits(fleet: &Fleet, manifest: &str) -> String {
    let outcome = fleet.muster_with("place -f - --limit 0 -o json", manifest);
    let answer: Value = serde_json::from_str(&outcome.stdout).unwrap();
    let candidates = answer["candidates"].as_array().unwrap();
    let mut names: Vec<_> = candidates.iter().map(|it| it["node"].as_str().unwrap()).collect();
    assert_eq!(outcome.code, Some(if names.is_empty() { 3 } else { 0 }));
    names.sort_unstable();
    names.join(" ")
}

#[test]
fn placement_follows_a_move_from_1g_to_2_5g() {
    let fleet = Fleet::start();
    let machines = [("a", 1000), ("b", 2500), ("c", 1000)]
        .map(|(name, speed)| (name, Machine::new().nic("eth0", speed)));
    let _agents = machines.each_ref().map(|(name, machine)| fleet.join(name, machine));
    let needs_speed = pod("nodeSelector:\n    feature.node.kubernetes.io/network-2.5G: true");
    assert_eq!(fits(&fleet, &needs_speed), "");

    fleet.muster_with("apply -f -", SPEED_RULES).ok();
    assert_eq!(fits(&fleet, &needs_speed), "b");

    machines[0].1.set_speed("eth0", 2500);
    eventually("the answer follows", || fits(&fleet, &needs_speed) == "a b");
    let last_diff = fleet.sql(
        "SELECT split_part(key, '/', 2), old_value, new_value FROM muster.label_changes
         WHERE revision = (SELECT max(revision) FROM muster.label_changes WHERE node = 'a')
         ORDER BY key",
    );
    assert_eq!(last_diff, "network-1G|true|\nnetwork-2.5G||true\nnic-speed-mbps|1000|2500");
}

#[test]
fn operators_labels_and_taints_steer_placement() {
    let fleet = Fleet::of(&["a", "b"]);
    let (large, anywhere) = (pod("nodeSelector: {size: Large}"), pod(""));
    let tolerant = pod("tolerations: [{key: key, value: value, effect: NoSchedule}]");

    fleet.muster("label node a size=Large").ok();
    fleet.muster("taint node b key=value:NoSchedule").ok();
    assert_eq!([&large, &anywhere, &tolerant].map(|pod| fits(&fleet, pod)), ["a", "a", "a b"]);

    fleet.muster("label node a size-").ok();
    fleet.muster("taint node b key-").ok();
    assert_eq!([&large, &anywhere].map(|pod| fits(&fleet, pod)), ["", "a b"]);

    fleet.muster("cordon a").ok();
    assert_eq!(fits(&fleet, &anywhere), "b");
}

#[test]
fn bad_input_is_located_and_changes_nothing() {
    let fleet = Fleet::of(&["a", "b"]);
    fleet.muster("label node a size=Large").ok();
    assert_eq!(fits(&fleet, "spec:\n  nodeSelector:\n    size: Large\n"), "a");

    let revision = || fleet.muster("get nodes -o jsonpath={.revision}").ok();
    let before = revision();
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("bad.yaml");
    let refused = |verb: &str, text: &str, phrases: &[&str]| {
        fs::write(&file, text).unwrap();
        fleet.muster(&format!("{verb} -f {}", file.display())).fails(1, phrases);
    };
    let affinity = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
                    {nodeSelectorTerms: [{matchExpressions: [{key: size, operator: Near}]}]}}}";
    let flattened =
        "apiVersion: v1\nkind: Pod\nmetadata:\nname: web\nspec:\nnodeSelector:\nsize: Large\n";
    for verb in ["place", "apply"] {
        refused(verb, &pod("nodeSelector: Large"), &["bad.yaml:7:", "spec.nodeSelector"]);
        refused(verb, &pod(affinity), &["bad.yaml:7:", "operator", "Near"]);
        refused(verb, &pod("nodeSelector: {'no spaces': x}"), &["bad.yaml:7:", "no spaces"]);
        refused(verb, flattened, &["bad.yaml:", "indent"]);
    }
    let half_bad = SPEED_RULES.replace("{op: In, value: [\"2500\"]}", "{op: Near}");
    refused("apply", &half_bad, &["bad.yaml:16:", "op", "Near"]);
    refused("apply", &SPEED_RULES.replace("network-2.5G", "no spaces"), &["bad.yaml:13:"]);
    refused(
        "apply",
        &format!("{SPEED_RULES}---\n{}", pod("nodeSelector: Large")),
        &["bad.yaml:24:"],
    );
    assert_eq!(revision(), before);
}
