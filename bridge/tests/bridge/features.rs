//! Vendors' `NodeFeature` objects, and the status of `NodeFeatureGroup` objects.

use serde_json::{Value, json};

use crate::harness::eventually;
use crate::kubernetes::{Kubernetes, empty_control_plane, node_feature, use_shipped_account};
use crate::site::{FEATURE, Site, rule};

fn apply(site: &Site, object: &Value) {
    site.kubernetes.kubectl("apply -f -", &object.to_string()).ok();
}

fn publish(site: &Site, key: &str, node: &str, labels: Value) {
    apply(site, &node_feature(key, node, json!({"labels": labels})));
}

fn label(site: &Site, node: &str, key: &str) -> Value {
    site.kubernetes.node(node)["metadata"]["labels"][key].take()
}

/// These define and delete the kinds, so they take turns on a cluster of their own.
#[test]
fn the_clusters_features_and_groups() {
    let Some((mut kubernetes, _programs)) = empty_control_plane("features") else { return };
    use_shipped_account(&mut kubernetes);
    kubernetes.define_kinds();
    for namespace in ["node-feature-discovery", "vendor"] {
        kubernetes.kubectl(&format!("create namespace {namespace}"), "").ok();
    }
    they_merge_in_nfds_order_and_within_its_limits(&kubernetes);
    a_groups_status_follows_its_members(&kubernetes);
    only_deleting_an_object_withdraws_its_labels(&kubernetes);
}

fn they_merge_in_nfds_order_and_within_its_limits(kubernetes: &Kubernetes) {
    let site = Site::new(kubernetes, "merge", 1);
    let get = |key: &str| label(&site, "merge-0", key);
    publish(
        &site,
        "node-feature-discovery/z",
        "merge-0",
        json!({"x.io/first": "nfd", "bare": "true"}),
    );
    publish(&site, "vendor/a", "merge-0", json!({"x.io/first": "a", "x.io/second": "a"}));
    let forged =
        json!({"x.io/second": "b", "muster/cpu-cores": "99", "node-role.kubernetes.io/master": ""});
    publish(&site, "default/b", "merge-0", forged);

    assert!(site.run("sync --dry-run").ok().contains("+ label x.io/first=a"));
    assert_eq!(site.fleet.select("x.io/first"), "");
    site.run("sync --once --import-features=false").ok();
    assert_eq!(get("x.io/first"), Value::Null);
    site.run("sync --once").ok();
    let keys = ["x.io/first", "x.io/second", &format!("{FEATURE}/bare"), "muster/cpu-cores"];
    assert_eq!(keys.map(get), ["a", "b", "true", "2"]);
    assert_eq!(get("node-role.kubernetes.io/master"), Value::Null);
    let order = "SELECT string_agg(name, '' ORDER BY precedence) FROM muster.node_features";
    assert_eq!(site.fleet.sql(order), "zab");
    assert!(site.fleet.muster("why merge-0 x.io/first").ok().contains("node-feature"));
    assert!(site.fleet.muster("history merge-0").ok().contains("NodeFeature vendor/a added"));

    site.run("sync --once --feature-namespaces kubernetes.io/metadata.name=vendor").ok();
    assert_eq!([get("x.io/second"), get(keys[2])], [json!("a"), Value::Null]);
    site.run("sync --once --deny-feature-labels").ok();
    assert_eq!(get("x.io/first"), Value::Null);
    site.run("sync --once --feature-namespaces 'a in'").fails(1, &["--feature-namespaces"]);

    publish(&site, "vendor/a", "merge-0", json!({"x.io/first": "a"}));
    let large = node_feature(
        "vendor/large",
        "merge-0",
        json!({"labels": {"x.io/large": "x".repeat(600 << 10)}}),
    );
    kubernetes.kubectl("create -f -", &large.to_string()).ok();
    site.run("sync --once").fails(1, &["NodeFeature vendor/large is not imported", "512 KiB"]);
    assert_eq!(get("x.io/first"), "a");
    kubernetes.kubectl("delete nodefeatures --all -A", "").ok();
}

fn a_groups_status_follows_its_members(kubernetes: &Kubernetes) {
    let site = Site::new(kubernetes, "group", 2);
    let fit = |node: &str, model: &str| {
        let features =
            json!({"instances": {"vendor.card": {"elements": [{"attributes": {"model": model}}]}}});
        apply(&site, &node_feature(&format!("vendor/{node}"), node, json!({"features": features})));
    };
    let terms = json!([{"feature": "vendor.card", "matchExpressions": {"model": {"op": "In", "value": ["x1"]}}}]);
    let group = json!({
        "apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": "NodeFeatureGroup",
        "metadata": {"name": "cards", "namespace": "vendor"},
        "spec": {"featureGroupRules": [{"name": "x1", "matchFeatures": terms}]},
    });
    apply(&site, &group);
    kubernetes
        .kubectl(
            "apply -f -",
            &rule("x1", json!({"labels": {"x.io/x1": "true"}, "matchFeatures": terms})),
        )
        .ok();
    let members = || {
        kubernetes.kubectl("get nfg cards -n vendor -o jsonpath={.status.nodes[*].name}", "").ok()
    };

    fit("group-0", "x1");
    site.run("sync --once --import-rules").ok();
    assert_eq!((members().as_str(), site.count("x.io/x1")), ("group-0", 1));
    let _bridge = site.sync("--import-rules");
    fit("group-1", "x1");
    eventually("the second joins", || members() == "group-0 group-1");
    fit("group-0", "x2");
    eventually("the first leaves", || members() == "group-1");
    kubernetes.kubectl("delete nfg cards -n vendor", "").ok();
    eventually("the group goes", || site.fleet.muster("get groups -o name").ok().is_empty());
}

fn only_deleting_an_object_withdraws_its_labels(kubernetes: &Kubernetes) {
    let site = Site::new(kubernetes, "keep", 2);
    for node in ["keep-0", "keep-1"] {
        publish(&site, &format!("vendor/{node}"), node, json!({"x.io/kept": "true"}));
    }
    let first = site.sync("");
    assert_eq!((site.count("x.io/kept"), first.stderr().matches("keep-").count()), (2, 2));
    drop(first);
    assert!(!site.sync("").stderr().contains("keep-"), "a restart writes nothing");

    let _bridge = site.sync("");
    kubernetes.kubectl("delete nodefeature -n vendor keep-0", "").ok();
    site.await_count("x.io/kept", 1);
    kubernetes.kubectl("delete crd nodefeatures.nfd.k8s-sigs.io", "").ok();
    site.run("sync --once").ok();
    kubernetes.define_kinds();
    publish(&site, "vendor/new", "keep-1", json!({"x.io/new": "true"}));
    site.await_count("x.io/new", 1);
    site.run("sync --once").ok();
    assert_eq!(label(&site, "keep-1", "x.io/kept"), "true");
    site.run("sync --once --drop-inherited").ok();
    site.await_count("x.io/kept", 0);
}
