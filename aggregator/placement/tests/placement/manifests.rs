//! Manifests as people have them, good and bad.

use muster_placement::manifest::{self, Object, read_cluster};
use muster_placement::{Kind, Question, Replicas};

use crate::{CONTEXT, FLEET, ask, fleet, place, try_workload, workload};

const TEMPLATE: &str = "template: {metadata: {labels: {app: x}}, spec: {containers: [{name: c}]}}";

fn fitting(text: &str) -> Vec<String> {
    let mut nodes: Vec<_> = ask(text).candidates.iter().map(|it| it.node.to_string()).collect();
    nodes.sort();
    nodes
}

#[test]
fn every_kind_gives_its_replicas() {
    let selected = format!("selector: {{matchLabels: {{app: x}}}}, {TEMPLATE}");
    for (version, kind, spec, replicas) in [
        ("apps/v1", "Deployment", selected.clone(), Replicas::Count(1)),
        ("apps/v1", "ReplicaSet", format!("replicas: 0, {selected}"), Replicas::Count(0)),
        ("apps/v1", "StatefulSet", format!("replicas: 3, {selected}"), Replicas::Count(3)),
        ("apps/v1", "DaemonSet", selected.clone(), Replicas::PerNode),
        ("extensions/v1beta1", "Deployment", TEMPLATE.into(), Replicas::Count(1)),
        (
            "v1",
            "ReplicationController",
            format!("replicas: 2, selector: {{app: x}}, {TEMPLATE}"),
            Replicas::Count(2),
        ),
        (
            "batch/v1",
            "Job",
            format!("parallelism: 5, completions: 2, {TEMPLATE}"),
            Replicas::Count(2),
        ),
        (
            "batch/v1",
            "CronJob",
            format!("jobTemplate: {{spec: {{parallelism: 4, {TEMPLATE}}}}}"),
            Replicas::Count(4),
        ),
    ] {
        let read = workload(&format!(
            "apiVersion: {version}\nkind: {kind}\nmetadata: {{name: w}}\nspec: {{{spec}}}"
        ));
        assert_eq!(
            (read.key.to_string(), read.roles[0].replicas),
            (format!("default/{kind}/w"), replicas)
        );
    }
}

#[test]
fn a_bare_spec_is_a_pod_and_unquoted_values_are_read_as_typed() {
    let text = "spec:\n  nodeSelector:\n    fast: true\n";
    assert_eq!((workload(text).key.kind, workload(text).is_named), (Kind::Pod, false));
    assert_eq!(fitting(text), ["a"]);
    assert_eq!(fitting(&format!("\u{feff}---\r\n{}---\r\n", text.replace('\n', "\r\n"))), ["a"]);
}

#[test]
fn other_kinds_are_skipped_and_a_bad_object_spoils_no_other() {
    let text = "
kind: Service
metadata: {name: s}
---
kind: List
items:
- {apiVersion: batch.example.com/v1, kind: Job, metadata: {name: v}}
- {kind: Pod, metadata: {name: bad}}
- {kind: Namespace, metadata: {name: shop}}
- {spec: {}}";
    let objects = manifest::read(text, CONTEXT).unwrap();
    use Object::*;
    assert!(matches!(
        objects[..],
        [Other { .. }, Other { .. }, Refused { .. }, Namespace { .. }, Workload(_)]
    ));
}

#[test]
fn bad_input_is_refused_with_its_line_and_field() {
    let head = "kind: Pod\nmetadata:\n  name: p\n";
    for (rest, expected) in [
        ("spec:\n  nodeSelector: Large", "5:3: spec.nodeSelector: expected a map"),
        ("spec:\ncontainers:\n- name: c\nnodeSelector:\n  size: Large", "4:1: spec: is empty"),
        (
            "spec:\n  nodeSelector:\n  size: Large",
            "6:3: spec.size: unknown field, and nodeSelector",
        ),
        (
            "spec:\n  nodeselector: {}",
            "spec.nodeselector: unknown field; did you mean \"nodeSelector\"",
        ),
        ("spec:\n  nodeAffinity: {}", "spec.nodeAffinity: is misplaced"),
        ("spec: {}\ntolerations: []", "5:1: tolerations: is misplaced"),
        (
            "spec:\n  containers:\n  - nodeSelector: {}",
            "spec.containers[0].nodeSelector: is misplaced",
        ),
        ("spec:\n  volumes:\n  - affinity: {}", "spec.volumes[0].affinity: is misplaced"),
        ("spec:\n  containers:\n  - env:\n    - resources: {}", "env[0].resources: is misplaced"),
        ("spec:\n  nodeSelector: {size: very large}", "spec.nodeSelector.size: invalid value"),
        ("spec:\n  tolerations: [{operator: Like}]", "tolerations[0].operator: unsupported value"),
        (
            "spec:\n  containers: [{resources: {limits: {memory: 8GB}}}]",
            "limits.memory: invalid quantity",
        ),
        (
            "spec:\n  containers: [{resources: {requests: {a.io/gpu: 1}}}]",
            "needs an equal entry in limits",
        ),
        ("spec:\n  containers: []", "spec.containers: needs at least one"),
    ] {
        let error = try_workload(&format!("{head}{rest}")).unwrap_err();
        assert!(error.contains(expected), "{rest}\n{error}");
    }
    let deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: d}\nspec: ";
    for (text, expected) in [
        (
            format!("{deployment}{{selector: {{matchLabels: {{app: y}}}}, {TEMPLATE}}}"),
            "does not match",
        ),
        (format!("{deployment}{{replicas: 10001, {TEMPLATE}}}"), "must be from 0 to 10000"),
        (
            format!("{deployment}{{nodeSelector: {{}}, {TEMPLATE}}}"),
            "spec.nodeSelector: is misplaced",
        ),
        ("kind: deployment".into(), "did you mean \"Deployment\""),
        ("kind: LIMITRANGE".into(), "did you mean \"LimitRange\""),
        ("nodeSelector: {size: Large}".into(), "has no kind"),
        (format!("spec: {{tolerations: [{}]}}", "{key: a},".repeat(501)), "over 500 terms"),
    ] {
        let error = try_workload(&text).unwrap_err();
        assert!(error.contains(expected), "{text}\n{error}");
    }
}

#[test]
fn what_is_not_modelled_gives_a_warning() {
    let warnings = ask("spec: {schedulerName: volcano}").warnings;
    assert!(warnings[0].contains("that of the default scheduler"), "{warnings:?}");
}

#[test]
fn a_pod_as_kubectl_prints_it_is_read() {
    let text = "
apiVersion: v1
kind: Pod
metadata:
  name: p
  uid: 1f
  labels: {rev: '7'}
  managedFields: [{fieldsV1: {'f:spec': {}}}]
spec:
  nodeName: b
  schedulerName: default-scheduler
  securityContext: {}
  containers: [{name: c, resources: {}}]
  topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: zone
    whenUnsatisfiable: DoNotSchedule
    matchLabelKeys: [rev]
    labelSelector: {matchExpressions: [{key: rev, operator: In, values: ['7']}]}
status: {containerStatuses: [{resources: {}}]}";
    assert_eq!((fitting(text), ask(text).warnings), (vec!["b".into()], vec![]));
}

#[test]
fn requests_add_up_as_in_kubernetes() {
    let cpu = |spec: &str| {
        workload(&format!("spec: {{{spec}}}")).roles[0].pod.requests()["cpu"].to_string()
    };
    let two = "{resources: {limits: {cpu: 2}}}";
    let sidecar = "{restartPolicy: Always, resources: {requests: {cpu: 500m}}}";
    assert_eq!(cpu(&format!("containers: [{two}, {two}], overhead: {{cpu: 1}}")), "5");
    assert_eq!(cpu(&format!("initContainers: [{two}, {sidecar}]")), "2");
    assert_eq!(cpu(&format!("initContainers: [{sidecar}, {two}]")), "2500m");
    assert_eq!(cpu(&format!("containers: [{two}], resources: {{requests: {{cpu: 3}}}}")), "3");
}

#[test]
fn an_export_counts_running_pods_whatever_else_they_hold() {
    let pod = |node: &str, phase: &str| {
        let spec = format!(
            "nodeName: '{node}', newField: 1, containers: [{{resources: {{requests: {{cpu: 7}}}}}}]"
        );
        format!(
            "- {{kind: Pod, metadata: {{name: x}}, spec: {{{spec}}}, status: {{phase: {phase}}}}}\n"
        )
    };
    let pods =
        [pod("a", "Running"), pod("b", "Succeeded"), pod("", "Pending"), pod("gone", "Running")];
    let index = read_cluster(&format!("{FLEET}{}", pods.concat())).unwrap();
    let answer =
        place(&index, &workload("spec: {containers: [{resources: {requests: {cpu: 2}}}]}"));
    assert_eq!((answer.feasible_count, answer.nodes()[0].as_str()), (1, "b"));
    assert_eq!(index.requested("a")["cpu"].to_string(), "7");
}

#[test]
fn a_quick_question_needs_no_manifest() {
    let question = Question {
        selector: "size".into(),
        requests: vec![("cpu".into(), "4".into())],
        replicas: Some(5),
        spread_by: vec!["zone".into()],
        tolerate: vec!["gpu".into()],
        ..Question::default()
    };
    let answer = place(&fleet(), &question.into_workload("default".parse().unwrap()).unwrap());
    assert_eq!(answer.nodes().join(" "), "a b a b gpu");
}
