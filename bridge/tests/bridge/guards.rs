//! What does not reach a cluster until someone asks.

use serde_json::json;

use crate::harness::{Background, Up, eventually, run};
use crate::kubernetes::{control_plane, empty_control_plane};
use crate::site::{Site, rule, taints};

#[test]
fn changed_values_and_lowered_amounts_are_held() {
    let Some(kubernetes) = control_plane() else { return };
    let site = Site::new(kubernetes, "values", 7);
    let give = |tier: &str, slots: &str| {
        let outputs =
            json!({"labels": {"x.io/tier": tier}, "extendedResources": {"x.io/slots": slots}});
        site.fleet.muster_with("apply -f - --yes", &rule("given", outputs)).ok();
        site.run("sync --once")
    };
    let has = || {
        let node = kubernetes.node("values-3");
        json!([node["metadata"]["labels"]["x.io/tier"], node["status"]["capacity"]["x.io/slots"]])
    };
    give("one", "8").ok();
    give("one", "1k").ok();
    give("two", "1k").fails(1, &["disrupts 7 Nodes"]);
    give("one", "9").fails(1, &["disrupts 7 Nodes"]);
    assert_eq!(has(), json!(["one", "1k"]));
    site.run("sync --once --yes").ok();
    assert_eq!(has(), json!(["one", "9"]));
}

#[test]
fn imported_rules_pass_musters_guard() {
    let Some((kubernetes, _programs)) = empty_control_plane("guard") else { return };
    let site = Site::new(&kubernetes, "guard", 3);
    kubernetes.define_kinds();
    let apply = |name: &str, key: &str| {
        kubernetes.kubectl("apply -f -", &rule(name, json!({"labels": {key: "true"}}))).ok();
    };
    apply("edited", "x.io/first");
    apply("deleted", "x.io/doomed");
    let mut bridge = site.sync("--import-rules");
    site.await_count("x.io/doomed", 3);

    apply("edited", "x.io/second");
    apply("harmless", "x.io/new");
    kubernetes.kubectl("delete nfr deleted", "").ok();
    site.await_count("x.io/new", 3);
    eventually("the deletion is seen", || {
        bridge.stderr().contains("rule/deleted is not") || site.count("x.io/doomed") == 0
    });
    let kept = || [site.fleet.select("x.io/first"), site.fleet.select("x.io/doomed")];
    assert_eq!(kept(), ["guard-0 guard-1 guard-2"; 2]);
    bridge.wait_for("rule/edited is not imported: Muster's guard holds");
    site.run("sync --once --import-rules").fails(1, &["guard holds", "--once --yes"]);

    site.run("sync --once --import-rules --yes").ok();
    assert_eq!((kept(), site.count("x.io/second")), ([""; 2].map(String::from), 3));
}

#[test]
fn taints_that_nfd_ignored_stay_dormant_until_they_are_enabled() {
    let Some((kubernetes, _programs)) = empty_control_plane("dormant") else { return };
    let site = Site::new(&kubernetes, "dormant", 1);
    kubernetes.define_kinds();
    let tainting = |name: &str| {
        rule(name, json!({"taints": [{"key": format!("x.io/{name}"), "effect": "NoExecute"}]}))
    };
    let on = |name: &str| taints(&kubernetes.node(name));
    kubernetes.kubectl("apply -f -", &tainting("copied")).ok();
    site.fleet.muster_with("apply -f -", &kubernetes.kubectl("get nfr -o yaml", "").ok()).ok();
    site.fleet.muster_with("apply -f -", &tainting("from-git")).ok();
    kubernetes.kubectl("apply -f -", &tainting("imported")).ok();
    site.muster("taint node dormant-0 x.io/operator:NoSchedule");

    let diff = site.run("sync --dry-run --adopt-nfd").ok();
    site.run("sync --once --adopt-nfd --import-rules --yes").ok();
    assert_eq!(on("dormant-0"), ["x.io/operator"]);
    assert!(diff.contains("z taint x.io/copied:NoExecute is dormant"), "{diff}");

    // The bridge that stays has neither flag, and meets a new machine and a rule of Muster's own.
    site.fleet.muster_with("apply -f -", &tainting("own")).ok();
    site.run("sync --once").ok();
    assert_eq!(on("dormant-0"), ["x.io/operator", "x.io/own"]);
    site.muster("delete rule from-git");
    site.fleet.register(["later"], &json!({"cpu": {"threads": 4}}));
    site.add_node("later", json!({}));
    site.sync("").wait_for("--enable-taints");
    assert_eq!(on("later"), ["x.io/own"]);

    site.run("sync --once --enable-taints").ok();
    site.run("sync --once").ok();
    assert_eq!(on("later"), ["x.io/copied", "x.io/imported", "x.io/own"]);
}

#[test]
fn the_demo_reaches_a_cluster_only_when_asked() {
    let Some(kubernetes) = control_plane() else { return };
    let up = Up::demo("");
    kubernetes.add_node("gpu01.example.com", &json!({"metadata": {"labels": {"test": "demo"}}}));
    let bridge = |flags: &str| {
        kubernetes.bridge(&format!("sync --node-selector test=demo --server {} {flags}", up.server))
    };
    let labels = || kubernetes.node("gpu01.example.com")["metadata"]["labels"].take();
    let before = labels();
    run(&mut bridge("--once --yes"), "").fails(1, &["it is the demo", "--allow-simulated"]);
    Background::start(&mut bridge("")).wait_for("it is the demo");
    assert_eq!(labels(), before);
    run(&mut bridge("--once --allow-simulated"), "").ok();
    assert_eq!(labels()["simulated"], "true");
}
