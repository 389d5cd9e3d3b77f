//! The stock scheduler and `muster place` choose the same victims, on random clusters.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{eventually, offline};
use crate::kubernetes::{Kubernetes, NODES, empty_control_plane};

const PODS: &str = "/api/v1/namespaces/default/pods";
const CLASSES: &str = "/apis/scheduling.k8s.io/v1/priorityclasses";
const ROUNDS: u64 = 40;

fn pod(name: &str, round: u64, rng: &mut fastrand::Rng, most: u8, priority: u8) -> Value {
    let amounts = json!({"cpu": rng.u8(1..=most), "nvidia.com/gpu": rng.u8(0..=most)});
    let container = json!({"name": "c", "image": "none", "resources": {"requests": amounts, "limits": amounts}});
    let spec = json!({"containers": [container], "priorityClassName": format!("p{priority}"), "nodeSelector": {"round": round.to_string()}});
    let labels = json!({"round": round.to_string(), "app": format!("a{}", rng.u8(..4))});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec})
}

/// Four nearly full nodes, whose pods all started at different times.
fn populate(kubernetes: &Kubernetes, round: u64, rng: &mut fastrand::Rng) -> Vec<Value> {
    let (mut objects, mut minutes) = (Vec::new(), Vec::from_iter(0..60));
    rng.shuffle(&mut minutes);
    for name in (0..4).map(|number| format!("r{round}n{number}")) {
        let amounts = json!({"cpu": "8", "memory": "8Gi", "pods": "110", "nvidia.com/gpu": "8"});
        let metadata = json!({"name": name, "labels": {"round": round.to_string(), "kubernetes.io/hostname": name}});
        let node =
            json!({"metadata": metadata, "status": {"capacity": amounts, "allocatable": amounts}});
        objects.push(kubernetes.call("POST", NODES, &node).unwrap());
        let mut used = [0; 2];
        for number in 0..8 {
            let (own, priority) = (format!("{name}p{number}"), rng.u8(..4));
            let mut pod = pod(&own, round, rng, 3, priority);
            let amounts = &pod["spec"]["containers"][0]["resources"]["requests"];
            let then = [0, 1]
                .map(|it| used[it] + amounts[["cpu", "nvidia.com/gpu"][it]].as_u64().unwrap());
            if then.iter().all(|amount| *amount <= 8) {
                (used, pod["spec"]["nodeName"]) = (then, json!(name));
                let mut pod = kubernetes.call("POST", PODS, &pod).unwrap();
                pod["status"]["startTime"] =
                    format!("2026-01-01T00:{:02}:00Z", minutes.pop().unwrap()).into();
                objects
                    .push(kubernetes.call("PUT", &format!("{PODS}/{own}/status"), &pod).unwrap());
            }
        }
    }
    objects
}

#[test]
fn the_victims_are_kube_scheduler_s() {
    let Some((kubernetes, _programs)) = empty_control_plane("preemption") else { return };
    let class = |value| {
        kubernetes.call(
            "POST",
            CLASSES,
            &json!({"metadata": {"name": format!("p{value}")}, "value": 10 * value}),
        )
    };
    let classes: Vec<_> = (0..5).map(|value| class(value).unwrap()).collect();
    // All is there before the first question, so that the scheduler has seen it.
    let mut rng = fastrand::Rng::with_seed(1);
    let clusters: Vec<_> =
        (0..ROUNDS).map(|round| populate(&kubernetes, round, &mut rng)).collect();
    let (export, mut preemptions) = (tempfile::NamedTempFile::new().unwrap(), 0);
    for (round, objects) in (0..).zip(clusters) {
        let (name, priority) = (format!("new{round}"), rng.u8(1..5));
        let mut pod = pod(&name, round, &mut rng, 7, priority);
        if round % 3 == 0 {
            let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "a0"}}});
            pod["spec"]["affinity"] = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        }
        std::fs::write(&export, json!([classes.clone(), objects].concat()).to_string()).unwrap();
        let outcome = offline(
            &format!("place -o json -f - --cluster {}", export.path().display()),
            &pod.to_string(),
        );
        let answer: Value = outcome.stdout.parse().unwrap();
        let victims = answer["preemption"]["victims"].as_array().into_iter().flatten();
        let ours: BTreeSet<_> = victims.map(|it| it["name"].to_string()).collect();

        kubernetes.call("POST", PODS, &pod).unwrap();
        let status = || kubernetes.get(&format!("{PODS}/{name}"))["status"].take();
        eventually("the scheduler has seen the pod", || status()["conditions"].is_array());
        assert_eq!(
            status()["nominatedNodeName"],
            answer["preemption"]["assignments"][0]["node"],
            "round {round}: {answer}"
        );
        let theirs = || {
            let mut all = kubernetes.get(&format!("{PODS}?labelSelector=round%3D{round}"));
            let pods = all["items"]
                .as_array_mut()
                .unwrap()
                .iter()
                .filter(|it| it["metadata"]["deletionTimestamp"].is_string());
            pods.map(|it| it["metadata"]["name"].to_string()).collect::<BTreeSet<_>>()
        };
        eventually("it has evicted as many", || theirs().len() >= ours.len());
        assert_eq!(theirs(), ours, "round {round}");
        preemptions += usize::from(!ours.is_empty());
    }
    assert!(preemptions > 15, "only {preemptions} rounds had victims, which tests too little");
}
