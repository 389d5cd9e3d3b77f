//! Messages, rejections, hints and violations.

use muster_model::{Derived, Resources, Source};
use muster_placement::manifest::read_cluster;
use muster_placement::{Failure, Index};

use crate::{ask, fleet, place, workload};

fn told(failures: &[Failure]) -> Vec<String> {
    failures.iter().map(|failure| format!("{} | {}", failure.wanted, failure.actual)).collect()
}

#[test]
fn a_refusal_names_every_failure_the_nearest_nodes_and_what_would_help() {
    let answer =
        ask("spec: {nodeSelector: {size: Large}, containers: [{resources: {requests: {cpu: 9}}}]}");
    assert_eq!(
        answer.message.unwrap(),
        "0/4 nodes are available: 1 node(s) had untolerated taint(s), 1 node(s) were unschedulable, 2 Insufficient cpu."
    );
    let groups: Vec<_> = answer.rejections.iter().map(|group| group.nodes.join(",")).collect();
    assert_eq!(groups, ["a,b", "gpu", "old"]);
    assert_eq!(
        told(&answer.rejections[1].failures),
        [
            "no taint gpu=present:NoSchedule, which is not tolerated | tainted gpu=present:NoSchedule",
            "size=Large | size=Medium",
            "cpu 9 | 4 free of 4"
        ]
    );
    let nearest: Vec<_> = answer.nearest.iter().map(|group| group.nodes.concat()).collect();
    assert_eq!(nearest, ["a", "b", "gpu"]);
    let relief = answer.relief.unwrap();
    assert_eq!((relief.constraint.as_str(), relief.node_count), ("cpu 9", 2));
}

#[test]
fn a_large_fleet_is_explained_in_groups() {
    let node = |n| {
        format!(
            "- {{kind: Node, metadata: {{name: n{n}, labels: {{id: {n}}}}}, status: {{capacity: {{pods: 1}}}}}}\n"
        )
    };
    let index = read_cluster(&(0..300).map(node).collect::<String>()).unwrap();
    let [group] = &place(&index, &workload("spec: {nodeSelector: {id: 7}}")).rejections[..] else {
        panic!()
    };
    assert_eq!((group.node_count, group.nodes.len()), (299, 100));
}

#[test]
fn what_no_node_carries_gets_a_hint_even_when_others_fit() {
    let term = "{matchExpressions: [{key: size, operator: In, values: [Large, Medinum]}]}";
    let required =
        format!("requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{term}]}}");
    let answer = ask(&format!("spec: {{affinity: {{nodeAffinity: {{{required}}}}}}}"));
    assert_eq!(answer.feasible_count, 2);
    assert_eq!(answer.warnings, ["no node has the label size=Medinum; did you mean \"Medium\"?"]);
    for (spec, meant) in [
        ("nodeSelector: {rack: r1}", "example.com/rack"),
        ("nodeSelector: {zoen: east}", "zone"),
        ("nodeName: gpv", "gpu"),
        ("containers: [{resources: {limits: {nvidia.com/gpus: 1}}}]", "nvidia.com/gpu"),
    ] {
        let warnings = ask(&format!("spec: {{{spec}}}")).warnings.concat();
        assert!(warnings.ends_with(&format!("did you mean {meant:?}?")), "{warnings}");
    }
}

#[test]
fn an_empty_fleet_says_so() {
    let answer = place(&Index::default(), &workload("spec: {}"));
    assert_eq!(answer.message.unwrap(), "no nodes available to schedule pods");
}

#[test]
fn node_name_overrides_all_but_resources() {
    let answer = ask("spec: {nodeName: gpu, nodeSelector: {size: Large}}");
    assert_eq!((answer.nodes().concat(), answer.warnings.len()), ("gpu".into(), 2));
    assert!(answer.warnings[1].ends_with("wanted size=Large; found size=Medium"));
    let answer = ask("spec: {nodeName: gpu, containers: [{resources: {requests: {cpu: 5}}}]}");
    assert!(answer.message.unwrap().contains("1 Insufficient cpu"));
}

#[test]
fn a_node_violates_what_it_no_longer_gives() {
    let pod = workload(
        "spec:
  nodeSelector: {size: Large}
  tolerations: [{key: brief, operator: Exists, effect: NoExecute, tolerationSeconds: 60}, {key: ever}]
  containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]",
    )
    .roles[0].pod.clone();
    let mut node = Derived::default();
    for taint in ["brief:NoExecute", "ever:NoExecute", "new:NoSchedule", "now:NoExecute"] {
        node.set_taint(taint.parse().unwrap(), Source::Operator);
    }
    let requested: Resources = pod.requests();
    let found = pod.violations(&"a".parse().unwrap(), &node, &requested);
    let found: Vec<_> = found
        .iter()
        .map(|it| (it.failure.actual.as_str(), it.grace.as_ref().map(|g| g.seconds)))
        .collect();
    let expected = [
        ("no label size", None),
        ("tainted brief:NoExecute", Some(60)),
        ("tainted now:NoExecute", None),
        ("0 allocatable", None),
    ];
    assert_eq!(found, expected);
}

#[test]
fn pods_that_have_lost_their_company_or_their_distance_are_found() {
    let with = |side: &str, app: &str| {
        let term = format!("{{topologyKey: zone, labelSelector: {{matchLabels: {{app: {app}}}}}}}");
        let affinity =
            format!("{{{side}: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}");
        workload(&format!("metadata: {{labels: {{app: web}}}}\nspec: {{affinity: {affinity}}}"))
            .roles[0]
            .pod
            .clone()
    };
    let nodes = ["a", "b", "gpu"].map(|name| name.parse().unwrap());
    for (pod, expected) in
        [(with("podAntiAffinity", "web"), vec![1, 2]), (with("podAffinity", "db"), vec![0, 1, 2])]
    {
        let mut index = fleet();
        index.add_pods(&pod, &nodes);
        let replicas: Vec<_> =
            index.peer_violations(&pod, &nodes).iter().map(|(replica, _)| *replica).collect();
        assert_eq!(replicas, expected);
    }
}
