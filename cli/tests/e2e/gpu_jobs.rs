//! Whole jobs on simulated GPU servers, from the command line.

use muster_simulated::demo::gpu_server;
use serde_json::json;

use crate::harness::{Background, Fleet, eventually};

/// Racks of four, three and two servers.
fn fleet() -> Fleet {
    let fleet = Fleet::start();
    for (rack, size) in [("a", 4), ("b", 3), ("c", 2)] {
        let names: Vec<_> = (1..=size).map(|number| format!("{rack}{number}")).collect();
        names.iter().for_each(|name| fleet.register([name], &gpu_server(name, rack)));
        fleet.muster(&format!("label nodes {} rack={rack}", names.join(" "))).ok();
    }
    fleet
}

/// Two cards, and a NIC for each on the same root.
const DEFINITIONS: &str = "
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: pairs}
spec:
  spec:
    devices:
      requests:
        - {name: gpu, exactly: {deviceClassName: gpu.nvidia.com, count: 2}}
        - {name: nic, exactly: {deviceClassName: dra.net, count: 2}}
      constraints: [{matchAttribute: resource.kubernetes.io/pcieRoot}]
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}
";
const CLAIMING: &str =
    "containers: [{name: main}], resourceClaims: [{name: pairs, resourceClaimTemplateName: pairs}]";

fn ray_cluster() -> String {
    format!(
        "apiVersion: ray.io/v1
kind: RayCluster
metadata: {{name: ray}}
spec:
  headGroupSpec: {{template: {{spec: {{containers: [{{name: head, resources: {{requests: {{cpu: 8}}}}}}]}}}}}}
  workerGroupSpecs: [{{groupName: gpu, replicas: 7, template: {{spec: {{{CLAIMING}}}}}}}]
---{DEFINITIONS}"
    )
}

fn job_set(name: &str, pods: u32, more: &str) -> String {
    format!(
        "apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {{name: {name}}}
spec:
  replicatedJobs:
    - name: train
      template:
        spec:
          parallelism: {pods}
          template:
            metadata: {{annotations: {{kueue.x-k8s.io/podset-required-topology: rack}}}}
            spec: {{{more}{CLAIMING}}}"
    )
}

#[test]
fn jobs_are_packed_by_rack_lose_a_card_and_are_preempted() {
    let fleet = fleet();
    let racks = || {
        fleet.sql("SELECT workload, string_agg(DISTINCT left(node, 1), ''), count(*) FROM muster.bindings GROUP BY 1 ORDER BY 1")
    };
    fleet.muster_with("bind --pack-by rack -f -", &ray_cluster()).ok();
    fleet.muster_with("bind -f -", &job_set("set", 14, "")).ok();
    assert_eq!(racks(), "ray|c|8\nset|a|14");
    let apart = "SELECT count(*), count(DISTINCT (node, device)), count(DISTINCT (name, substr(device, 11, 1)::integer / 2))
        FROM muster.binding_devices";
    assert_eq!(fleet.sql(apart), "84|84|21");
    let environment = fleet.muster("get pod ray-gpu-0 -o env").ok();
    let uuids = fleet.sql("SELECT string_agg(uuid, ',' ORDER BY index) FROM muster.binding_devices WHERE name = 'ray-gpu-0' AND index >= 0");
    assert_eq!(environment, format!("CUDA_VISIBLE_DEVICES={uuids}\n"));

    // One of the Ray cluster's cards falls off the bus, on a node that it shares with a neighbour.
    let shared = fleet
        .sql("SELECT node FROM muster.bindings WHERE role = 'gpu' GROUP BY 1 HAVING count(*) = 3");
    fleet.muster(&format!("bind --name neighbour --request nvidia.com/gpu=2 --node {shared}")).ok();
    let mut inventory = gpu_server(&shared, "c");
    inventory["gpu"]["devices"].as_array_mut().unwrap().remove(0);
    fleet.register([&shared], &inventory);
    let holder = fleet.sql(&format!(
        "SELECT name FROM muster.binding_devices WHERE node = '{shared}' AND index = 0"
    ));
    assert!(holder.starts_with("ray-gpu-"), "{holder}");
    assert_eq!(fleet.muster("get violations -o name").ok().trim(), holder);

    let urgent = job_set("urgent", 16, "priorityClassName: urgent, ");
    fleet.muster_with("place -f -", &urgent).fails(3, &[]);
    let refusal = fleet.muster_with("bind -f -", &urgent);
    refusal.fails(3, &["rack=b has room for 12 of 16", "would evict default/set-train-0"]);
    let watcher =
        Background::start(&mut fleet.command("get pods -w --output-watch-events -o name"));
    eventually("the watch has begun", || watcher.stdout().lines().count() == 23);
    let told = fleet.muster_with("bind --preempt -f -", &urgent).ok();
    assert!(told.contains("pod/set-train-13 preempted from a"), "{told}");
    assert_eq!(racks(), "neighbour|c|1\nray|c|8\nurgent|a|16");
    eventually("the watcher has seen the swap", || {
        watcher.stdout().contains("ADDED urgent-train-9")
    });
    assert_eq!(watcher.stdout().matches("DELETED set-train-").count(), 14);
}

#[test]
fn questions_about_room_are_answered() {
    let fleet = fleet();
    let ask = |line: &str| fleet.muster(line).ok();
    let words = |line: &str| Vec::from_iter(ask(line).split_whitespace()).join(" ");
    ask("bind --name big --request nvidia.com/gpu=8 --nic-per-gpu --replicas 4 --pack-by rack");
    ask("bind --name small --request nvidia.com/gpu=3 --node c1");
    assert_eq!(
        words(
            "place --request nvidia.com/gpu=8 --replicas 3 --pack-by muster/leaf-switch -o nodes"
        ),
        "b1 b2 b3"
    );
    assert!(
        ask("place --request nvidia.com/gpu=4 --replicas max").contains("has room for 9 replicas")
    );
    assert!(
        words("get capacity --no-headers").starts_with("NVIDIA-H100-80GB-HBM3 9 9 72 37 8 (x4) ")
    );
    assert!(
        words("get capacity --by rack -l rack=c --no-headers").starts_with("c 2 2 16 13 8 (x1) ")
    );
    assert_eq!(
        fleet.muster("get devices c1 --field-selector state=held -o name").ok().lines().count(),
        3
    );

    let tree = ask("topology");
    assert!(
        tree.starts_with(
            "all: 9 nodes, 37 of 72 GPUs free\n├─ rack=a: 4 nodes, 0 of 32 GPUs free\n"
        ),
        "{tree}"
    );
    let tree = ask("topology c1");
    for line in [
        "├─ socket 0",
        "PCIe root pci0000:40",
        "switch 0000:41:00.0",
        "held by default/small-0",
        "400G to leaf-ca port swp8",
    ] {
        assert!(tree.contains(line), "{line} in {tree}");
    }

    assert!(
        words("drain c1 --dry-run")
            .contains("1 replica would have to move, and 0 would fit nowhere")
    );
    let stranded = fleet.muster("drain -l rack=a --dry-run").exits(3).stdout;
    assert!(
        stranded.contains("deployment/big: 0/") && stranded.contains("4 would fit nowhere"),
        "{stranded}"
    );
    fleet.muster("drain -l rack=z --dry-run").fails(1, &["no node matches"]);
    fleet.muster("place --request nvidia.com/gpu=9 --replicas max").fails(3, &[]);
    fleet.muster("drain c1").fails(2, &["muster cordon"]);
}

#[test]
fn a_moved_cable_and_a_card_on_the_other_socket_are_seen() {
    let fleet = fleet();
    let mut inventory = gpu_server("a2", "a");
    inventory["cabling"]["neighbours"][5]["switchName"] = "leaf-bb".into();
    inventory["gpu"]["devices"][0]["numaNode"] = 1.into();
    fleet.register(["a2"], &inventory);
    assert!(
        fleet
            .muster("history a2")
            .ok()
            .contains("the cable of rail5 moved from leaf-ab port swp21 to leaf-bb port swp21")
    );
    let outliers = fleet.sql(
        "SELECT node, property, value, usual FROM muster.outliers() WHERE property LIKE 'switch%'",
    );
    assert_eq!(outliers, "a2|switch of rail5|{leaf-bb}|{leaf-ab}");
    assert!(fleet.muster("outliers").stdout.contains("switch of rail5"));
    assert!(fleet.muster("compare a1 a2").stdout.contains("5 x NVIDIA H100 80GB HBM3 on node 1"));
    assert_eq!(fleet.select("muster/leaf-switch=leaf-aa"), "a1 a2 a3 a4");
}

#[test]
fn definitions_are_stored_listed_and_deleted() {
    let fleet = Fleet::of(&["a"]);
    let stored = "resourceclaimtemplate/pairs created\npriorityclass/urgent created\n";
    assert_eq!(fleet.muster_with("apply -f -", DEFINITIONS).ok(), stored);
    assert_eq!(fleet.muster("get pc -o name").ok(), "urgent\n");
    assert!(fleet.muster("get deviceclass gpu.nvidia.com").ok().contains("built in"));
    fleet.muster_with("place -f -", &job_set("j", 1, "")).fails(3, &[]);
    fleet.muster_with("delete -f -", DEFINITIONS).ok();
    fleet.muster("delete priorityclass urgent").fails(1, &["no PriorityClass"]);
}

#[test]
fn an_unknown_kind_with_a_pod_template_is_never_skipped_quietly() {
    let fleet = Fleet::of(&["a"]);
    let spec = json!({"containers": [{"name": "c"}]});
    let unknown = json!({"apiVersion": "example.com/v1", "kind": "Swarm", "metadata": {"name": "s"}, "spec": {"template": {"spec": spec}}});
    let text =
        format!("{unknown}\n{}", json!({"kind": "Pod", "metadata": {"name": "p"}, "spec": spec}));
    for verb in ["place", "bind", "apply"] {
        fleet.muster_with(&format!("{verb} -f -"), &text).fails(1, &["Swarm of example.com"]);
    }
    assert_eq!(fleet.muster("get pods -o name").ok(), "");
    fleet.muster_with("delete --ignore-not-found -f -", &text).ok();
}

#[test]
fn advice_names_what_can_be_changed() {
    let fleet = Fleet::of(&["cpu"]);
    fleet.register(["g1"], &gpu_server("g1", "a"));
    fleet.muster("taint node g1 feature.node.kubernetes.io/gpu=true:NoSchedule").ok();
    let told = |line: &str| {
        let outcome = fleet.muster(line).exits(3);
        outcome.stdout + &outcome.stderr
    };
    let untolerated = told("place --request nvidia.com/gpu=1 --tolerate gpu");
    assert!(
        untolerated.contains("Nearest:\n  g1\n")
            && untolerated.contains("if it tolerated feature.node"),
        "{untolerated}"
    );
    assert!(untolerated.contains("no node has a taint \"gpu\"; did you mean"), "{untolerated}");
    fleet.muster("label node cpu rack=a").ok();
    fleet.muster("label node g1 rack=b").ok();
    let packed = told("place --request nvidia.com/gpu=1 --replicas 2 --pack-by rack");
    assert!(packed.contains("Nearest:\n  g1\n") && !packed.contains("the best"), "{packed}");
    let crowded = told("place --request memory=3000000Ki --replicas 3");
    assert!(crowded.contains("2.3Gi free of 8Gi") && crowded.contains("own replicas"), "{crowded}");
}
