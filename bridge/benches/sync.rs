//! Times `muster-kube` between a real aggregator and a real control plane: the first sync, a label's
//! way to its Node, and a restart. Its arguments are the number of Nodes, and `features` to give
//! each a `NodeFeature`.

#![allow(clippy::unwrap_used, dead_code, unused_imports)]

#[path = "../../cli/tests/e2e/harness/mod.rs"]
mod harness;
#[path = "../tests/bridge/kubernetes/mod.rs"]
mod kubernetes;

use std::time::{Duration, Instant};
use std::{env, fs, thread};

use futures_util::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Node;
use kube::api::{ListParams, PartialObjectMeta, WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use muster_proto::v1::EditNodesRequest;
use muster_proto::v1::node_service_client::NodeServiceClient;
use serde_json::{Value, json};

use harness::{Background, Fleet};
use kubernetes::{Kubernetes, control_plane, node_feature};

const FEATURES: &str = "/apis/nfd.k8s-sigs.io/v1alpha1/namespaces/default/nodefeatures";
const SAMPLES: usize = 300;
const PATIENCE: Duration = Duration::from_secs(400);

fn main() {
    let count = env::args().find_map(|argument| argument.parse().ok()).unwrap_or(5000);
    let Some(kubernetes) = control_plane() else { return };
    let names: Vec<_> = (0..count).map(|index| format!("node-{index:05}")).collect();
    let fleet = Fleet::start();
    for (model, names) in names.chunks(count / 24 + 1).enumerate() {
        fleet.register(names, &inventory(model));
    }
    let (as_registered, has_features) = (kubelets_part(), env::args().any(|it| it == "features"));
    if has_features {
        kubernetes.define_kinds();
    }
    let add_node = |name: &String| {
        kubernetes.add_node(name, &as_registered);
        if has_features {
            kubernetes.call("POST", FEATURES, &gpu_features(name)).unwrap();
        }
    };
    thread::scope(|scope| {
        for names in names.chunks(count / 8 + 1) {
            scope.spawn(|| names.iter().for_each(add_node));
        }
    });

    let (bridge, took) = sync(kubernetes, &fleet, count);
    let node = kubernetes.node(&names[0]);
    let (labels, bytes) =
        (node["metadata"]["labels"].as_object().unwrap().len(), node.to_string().len());
    println!(
        "first sync of {count} Nodes, of {labels} labels and {bytes} bytes: {took:.1?}; {}",
        cost(&bridge)
    );
    if has_features {
        let has_label = node["metadata"]["labels"]["nvidia.com/property-0"].is_string();
        println!(
            "the labels of NodeFeatures {} on the Nodes",
            if has_label { "are" } else { "are NOT" }
        );
    }
    for (what, edit) in [("a new label", "probe=1"), ("a removal", "probe-")] {
        // More removals would trip the guard.
        let sampled = &names[..SAMPLES.min(count / 10)];
        let mut times = kubernetes.runtime.block_on(latencies(kubernetes, &fleet, sampled, edit));
        times.sort();
        let [median, p99, most] =
            [50, 99, 100].map(|rank| times[(times.len() * rank).div_ceil(100) - 1]);
        println!(
            "{what}: p50 {median:.1?}, p99 {p99:.1?}, max {most:.1?} ({} samples)",
            times.len()
        );
    }
    println!("by now: {}", cost(&bridge));
    drop(bridge);
    let (bridge, took) = sync(kubernetes, &fleet, count);
    println!(
        "restart: {took:.1?}, {} writes; {}",
        bridge.stderr().matches("node-").count(),
        cost(&bridge)
    );
}

fn sync(kubernetes: &Kubernetes, fleet: &Fleet, count: usize) -> (Background, Duration) {
    let start = Instant::now();
    let bridge =
        Background::start(&mut kubernetes.bridge(&format!("sync --server {}", fleet.address)));
    while !bridge.stderr().contains(&format!("{count} Nodes in sync")) {
        assert!(start.elapsed() < PATIENCE);
        thread::sleep(Duration::from_millis(250));
    }
    (bridge, start.elapsed())
}

/// From sending each edit to Muster until a watch of the cluster shows it.
async fn latencies(
    kubernetes: &Kubernetes,
    fleet: &Fleet,
    names: &[String],
    edit: &str,
) -> Vec<Duration> {
    let endpoint = tonic::transport::Endpoint::new(format!("http://{}", fleet.address)).unwrap();
    let mut muster = NodeServiceClient::new(endpoint.connect().await.unwrap());
    let api = Api::<PartialObjectMeta<Node>>::all(kubernetes.client.clone());
    let version =
        api.list(&ListParams::default().limit(1)).await.unwrap().metadata.resource_version;
    let mut events = api.watch(&WatchParams::default(), &version.unwrap()).await.unwrap().boxed();
    let mut times = Vec::new();
    for name in names {
        let start = Instant::now();
        let request = EditNodesRequest {
            names: vec![name.clone()],
            labels: vec![edit.into()],
            ..Default::default()
        };
        muster.edit_nodes(request).await.unwrap();
        loop {
            if let WatchEvent::Modified(node) = events.try_next().await.unwrap().unwrap() {
                assert_eq!(
                    (&node.name_any(), node.labels().contains_key("probe")),
                    (name, edit.contains('='))
                );
                break times.push(start.elapsed());
            }
        }
    }
    times
}

fn cost(bridge: &Background) -> String {
    let read = |file| fs::read_to_string(format!("/proc/{}/{file}", bridge.id())).unwrap();
    let number_after = |text: &str, word| {
        text.split_whitespace().skip_while(|it| *it != word).nth(1).unwrap().parse::<u64>().unwrap()
    };
    let [resident, peak] =
        ["VmRSS:", "VmHWM:"].map(|word| number_after(&read("status"), word) / 1024);
    let cpu = Duration::from_nanos(read("schedstat").split(' ').next().unwrap().parse().unwrap());
    format!("{resident} MiB resident, {peak} at its peak, {cpu:.1?} of CPU")
}

fn inventory(model: usize) -> Value {
    let flags: Vec<_> = (0..66).map(|index| format!("EXTENSION{}", model + index)).collect();
    json!({
        "cpu": {"vendor": "Intel", "family": 6, "model": 80 + model, "flags": flags, "cores": 32, "threads": 64},
        "memory": {"totalBytes": 256_u64 << 30},
        "kernel": {"release": format!("6.{}.0-13-amd64", model % 6)},
        "system": {"os": "linux", "osRelease": {"ID": "debian", "VERSION_ID": "12"}},
    })
}

/// As many labels as GPU Feature Discovery gives, one of them this Node's own.
fn gpu_features(node: &str) -> Value {
    let label = |index| (format!("nvidia.com/property-{index}"), format!("value-{index}"));
    let mut labels: Value = (0..24).map(label).collect();
    labels["nvidia.com/gfd.timestamp"] = node.replace("node-", "17000").into();
    node_feature(&format!("default/nvidia-features-for-{node}"), node, json!({"labels": labels}))
}

/// The images and conditions that make a real Node large.
fn kubelets_part() -> Value {
    let image = |index: u32| json!({"names": [format!("team/image-{index}@sha256:{index:064}"), format!("team/image-{index}:v1")], "sizeBytes": 1 << 28});
    let condition = |kind| json!({"type": kind, "status": "False", "reason": "KubeletIsFine", "message": "nothing to report"});
    let conditions =
        ["MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"].map(condition);
    json!({"status": {"images": (0..30).map(image).collect::<Vec<_>>(), "conditions": conditions}})
}
