//! Preferred pod affinity and anti-affinity: the pod's own, and that of bound pods towards it.

use rustc_hash::FxHashMap;

use super::{Feasible, Scorer};
use crate::Index;
use crate::index::{Counts, Slot, Topology};
use crate::place::Query;
use crate::pod::{PeerTerm, Role};

/// What a bound pod's required affinity for this pod is worth.
const REQUIRED_AFFINITY_WEIGHT: i32 = 1;

struct Attraction<'a> {
    index: &'a Index,
    /// By slot. While no term has matched a pod it is empty, and the plugin skips.
    sums: Vec<i64>,
    /// What each replica adds to its domains.
    of_replica: Vec<(Topology<'a>, i32)>,
}

fn own_weight(term: &PeerTerm) -> Option<i32> {
    match term.role {
        Role::Preference(weight) => Some(weight),
        Role::Affinity | Role::AntiAffinity => None,
    }
}

fn bound_weight(term: &PeerTerm) -> Option<i32> {
    own_weight(term).or((term.role == Role::Affinity).then_some(REQUIRED_AFFINITY_WEIGHT))
}

pub(super) fn prepare<'a>(query: &Query<'a>) -> Option<Box<dyn Scorer + 'a>> {
    let Query { index, pod, .. } = *query;
    let topology = |term: &PeerTerm| index.labels.topology(&term.topology_key);
    let mut by_domain = FxHashMap::default();
    let mut add = |topology: Topology<'a>, weight: i32, counts: &Counts| {
        for (slot, count) in counts {
            if let Some(domain) = topology.domain(*slot) {
                let (_, sum) = by_domain.entry(domain).or_insert((topology.members(domain), 0));
                *sum += i64::from(weight) * i64::from(*count);
            }
        }
    };
    let mut of_replica = Vec::new();
    for term in &pod.peer_terms {
        if let Some(weight) = own_weight(term) {
            let topology = topology(term);
            index.peers.sought(term).for_each(|(_, counts)| add(topology, weight, counts));
            if index.peers.is_sought(term, &pod.identity) {
                of_replica.push((topology, weight));
            }
        }
        if index.peers.is_about(term, &pod.identity) {
            of_replica.extend(bound_weight(term).map(|weight| (topology(term), weight)));
        }
    }
    for (term, counts) in index.peers.terms_about(&pod.identity) {
        bound_weight(term).into_iter().for_each(|weight| add(topology(term), weight, counts));
    }

    let mut sums = vec![0; if by_domain.is_empty() { 0 } else { index.slot_count() }];
    by_domain.into_values().for_each(|(nodes, sum)| nodes.for_each(|slot| sums[slot] += sum));
    Some(Box::new(Attraction { index, sums, of_replica }))
}

impl Scorer for Attraction<'_> {
    fn score(&mut self, nodes: &Feasible, scores: &mut Vec<u8>) {
        if self.sums.is_empty() {
            return;
        }
        let sums = nodes.slots.iter().map(|slot| self.sums[*slot]);
        let widen = |(low, high): (i64, i64), sum: i64| (low.min(sum), high.max(sum));
        let (lowest, highest) = sums.clone().fold((i64::MAX, i64::MIN), widen);
        let range = highest.saturating_sub(lowest).max(1) as f64;
        // The order of these operations is kube-scheduler's, since the result is truncated.
        scores.extend(sums.map(|sum| (100.0 * ((sum - lowest) as f64 / range)) as u8));
    }

    fn assume(&mut self, slot: Slot) {
        for (topology, weight) in &self.of_replica {
            if let Some(domain) = topology.domain(slot) {
                self.sums.resize(self.index.slot_count(), 0);
                topology.members(domain).for_each(|slot| self.sums[slot] += i64::from(*weight));
            }
        }
    }
}
