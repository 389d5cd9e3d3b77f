//! Replicas in turn, DaemonSets, and binding again.

use muster_model::{Derived, Name};
use muster_placement::manifest::read_cluster;
use muster_placement::{Bound, Index, Options, Seat, Workload};

use crate::{ask, fleet, place, workload};

fn deployment(replicas: u32, cpu: u32) -> Workload {
    let containers = format!("[{{resources: {{requests: {{cpu: {cpu}}}}}}}]");
    workload(&format!(
        "spec: {{replicas: {replicas}, template: {{spec: {{containers: {containers}}}}}}}"
    ))
}

fn daemon_set(spec: &str) -> String {
    format!("kind: DaemonSet\nmetadata: {{name: d}}\nspec: {{template: {{spec: {{{spec}}}}}}}")
}

fn names(text: &str) -> Vec<Name> {
    text.split(' ').map(|name| name.parse().unwrap()).collect()
}

fn bound(workload: &Workload, nodes: &[Name]) -> Bound {
    let seat = |(node, number): (&Name, u32)| Seat {
        role: 0,
        number,
        node: node.clone(),
        grants: Vec::new(),
    };
    Bound::new(
        &fleet().resolve(workload).unwrap(),
        &Vec::from_iter(nodes.iter().zip(0..).map(seat)),
    )
}

#[test]
fn the_answer_says_how_many_replicas_fit_and_why_the_next_does_not() {
    let answer = place(&fleet(), &deployment(5, 3));
    assert_eq!((answer.requested_replicas, &answer.nodes()), (5, &names("a b a b")));
    assert!(answer.message.unwrap().contains("2 Insufficient cpu"));
    assert_eq!(answer.nearest[1].failures[0].actual, "2 free of 8, after its own replicas took 6");
}

#[test]
fn a_daemon_set_wants_every_eligible_node_even_a_cordoned_one() {
    let answer = ask(&daemon_set("containers: [{name: c}]"));
    assert_eq!((answer.all_fit(), answer.nodes()), (true, names("a b old")));
    let answer = ask(&daemon_set("containers: [{resources: {requests: {cpu: 3}}}]"));
    assert_eq!((answer.requested_replicas, answer.nodes()), (3, names("a b")));
    assert_eq!(answer.nearest[0].nodes, names("old"));
}

#[test]
fn a_jobs_pods_know_each_other_by_its_name() {
    let placed = |label: &str, manual_selector: bool| {
        let job = format!(
            "
kind: Job
metadata: {{name: j}}
spec:
  parallelism: 5
  manualSelector: {manual_selector}
  template:
    spec:
      containers: [{{name: c}}]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - {{topologyKey: host, labelSelector: {{matchLabels: {{{label}: j}}}}}}"
        );
        let node = |name| {
            format!(
                "kind: Node\nmetadata: {{name: {name}, labels: {{host: {name}}}}}\n\
                 status: {{allocatable: {{pods: 9}}}}"
            )
        };
        let index = read_cluster(&["a", "b"].map(node).join("\n---\n")).unwrap();
        place(&index, &workload(&job)).nodes().len()
    };
    assert_eq!(placed("job-name", false), 2);
    assert_eq!(placed("batch.kubernetes.io/job-name", false), 2);
    assert_eq!(placed("job-name", true), 5);
}

#[test]
fn a_chosen_node_overrides_nothing() {
    let on = |node: &str| {
        let node = node.parse().unwrap();
        fleet()
            .place(&deployment(2, 1), Options { node: Some(&node), ..Options::default() })
            .unwrap()
    };
    assert_eq!(on("b").nodes(), names("b b"));
    assert!(on("gpu").nodes().is_empty());
}

#[test]
fn binding_again_keeps_what_it_can_and_leaves_the_index_alone() {
    let (old, nodes) = (deployment(3, 4), names("b gone a"));
    let mut index = fleet();
    index.add_pods(&old.roles[0].pod, &nodes);
    let before = place(&index, &deployment(9, 1));
    let instead = |new: Workload| {
        index.place_instead(&bound(&old, &nodes), &new, Options::default()).unwrap()
    };
    assert_eq!(instead(deployment(1, 4)).nodes(), names("b"));
    assert_eq!(instead(deployment(4, 4)).nodes(), names("b a a b"));
    assert!(!instead(deployment(5, 4)).all_fit());
    assert_eq!(instead(deployment(2, 8)).nodes(), names("a b"));
    assert_eq!(place(&index, &deployment(9, 1)), before);
}

#[test]
fn binding_a_daemon_set_again_follows_the_fleet() {
    let (daemons, nodes) = (workload(&daemon_set("containers: [{name: c}]")), names("gpu b"));
    let mut index = fleet();
    index.add_pods(&daemons.roles[0].pod, &nodes);
    let answer =
        index.place_instead(&bound(&daemons, &nodes), &daemons, Options::default()).unwrap();
    assert_eq!((answer.all_fit(), answer.nodes()), (true, names("a b old")));
}

#[test]
fn an_earlier_answer_fits_until_a_peer_takes_its_room() {
    let (new, mut index) = (deployment(3, 3), fleet());
    let fits = |index: &Index, nodes| {
        index.still_fits(&new, None, &names(nodes), <_>::default()).is_some()
    };
    assert!(fits(&index, "a b a") && fits(&index, "b b a"));
    assert!(["a b", "a a a", "a b gpu", "a b gone"].iter().all(|nodes| !fits(&index, nodes)));
    index.add_pods(&deployment(1, 3).roles[0].pod, names("a"));
    assert!(!fits(&index, "a b a") && fits(&index, "b b a"));
}

#[test]
fn an_earlier_answer_must_keep_the_replicas_that_stay_and_may_use_the_room_of_the_rest() {
    let (old, nodes, mut index) = (deployment(3, 2), names("old gone a"), fleet());
    index.add_pods(&old.roles[0].pod, &nodes);
    let fits = |new: Workload, assignments| {
        index
            .still_fits(&new, Some(&bound(&old, &nodes)), &names(assignments), Options::default())
            .is_some()
    };
    assert!(fits(deployment(4, 2), "old b a b"));
    assert!(!fits(deployment(4, 2), "a b a b") && !fits(deployment(4, 2), "old b a old"));
    assert!(fits(deployment(2, 8), "a b") && !fits(deployment(2, 8), "a a"));
}

#[test]
fn an_earlier_answer_for_a_daemon_set_must_cover_the_fleet() {
    let (daemons, nodes) = (workload(&daemon_set("containers: [{name: c}]")), names("gpu b"));
    let mut index = fleet();
    index.add_pods(&daemons.roles[0].pod, &nodes);
    let fits = |index: &Index, assignments| {
        index
            .still_fits(
                &daemons,
                Some(&bound(&daemons, &nodes)),
                &names(assignments),
                Options::default(),
            )
            .is_some()
    };
    assert!(fits(&index, "a b old"));
    assert!(["a b", "a old", "a b a", "a b old gpu"].iter().all(|nodes| !fits(&index, nodes)));
    index.set_node(&names("new")[0], &Derived::default(), false);
    assert!(!fits(&index, "a b old"));
}

#[test]
fn too_much_work_is_refused_at_once() {
    let mut index = Index::default();
    for number in 0..10_001 {
        index.set_node(&format!("n{number}").parse().unwrap(), &Derived::default(), false);
    }
    let error = index.place(&deployment(10_000, 1), Options::default()).unwrap_err();
    assert!(error.to_string().contains("ask for at most"), "{error}");
}
