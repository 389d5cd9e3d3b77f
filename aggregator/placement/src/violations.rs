//! Finds what a bound pod required that no longer holds.

use std::collections::BTreeMap;

use muster_model::{Derived, Effect, Name, Requirement, Resources, Taint};
use rustc_hash::FxHashMap;

use crate::explain::shortened;
use crate::filters::node_affinity::labels_at_fault;
use crate::filters::{Reason, joined, label_text};
use crate::pod::{OUTAGE_TAINTS, PODS, Role, pods_matching};
use crate::{Bound, Failure, Grant, Index, Pod};

/// How long the API server lets a pod ride out a node's outage, unless the pod says otherwise.
const OUTAGE_SECONDS: u64 = 300;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub failure: Failure,
    /// If set, this is a violation only once the taint has been there that long.
    pub grace: Option<Grace>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grace {
    pub taint: Taint,
    pub seconds: u64,
}

fn violation(reason: Reason, wanted: String, actual: String) -> Violation {
    let (wanted, actual) = (shortened(wanted), shortened(actual));
    Violation { failure: Failure { reason: reason.to_string(), wanted, actual }, grace: None }
}

impl Pod {
    /// What `node`, on which all bound pods together request `requested`, denies this pod.
    ///
    /// The node need not be in any index, so a change can be tried before it is made. Cordons and
    /// `NoSchedule` taints concern only new pods.
    pub fn violations(&self, name: &Name, node: &Derived, requested: &Resources) -> Vec<Violation> {
        let mut found = Vec::new();
        for requirement @ Requirement { key, test } in &self.node_selector.0 {
            if !test.passes(node.label(key).map(|value| value.as_str())) {
                let actual = label_text(key, node.label(key));
                found.push(violation(Reason::NodeAffinity, requirement.to_string(), actual));
            }
        }
        let terms = &self.node_terms;
        if !terms.is_empty() && !terms.iter().any(|t| t.matches(name, |key| node.label(key))) {
            let actual = labels_at_fault(terms, |key| node.label(key));
            found.push(violation(Reason::NodeAffinity, joined(terms, " or "), actual));
        }
        found.extend(node.taints.iter().filter_map(|taint| self.eviction(&taint.value)));
        for resource in self.requests.amounts.keys().map(|name| name.as_str()).chain([PODS]) {
            let allocatable = node.allocatable(resource);
            if let Some(total) = requested.get(resource).filter(|total| **total > allocatable) {
                let wanted = format!("{resource} {total} for all that is bound there");
                let actual = format!("{allocatable} allocatable");
                found.push(violation(Reason::Resource(resource), wanted, actual));
            }
        }
        found
    }

    /// As in Kubernetes, the first toleration that matches decides.
    fn eviction(&self, taint: &Taint) -> Option<Violation> {
        if taint.effect != Effect::NoExecute {
            return None;
        }
        let seconds = match self.tolerations.iter().find(|toleration| toleration.covers(taint)) {
            Some(toleration) => toleration.seconds?.max(0).unsigned_abs(),
            None if OUTAGE_TAINTS.contains(&taint.key.as_str()) => OUTAGE_SECONDS,
            None => 0,
        };
        let wanted = match seconds {
            0 => format!("no taint {taint}"),
            _ => format!("no taint {taint} for over {seconds}s"),
        };
        let grace = (seconds > 0).then(|| Grace { taint: taint.clone(), seconds });
        Some(Violation { grace, ..violation(Reason::Taint, wanted, format!("tainted {taint}")) })
    }
}

impl Violation {
    /// For a pod whose node no longer meets [`Pod::hardware`].
    pub fn hardware() -> Self {
        let wanted = "hardware that meets matchFeatures".into();
        violation(Reason::Hardware, wanted, "other hardware".into())
    }

    pub fn node_gone(node: &Name) -> Self {
        violation(Reason::NodeName, format!("node {node}"), "no such node".into())
    }
}

impl Index {
    /// The devices that a replica on `node` was given, and that are lost or sick.
    pub fn device_violations(&self, node: &Name, grants: &[Grant]) -> Vec<Violation> {
        let given = grants.iter().flat_map(|grant| &grant.devices);
        let lost = given.filter_map(|given| {
            let (fate, uuid) =
                (self.fate(node, given)?, given.uuid.iter().map(|it| format!(" ({it})")));
            Some(violation(
                Reason::DeviceLost,
                format!("its device {}{}", given.device, joined(uuid, "")),
                fate,
            ))
        });
        lost.collect()
    }

    /// The replicas, by position, that are no longer in the domain of most that were packed with them.
    pub fn pack_violations(&self, bound: &Bound) -> Vec<(usize, Violation)> {
        let mut found = Vec::new();
        for (key, positions) in bound.required_packs() {
            let mut by_value = BTreeMap::<_, Vec<_>>::new();
            for position in positions {
                let slot = self.slot_of(&bound.nodes[position]);
                slot.into_iter().for_each(|slot| {
                    by_value.entry(self.labels.value(slot, key)).or_default().push(position)
                });
            }
            let usual = by_value
                .iter()
                .filter_map(|(value, all)| Some(((*value)?, all.len())))
                .max_by_key(|it| it.1)
                .map(|it| it.0);
            for (value, positions) in
                by_value.into_iter().filter(|(value, _)| value.is_none() || *value != usual)
            {
                let wanted = format!("the same {key} as the replicas that it is packed with");
                let violation = violation(Reason::NodeAffinity, wanted, label_text(key, value));
                found.extend(positions.into_iter().map(|position| (position, violation.clone())));
            }
        }
        found
    }

    /// The required pod affinity and anti-affinity terms that no longer hold for the replicas of
    /// `pod`, which are bound on `nodes`. Each comes with its replica's place in `nodes`.
    pub fn peer_violations(&self, pod: &Pod, nodes: &[Name]) -> Vec<(usize, Violation)> {
        let mut found = Vec::new();
        for term in pod.terms(Role::Affinity).chain(pod.terms(Role::AntiAffinity)) {
            let key = &term.topology_key;
            let topology = self.topology(key);
            let mut by_domain = FxHashMap::<_, i32>::default();
            for (slot, count) in self.peers.sought(term).flat_map(|(_, counts)| counts.iter()) {
                *by_domain.entry(topology.domain(slot)).or_default() += count;
            }
            by_domain.remove(&None);
            let itself = i32::from(self.peers.is_sought(term, &pod.identity));
            let pods = pods_matching(term.selector.as_ref());
            for (replica, node) in nodes.iter().enumerate() {
                let Some(slot) = self.slot_of(node) else { continue };
                let count = by_domain.get(&topology.domain(slot)).copied().unwrap_or(0);
                let (reason, wanted, how_many) = match term.role {
                    Role::Affinity if count == 0 => {
                        (Reason::PodAffinity, format!("the same {key} as {pods}"), "no such")
                    }
                    Role::AntiAffinity if count > itself => {
                        (Reason::AntiAffinity, format!("another {key} than {pods}"), "such a")
                    }
                    _ => continue,
                };
                let domain = label_text(key, self.labels.value(slot, key));
                let actual = format!("{how_many} pod in {domain}");
                found.push((replica, violation(reason, wanted, actual)));
            }
        }
        found
    }
}
