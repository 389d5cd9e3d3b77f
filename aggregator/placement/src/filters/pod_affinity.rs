//! Required pod affinity.

use super::{Constraint, Constraints, Reason, joined, label_text};
use crate::Index;
use crate::index::{NodeSet, Slot, Topology};
use crate::place::Query;
use crate::pod::{Identity, PeerTerm, Role, pods_matching};

/// All the terms make one constraint, because one pod must match them all.
struct Near<'a> {
    index: &'a Index,
    /// Each term, with the nodes in whose domain such a pod is.
    terms: Vec<(&'a PeerTerm, Topology<'a>, NodeSet)>,
    matches_itself: bool,
    failing: NodeSet,
}

pub(super) fn add<'a>(query: &Query<'a>, constraints: &mut Constraints<'a>) {
    let Query { index, pod, .. } = *query;
    let Some(first) = pod.terms(Role::Affinity).next() else { return };
    let matches_all =
        |peer: &Identity| pod.terms(Role::Affinity).all(|term| index.peers.is_sought(term, peer));
    let peers = index.peers.sought(first).filter(|(peer, _)| matches_all(peer));
    let slots: Vec<_> = peers.flat_map(|(_, counts)| counts.slots()).collect();
    let terms = pod.terms(Role::Affinity).map(|term| {
        let topology = index.topology(&term.topology_key);
        (term, topology, topology.around(slots.iter().copied()))
    });
    let matches_itself = matches_all(&pod.identity);
    let mut near = Near { index, terms: terms.collect(), matches_itself, failing: NodeSet::new() };
    near.find_failing();
    constraints.push(Box::new(near));
}

impl Near<'_> {
    /// The first of a group that wants to be together may go to any node with the keys.
    fn is_first(&self) -> bool {
        self.matches_itself && self.terms.iter().all(|(.., near)| near.is_clear())
    }

    fn find_failing(&mut self) {
        let (mut passing, is_first) = (self.index.all_nodes(), self.is_first());
        for (_, topology, near) in &self.terms {
            if is_first {
                passing.intersect_with(&topology.nodes());
            } else {
                passing.intersect_with(near);
            }
        }
        self.failing = self.index.all_but(&passing);
    }
}

impl Constraint for Near<'_> {
    fn reason(&self) -> Reason<'_> {
        Reason::PodAffinity
    }

    fn failing(&self) -> &NodeSet {
        &self.failing
    }

    fn wanted(&self) -> String {
        let wish = |(term, ..): &(&PeerTerm, _, _)| {
            format!("the same {} as {}", term.topology_key, pods_matching(term.selector.as_ref()))
        };
        joined(self.terms.iter().map(wish), " and ")
    }

    fn actual(&self, slot: Slot) -> String {
        let is_first = self.is_first();
        let faults = self.terms.iter().filter_map(|(term, _, near)| {
            let value = self.index.labels.value(slot, &term.topology_key);
            let domain = label_text(&term.topology_key, value);
            match value {
                None => Some(domain),
                Some(_) if is_first || near.contains(slot) => None,
                Some(_) => Some(format!("no such pod in {domain}")),
            }
        });
        joined(faults, ", ")
    }

    fn assume(&mut self, slot: Slot) {
        if self.matches_itself {
            self.terms
                .iter_mut()
                .for_each(|(_, topology, near)| topology.add_domain_of(slot, near));
            self.find_failing();
        }
    }
}
