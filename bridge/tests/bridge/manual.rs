//! `docs/kubernetes.md`, followed from top to bottom on the demo fleet and a cluster of its own.

use std::fs;

use serde_json::json;

use crate::harness::manual::{Desk, examples};
use crate::harness::{Background, Up, peer, run};
use crate::kubernetes::{Kubernetes, empty_control_plane};
use crate::site::{FEATURE, rule};

/// The one line that runs until it is stopped.
const DAEMON: &str = "muster-kube sync   ";

/// What the page takes for granted: a Node, and NFD with a rule.
fn furnish(kubernetes: &Kubernetes) {
    let kubectl = |arguments: &str| kubernetes.kubectl(arguments, "").ok();
    let by_nfd = json!({"metadata": {
        "labels": {format!("{FEATURE}/vendor"): "true"},
        "annotations": {"nfd.node.kubernetes.io/feature-labels": "vendor"},
    }});
    kubernetes.add_node("kube04", &by_nfd);
    kubectl("create namespace node-feature-discovery");
    kubectl("-n node-feature-discovery create deployment nfd-master --image none");
    kubernetes.define_kinds();
    kubernetes.kubectl("apply -f -", &rule("vendor", json!({"labels": {"vendor": "true"}}))).ok();
}

#[test]
fn the_page_on_kubernetes() {
    let Some(_) = peer("jq") else { return };
    let Some((kubernetes, _programs)) = empty_control_plane("manual") else { return };
    furnish(&kubernetes);
    let up = Up::demo("--secure");
    let desk = Desk::new(&up.server);
    let token = fs::read_to_string(up.data().join("demo-admin.token")).unwrap();
    let shell = |script: &str| {
        let script = script.replace("/usr/share/muster/", "deploy/").replace("/etc/muster/", "");
        let mut shell = desk.shell(&script);
        shell.env("KUBECONFIG", &kubernetes.admin_kubeconfig).env("NO_PROXY", "127.0.0.1");
        shell.env("MUSTER_KUBE_ALLOW_SIMULATED", "true");
        shell.env("MUSTER_TOKEN", token.trim());
        shell
    };

    let scripts = examples("docs/kubernetes.md", "sh");
    let mut printed = String::new();
    for script in &scripts {
        let (before, rest) = script.split_once(DAEMON).unwrap_or((script, ""));
        printed += &run(&mut shell(before), "").ok();
        if let Some((_comment, after)) = rest.split_once('\n') {
            Background::start(&mut shell(&format!("exec {DAEMON}"))).wait_for("in sync");
            printed += &run(&mut shell(after), "").ok();
        }
    }
    assert!(printed.contains(r#""muster/cpu-cores":"16""#), "{printed}");

    let node = kubernetes.node("kube04")["metadata"].take();
    assert_eq!(node["labels"][format!("{FEATURE}/vendor")], "true");
    assert!(!node["annotations"].to_string().contains("nfd.node"), "{node}");
    let with_own_account = "unset MUSTER_TOKEN
        muster-kube prune --kubeconfig kubeconfig
        muster-kube sync --once --kubeconfig kubeconfig --token-file kube.token";
    run(&mut shell(with_own_account), "").ok();
    assert_eq!(kubernetes.node("kube04")["metadata"]["labels"]["muster/cpu-cores"], "16");
}
