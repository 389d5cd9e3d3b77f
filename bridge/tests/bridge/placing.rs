//! The stock scheduler, and `muster place` on what it sees.

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::harness::{Machine, eventually, offline};
use crate::kubernetes::{Kubernetes, control_plane};
use crate::site::{FEATURE, Site};

const PODS: &str = "/api/v1/namespaces/default/pods";

fn create_pod(kubernetes: &Kubernetes, name: &str, mut spec: Value, requests: Value) {
    spec["containers"] = json!([{"name": "main", "image": "none", "resources": {"requests": requests, "limits": requests}}]);
    kubernetes.call("POST", PODS, &json!({"metadata": {"name": name}, "spec": spec})).unwrap();
}

/// Waits until the scheduler has bound the pod or refused to, and gives the pod.
fn verdict(kubernetes: &Kubernetes, name: &str) -> Value {
    let pod = || kubernetes.get(&format!("{PODS}/{name}"));
    eventually("the scheduler has seen the pod", || pod()["status"]["conditions"].is_array());
    pod()
}

#[test]
fn a_faster_link_relabels_the_node_and_a_pending_pod_is_scheduled_there() {
    let Some(kubernetes) = control_plane() else { return };
    let site = Site::new(kubernetes, "nic", 0);
    let machines = ["kube03", "kube04"].map(|name| {
        let machine = Machine::new().nic("eth0", 1000);
        site.add_node(name, json!({}));
        (site.fleet.join(name, &machine), machine)
    });
    site.fleet.muster_with("apply -f -", include_str!("../../../deploy/rules/nic-speed.yaml")).ok();
    let _bridge = site.sync("");
    let [slow, fast] = ["1G", "2.5G"].map(|speed| format!("{FEATURE}/network-{speed}"));
    site.await_count(&slow, 2);

    create_pod(kubernetes, "fast", json!({"nodeSelector": {&fast: "true"}}), json!({}));
    assert_eq!(verdict(kubernetes, "fast")["status"]["conditions"][0]["reason"], "Unschedulable");

    machines[1].1.set_speed("eth0", 2500);
    eventually("the pod is scheduled", || {
        verdict(kubernetes, "fast")["spec"]["nodeName"] == "kube04"
    });
    let labels = &kubernetes.node("kube04")["metadata"]["labels"];
    assert_eq!((&labels[&fast], &labels[&slow]), (&json!("true"), &Value::Null));
}

#[test]
fn place_tells_why_a_pod_is_pending_among_windows_nodes() {
    let Some(kubernetes) = control_plane() else { return };
    let addresses =
        json!({"vpc.amazonaws.com/PrivateIPv4Address": "14", "cpu": "3920m", "memory": "7864Mi"});
    kubernetes.add_node("mixed-linux", &json!({"metadata": {"labels": {"test": "mixed"}}}));
    kubernetes.add_node("mixed-windows", &json!({
        "metadata": {"labels": {"test": "mixed", "kubernetes.io/os": "windows", "node.kubernetes.io/windows-build": "10.0.20348"}},
        "spec": {"taints": [{"key": "os", "value": "windows", "effect": "NoSchedule"}]},
        "status": {"capacity": addresses, "allocatable": addresses, "nodeInfo": {"operatingSystem": "windows", "systemUUID": "\0\x7f\u{90}\r\n"}},
    }));
    let on_windows = json!({
        "os": {"name": "windows"},
        "nodeSelector": {"test": "mixed", "kubernetes.io/os": "windows"},
        "tolerations": [{"key": "os", "value": "windows"}],
        "securityContext": {"windowsOptions": {"runAsUserName": "ContainerUser"}},
    });
    create_pod(
        kubernetes,
        "iis",
        on_windows.clone(),
        json!({"cpu": "3", "vpc.amazonaws.com/PrivateIPv4Address": "1"}),
    );
    assert_eq!(verdict(kubernetes, "iis")["spec"]["nodeName"], "mixed-windows");
    create_pod(kubernetes, "second-iis", on_windows, json!({"cpu": "1"}));
    let pending = verdict(kubernetes, "second-iis");
    assert!(
        pending["status"]["conditions"][0]["message"]
            .as_str()
            .unwrap()
            .contains("1 Insufficient cpu")
    );

    let pod = NamedTempFile::new().unwrap();
    std::fs::write(&pod, kubernetes.kubectl("get pod second-iis -o yaml", "").ok()).unwrap();
    for flags in ["", "--show-managed-fields"] {
        let export = kubernetes.kubectl(&format!("get ns,nodes,pods -A -o json {flags}"), "").ok();
        let answer =
            offline(&format!("place --cluster - --explain -f {}", pod.path().display()), &export);
        let answer = answer.exits(3).stdout;
        for phrase in
            ["1 Insufficient cpu", "mixed-windows", "920m", "mixed-linux", "kubernetes.io/os"]
        {
            assert!(answer.contains(phrase), "{phrase:?} is not in: {answer}");
        }
    }
}
