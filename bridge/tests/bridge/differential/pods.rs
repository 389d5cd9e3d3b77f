//! Random pod specs.

use serde_json::{Value, json};

use super::dice::Dice;
use super::storage;

pub const HOST: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const ZONES: &str = "east west north";
pub const TIERS: &str = "gold tin";
pub const APPS: &str = "web db cache";
pub const GPU: &str = "example.com/gpu";
/// The labels that controllers add, and the test's own.
const STAMPS: &str = "pod-template-hash pod-template-hash controller-revision-hash \
    apps.kubernetes.io/pod-index batch.kubernetes.io/job-name of";

pub fn amounts(dice: &Dice, percent: usize, cpu: &'static str, memory: &'static str) -> Value {
    let one = |words| dice.maybe(percent, || dice.word(words));
    json!({"cpu": one(cpu), "memory": one(memory)})
}

fn resources(dice: &Dice) -> Value {
    let mut resources = match dice.number(0..=9) {
        0 | 1 => return Value::Null,
        2 => json!({"limits": amounts(dice, 60, "500m 1 2", "512Mi 2Gi")}),
        _ => json!({
            "requests": amounts(dice, 75, "0 100m 250m 700m 1 1500m", "100Mi 300M 1Gi 2Gi"),
            "limits": amounts(dice, 30, "1500m 3", "2Gi 4Gi"),
        }),
    };
    resources["limits"][GPU] = dice.maybe(8, || dice.word("1 2"));
    resources["requests"]["ephemeral-storage"] = dice.maybe(8, || dice.word("4Gi 12Gi"));
    resources
}

fn container(dice: &Dice, name: String) -> Value {
    let port = || {
        json!([{
            "containerPort": 80, "hostPort": dice.pick(&[80, 443]), "protocol": dice.maybe(20, || "UDP"),
            "hostIP": dice.maybe(30, || dice.word("10.0.0.1 10.0.0.2")),
        }])
    };
    let ports = dice.maybe(if name.ends_with('0') { 12 } else { 0 }, port);
    json!({"name": name, "image": "none", "resources": resources(dice), "ports": ports})
}

pub fn toleration(dice: &Dice) -> Value {
    dice.pick(&[
        json!({"key": "dedicated", "operator": "Exists"}),
        json!({"key": "dedicated", "value": "gpu", "effect": "NoSchedule"}),
        json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}),
        json!({"key": "node.kubernetes.io/not-ready", "value": "no", "effect": "NoExecute"}),
        json!({"operator": "Exists"}),
    ])
}

fn node_term(dice: &Dice) -> Value {
    let is_in = dice.word("In NotIn");
    let (list, key, operator, values) = match dice.number(0..=4) {
        0 => ("matchFields", "metadata.name", is_in, json!([dice.word("n0 n1 n2")])),
        1 => ("matchExpressions", "rank", dice.word("Gt Lt"), json!(["2"])),
        2 => ("matchExpressions", "tier", dice.word("Exists DoesNotExist"), Value::Null),
        _ => ("matchExpressions", ZONE, is_in, json!([dice.word(ZONES), dice.word(ZONES)])),
    };
    json!({list: [{"key": key, "operator": operator, "values": values}]})
}

fn peer_term(dice: &Dice, app: &str) -> Value {
    let namespaces = [json!({}), json!({"matchLabels": {"team": "blue"}})];
    let mut term = json!({
        "topologyKey": dice.pick(&[HOST, ZONE]),
        "labelSelector": {"matchLabels": {"app": if dice.chance(50) { app } else { dice.word(APPS) }}},
        "namespaceSelector": dice.maybe(20, || dice.pick(&namespaces)),
    });
    term[dice.word("matchLabelKeys mismatchLabelKeys")] =
        dice.maybe(35, || vec![dice.word(STAMPS)]);
    term
}

fn affinity(dice: &Dice, required: Value, field: &str, preferred: impl FnOnce() -> Value) -> Value {
    let weighted = || json!([{"weight": dice.number(1..=100), field: preferred()}]);
    json!({
        "requiredDuringSchedulingIgnoredDuringExecution": required,
        "preferredDuringSchedulingIgnoredDuringExecution": dice.maybe(8, weighted),
    })
}

fn spread(dice: &Dice, app: &str, key: &str) -> Value {
    let is_required = dice.chance(70);
    json!({
        "topologyKey": key,
        "maxSkew": dice.pick(&[1, 1, 2]),
        "whenUnsatisfiable": if is_required { "DoNotSchedule" } else { "ScheduleAnyway" },
        "labelSelector": {"matchLabels": {"app": app}},
        "matchLabelKeys": dice.maybe(45, || vec![dice.word(STAMPS)]),
        "minDomains": dice.maybe(if is_required { 15 } else { 0 }, || 4),
        "nodeTaintsPolicy": dice.maybe(25, || "Honor"),
        "nodeAffinityPolicy": dice.maybe(25, || "Ignore"),
    })
}

/// A spec whose replicas could not bear on one another from different nodes.
pub fn solitary(dice: &Dice) -> Value {
    let init = |at| {
        let mut container = container(dice, format!("init{}", at + 1));
        container["restartPolicy"] = dice.maybe(50, || "Always");
        container
    };
    let required =
        dice.maybe(12, || json!({"nodeSelectorTerms": dice.several(1..=2, |_| node_term(dice))}));
    json!({
        "containers": dice.several(1..=2, |at| container(dice, format!("main{at}"))),
        "initContainers": dice.maybe(20, || dice.several(1..=2, init)),
        "nodeSelector": dice.maybe(10, || json!({"tier": dice.word(TIERS)})),
        "tolerations": dice.maybe(25, || vec![toleration(dice)]),
        "affinity": {"nodeAffinity": affinity(dice, required, "preference", || node_term(dice))},
    })
}

/// One that admission takes in a namespace with no policies.
pub fn admissible(dice: &Dice, app: &str) -> Value {
    let mut spec = solitary(dice);
    for (kind, percent) in [("podAffinity", 6), ("podAntiAffinity", 12)] {
        let term = || peer_term(dice, app);
        spec["affinity"][kind] =
            affinity(dice, dice.maybe(percent, || vec![term()]), "podAffinityTerm", term);
    }
    let spreads = [HOST, ZONE].map(|key| dice.maybe(14, || spread(dice, app, key)));
    spec["topologySpreadConstraints"] = Vec::from(spreads).into();
    spec["volumes"] = dice.maybe(30, || dice.several(1..=2, |at| storage::volume(dice, at)));
    spec["priorityClassName"] = dice.maybe(15, || dice.word("low high"));
    spec
}

/// Adds what admission acts on, and may refuse.
pub fn with_risks(dice: &Dice, mut spec: Value) -> Value {
    spec["runtimeClassName"] =
        dice.maybe(16, || dice.word("kata kata kata gvisor gvisor gvisor absent"));
    spec["schedulingGates"] = dice.maybe(2, || json!([{"name": "example.com/queue"}]));
    let own = || json!({"requests": amounts(dice, 70, "3", "6Gi"), "limits": amounts(dice, 20, "4", "8Gi")});
    spec["resources"] = dice.maybe(8, own);
    if dice.chance(1) {
        spec["priorityClassName"] = "absent".into();
    }
    spec
}

pub fn device_claim(dice: &Dice) -> Value {
    match dice.chance(70) {
        true => json!({"name": "cards", "resourceClaimTemplateName": dice.word("one two")}),
        false => json!({"name": "cards", "resourceClaimName": dice.word("held free")}),
    }
}
