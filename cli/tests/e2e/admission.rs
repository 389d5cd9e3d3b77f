//! LimitRanges, RuntimeClasses and volumes, stored in the fleet or read from a cluster.

use serde_json::Value;

use crate::harness::{Fleet, offline};

const DEFINITIONS: &str = "
apiVersion: v1
kind: LimitRange
metadata: {name: defaults}
spec: {limits: [{type: Container, defaultRequest: {cpu: 300m}}]}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sandbox}
handler: kata
overhead: {podFixed: {cpu: 200m}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec:
  capacity: {storage: 1Ti}
  accessModes: [ReadWriteOnce]
  local: {path: /mnt/disk}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [b]}]}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {volumeName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Ti}}}
";
const POD: &str = "
kind: Pod
metadata: {name: db}
spec:
  runtimeClassName: sandbox
  containers: [{name: main}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
";

#[test]
fn stored_definitions_bear_on_what_is_bound_later() {
    let mut fleet = Fleet::of(&["a", "b"]);
    let unknown = fleet.muster_with("place -f -", POD).exits(0);
    assert!(unknown.stdout.contains("fits 2 nodes"), "{}", unknown.stdout);
    for phrase in ["no RuntimeClass sandbox", "data has no PersistentVolume"] {
        assert!(unknown.stderr.contains(phrase), "{}", unknown.stderr);
    }
    assert_eq!(
        fleet.muster_with("place -f - -o name", &format!("{DEFINITIONS}---{POD}")).ok(),
        "b\n"
    );

    fleet.muster_with("apply -f -", DEFINITIONS).ok();
    fleet.muster_with("apply -f -", POD).ok();
    fleet.restart_aggregator();
    let requested = "SELECT node, (requested * 1000)::int FROM muster.node_requests WHERE resource = 'cpu' AND requested > 0";
    assert_eq!(fleet.sql(requested).trim(), "b|500");
    for (kind, name) in
        [("limits", "defaults"), ("runtimeclasses", "sandbox"), ("pv", "disk"), ("pvc", "data")]
    {
        assert!(fleet.muster(&format!("get {kind}")).ok().contains(name));
    }
    fleet.muster("delete pod db").ok();
    fleet.muster("delete pvc data").ok();
    assert_eq!(fleet.muster_with("place -f - -o json", POD).json()["feasibleCount"], 2);
}

#[test]
fn an_export_without_the_deciding_kind_gives_no_verdict() {
    let export = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&export, "{kind: Node, metadata: {name: a}, status: {allocatable: {pods: 9}}}")
        .unwrap();
    let line = format!("place --cluster {} -f -", export.path().display());
    let answer = offline(&line, POD).exits(3);
    assert!(answer.stdout.contains("cannot tell without runtimeclasses"), "{}", answer.stdout);
    let answer: Value =
        serde_json::from_str(&offline(&format!("{line} -o json"), POD).stdout).unwrap();
    assert_eq!(answer["missingKinds"][0], "runtimeclasses");
}

#[test]
fn the_cases_from_the_field_get_the_schedulers_answers() {
    let Some(field) = muster_testing::shared("field") else { return };
    for (case, export, manifest, code, phrase) in [
        ("02-in-place-resize", "shrinking", "pod", 3, "1 Insufficient cpu"),
        ("02-in-place-resize", "infeasible", "pod", 0, "fits 1 node"),
        ("04-rollout-match-label-keys", "cluster", "deployment", 0, "2 of 2 replicas fit"),
        ("18-limit-range", "cluster", "app", 3, "4 of 5 replicas fit"),
        ("19-runtime-class", "cluster", "app", 3, "didn't match Pod's node affinity/selector"),
        (
            "20-local-volume",
            "cluster",
            "pod",
            3,
            "PersistentVolume's node affinity, 1 node(s) were unschedulable",
        ),
    ] {
        let case = field.join(case).display().to_string();
        let answer =
            offline(&format!("place --cluster {case}/{export}.yaml -f {case}/{manifest}.yaml"), "");
        let answer = answer.exits(code).stdout;
        assert!(answer.contains(phrase), "{answer}");
    }
}
