//! Who must go for a workload of higher priority.

use muster_placement::manifest::read_cluster;
use muster_placement::{Pack, Workload};

use crate::{place, racks, times, with_gpus, workload};

/// Each running pod is `NAME@NODE:GPUS:PRIORITY`.
fn victims(fleet: &str, running: &str, workload: &Workload) -> String {
    let pod = |pod: &str| {
        let [name, node, gpus, priority] = pod.split(['@', ':']).collect::<Vec<_>>()[..] else {
            panic!("{pod}")
        };
        let containers = with_gpus(gpus.parse().unwrap()).replace("limits", "requests");
        format!(
            "---\nkind: Pod\nmetadata: {{name: {name}}}\nspec: {{nodeName: {node}, priority: {priority}, {containers}}}\n"
        )
    };
    let class = "---\napiVersion: scheduling.k8s.io/v1\nkind: PriorityClass\nmetadata: {name: urgent}\nvalue: 100\n";
    let index =
        read_cluster(&(racks(fleet) + class + &String::from_iter(running.split(' ').map(pod))))
            .unwrap();
    let mut names: Vec<_> = place(&index, workload)
        .preemption
        .into_iter()
        .flat_map(|it| it.victims)
        .map(|it| it.name)
        .collect();
    names.sort();
    names.join(" ")
}

fn pod(gpus: u32, more: &str) -> Workload {
    workload(&format!("spec: {{{more}, {}}}", with_gpus(gpus)))
}

#[test]
fn the_lowest_and_then_the_fewest_go() {
    let urgent = pod(4, "priorityClassName: urgent");
    assert_eq!(victims("a1:8 a2:8", "x@a1:8:5 y@a2:2:1 z@a2:2:1 w@a2:4:9", &urgent), "y z");
    assert_eq!(victims("a1:8 a2:8", "x@a1:8:1 y@a2:2:1 z@a2:2:1 w@a2:4:9", &urgent), "x");
    assert_eq!(victims("a1:8", "x@a1:4:3 y@a1:4:2", &urgent), "y");
}

#[test]
fn nobody_goes_for_an_equal_a_polite_or_a_hopeless_workload() {
    for (gpus, more) in
        [(4, "priority: 5"), (4, "priority: 9, preemptionPolicy: Never"), (9, "priority: 9")]
    {
        assert_eq!(victims("a1:8", "x@a1:8:5", &pod(gpus, more)), "", "{more}");
    }
}

#[test]
fn a_packed_job_clears_the_cheapest_rack() {
    let mut job = times(2, pod(8, "priority: 9"));
    job.packs.push(Pack::by("rack".parse().unwrap(), true));
    assert_eq!(victims("a1:8 a2:8 b1:8 b2:8", "v@a1:8:0 w@a2:8:7 x@b1:8:2 y@b2:1:3", &job), "x y");
}
