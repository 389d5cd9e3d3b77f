//! Random nodes and pods from small vocabularies, so that their constraints often meet.

use fastrand::Rng;
use muster_model::{Derived, Source, Sourced, Taint};
use serde_json::{Value, json};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const NODE_LABELS: [(&str, &[&str]); 3] =
    [("zone", &["a", "b", "c"]), ("disk", &["ssd", "hdd"]), ("cores", &["4", "016", "64", "many"])];
const POD_LABELS: [(&str, &[&str]); 2] = [("app", &["web", "db", "cache"]), ("tier", &["1", "2"])];
const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

pub struct Generator(pub Rng);

impl Generator {
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    /// Empty, except one time in `odds`.
    fn few(&mut self, odds: u8, mut make: impl FnMut(&mut Self) -> Value) -> Vec<Value> {
        let count = if self.0.u8(..odds) == 0 { self.0.usize(1..=2) } else { 0 };
        (0..count).map(|_| make(self)).collect()
    }

    fn labels(&mut self, vocabulary: &[(&str, &[&str])]) -> Vec<(String, String)> {
        let mut labels = Vec::new();
        for (key, values) in vocabulary {
            if self.0.u8(..6) > 0 {
                labels.push((key.to_string(), self.pick(values).to_string()));
            }
        }
        labels
    }

    pub fn node(&mut self, name: &str) -> (Derived, bool) {
        let labels = self.labels(&NODE_LABELS).into_iter().chain([(HOSTNAME.into(), name.into())]);
        let labels = labels.map(|(key, value)| {
            // An operator's label is the node's own, and any other is in a set that it shares.
            let source = if self.0.u8(..4) == 0 { Source::Operator } else { Source::BuiltIn };
            (key.parse().unwrap(), Sourced { value: value.parse().unwrap(), source })
        });
        let mut node = Derived { labels: labels.collect(), ..Derived::default() };
        while self.0.u8(..4) == 0 {
            let text = format!("{}=x:{}", self.pick(&["team", "slow"]), self.pick(&EFFECTS));
            node.set_taint(text.parse::<Taint>().unwrap(), Source::Operator);
        }
        let amounts: [(_, &[&str]); 4] = [
            ("cpu", &["0", "3", "7900m", "64"]),
            ("memory", &["3Gi", "31999Mi", "100Ti"]),
            ("pods", &["3", "110", "110"]),
            ("example.com/gpu", &["0", "2"]),
        ];
        for (resource, choices) in amounts {
            node.allocatable.insert(resource.parse().unwrap(), self.pick(choices).parse().unwrap());
        }
        if self.0.u8(..3) == 0 {
            let memory = format!("{}Ki", self.0.u32(31 << 20..32 << 20));
            node.allocatable.insert("memory".parse().unwrap(), memory.parse().unwrap());
        }
        (node, self.0.u8(..10) == 0)
    }

    fn expression(&mut self, vocabulary: &[(&str, &[&str])], operators: &[&str]) -> Value {
        let ((key, values), operator) = (self.pick(vocabulary), self.pick(operators));
        match operator {
            "In" | "NotIn" => {
                json!({"key": key, "operator": operator, "values": [self.pick(values), self.pick(values)]})
            }
            "Gt" | "Lt" => json!({"key": "cores", "operator": operator, "values": ["16"]}),
            _ => json!({"key": key, "operator": operator}),
        }
    }

    fn node_term(&mut self) -> Value {
        let operators = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];
        json!({"matchExpressions": self.few(1, |g| g.expression(&NODE_LABELS, &operators))})
    }

    fn pod_selector(&mut self) -> Value {
        let operators = ["In", "In", "NotIn", "Exists"];
        let odds = self.pick(&[1, 1, 1, 2]);
        json!({"matchExpressions": self.few(odds, |g| g.expression(&POD_LABELS, &operators))})
    }

    fn peer_terms(&mut self) -> Value {
        let term = |g: &mut Self| {
            let namespaces = g.few(4, |g| g.pick(&["default", "shop"]).into());
            json!({"topologyKey": g.pick(&[HOSTNAME, "zone"]), "labelSelector": g.pod_selector(), "namespaces": namespaces})
        };
        let preferred =
            self.few(4, |g| json!({"weight": g.0.u8(1..=100), "podAffinityTerm": term(g)}));
        json!({REQUIRED: self.few(7, term), PREFERRED: preferred})
    }

    pub fn pod(&mut self) -> Value {
        let mut requests = json!({});
        let amounts: [(_, &[&str]); 2] = [("cpu", &["0", "250m", "2"]), ("memory", &["1", "1Gi"])];
        for (resource, choices) in amounts {
            if self.0.bool() {
                requests[resource] = self.pick(choices).into();
            }
        }
        if self.0.u8(..8) == 0 {
            requests["example.com/gpu"] = "1".into();
        }
        let mut ports = self.few(6, |g| json!({"containerPort": 1, "hostPort": g.pick(&[80, 81]), "hostIP": g.pick(&["", "10.0.0.1", "10.0.0.2"])}));
        ports.truncate(1);
        let mut spreads = Vec::new();
        for key in ["zone", HOSTNAME] {
            for action in ["DoNotSchedule", "ScheduleAnyway"] {
                if self.0.u8(..5) == 0 {
                    let min_domains = (action == "DoNotSchedule").then(|| self.pick(&[1, 1, 3]));
                    spreads.push(json!({
                        "topologyKey": key, "whenUnsatisfiable": action, "maxSkew": self.0.u8(1..3),
                        "labelSelector": self.pod_selector(), "minDomains": min_domains,
                        "nodeAffinityPolicy": self.pick(&["Honor", "Ignore"]),
                        "nodeTaintsPolicy": self.pick(&["Honor", "Ignore"]),
                    }));
                }
            }
        }
        let terms = self.few(3, Self::node_term);
        let required = (!terms.is_empty()).then(|| json!({"nodeSelectorTerms": terms}));
        let preferred =
            self.few(3, |g| json!({"weight": g.0.u8(1..=100), "preference": g.node_term()}));
        let labels: serde_json::Map<_, _> =
            self.labels(&POD_LABELS).into_iter().map(|(k, v)| (k, v.into())).collect();
        json!({
            "metadata": {"namespace": self.pick(&["default", "default", "shop"]), "labels": labels},
            "spec": {
                "containers": [{"resources": {"requests": requests, "limits": requests}, "ports": ports}],
                "tolerations": self.few(2, |g| json!({"key": g.pick(&["team", "slow"]), "operator": "Exists"})),
                "topologySpreadConstraints": spreads,
                "affinity": {
                    "nodeAffinity": {REQUIRED: required, PREFERRED: preferred},
                    "podAffinity": self.peer_terms(),
                    "podAntiAffinity": self.peer_terms(),
                },
            },
        })
    }
}
