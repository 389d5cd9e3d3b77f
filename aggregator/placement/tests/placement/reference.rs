//! The scheduler written plainly, over the JSON that `generate` makes: no index, and every node
//! against every pod.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::{Derived, Effect, Quantity};
use serde_json::Value;

use crate::generate::{HOSTNAME, PREFERRED, REQUIRED};

#[derive(Clone, Default)]
pub struct Cluster {
    /// With whether each is cordoned.
    pub nodes: BTreeMap<String, (Derived, bool)>,
    /// With the node of each, which may be gone.
    pub pods: Vec<(Value, String)>,
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn selects<'a>(selector: &Value, label: impl Fn(&str) -> Option<&'a str>) -> bool {
    list(&selector["matchExpressions"]).iter().all(|expression| {
        let value = label(expression["key"].as_str().unwrap());
        let is_listed = list(&expression["values"]).iter().any(|listed| listed.as_str() == value);
        let number = value.and_then(|text| text.parse::<i64>().ok());
        let bound = || expression["values"][0].as_str().unwrap().parse().unwrap();
        match expression["operator"].as_str().unwrap() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => number.is_some_and(|number| number > bound()),
            _ => number.is_some_and(|number| number < bound()),
        }
    })
}

fn selects_pod(holder: &Value, pod: &Value) -> bool {
    selects(&holder["labelSelector"], |key| pod["metadata"]["labels"][key].as_str())
}

fn term_matches(term: &Value, owner: &Value, pod: &Value) -> bool {
    let namespace = &pod["metadata"]["namespace"];
    let is_in_namespace = match list(&term["namespaces"]) {
        [] => *namespace == owner["metadata"]["namespace"],
        namespaces => namespaces.contains(namespace),
    };
    is_in_namespace && selects_pod(term, pod)
}

fn terms<'a>(pod: &'a Value, side: &str, strength: &str) -> &'a [Value] {
    list(&pod["spec"]["affinity"][side][strength])
}

fn steps(resource: &str, amount: Quantity) -> i64 {
    if resource == "cpu" { amount.millis() } else { amount.units() }
}

fn request(pod: &Value, resource: &str) -> Option<i64> {
    let text = pod["spec"]["containers"][0]["resources"]["requests"][resource].as_str()?;
    Some(steps(resource, text.parse().unwrap()))
}

fn percentages(raw: Vec<i64>) -> Vec<i64> {
    let highest = raw.iter().copied().max().unwrap_or(0).max(1);
    raw.iter().map(|raw| 100 * raw / highest).collect()
}

impl Cluster {
    /// The feasible nodes with their totals, best first.
    pub fn rank(&self, pod: &Value) -> Vec<(String, u32)> {
        let nodes: Vec<_> =
            self.nodes.keys().map(String::as_str).filter(|node| self.fits(pod, node)).collect();
        let each = |score: &dyn Fn(&str) -> i64| nodes.iter().map(|node| score(node)).collect();
        let taints = percentages(each(&|node| self.untolerated(pod, node, true)));
        let preferences = percentages(each(&|node| {
            let terms = terms(pod, "nodeAffinity", PREFERRED).iter();
            let matching =
                terms.filter(|term| selects(&term["preference"], |key| self.label(node, key)));
            matching.map(|term| term["weight"].as_i64().unwrap()).sum()
        }));
        let spread = self.spread_scores(pod, &nodes);
        let pulls: Vec<_> = each(&|node| self.pull(pod, node));
        let (low, high) = (pulls.iter().min().unwrap_or(&0), pulls.iter().max().unwrap_or(&0));
        let total = |(i, node): (usize, &&str)| {
            let pull = (100.0 * ((pulls[i] - low) as f64 / (high - low).max(1) as f64)) as i64;
            let soft = 3 * (100 - taints[i]) + 2 * (preferences[i] + spread[i] + pull);
            (node.to_string(), (soft + self.resource_scores(pod, node)) as u32)
        };
        let mut ranked: Vec<_> = nodes.iter().enumerate().map(total).collect();
        ranked.sort_by_key(|(_, total)| std::cmp::Reverse(*total));
        ranked
    }

    fn label(&self, node: &str, key: &str) -> Option<&str> {
        Some(self.nodes.get(node)?.0.label(key)?)
    }

    fn domain(&self, node: &str, holder: &Value) -> Option<&str> {
        self.label(node, holder["topologyKey"].as_str().unwrap())
    }

    fn together(&self, a: &str, b: &str, holder: &Value) -> bool {
        self.domain(a, holder).is_some() && self.domain(a, holder) == self.domain(b, holder)
    }

    fn pods_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Value> {
        self.pods.iter().filter(move |(_, at)| at == node).map(|(pod, _)| pod)
    }

    fn allocatable(&self, node: &str, resource: &str) -> i64 {
        steps(resource, self.nodes[node].0.allocatable(resource))
    }

    /// With the pod added, and `assumed` for each pod that requests none.
    fn requested(&self, pod: &Value, node: &str, resource: &str, assumed: i64) -> i64 {
        self.pods_on(node).chain([pod]).map(|pod| request(pod, resource).unwrap_or(assumed)).sum()
    }

    fn untolerated(&self, pod: &Value, node: &str, soft: bool) -> i64 {
        let tolerations = list(&pod["spec"]["tolerations"]);
        let taints = self.nodes[node].0.taints.iter().map(|taint| &taint.value);
        let taints = taints.filter(|taint| (taint.effect == Effect::PreferNoSchedule) == soft);
        taints.filter(|taint| tolerations.iter().all(|it| it["key"] != *taint.key)).count() as i64
    }

    fn is_selected(&self, pod: &Value, node: &str) -> bool {
        let terms = list(&pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]);
        terms.is_empty() || terms.iter().any(|term| selects(term, |key| self.label(node, key)))
    }

    fn fits(&self, pod: &Value, node: &str) -> bool {
        let has_room = ["cpu", "memory", "example.com/gpu"].iter().all(|resource| {
            request(pod, resource).unwrap_or(0) == 0
                || self.requested(pod, node, resource, 0) <= self.allocatable(node, resource)
        });
        let port = |pod: &Value| pod["spec"]["containers"][0]["ports"][0].clone();
        let own = port(pod);
        let collides = self.pods_on(node).map(port).any(|held| {
            let (a, b) = (&held["hostIP"], &own["hostIP"]);
            !own.is_null() && held["hostPort"] == own["hostPort"] && (a == b || a == "" || b == "")
        });
        let repels = |owner: &Value, other: &Value, at: &str| {
            let mut terms = terms(owner, "podAntiAffinity", REQUIRED).iter();
            terms.any(|term| self.together(node, at, term) && term_matches(term, owner, other))
        };
        !self.nodes[node].1
            && self.untolerated(pod, node, false) == 0
            && self.is_selected(pod, node)
            && has_room
            && (self.pods_on(node).count() as i64) < self.allocatable(node, "pods")
            && !collides
            && !self.pods.iter().any(|(bound, at)| repels(pod, bound, at) || repels(bound, pod, at))
            && self.has_company(pod, node)
            && spreads(pod, "DoNotSchedule").all(|spread| self.is_even(pod, spread, node))
    }

    fn has_company(&self, pod: &Value, node: &str) -> bool {
        let terms = terms(pod, "podAffinity", REQUIRED);
        let matches_all = |other: &Value| terms.iter().all(|term| term_matches(term, pod, other));
        let peers: Vec<_> =
            self.pods.iter().filter(|(other, _)| matches_all(other)).map(|(_, at)| at).collect();
        let is_first = matches_all(pod)
            && !peers.iter().any(|at| terms.iter().any(|term| self.domain(at, term).is_some()));
        terms.iter().all(|term| {
            self.domain(node, term).is_some()
                && (is_first || peers.iter().any(|at| self.together(node, at, term)))
        })
    }

    fn has_all_keys(&self, pod: &Value, action: &str, node: &str) -> bool {
        spreads(pod, action).all(|spread| self.domain(node, spread).is_some())
    }

    fn count_on(&self, pod: &Value, spread: &Value, node: &str) -> i64 {
        let is_counted = |other: &&Value| {
            !list(&spread["labelSelector"]["matchExpressions"]).is_empty()
                && other["metadata"]["namespace"] == pod["metadata"]["namespace"]
                && selects_pod(spread, other)
        };
        self.pods_on(node).filter(is_counted).count() as i64
    }

    fn count_by_domain(&self, pod: &Value, spread: &Value) -> BTreeMap<Option<&str>, i64> {
        let mut counts = BTreeMap::new();
        for node in self.nodes.keys() {
            if self.has_all_keys(pod, spread["whenUnsatisfiable"].as_str().unwrap(), node)
                && (spread["nodeAffinityPolicy"] == "Ignore" || self.is_selected(pod, node))
                && (spread["nodeTaintsPolicy"] == "Ignore"
                    || self.untolerated(pod, node, false) == 0)
            {
                *counts.entry(self.domain(node, spread)).or_default() +=
                    self.count_on(pod, spread, node);
            }
        }
        counts
    }

    fn is_even(&self, pod: &Value, spread: &Value, node: &str) -> bool {
        let (counts, domain) = (self.count_by_domain(pod, spread), self.domain(node, spread));
        let has_enough = counts.len() as i64 >= spread["minDomains"].as_i64().unwrap();
        let fewest = counts.values().min().filter(|_| has_enough).unwrap_or(&0);
        let here = counts.get(&domain).unwrap_or(&0) + i64::from(selects_pod(spread, pod));
        domain.is_some() && here - fewest <= spread["maxSkew"].as_i64().unwrap()
    }

    fn spread_scores(&self, pod: &Value, nodes: &[&str]) -> Vec<i64> {
        if spreads(pod, "ScheduleAnyway").next().is_none() {
            return vec![0; nodes.len()];
        }
        let scored = nodes.iter().filter(|node| self.has_all_keys(pod, "ScheduleAnyway", node));
        let mut sums: BTreeMap<_, _> = scored.map(|node| (*node, 0.0)).collect();
        for spread in spreads(pod, "ScheduleAnyway") {
            let domains: BTreeSet<_> = sums.keys().map(|node| self.domain(node, spread)).collect();
            let counts = self.count_by_domain(pod, spread);
            for (node, sum) in &mut sums {
                let count = match spread["topologyKey"] == HOSTNAME {
                    true => self.count_on(pod, spread, node),
                    false => counts.get(&self.domain(node, spread)).copied().unwrap_or(0),
                };
                let slack = spread["maxSkew"].as_f64().unwrap() - 1.0;
                *sum += count as f64 * ((domains.len() + 2) as f64).ln() + slack;
            }
        }
        let raw = sums.values().map(|sum: &f64| sum.round() as i64);
        let (low, high) = (raw.clone().min().unwrap_or(0), raw.max().unwrap_or(0));
        let score = |sum: &f64| {
            if high == 0 { 100 } else { 100 * (high + low - sum.round() as i64) / high }
        };
        nodes.iter().map(|node| sums.get(node).map_or(0, score)).collect()
    }

    fn pull(&self, pod: &Value, node: &str) -> i64 {
        let mut sum = 0;
        for (bound, at) in &self.pods {
            let applies = |term, owner, other| {
                self.together(node, at, term) && term_matches(term, owner, other)
            };
            for (owner, other) in [(pod, bound), (bound, pod)] {
                for (side, sign) in [("podAffinity", 1), ("podAntiAffinity", -1)] {
                    let terms = terms(owner, side, PREFERRED).iter();
                    let terms =
                        terms.filter(|term| applies(&term["podAffinityTerm"], owner, other));
                    sum += sign * terms.map(|term| term["weight"].as_i64().unwrap()).sum::<i64>();
                }
            }
            let required = terms(bound, "podAffinity", REQUIRED).iter();
            sum += required.filter(|term| applies(term, bound, pod)).count() as i64;
        }
        sum
    }

    fn resource_scores(&self, pod: &Value, node: &str) -> i64 {
        let (mut free, mut shares) = (Vec::new(), Vec::new());
        for (resource, assumed) in [("cpu", 100), ("memory", 200 << 20)] {
            let allocatable = self.allocatable(node, resource);
            if allocatable > 0 {
                free.push(
                    (allocatable - self.requested(pod, node, resource, assumed)).max(0) * 100
                        / allocatable,
                );
                shares.push(
                    (self.requested(pod, node, resource, 0) as f64 / allocatable as f64).min(1.0),
                );
            }
        }
        let deviation = (shares[0] - shares[shares.len() - 1]).abs() / 2.0;
        let is_balanced = ["cpu", "memory"].iter().any(|name| request(pod, name).unwrap_or(0) > 0);
        let balance = if is_balanced { ((1.0 - deviation) * 100.0) as i64 } else { 0 };
        free.iter().sum::<i64>() / free.len() as i64 + balance
    }
}

fn spreads<'a>(pod: &'a Value, action: &'a str) -> impl Iterator<Item = &'a Value> {
    let all = list(&pod["spec"]["topologySpreadConstraints"]).iter();
    all.filter(move |spread| spread["whenUnsatisfiable"] == action)
}
