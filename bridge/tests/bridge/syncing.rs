//! Writing Nodes on a real API server.

use std::thread;

use serde_json::{Value, json};

use crate::harness::{Fleet, eventually};
use crate::kubernetes::{NODES, control_plane};
use crate::site::{Site, content, rule, taints};

#[test]
fn every_kind_is_written_repaired_withdrawn_and_pruned() {
    let Some(kubernetes) = control_plane() else { return };
    let (site, name) = (Site::new(kubernetes, "kinds", 0), "kinds.example.com");
    site.fleet.register(["kinds"], &json!({"cpu": {"cores": 2}, "system": {"os": "linux"}}));
    site.add_node(name, json!({
        "spec": {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoExecute", "timeAdded": "2024-01-01T00:00:00Z"}]},
        "status": {"capacity": {"nvidia.com/gpu": "7"}, "allocatable": {"nvidia.com/gpu": "7"}},
    }));
    let untouched = kubernetes.node(name);
    let outputs = json!({
        "labels": {"x.io/fast": "true"}, "annotations": {"x.io/note": "a, b: \"c\""},
        "taints": [{"key": "x.io/slow", "effect": "NoSchedule"}],
        "extendedResources": {"x.io/cards": "2000", "nvidia.com/gpu": "1"},
    });
    site.fleet.muster_with("apply -f -", &rule("all", outputs)).ok();
    let diff = site.run("sync --dry-run").ok();
    let expected = [
        "node/kinds.example.com (in Muster, kinds)",
        "+ label muster/cpu-cores=2",
        "+ label x.io/fast=true",
        "+ annotation x.io/note=a, b: \"c\"",
        "+ taint x.io/slow:NoSchedule",
        "+ resource x.io/cards=2000\n",
    ];
    assert_eq!(diff, expected.join("\n  "));
    assert_eq!(kubernetes.node(name), untouched);

    drop(site.sync(""));
    let synced = kubernetes.node(name);
    assert_eq!(synced["metadata"]["labels"]["kubernetes.io/hostname"], name);
    assert_eq!(synced["metadata"]["annotations"]["x.io/note"], "a, b: \"c\"");
    assert_eq!(taints(&synced), ["node.kubernetes.io/not-ready", "x.io/slow"]);
    let allocatable = &synced["status"]["allocatable"];
    assert_eq!([&allocatable["x.io/cards"], &allocatable["nvidia.com/gpu"]], ["2k", "7"]);

    let bridge = site.sync("");
    assert_eq!(kubernetes.node(name), synced, "a restart writes nothing");

    kubernetes.patch(name, json!({"metadata": {"labels": {"x.io/fast": null}, "annotations": null}, "spec": untouched["spec"]}));
    kubernetes
        .patch(&format!("{name}/status"), json!({"status": {"allocatable": {"x.io/cards": "0"}}}));
    eventually("it is repaired", || content(&kubernetes.node(name)) == content(&synced));

    site.muster("delete rule all");
    eventually("it is withdrawn", || kubernetes.node(name)["status"] == untouched["status"]);
    assert_eq!((site.count("x.io/fast"), &kubernetes.node(name)["spec"]), (0, &untouched["spec"]));

    site.muster("rollback rule all");
    eventually("it is back", || content(&kubernetes.node(name)) == content(&synced));
    drop(bridge);
    assert!(site.run("prune --dry-run").ok().contains("- resource x.io/cards=2000"));
    assert_eq!(site.count("x.io/fast"), 1);
    site.run("prune").ok();
    assert_eq!(content(&kubernetes.node(name)), content(&untouched));
}

#[test]
fn no_taint_is_lost_in_a_race() {
    const EACH: usize = 25;
    let Some(kubernetes) = control_plane() else { return };
    let site = Site::new(kubernetes, "race", 1);
    let _bridge = site.sync("");
    let add_theirs = |index: usize| {
        let mut node = kubernetes.node("race-0");
        let mut all = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
        all.push(json!({"key": format!("theirs-{index}"), "effect": "NoSchedule"}));
        node["spec"]["taints"] = all.into();
        kubernetes.call("PUT", &format!("{NODES}/race-0"), &node).is_ok()
    };
    let mut theirs = 0;
    thread::scope(|scope| {
        let ours = scope.spawn(|| {
            (0..EACH).for_each(|index| {
                site.muster(&format!("taint node race-0 ours-{index}:NoSchedule"))
            });
        });
        while !ours.is_finished() && theirs < 500 {
            theirs += usize::from(add_theirs(theirs));
        }
    });
    let count = |prefix| {
        taints(&kubernetes.node("race-0")).iter().filter(|it| it.starts_with(prefix)).count()
    };
    eventually("all of Muster's taints arrive", || count("ours") == EACH);
    assert_eq!(count("theirs"), theirs);
}

#[test]
fn a_mass_removal_waits_for_confirmation() {
    let Some(kubernetes) = control_plane() else { return };
    let site = Site::new(kubernetes, "guard", 8);
    site.muster("label nodes --all pool=a");
    let mut bridge = site.sync("");
    site.muster("label nodes --all pool- zone=b");
    bridge.wait_for("the guard holds a change that disrupts 8 Nodes");
    site.await_count("zone", 8);
    site.run("sync --once").fails(1, &["disrupts 8 Nodes, and the guard allows 5", "--yes"]);
    assert_eq!(site.count("pool"), 8);

    site.run("sync --once --yes").ok();
    assert_eq!(site.count("pool"), 0);
    bridge.wait_for("the guard holds nothing");
}

#[test]
fn nothing_is_removed_while_muster_is_down_empty_or_rebuilt() {
    let Some(kubernetes) = control_plane() else { return };
    let mut site = Site::new(kubernetes, "outage", 2);
    site.muster("label nodes --all pool=a");
    let mut bridge = site.sync("");
    let before = site.nodes();

    site.fleet.aggregator.kill();
    bridge.wait_for("cannot watch Muster");
    site.run("sync --once").fails(1, &["cannot list the nodes of Muster", &site.fleet.address]);
    assert_eq!(site.nodes(), before);

    let mut empty = Fleet::start();
    empty.address.clone_from(&site.fleet.address);
    empty.restart_aggregator();
    bridge.wait_for("0 Nodes in sync, 2 unknown");
    assert_eq!(site.nodes(), before);

    empty.register(["outage-0"], &json!({"memory": {"totalBytes": 1 << 30}}));
    bridge.wait_for("registered 1 Node anew");
    assert_eq!(site.count("pool"), 2);

    drop(empty);
    site.fleet.restart_aggregator();
    site.muster("label node outage-0 pool-");
    site.await_count("pool", 1);
}

#[test]
fn a_node_that_is_made_again_is_labelled_again() {
    let Some(kubernetes) = control_plane() else { return };
    let site = Site::new(kubernetes, "again", 1);
    kubernetes.call("DELETE", &format!("{NODES}/again-0"), &Value::Null).unwrap();
    let _bridge = site.sync("");
    for _ in 0..2 {
        site.add_node("again-0", json!({}));
        site.await_count("muster/cpu-cores", 1);
        kubernetes.call("DELETE", &format!("{NODES}/again-0"), &Value::Null).unwrap();
    }
}

#[test]
fn the_manifests_are_valid_and_grant_little() {
    let Some(kubernetes) = control_plane() else { return };
    let apply = "apply --dry-run=server --warnings-as-errors -f deploy/kubernetes/deployment.yaml";
    kubernetes.kubectl(apply, "").ok();
    for action in
        ["delete nodes", "create nodes", "list pods", "list secrets", "patch namespace/default"]
    {
        let question = format!("auth can-i {action} --as system:serviceaccount:muster:muster-kube");
        assert_eq!(kubernetes.kubectl(&question, "").stdout, "no\n", "{action}");
    }
}
