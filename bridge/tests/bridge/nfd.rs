//! Taking NFD's place.

use serde_json::json;

use crate::harness::eventually;
use crate::kubernetes::control_plane;
use crate::site::{FEATURE, Site, rule, taints};

#[test]
fn adopting_leaves_nfd_nothing_to_prune_and_removes_nothing() {
    let Some(kubernetes) = control_plane() else { return };
    let site = Site::new(kubernetes, "adopt", 1);
    let [both, only, epc] = ["both", "only", "epc"].map(|name| format!("{FEATURE}/{name}"));
    kubernetes.patch(
        "adopt-0",
        json!({
            "metadata": {
                "labels": {&both: "true", &only: "true"},
                "annotations": {
                    "nfd.node.kubernetes.io/feature-labels": "both,only",
                    "nfd.node.kubernetes.io/extended-resources": "epc",
                    "nfd.node.kubernetes.io/taints": "x.io/gpu=yes:NoSchedule",
                },
            },
            "spec": {"taints": [{"key": "x.io/gpu", "value": "yes", "effect": "NoSchedule"}]},
        }),
    );
    kubernetes.patch(
        "adopt-0/status",
        json!({"status": {"capacity": {&epc: "1Gi"}, "allocatable": {&epc: "1Gi"}}}),
    );
    let outputs = json!({
        "labels": {"both": "true"}, "extendedResources": {"epc": "1073741824"},
        "taints": [{"key": "x.io/gpu", "value": "yes", "effect": "NoSchedule"}],
    });
    site.fleet.muster_with("apply -f -", &rule("moved", outputs)).ok();

    let diff = site.run("sync --dry-run --adopt-nfd").ok();
    let differences: Vec<_> =
        diff.lines().filter(|line| !line.contains("+ label muster/")).collect();
    assert_eq!(
        differences,
        [
            "node/adopt-0",
            &format!("  ? label {only}=true comes only from NFD"),
            "  = adopts 4 from NFD"
        ]
    );
    let log = site.sync("--adopt-nfd").stderr();
    assert_eq!(log.matches("adopt-0: ").count(), 1, "{log}");
    let node = kubernetes.node("adopt-0");
    assert!(!node["metadata"]["annotations"].to_string().contains("nfd.node"));
    assert_eq!((site.count(&both), site.count(&only), taints(&node).len()), (1, 1, 1));

    site.muster("delete rule moved");
    site.run("sync --once").ok();
    let node = kubernetes.node("adopt-0");
    assert_eq!((site.count(&both), site.count(&only), taints(&node).len()), (0, 1, 0));
    assert!(node["status"]["capacity"].get(&epc).is_none());
    site.run("sync --once --drop-inherited").ok();
    assert_eq!(site.count(&only), 0);
}

#[test]
fn the_clusters_rules_become_musters() {
    const DEFINITION: &str = "-f deploy/kubernetes/crd/nodefeaturerule.yaml";
    let Some(kubernetes) = control_plane() else { return };
    let site = Site::new(kubernetes, "import", 3);
    let labelling =
        |name: &str, key: &str| rule(name, json!({"labels": {format!("x.io/{key}"): "true"}}));
    let apply =
        |objects: &[String]| drop(kubernetes.kubectl("apply -f -", &objects.join("\n")).ok());
    let define = || {
        kubernetes.kubectl(&format!("apply {DEFINITION}"), "").ok();
        kubernetes.kubectl(&format!("wait --for condition=established {DEFINITION}"), "").ok();
    };
    site.run("sync --once --import-rules")
        .fails(1, &["no NodeFeatureRule kind", "crd/nodefeaturerule.yaml"]);

    define();
    for (name, key) in [("own", "own"), ("copied", "copied")] {
        site.fleet.muster_with("apply -f -", &labelling(name, key)).ok();
    }
    let broken = rule("broken", json!({"matchFeatures": 3}));
    apply(&[
        labelling("own", "rival"),
        labelling("copied", "copied"),
        labelling("vendor", "first"),
        broken,
    ]);
    assert!(
        site.run("sync --dry-run --import-rules").ok().contains("rule/vendor created (dry run)")
    );
    site.fleet.muster("get rule vendor").fails(1, &["not found"]);

    let mut bridge = site.sync("--import-rules");
    site.await_count("x.io/first", 3);
    bridge.wait_for("rule/broken is not imported");
    bridge.wait_for("rule/own is not imported: Muster has another rule of that name");
    let imported = || site.fleet.muster("get rules -l muster/from-cluster -o name").ok();
    assert_eq!(imported(), "copied\nvendor\n");

    site.fleet.muster("settings confirm-above=3 --yes").ok();
    apply(&[labelling("vendor", "second")]);
    site.await_count("x.io/second", 3);
    kubernetes.kubectl("delete nfr copied own", "").ok();
    site.await_count("x.io/copied", 0);
    assert_eq!(
        (site.count("x.io/own"), site.count("x.io/rival"), site.count("x.io/first")),
        (3, 0, 0)
    );

    kubernetes.kubectl(&format!("delete {DEFINITION}"), "").ok();
    bridge.wait_for("no NodeFeatureRule kind");
    define();
    apply(&[labelling("later", "later")]);
    eventually("importing resumes", || imported().contains("later"));
    assert_eq!(imported(), "later\nvendor\n");
}
