//! A random cluster.

use serde_json::{Value, json};

use super::dice::{Dice, without_nulls};
use super::pods::{self, APPS, GPU, HOST, TIERS, ZONE, ZONES, amounts};
use super::storage;
use super::workloads::{trial, workload};

const CARDS: &str = "cards.example.com";

/// Its objects, in the order in which they can be made.
pub struct Cluster {
    pub namespaces: [String; 2],
    pub fixtures: Vec<Value>,
    pub claims: Vec<Value>,
    /// Pods that have a node. One with a `deletionTimestamp` is deleted, and lingers.
    pub pods: Vec<Value>,
    /// A controller, and the nodes on which its pods run.
    pub resident: (Value, Vec<String>),
    /// Pending pods with a `nominatedNodeName`.
    pub nominees: Vec<Value>,
    /// They come last, since they would refuse some of the rest.
    pub policies: Vec<Value>,
    /// What is tried on it. The last is the resident, to be scaled up or rolled out.
    pub trials: Vec<Value>,
}

impl Cluster {
    pub fn random(seed: u64, namespace: &str, trials: usize) -> Self {
        let dice = &Dice::new(seed);
        let namespaces = [namespace.to_owned(), format!("{namespace}-other")];
        let nodes = &dice.several(4..=8, |at| format!("n{at}"));
        let space = |name| json!({"kind": "Namespace", "metadata": {"name": name, "labels": {"team": dice.word("blue red")}}});
        let mut fixtures = Vec::from_iter(namespaces.iter().map(space));
        fixtures.extend(nodes.iter().map(|name| node(dice, name)));
        fixtures.extend(classes(dice));
        fixtures.extend(storage::supply(dice, nodes, namespace));
        fixtures.extend(devices(dice, nodes, namespace));
        fixtures.extend(dice.several(0..=2, |at| {
            let spec = json!({"clusterIP": "None", "selector": {"app": dice.word(APPS)}});
            json!({"kind": "Service", "metadata": {"name": format!("s{at}"), "namespace": namespace}, "spec": spec})
        }));

        let homes = dice.several(1..=4, |_| dice.pick(nodes));
        let (app, kind) = (dice.word(APPS), dice.word("Deployment Deployment StatefulSet"));
        let mut resident =
            workload(dice, kind, ["resident", namespace, app], pods::admissible(dice, app));
        let mut changed = resident.clone();
        resident["spec"]["replicas"] = homes.len().into();
        if kind == "Deployment" && dice.chance(50) {
            changed["spec"]["template"]["spec"]["containers"][0]["image"] = "newer".into();
        }

        let clean = |all: Vec<Value>| all.into_iter().map(without_nulls).collect();
        let mut policies = if dice.chance(30) {
            dice.several(1..=2, |at| quota(dice, at, namespace))
        } else {
            Vec::new()
        };
        let has_quota = !policies.is_empty();
        policies.extend(dice.chance(40).then(|| limit_range(dice, namespace)));
        let trials = (1..trials).map(|at| trial(dice, &format!("t{at}"), namespace, has_quota));
        Self {
            trials: clean(trials.chain([changed]).collect()),
            fixtures: clean(fixtures),
            claims: clean(storage::claims(dice, nodes, namespace)),
            pods: clean(dice.several(2..=10, |at| running(dice, at, nodes, &namespaces))),
            resident: (without_nulls(resident), homes),
            nominees: clean(dice.several(0..=1, |_| nominee(dice, nodes, namespace))),
            policies: clean(policies),
            namespaces,
        }
    }
}

fn node(dice: &Dice, name: &str) -> Value {
    let labels = json!({
        HOST: name,
        ZONE: dice.maybe(90, || dice.word(ZONES)),
        "tier": dice.maybe(80, || dice.word(TIERS)),
        "rank": dice.number(0..=4).to_string(),
    });
    let effect = dice.word("NoSchedule NoExecute PreferNoSchedule");
    let taint = match dice.chance(70) {
        true => json!({"key": "dedicated", "value": dice.word("gpu batch"), "effect": effect}),
        false => json!({"key": "node.kubernetes.io/not-ready", "effect": "NoExecute"}),
    };
    let room = json!({
        "cpu": dice.word("2 4 7900m 16"), "memory": dice.word("4Gi 8Gi 32Gi"), "pods": dice.word("3 110 110 110 110"),
        "ephemeral-storage": dice.word("10Gi 50Gi"), GPU: dice.maybe(50, || dice.word("1 4")),
    });
    json!({
        "kind": "Node", "metadata": {"name": name, "labels": labels},
        "spec": {"taints": [dice.maybe(25, || taint)], "unschedulable": dice.chance(7)},
        "status": {"capacity": room, "allocatable": room},
    })
}

fn classes(dice: &Dice) -> Vec<Value> {
    let priority = |name, value, is_default| json!({"kind": "PriorityClass", "metadata": {"name": name}, "value": value, "globalDefault": is_default});
    let runtime = |name| {
        json!({
            "kind": "RuntimeClass", "metadata": {"name": name}, "handler": name,
            "overhead": dice.maybe(70, || json!({"podFixed": amounts(dice, 80, "250m 1", "1Gi")})),
            "scheduling": {
                "nodeSelector": dice.maybe(50, || json!({"tier": dice.word(TIERS)})),
                "tolerations": [dice.maybe(50, || pods::toleration(dice))],
            },
        })
    };
    vec![
        priority("low", -5, false),
        priority("high", 100, dice.chance(25)),
        runtime("kata"),
        runtime("gvisor"),
    ]
}

fn devices(dice: &Dice, nodes: &[String], namespace: &str) -> Vec<Value> {
    let wanted = |count: usize| json!({"devices": {"requests": [{"name": "card", "exactly": {"deviceClassName": CARDS, "count": count}}]}});
    let named = |name| json!({"name": name, "namespace": namespace});
    let results = json!([{"request": "card", "driver": CARDS, "pool": "n0", "device": "card0"}]);
    let on_first =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n0"]}]});
    let allocation =
        json!({"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [on_first]}});
    let mut all = vec![
        json!({"kind": "DeviceClass", "metadata": {"name": CARDS}, "spec": {}}),
        json!({"kind": "ResourceClaimTemplate", "metadata": named("one"), "spec": {"spec": wanted(1)}}),
        json!({"kind": "ResourceClaimTemplate", "metadata": named("two"), "spec": {"spec": wanted(2)}}),
        json!({"kind": "ResourceClaim", "metadata": named("free"), "spec": wanted(1)}),
        json!({"kind": "ResourceClaim", "metadata": named("held"), "spec": wanted(1), "status": {"allocation": allocation}}),
    ];
    for node in nodes.iter().filter(|it| *it == "n0" || dice.chance(50)) {
        all.push(json!({"kind": "ResourceSlice", "metadata": {"name": node}, "spec": {
            "driver": CARDS, "nodeName": node, "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
            "devices": dice.several(1..=3, |at| json!({"name": format!("card{at}")})),
        }}));
    }
    all
}

fn running(dice: &Dice, at: usize, nodes: &[String], namespaces: &[String; 2]) -> Value {
    let app = dice.word(APPS);
    let mut spec = pods::admissible(dice, app);
    spec["nodeName"] = dice.pick(nodes).into();
    spec["resources"] = dice.maybe(8, || json!({"requests": {"memory": "9Gi"}}));
    let resized = || {
        let held = || amounts(dice, 80, "100m 2 4", "100Mi 4Gi");
        json!([{"name": "main0", "image": "none", "imageID": "", "ready": true, "restartCount": 0,
            "resources": dice.maybe(90, || json!({"requests": held()})), "allocatedResources": dice.maybe(60, held)}])
    };
    let pending = || json!([{"type": "PodResizePending", "status": "True", "reason": dice.word("Infeasible Deferred")}]);
    json!({
        "kind": "Pod", "spec": spec,
        "metadata": {
            "name": format!("p{at}"), "namespace": namespaces[usize::from(dice.chance(25))],
            "labels": {"app": app}, "deletionTimestamp": dice.maybe(10, || "soon"),
        },
        "status": {
            "phase": if dice.chance(8) { dice.word("Succeeded Failed") } else { "Running" },
            "containerStatuses": dice.maybe(35, resized),
            "conditions": dice.maybe(20, pending),
        },
    })
}

fn nominee(dice: &Dice, nodes: &[String], namespace: &str) -> Value {
    let app = dice.word(APPS);
    let mut spec = pods::admissible(dice, app);
    // It must wait, and for nothing that a trial would change.
    (spec["nodeSelector"], spec["volumes"]) = (json!({"tier": "none"}), Value::Null);
    json!({
        "kind": "Pod", "metadata": {"name": "nominee", "namespace": namespace, "labels": {"app": app}},
        "spec": spec, "status": {"nominatedNodeName": dice.pick(nodes)},
    })
}

fn limit_range(dice: &Dice, namespace: &str) -> Value {
    let of_pods = || json!({"type": "Pod", "min": amounts(dice, 20, "200m", "200Mi"), "max": amounts(dice, 50, "4 8", "8Gi")});
    let limits = json!([
        {
            "type": "Container",
            "min": amounts(dice, 8, "50m", "150Mi"),
            "max": amounts(dice, 15, "3 4", "4Gi"),
            "defaultRequest": amounts(dice, 50, "500m 1500m", "512Mi 2Gi"),
            "default": amounts(dice, 50, "1500m 3", "2Gi 4Gi"),
            "maxLimitRequestRatio": amounts(dice, 5, "8", "10"),
        },
        dice.maybe(12, of_pods),
        dice.maybe(15, || json!({"type": "PersistentVolumeClaim", "max": {"storage": "10Gi"}})),
    ]);
    json!({"kind": "LimitRange", "metadata": {"name": "limits", "namespace": namespace}, "spec": {"limits": limits}})
}

fn quota(dice: &Dice, at: usize, namespace: &str) -> Value {
    let scope = dice.word("BestEffort NotBestEffort Terminating CrossNamespacePodAffinity");
    let of_class = json!({"scopeName": "PriorityClass", "operator": dice.word("In NotIn"), "values": ["high"]});
    let spec = match dice.number(0..=5) {
        0 => json!({"hard": {"pods": dice.word("2 6")}, "scopes": [scope]}),
        1 => {
            json!({"hard": {"requests.storage": "70Gi", "local.storageclass.storage.k8s.io/persistentvolumeclaims": "3"}})
        }
        2 => {
            json!({"hard": {format!("requests.{GPU}"): "2", "requests.ephemeral-storage": "20Gi", "pods": "12"}})
        }
        3 => {
            json!({"hard": {"count/resourceclaims.resource.k8s.io": "3", format!("{CARDS}.deviceclass.resource.k8s.io/devices"): "3"}})
        }
        _ => json!({
            "hard": {dice.word("cpu requests.cpu limits.cpu"): dice.word("10 20"), "memory": dice.maybe(30, || "20Gi")},
            "scopeSelector": dice.maybe(30, || json!({"matchExpressions": [of_class]})),
        }),
    };
    json!({"kind": "ResourceQuota", "metadata": {"name": format!("q{at}"), "namespace": namespace}, "spec": spec})
}
