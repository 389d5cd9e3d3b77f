//! Required anti-affinity: the pod's own, and that of bound pods towards it.

use std::collections::BTreeMap;

use muster_model::LabelKey;

use super::{Constraint, Constraints, Reason, label_text};
use crate::Index;
use crate::index::{NodeSet, Slot};
use crate::place::Query;
use crate::pod::{PeerTerm, Role, pods_matching};

struct Apart<'a> {
    index: &'a Index,
    key: &'a LabelKey,
    /// Absent for the terms of bound pods.
    own_term: Option<&'a PeerTerm>,
    repels_replicas: bool,
    failing: NodeSet,
}

pub(super) fn add<'a>(query: &Query<'a>, constraints: &mut Constraints<'a>) {
    let Query { index, pod, .. } = *query;
    let around = |key: &LabelKey, slots: Vec<Slot>| index.topology(key).around(slots);

    // A bound replica's term matches the next one only if the next one's matches it, so replicas
    // need no part in the second loop.
    for term in pod.terms(Role::AntiAffinity) {
        let key = &term.topology_key;
        let slots = index.peers.sought(term).flat_map(|(_, counts)| counts.slots());
        let failing = around(key, slots.collect());
        let repels_replicas = index.peers.is_sought(term, &pod.identity);
        let own_term = Some(term);
        constraints.push(Box::new(Apart { index, key, own_term, repels_replicas, failing }));
    }

    let mut by_key = BTreeMap::<_, Vec<_>>::new();
    for (term, counts) in index.peers.terms_about(&pod.identity) {
        if term.role == Role::AntiAffinity {
            by_key.entry(&term.topology_key).or_default().extend(counts.slots());
        }
    }
    for (key, slots) in by_key {
        let (own_term, failing) = (None, around(key, slots));
        constraints.push(Box::new(Apart { index, key, own_term, repels_replicas: false, failing }));
    }
}

impl Constraint for Apart<'_> {
    fn reason(&self) -> Reason<'_> {
        if self.own_term.is_some() { Reason::AntiAffinity } else { Reason::ExistingAntiAffinity }
    }

    fn failing(&self) -> &NodeSet {
        &self.failing
    }

    fn wanted(&self) -> String {
        let pods = match self.own_term {
            Some(term) => pods_matching(term.selector.as_ref()),
            None => "pods whose anti-affinity matches this one".into(),
        };
        format!("another {} than {pods}", self.key)
    }

    fn actual(&self, slot: Slot) -> String {
        format!("such a pod in {}", label_text(self.key, self.index.labels.value(slot, self.key)))
    }

    fn assume(&mut self, slot: Slot) {
        if self.repels_replicas {
            self.index.topology(self.key).add_domain_of(slot, &mut self.failing);
        }
    }
}
