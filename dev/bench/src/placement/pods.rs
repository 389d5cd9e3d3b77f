//! The manifests of the placement benchmark.

use fastrand::Rng;
use serde_json::{Value, json};

pub const WORKLOADS: [&str; 4] =
    ["selector-resources", "affinity-taints", "topology-spread", "anti-affinity"];
pub const ZONE: &str = "topology.kubernetes.io/zone";
const HOSTNAME: &str = "kubernetes.io/hostname";
const SOLID_STATE: &str = "feature.node.kubernetes.io/storage-nonrotationaldisk";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const APPS: usize = 100;

fn pod(name: &str, app: usize, mut spec: Value, rng: &mut Rng) -> String {
    let requests = json!({
        "cpu": rng.choice(["250m", "500m", "1", "2"]), "memory": rng.choice(["512Mi", "2Gi", "4Gi"]),
    });
    spec["containers"] =
        json!([{"name": "main", "image": "app", "resources": {"requests": requests}}]);
    let metadata = json!({"name": name, "labels": {"app": format!("app-{app}")}});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}).to_string()
}

fn own_kind(key: &str, app: usize) -> Value {
    json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": format!("app-{app}")}}})
}

/// A pod on some node. One app in twenty keeps away from its own kind.
pub fn bound(index: usize, nodes: &[String], rng: &mut Rng) -> String {
    let (app, mut spec) = (index % APPS, json!({"nodeName": rng.choice(nodes)}));
    if app % 20 == 0 {
        spec["affinity"] = json!({"podAntiAffinity": {REQUIRED: [own_kind(HOSTNAME, app)]}});
    }
    pod(&format!("bound-{index}"), app, spec, rng)
}

pub fn asking(workload: &str, index: usize, rng: &mut Rng) -> String {
    let app = rng.usize(..APPS);
    let test = |key: &str, operator: &str, values: &[&str]| json!({"key": key, "operator": operator, "values": values});
    let term = |tests: &[Value]| json!({"matchExpressions": tests});
    let spread = |key, max_skew: u32, action: &str| {
        let mut constraint = own_kind(key, app);
        (constraint["maxSkew"], constraint["whenUnsatisfiable"]) = (max_skew.into(), action.into());
        constraint
    };
    let spec = match workload {
        "selector-resources" => {
            json!({"nodeSelector": {"kubernetes.io/arch": "amd64", SOLID_STATE: "true"}})
        }
        "affinity-taints" => {
            let wide = test("feature.node.kubernetes.io/cpu-cpuid.AVX512F", "Exists", &[]);
            let terms = [
                term(&[wide, test("muster/cpu-cores", "Gt", &["16"])]),
                term(&[test("muster/gpu-count", "In", &["8"]), test(ZONE, "NotIn", &["zone-1"])]),
            ];
            let preferences = json!([
                {"weight": 60, "preference": term(&[test("muster/nic-speed-mbps", "Gt", &["2500"])])},
                {"weight": 20, "preference": term(&[test(SOLID_STATE, "In", &["true"])])},
            ]);
            json!({
                "affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}, PREFERRED: preferences}},
                "tolerations": [{"key": "team", "value": "red"}, {"key": "gpu", "operator": "Exists"}],
            })
        }
        "topology-spread" => json!({
            "topologySpreadConstraints": [spread(ZONE, 5, "DoNotSchedule"), spread(HOSTNAME, 1, "ScheduleAnyway")],
        }),
        _ => json!({"affinity": {"podAntiAffinity": {
            REQUIRED: [own_kind(HOSTNAME, app)],
            PREFERRED: [{"weight": 50, "podAffinityTerm": own_kind(ZONE, app)}],
        }}}),
    };
    pod(&format!("{workload}-{index}"), app, spec, rng)
}
