//! Pending pods for which room is being made on a node. They count there for any pod that does not outrank them.

use std::collections::BTreeMap;

use super::{Constraint, Constraints, Reason};
use crate::Bound;
use crate::index::{NodeSet, Slot};
use crate::place::Query;
use crate::pod::Role;

/// The nodes that fail one filter only because of such pods.
struct Kept<'a> {
    query: Query<'a>,
    reason: Reason<'a>,
    placed: Vec<Slot>,
    failing: NodeSet,
    /// What was wanted and found on each.
    words: BTreeMap<Slot, [String; 2]>,
}

pub(crate) fn rivals<'a>(query: &Query<'a>) -> impl Iterator<Item = (Slot, &'a Bound)> + use<'a> {
    let Query { index, workload, .. } = *query;
    let pods = index.export.iter().flat_map(|export| &export.nominated);
    let outranked = move |(key, pod): &&(_, Bound)| {
        workload
            .is_some_and(|own| own.key != *key && own.priority.value.unwrap_or(0) <= pod.priority)
    };
    pods.filter(outranked).filter_map(|(_, pod)| Some((index.slot_of(pod.nodes.first()?)?, pod)))
}

pub(super) fn add<'a>(query: &Query<'a>, constraints: &mut Constraints<'a>) {
    let slots: std::collections::BTreeSet<_> = rivals(query).map(|it| it.0).collect();
    if slots.is_empty() {
        return;
    }
    let resources = query.pod.requests.amounts.keys().map(|name| Reason::Resource(name.as_str()));
    let others = [
        Reason::Resource(crate::pod::PODS),
        Reason::Ports,
        Reason::Spread,
        Reason::AntiAffinity,
        Reason::ExistingAntiAffinity,
    ];
    // The scheduler skips InterPodAffinity, before it has counted nominees, if it finds nothing for it to do.
    let is_repelled =
        |reason| constraints.iter().any(|it| it.reason() == reason && !it.failing().is_clear());
    let has_terms =
        [Role::Affinity, Role::AntiAffinity].iter().any(|it| query.pod.terms(*it).next().is_some());
    let is_skipped = !has_terms && !is_repelled(Reason::ExistingAntiAffinity);
    for reason in
        resources.chain(others).filter(|it| !is_skipped || *it != Reason::ExistingAntiAffinity)
    {
        let (placed, failing, words) = (Vec::new(), query.index.no_nodes(), BTreeMap::new());
        let mut kept = Kept { query: *query, reason, placed, failing, words };
        slots.iter().for_each(|slot| kept.judge(*slot));
        let place = constraints.iter().rposition(|it| it.reason().stage() <= reason.stage());
        constraints.insert(place.map_or(0, |it| it + 1), Box::new(kept));
    }
}

impl Kept<'_> {
    fn judge(&mut self, slot: Slot) {
        let mut there = rivals(&self.query).filter(|it| it.0 == slot).peekable();
        if there.peek().is_none() {
            return;
        }
        let mut index = self.query.index.clone();
        let names = self.placed.iter().map(|slot| self.query.index.name(*slot));
        index.add_pods(self.query.pod, names);
        let failure = |index: &crate::Index| {
            let all =
                super::constraints(&Query { index, workload: None, before: None, ..self.query });
            let failed =
                all.iter().find(|it| it.reason() == self.reason && it.failing().contains(slot));
            failed.map(|it| {
                [it.wanted(), it.actual(slot) + ", counting a pod that is nominated there"]
            })
        };
        let fails_anyway = failure(&index).is_some();
        there.for_each(|(_, pod)| index.add_replicas(pod, 0..1));
        let words = failure(&index).filter(|_| !fails_anyway);
        self.failing.set(slot, words.is_some());
        self.words.extend(words.map(|words| (slot, words)));
    }
}

impl Constraint for Kept<'_> {
    fn reason(&self) -> Reason<'_> {
        self.reason
    }

    fn failing(&self) -> &NodeSet {
        &self.failing
    }

    fn wanted(&self) -> String {
        self.words.values().next().map(|[wanted, _]| wanted.clone()).unwrap_or_default()
    }

    fn actual(&self, slot: Slot) -> String {
        self.words.get(&slot).map(|[_, actual]| actual.clone()).unwrap_or_default()
    }

    fn assume(&mut self, slot: Slot) {
        self.placed.push(slot);
        self.judge(slot);
    }
}
