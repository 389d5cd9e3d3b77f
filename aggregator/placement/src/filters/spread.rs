//! Topology spread constraints with `DoNotSchedule`, and the counting that soft ones share.

use std::collections::BTreeMap;

use muster_model::text::printable;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Constraint, Constraints, Reason, fixed, label_text, node_affinity, taints};
use crate::Index;
use crate::index::{Domain, NodeSet, Slot, Topology};
use crate::place::Query;
use crate::pod::{Identity, Spread, pods_matching};

/// The nodes that have the key of every hard constraint, or of every soft one.
pub(crate) fn with_all_keys(query: &Query, is_required: bool) -> NodeSet {
    let mut nodes = query.index.all_nodes();
    for spread in query.pod.spreads.iter().filter(|spread| spread.is_required == is_required) {
        nodes.intersect_with(&query.index.topology(&spread.topology_key).nodes());
    }
    nodes
}

/// Those of `nodes` whose pods count under the constraint's policies.
pub(crate) fn counted_nodes(query: &Query, spread: &Spread, mut nodes: NodeSet) -> NodeSet {
    if spread.honors_affinity {
        nodes.intersect_with(&node_affinity::selected(query));
    }
    if spread.honors_taints {
        nodes.difference_with(&taints::repelling(query));
    }
    nodes
}

/// Unlike elsewhere, an empty selector counts no pods.
pub(crate) fn is_counted(query: &Query, spread: &Spread, pod: &Identity) -> bool {
    spread.selector.as_ref().is_some_and(|selector| !selector.0.is_empty())
        && pod.namespace == query.pod.identity.namespace
        && !pod.is_terminating
        && pod.matches(spread.selector.as_ref())
}

/// The slots of the bound pods that the constraint counts, with how many each holds.
pub(crate) fn counted_pods(query: &Query, spread: &Spread) -> Vec<(Slot, u64)> {
    let mut pods = Vec::new();
    for (pod, counts) in query.index.peers.matching(spread.selector.as_ref()) {
        if is_counted(query, spread, pod) {
            counts.weigh_into(1, &mut pods);
        }
    }
    pods
}

struct Skew<'a> {
    index: &'a Index,
    spread: &'a Spread,
    topology: Topology<'a>,
    counted: NodeSet,
    domain_count: usize,
    /// Only domains that hold pods.
    pods: FxHashMap<Domain, i32>,
    /// The same domains by their number of pods.
    by_pods: BTreeMap<i32, FxHashSet<Domain>>,
    matches_itself: bool,
    counts_itself: bool,
    failing: NodeSet,
}

pub(super) fn add<'a>(query: &Query<'a>, constraints: &mut Constraints<'a>) {
    let Query { index, pod, .. } = *query;
    for spread in pod.spreads.iter().filter(|spread| spread.is_required) {
        let key = &spread.topology_key;
        let topology = index.topology(key);
        constraints.push(fixed(
            Reason::SpreadLabel,
            index.all_but(&topology.nodes()),
            move || format!("a label {} to spread by", printable(key)),
            move |_| label_text(key, None),
        ));

        let counted = counted_nodes(query, spread, with_all_keys(query, true));
        let mut pods = counted_pods(query, spread);
        pods.retain(|(slot, _)| counted.contains(*slot));
        let sums = topology.sum_by_domain(&pods).into_iter();
        let pods: FxHashMap<_, _> = sums.map(|(domain, count)| (domain, count as i32)).collect();
        let mut by_pods = BTreeMap::<_, FxHashSet<_>>::new();
        for (domain, count) in &pods {
            by_pods.entry(*count).or_default().insert(*domain);
        }
        let mut skew = Skew {
            index,
            spread,
            topology,
            domain_count: topology.count_domains(&counted),
            counted,
            pods,
            by_pods,
            matches_itself: pod.identity.matches(spread.selector.as_ref()),
            counts_itself: is_counted(query, spread, &pod.identity),
            failing: index.no_nodes(),
        };
        skew.find_failing();
        constraints.push(Box::new(skew));
    }
}

impl Skew<'_> {
    fn fewest(&self) -> i32 {
        let has_empty_domain = self.pods.len() < self.domain_count;
        if has_empty_domain || self.domain_count < self.spread.min_domains as usize {
            return 0;
        }
        self.by_pods.keys().next().copied().unwrap_or(0)
    }

    /// The most pods that a domain may hold and still take this one.
    fn most(&self) -> i32 {
        self.fewest().saturating_add(self.spread.max_skew) - i32::from(self.matches_itself)
    }

    fn find_failing(&mut self) {
        self.failing.clear();
        let most = self.most();
        for (_, domains) in self.by_pods.iter().rev().take_while(|(pods, _)| **pods > most) {
            domains.iter().for_each(|id| self.topology.add_members(*id, &mut self.failing));
        }
    }
}

impl Constraint for Skew<'_> {
    fn reason(&self) -> Reason<'_> {
        Reason::Spread
    }

    fn failing(&self) -> &NodeSet {
        &self.failing
    }

    fn wanted(&self) -> String {
        let Spread { selector, topology_key, max_skew, .. } = self.spread;
        let (pods, key) = (pods_matching(selector.as_ref()), printable(topology_key));
        format!("{pods} spread by {key} with a skew of at most {max_skew}")
    }

    fn actual(&self, slot: Slot) -> String {
        let key = &self.spread.topology_key;
        let pods = self.topology.domain(slot).and_then(|domain| self.pods.get(&domain));
        let domain = label_text(key, self.index.labels.value(slot, key));
        format!("{domain} has {}, and the minimum is {}", pods.unwrap_or(&0), self.fewest())
    }

    fn assume(&mut self, slot: Slot) {
        let counts = self.counts_itself && self.counted.contains(slot);
        let Some(domain) = self.topology.domain(slot).filter(|_| counts) else { return };
        let most_before = self.most();
        let pods = self.pods.entry(domain).or_default();
        if let Some(domains) = self.by_pods.get_mut(pods) {
            domains.remove(&domain);
            if domains.is_empty() {
                self.by_pods.remove(pods);
            }
        }
        *pods += 1;
        let pods = *pods;
        self.by_pods.entry(pods).or_default().insert(domain);
        if self.most() != most_before {
            self.find_failing();
        } else if pods > most_before {
            self.topology.add_members(domain, &mut self.failing);
        }
    }
}
