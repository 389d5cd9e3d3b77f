//! The scheduler's filters on volumes.

use crate::{ask, ask_with, controller, nodes, verdict};

const POD: &str = "spec: {containers: [{name: main}], volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}";
const SIZE: &str = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}";
const LOCAL: &str = "{kind: StorageClass, metadata: {name: fast}, provisioner: kubernetes.io/no-provisioner, \
    volumeBindingMode: WaitForFirstConsumer}";

fn claim(fields: &str) -> String {
    format!(
        "{{kind: PersistentVolumeClaim, metadata: {{name: data}}, spec: {{storageClassName: fast, {SIZE}, {fields}}}}}"
    )
}

fn volume(name: &str, size: &str, labels: &str, fields: &str) -> String {
    format!(
        "{{kind: PersistentVolume, metadata: {{name: {name}, labels: {{{labels}}}}}, spec: {{storageClassName: fast, \
         accessModes: [ReadWriteOnce], capacity: {{storage: {size}}}, {fields}}}}}"
    )
}

fn local(name: &str, size: &str, node: &str) -> String {
    let term = format!(
        "{{matchExpressions: [{{key: kubernetes.io/hostname, operator: In, values: [{node}]}}]}}"
    );
    volume(
        name,
        size,
        "",
        &format!(
            "local: {{path: /mnt}}, nodeAffinity: {{required: {{nodeSelectorTerms: [{term}]}}}}"
        ),
    )
}

fn provisioned(more: &str) -> String {
    LOCAL
        .replace("kubernetes.io/no-provisioner", &format!("disk.example.com, {more}"))
        .replace(", ,", ",")
}

fn database(replicas: u32) -> String {
    let claims = format!(
        "volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {{storageClassName: fast, {SIZE}}}}}]"
    );
    controller("StatefulSet", replicas, "containers: [{name: main}]", &claims)
}

#[test]
fn a_bound_volume_ties_its_pod_to_its_nodes() {
    let on =
        |node| verdict(&ask_with(&[&claim("volumeName: disk"), &local("disk", "10Gi", node)], POD));
    assert_eq!(on("b"), "b");
    assert!(
        on("old").contains("2 node(s) didn't match PersistentVolume's node affinity"),
        "{}",
        on("old")
    );
}

#[test]
fn a_volumes_zone_rules_out_other_zones_but_not_nodes_without_one() {
    let node = |zone| {
        format!(
            "{{kind: Node, metadata: {{name: {zone}, labels: {{topology.kubernetes.io/zone: {zone}}}}}, status: {{allocatable: {{pods: 9}}}}}}"
        )
    };
    let disk = volume(
        "disk",
        "10Gi",
        "failure-domain.beta.kubernetes.io/zone: x__y",
        "nfs: {server: s, path: /}",
    );
    assert_eq!(
        verdict(&ask_with(&[&claim("volumeName: disk"), &disk, &node("x"), &node("z")], POD)),
        "a b x"
    );
}

#[test]
fn a_claim_that_is_missing_or_unbound_stops_its_pod() {
    let unsure = ask(POD);
    assert!(
        verdict(&unsure).contains("\"data\" not found")
            && unsure.warnings.join("").contains("add pvc")
    );
    let at_once = LOCAL.replace("WaitForFirstConsumer", "Immediate");
    assert!(verdict(&ask_with(&[&claim(""), &at_once], POD)).contains("unbound immediate"));
    assert_eq!(verdict(&ask_with(&[&claim(""), &at_once, &local("disk", "20Gi", "b")], POD)), "b");
}

#[test]
fn a_volume_that_is_kept_for_a_claim_and_lacks_its_mode_keeps_it_waiting() {
    let kept = local("kept", "10Gi", "a")
        .replace("local:", "claimRef: {namespace: default, name: data}, local:");
    let with = |kept: &str| {
        verdict(&ask_with(&[LOCAL, &claim(""), kept, &local("free", "10Gi", "b")], POD))
    };
    assert_eq!(with(&kept), "a");
    assert!(
        with(&kept.replace("ReadWriteOnce", "ReadOnlyMany"))
            .contains("2 node(s) didn't find available")
    );
}

#[test]
fn a_waiting_claim_that_is_named_twice_needs_two_volumes() {
    let twice =
        POD.replace("}}]}", "}}, {name: again, persistentVolumeClaim: {claimName: data}}]}");
    let disks = [local("one", "10Gi", "a"), local("two", "10Gi", "b"), local("three", "10Gi", "b")];
    assert_eq!(
        verdict(&ask_with(&[LOCAL, &claim(""), &disks[0], &disks[1], &disks[2]], &twice)),
        "b"
    );
}

#[test]
fn a_free_choice_between_volumes_gives_a_warning() {
    let at_once = LOCAL.replace("WaitForFirstConsumer", "Immediate");
    let warnings = |size| {
        ask_with(&[&at_once, &local("one", "10Gi", "a"), &local("two", size, "b")], &database(1))
            .warnings
    };
    assert!(warnings("10Gi")[0].contains("the volume one, but Kubernetes may as well give it two"));
    assert!(warnings("11Gi").is_empty());
}

#[test]
fn each_replica_takes_a_free_volume_that_is_large_enough() {
    let disks = [local("small", "5Gi", "a"), local("one", "10Gi", "b"), local("two", "20Gi", "b")];
    let answer = ask_with(&[LOCAL, &disks[0], &disks[1], &disks[2]], &database(3));
    assert_eq!(nodes(&answer), "b b");
    assert!(
        answer
            .message
            .unwrap()
            .contains("2 node(s) didn't find available persistent volumes to bind")
    );
}

#[test]
fn a_new_volume_needs_its_classs_topology_and_free_storage() {
    let east =
        provisioned("allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [east]}]}]");
    assert_eq!(verdict(&ask_with(&[&east, &claim("")], POD)), "a");
    let driver =
        "{kind: CSIDriver, metadata: {name: disk.example.com}, spec: {storageCapacity: true}}";
    let free = |zone, size| {
        format!(
            "{{kind: CSIStorageCapacity, metadata: {{name: {zone}}}, storageClassName: fast, \
                 nodeTopology: {{matchLabels: {{zone: {zone}}}}}, capacity: {size}}}"
        )
    };
    let objects =
        [&provisioned(""), &claim(""), driver, &free("east", "9Gi"), &free("west", "10Gi")];
    assert_eq!(verdict(&ask_with(&objects, POD)), "b");
}

#[test]
fn a_node_attaches_no_more_than_its_driver_allows() {
    let limit = |node, count| {
        format!(
            "{{kind: CSINode, metadata: {{name: {node}}}, spec: {{drivers: [{{name: disk.example.com, allocatable: {{count: {count}}}}}]}}}}"
        )
    };
    let answer = ask_with(&[&provisioned(""), &limit("a", 1), &limit("b", 2)], &database(4));
    assert_eq!(nodes(&answer), "a b b");
    assert!(answer.message.unwrap().contains("2 node(s) exceed max volume count"));
}

#[test]
fn what_cannot_be_shared_goes_to_one_pod() {
    let mounting =
        |source: &str| format!("containers: [{{name: main}}], volumes: [{{name: data, {source}}}]");
    let placed = |objects: &[&str], source| {
        ask_with(objects, &controller("Deployment", 3, &mounting(source), "")).placed_replicas()
    };
    let sole = [claim("volumeName: disk"), local("disk", "10Gi", "b")]
        .map(|it| it.replace("Once", "OncePod"));
    assert_eq!(placed(&[&sole[0], &sole[1]], "persistentVolumeClaim: {claimName: data}"), 1);
    assert_eq!(
        placed(&[], "iscsi: {targetPortal: 10.0.0.1, iqn: iqn.2001-04.com.example:a, lun: 0}"),
        2
    );
    assert_eq!(
        placed(
            &[],
            "iscsi: {targetPortal: 10.0.0.1, iqn: iqn.2001-04.com.example:a, lun: 0, readOnly: true}"
        ),
        3
    );
}
