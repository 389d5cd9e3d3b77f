//! Packing into racks, against exhaustive search.

use std::collections::BTreeSet;

use muster_placement::manifest::read_cluster;
use muster_placement::{Answer, Bound, Index, Options, Pack, Replicas, Workload};

use crate::{nodes, place, racks, times, with_gpus, workload};

fn job(replicas: u32, gpus: u32, is_required: bool) -> Workload {
    let mut job = times(replicas, workload(&format!("spec: {{{}}}", with_gpus(gpus))));
    job.packs.push(Pack::by("rack".parse().unwrap(), is_required));
    job
}

fn fleet(nodes: &str) -> Index {
    read_cluster(&racks(nodes)).unwrap()
}

fn racks_of(answer: &Answer) -> BTreeSet<usize> {
    answer.seats.iter().map(|seat| usize::from(seat.node.as_bytes()[0] - b'a')).collect()
}

#[test]
fn like_replicas_get_the_tightest_rack_that_fits_or_else_the_fewest() {
    let mut outcomes = [0; 3];
    for seed in 0..600 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (gpus, replicas, mut rooms, mut names) =
            (rng.u32(1..5), rng.u32(1..14), Vec::new(), Vec::new());
        for rack in ('a'..).take(rng.usize(1..7)) {
            let sizes: Vec<_> = (0..rng.usize(1..5)).map(|_| rng.u32(..9)).collect();
            rooms.push(sizes.iter().map(|size| size / gpus).sum::<u32>());
            names.extend(
                sizes.iter().enumerate().map(|(number, size)| format!("{rack}{number}:{size}")),
            );
        }
        let index = fleet(&names.join(" "));
        let room_of = |set: &u32| {
            rooms.iter().enumerate().filter(|it| set >> it.0 & 1 == 1).map(|it| it.1).sum::<u32>()
        };
        let fewest =
            (0..1 << rooms.len()).filter(|set| room_of(set) >= replicas).map(u32::count_ones).min();
        let tightest = rooms.iter().filter(|room| **room >= replicas).min();

        let [required, preferred] = [true, false].map(|it| place(&index, &job(replicas, gpus, it)));
        let chosen: Vec<_> = racks_of(&required).into_iter().map(|rack| &rooms[rack]).collect();
        assert_eq!(
            (required.all_fit(), chosen),
            (tightest.is_some(), Vec::from_iter(tightest)),
            "seed {seed}"
        );
        assert_eq!(
            preferred.all_fit().then(|| racks_of(&preferred).len() as u32),
            fewest,
            "seed {seed}"
        );
        for answer in [&required, &preferred].into_iter().filter(|it| it.all_fit()) {
            let plain = Workload { packs: Vec::new(), ..job(replicas, gpus, false) };
            assert!(
                index.still_fits(&plain, None, &answer.nodes(), Options::default()).is_some(),
                "seed {seed}"
            );
        }
        outcomes[fewest.unwrap_or(0).min(2) as usize] += 1;
    }
    assert!(outcomes.iter().all(|count| *count > 50), "{outcomes:?}");
}

#[test]
fn a_refusal_says_what_each_rack_lacks() {
    let answer = place(&fleet("a1:8 a2:8 a3:4 b1:8"), &job(3, 8, true));
    assert_eq!(
        answer.message.unwrap(),
        "0/2 values of rack have room for 3 replicas; the best, a, has room for 2."
    );
    let domains: Vec<_> =
        answer.domains.iter().map(|it| (it.value.as_str(), it.placed, it.wanted)).collect();
    assert_eq!(domains, [("a", 2, 3), ("b", 1, 3)]);
    assert!(
        answer.domains[0].message.contains("3 Insufficient nvidia.com/gpu"),
        "{:?}",
        answer.domains
    );
    assert!(answer.seats.is_empty());
}

#[test]
fn kueue_s_annotations_pack() {
    let ask = |annotation: &str, replicas: u32| {
        let template = format!(
            "{{metadata: {{annotations: {{kueue.x-k8s.io/podset-{annotation}-topology: rack}}}}, spec: {{{}}}}}",
            with_gpus(8)
        );
        let job = format!(
            "kind: Job\nmetadata: {{name: j}}\nspec: {{parallelism: {replicas}, template: {template}}}"
        );
        nodes(&place(&fleet("a1:8 a2:8 a3:8 b1:8 b2:8 c1:8"), &workload(&job)))
    };
    assert_eq!(
        [ask("required", 2), ask("required", 4), ask("preferred", 4)],
        ["b1 b2", "", "a1 a2 a3 c1"]
    );
}

#[test]
fn replicas_tied_by_affinity_try_another_rack_with_a_warning() {
    let job = format!(
        "spec:
  replicas: 3
  template:
    metadata: {{labels: {{app: j}}}}
    spec:
      {}
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: [{{topologyKey: rack, labelSelector: {{matchLabels: {{app: j}}}}}}]",
        with_gpus(8)
    );
    let answer = place(&fleet("a1:8 a2:8 b1:8 b2:8 b3:8"), &workload(&job));
    assert_eq!(nodes(&answer), "b1 b2 b3");
    assert!(
        answer.warnings.iter().any(|it| it.contains("kube-scheduler would")),
        "{:?}",
        answer.warnings
    );
}

#[test]
fn the_most_that_fit_are_counted_in_the_fleet_or_in_one_rack() {
    let most = |mut workload: Workload| {
        workload.roles[0].replicas = Replicas::Most;
        place(&fleet("a1:8 a2:7 b1:8"), &workload).placed_replicas()
    };
    assert_eq!(
        [
            most(Workload { packs: Vec::new(), ..job(1, 2, true) }),
            most(job(1, 2, true)),
            most(job(1, 9, true))
        ],
        [11, 7, 0]
    );
}

#[test]
fn a_caller_s_own_nodes_are_checked() {
    let on = |names: &str| {
        let nodes: Vec<_> = names.split(' ').map(|it| it.parse().unwrap()).collect();
        let answer = fleet("a1:8 a2:8 b1:8")
            .place(&job(2, 8, true), Options { nodes: &nodes, ..<_>::default() });
        answer.map_or_else(
            |why| why.to_string(),
            |it| it.message.clone().unwrap_or(crate::nodes(&it)),
        )
    };
    assert_eq!(on("a2 a1"), "a2 a1");
    assert!(on("a1 a1").contains("Insufficient nvidia.com/gpu"));
    assert!(on("a1 b1").contains("one value of rack"));
    assert!(on("a1").contains("name one for each"));
}

#[test]
fn slices_are_packed_in_layers() {
    let layers =
        r#"'[{"topology": "rack", "size": 4}, {"topology": "kubernetes.io/hostname", "size": 2}]'"#;
    let annotations =
        format!("{{kueue.x-k8s.io/podset-slice-required-topology-constraints: {layers}}}");
    let job = workload(&format!(
        "spec: {{replicas: 8, template: {{metadata: {{annotations: {annotations}}}, spec: {{{}}}}}}}",
        with_gpus(1)
    ));
    assert_eq!(nodes(&place(&fleet("a1:3 a2:1 b1:2 b2:2 c1:5"), &job)), "b1 b1 b2 b2 c1 c1 c1 c1");
}

#[test]
fn a_bound_job_knows_when_it_is_torn_apart_and_how_far_it_could_grow() {
    let mut index = fleet("a1:8 a2:8 a3:8 a4:8");
    let small = index.resolve(&job(3, 8, true)).unwrap().into_owned();
    let bound = Bound::new(&small, &place(&index, &small).seats);
    index.add_replicas(&bound, 0..3);
    let grown = index.place_instead(&bound, &job(5, 8, true), Options::default()).unwrap();
    assert!(grown.message.unwrap().ends_with("for 5 replicas; the best, a, has room for 4."));

    assert_eq!(index.pack_violations(&bound), []);
    let moved =
        read_cluster(&racks("a1:8 a2:8 a3:8").replace("a2, rack: a", "a2, rack: b")).unwrap();
    let torn: Vec<_> =
        moved.pack_violations(&bound).into_iter().map(|it| (it.0, it.1.failure.actual)).collect();
    assert_eq!(torn, [(1, "rack=b".into())]);
}

#[test]
fn an_unknown_key_gets_a_hint() {
    let mut job = job(1, 1, false);
    job.packs[0].key = "rak".parse().unwrap();
    assert!(place(&fleet("a1:8"), &job).warnings[0].contains("did you mean \"rack\""));
}
