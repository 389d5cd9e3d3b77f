//! Random workloads. Each has one replica, whose pod has the label `of=NAME`.

use serde_json::{Value, json};

use super::dice::Dice;
use super::pods::{self, APPS};
use super::storage;

const KINDS: &str =
    "Pod Pod Deployment Deployment StatefulSet StatefulSet Job ReplicaSet ReplicationController";

pub fn workload(
    dice: &Dice,
    kind: &str,
    [name, namespace, app]: [&str; 3],
    mut spec: Value,
) -> Value {
    let (labels, selector) =
        (json!({"app": app, "of": name}), json!({"matchLabels": {"of": name}}));
    if matches!(kind, "Job" | "Pod") {
        spec["restartPolicy"] = "Never".into();
        spec["activeDeadlineSeconds"] = dice.maybe(15, || 3600);
    }
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    let (version, spec) = match kind {
        "Pod" => ("v1", spec),
        "ReplicationController" => ("v1", json!({"template": template, "selector": {"of": name}})),
        "Job" => {
            let mode = dice.maybe(40, || "Indexed");
            ("batch/v1", json!({"template": template, "completions": 1, "completionMode": mode}))
        }
        "Deployment" => {
            let strategy = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
            ("apps/v1", json!({"template": template, "selector": selector, "strategy": strategy}))
        }
        "StatefulSet" => {
            let claim =
                || json!([{"metadata": {"name": "data"}, "spec": storage::claim_spec(dice)}]);
            let spec = json!({"template": template, "selector": selector, "serviceName": name,
                "podManagementPolicy": "Parallel", "volumeClaimTemplates": dice.maybe(60, claim)});
            ("apps/v1", spec)
        }
        _ => ("apps/v1", json!({"template": template, "selector": selector})),
    };
    let metadata = json!({"name": name, "namespace": namespace, "labels": labels});
    json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})
}

pub fn trial(dice: &Dice, name: &str, namespace: &str, has_quota: bool) -> Value {
    let app = dice.word(APPS);
    // Which of a DaemonSet's pods a quota lets in is a race.
    if !has_quota && dice.chance(8) {
        let spec = pods::with_risks(dice, pods::solitary(dice));
        return workload(dice, "DaemonSet", [name, namespace, app], spec);
    }
    let mut spec = pods::with_risks(dice, pods::admissible(dice, app));
    spec["resourceClaims"] = dice.maybe(8, || vec![pods::device_claim(dice)]);
    workload(dice, dice.word(KINDS), [name, namespace, app], spec)
}
