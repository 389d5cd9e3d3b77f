//! `muster-kube why`, and `docs/pending.md`, on a cluster whose controllers run.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::harness::manual::{Desk, examples};
use crate::harness::{eventually, free_address, program, program_on_terminal, run};
use crate::kubernetes::{is_installed, start_api_server, write_kubeconfig};

const OBJECTS: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: ml}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: team, namespace: ml}, spec: {hard: {pods: 1}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: main, image: none, resources: {requests: {cpu: 5}}}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: pulling}, spec: {nodeName: one, containers: [{name: main, image: none}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: stray}, spec: {schedulerName: volcano, containers: [{name: main, image: none}]}}
";

#[test]
fn it_says_what_holds_a_pod_back() {
    if !is_installed() {
        return;
    }
    let (mut kubernetes, _server) =
        start_api_server("why", "ServiceAccount,TaintNodesByCondition", "");
    let _scheduler = kubernetes.launch("kube-scheduler", "");
    let _controllers = kubernetes
        .launch("kube-controller-manager", "--controllers=deployment,replicaset,resourcequota");
    let kubectl = |arguments: &str| kubernetes.kubectl(arguments, "").ok();
    kubernetes.add_node("one", &json!({}));
    kubernetes.kubectl("apply -f -", &format!("---{OBJECTS}")).ok();
    let pods = |namespace: &str| format!("/api/v1/namespaces/{namespace}/pods");
    let set_status = |path: &str, status| {
        kubernetes.call("PATCH", &format!("{path}/status"), &json!({"status": status})).unwrap()
    };
    let waiting = json!({"name": "main", "state": {"waiting": {"reason": "ImagePullBackOff", "message": "no \u{1b}[31m\u{9b} image"}}});
    set_status(&format!("{}/pulling", pods("default")), json!({"containerStatuses": [waiting]}));
    eventually("the quota is counted", || {
        kubectl("get quota team -n ml -o jsonpath={.status.used.pods}") == "0"
    });
    kubectl("create deployment train -n ml --image none --replicas 2");
    eventually("one replica has a node", || {
        kubernetes.get(&pods("ml"))["items"][0]["spec"]["nodeName"] == "one"
    });
    let first = kubectl("get pods -n ml -o jsonpath={.items[0].metadata.name}");
    set_status(&format!("{}/{first}", pods("ml")), json!({"phase": "Running"}));

    let desk = Desk::new(&free_address());
    symlink(program("muster-kube", "").get_program(), desk.path().join("kubectl-why")).unwrap();
    desk.write("web.yaml", "spec: {containers: [{name: main}]}");
    let shell = |script: &str| {
        let mut shell = desk.shell(&format!("PATH=$PWD:$PATH\n{script}"));
        run(shell.env("KUBECONFIG", &kubernetes.admin_kubeconfig).env("NO_PROXY", "127.0.0.1"), "")
    };
    let says = |script: &str, code, phrases: &[&str]| {
        let text = shell(script).exits(code).stdout;
        phrases.iter().for_each(|it| assert!(text.contains(it), "{it:?} is not in: {text}"));
        assert!(!text.contains('\u{1b}'));
    };
    let page = examples("docs/pending.md", "sh");
    let (on_pod, on_deployment) = page[0].split_once('\n').unwrap();
    says(
        on_pod,
        3,
        &[
            "pod/web is Pending, and fits nowhere",
            "1 Insufficient cpu",
            "wanted cpu 5; found 4 free of 4",
        ],
    );
    says(on_deployment, 3, &["has 1 of 2 pods", "cannot be created", "exceeded quota: team"]);
    says(&page[1], 0, &["fits 1 node"]);
    says("muster-kube why train -n ml", 3, &["exceeded quota: team"]);
    says(
        &format!("muster-kube why pod {first} -n ml"),
        0,
        &["is not Pending: it is Running, on one"],
    );
    says("muster-kube why pulling", 3, &["Pending on one", "ImagePullBackOff"]);
    assert!(shell("muster-kube why pulling -o json").exits(3).stdout.contains('\u{9b}'));
    if let Some(mut terminal) = program_on_terminal("muster-kube", "why pulling -o json") {
        terminal.env("KUBECONFIG", &kubernetes.admin_kubeconfig).env("NO_PROXY", "127.0.0.1");
        let screen = run(&mut terminal, "").stdout;
        assert!(screen.contains("\\u009b image"), "{screen}");
    }
    says("muster-kube why stray", 3, &["fits 1 node", "is volcano running?"]);
    shell("muster-kube why train").fails(1, &["default has no pod or workload named train", "-n"]);
    assert_eq!(shell("kubectl why web -o json || true").json()["stuck"], true);

    kubectl("create serviceaccount reader");
    kubectl("create clusterrole reader --verb get,list --resource pods,nodes");
    kubectl(
        "create clusterrolebinding reader --clusterrole reader --serviceaccount default:reader",
    );
    let cluster =
        kubernetes.kubectl("config view --flatten -o json", "").json()["clusters"][0]["cluster"]
            .take();
    let token = kubectl("create token reader");
    kubernetes.kubeconfig = kubernetes.home().join("reader.kubeconfig");
    write_kubeconfig(&kubernetes.kubeconfig, &cluster, token.trim());
    let limited = run(&mut kubernetes.bridge("why web"), "").exits(3).stdout;
    assert!(
        limited.contains("1 Insufficient cpu")
            && limited.contains("you may not list ns, limitranges"),
        "{limited}"
    );
}
