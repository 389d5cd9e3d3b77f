//! Findings as conditions of a Node, on a real API server.

use serde_json::{Value, json};

use crate::harness::eventually;
use crate::kubernetes::control_plane;
use crate::site::Site;

#[test]
fn findings_are_conditions_beside_the_kubelets() {
    let Some(kubernetes) = control_plane() else { return };
    let (site, name) = (Site::new(kubernetes, "sick", 1), "sick-0");
    let ready = json!({"type": "Ready", "status": "True", "reason": "KubeletReady"});
    kubernetes.patch(&format!("{name}/status"), json!({"status": {"conditions": [ready]}}));
    let conditions = || {
        let words = |it: &Value| {
            ["type", "status", "message"].map(|key| it[key].as_str().unwrap_or("")).join(" ")
        };
        let node = kubernetes.node(name);
        let all = node["status"]["conditions"].as_array().unwrap().iter().map(words);
        let mut all: Vec<_> = all.map(|text| text.trim().to_owned()).collect();
        all.sort();
        all
    };
    let report =
        |findings: Value| site.fleet.register([name], &json!({"health": {"findings": findings}}));
    let bridge = site.sync("");
    assert_eq!(conditions(), ["Ready True"]);

    report(json!([
        {"check": "disk-offline", "device": "sda", "severity": "critical", "message": "it is dead"},
        {"check": "fan", "device": "F2", "severity": "warning", "message": "it stands"},
    ]));
    let fault = "HardwareFault True disk-offline sda: it is dead";
    let expected = [fault, "HardwareWarning True fan F2: it stands", "Ready True"];
    eventually("they are written", || conditions() == expected);

    report(json!([]));
    let expected = ["HardwareFault False", "HardwareWarning False", "Ready True"];
    eventually("they have ended", || conditions() == expected);

    drop(bridge);
    site.run("prune").ok();
    assert_eq!(conditions(), ["Ready True"]);
}
