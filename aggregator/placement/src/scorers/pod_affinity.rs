//! Preferred pod affinity and anti-affinity: the pod's own, and that of bound pods towards it.

use std::collections::BTreeMap;

use super::{Feasible, Scorer, Tally};
use crate::index::{Counts, NodeSet, Slot, Topology};
use crate::place::Query;
use crate::pod::{PeerTerm, Role};

/// What a bound pod's required affinity for this pod is worth.
const REQUIRED_AFFINITY_WEIGHT: i32 = 1;

struct Attraction<'a> {
    toward: Tally,
    away: Tally,
    /// Until a term has matched a pod, the plugin skips.
    has_matched: bool,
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
    let topology = |term: &PeerTerm| index.topology(&term.topology_key);
    // Many terms with few pods each are added as one, since each addition passes over the fleet.
    let mut by_key_and_sign = BTreeMap::<_, Vec<_>>::new();
    let mut add = |term: &'a PeerTerm, weight: i32, counts: &Counts| {
        let amounts = by_key_and_sign.entry((&term.topology_key, weight < 0)).or_default();
        counts.weigh_into(weight.unsigned_abs(), amounts);
    };
    let mut of_replica = Vec::new();
    for term in &pod.peer_terms {
        if let Some(weight) = own_weight(term) {
            index.peers.sought(term).for_each(|(_, counts)| add(term, weight, counts));
            if index.peers.is_sought(term, &pod.identity) {
                of_replica.push((topology(term), weight));
            }
        }
        if index.peers.is_about(term, &pod.identity) {
            of_replica.extend(bound_weight(term).map(|weight| (topology(term), weight)));
        }
    }
    for (term, counts) in index.peers.terms_about(&pod.identity) {
        bound_weight(term).into_iter().for_each(|weight| add(term, weight, counts));
    }

    let (toward, away) = (Tally::new(index), Tally::new(index));
    let mut attraction = Attraction { toward, away, has_matched: false, of_replica };
    for ((key, repels), amounts) in by_key_and_sign {
        attraction.add(index.topology(key), repels, &amounts);
    }
    Some(Box::new(attraction))
}

impl Attraction<'_> {
    fn add(&mut self, topology: Topology, repels: bool, amounts: &[(Slot, u64)]) {
        let tally = if repels { &mut self.away } else { &mut self.toward };
        self.has_matched |= tally.add_to_domains(topology, amounts);
    }
}

impl Scorer for Attraction<'_> {
    fn distinctions<'s>(&'s self, sets: &mut Vec<&'s NodeSet>) {
        sets.extend(self.toward.digits().chain(self.away.digits()));
    }

    fn score(&self, nodes: &Feasible, scores: &mut Vec<u8>) {
        if !self.has_matched {
            return;
        }
        let sums = nodes.samples.iter().map(|slot| self.toward.get(*slot) - self.away.get(*slot));
        let widen = |(low, high): (i64, i64), sum: i64| (low.min(sum), high.max(sum));
        let (lowest, highest) = sums.clone().fold((i64::MAX, i64::MIN), widen);
        let range = highest.saturating_sub(lowest).max(1) as f64;
        // The order of these operations is kube-scheduler's, since the result is truncated.
        scores.extend(sums.map(|sum| (100.0 * ((sum - lowest) as f64 / range)) as u8));
    }

    fn assume(&mut self, slot: Slot) {
        for (topology, weight) in self.of_replica.clone() {
            self.add(topology, weight < 0, &[(slot, weight.unsigned_abs().into())]);
        }
    }
}
