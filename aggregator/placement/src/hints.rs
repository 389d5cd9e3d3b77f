//! Points out keys, values and resources that no node has, which are most often typing slips.

use std::collections::BTreeSet;

use muster_model::hints::{KnownLabels, MOST_HINTS, MOST_SPELLINGS, guess};
use muster_model::text::{did_you_mean, quoted};
use muster_model::{Requirement, Test};

use crate::place::Query;
use crate::{Index, Squad};

impl KnownLabels for Index {
    fn noun(&self) -> &str {
        "node"
    }

    fn has(&self, key: &str, value: Option<&str>) -> bool {
        self.labels
            .values(key)
            .is_some_and(|known| value.is_none_or(|value| known.get(value).is_some()))
    }

    fn keys(&self) -> impl Iterator<Item = &str> {
        self.labels.keys()
    }

    fn values(&self, key: &str) -> impl Iterator<Item = &str> {
        self.labels
            .values(key)
            .into_iter()
            .flat_map(|known| known.keys())
            .map(|value| value.as_str())
    }
}

pub(crate) fn hints(query: &Query) -> Vec<String> {
    let Query { index, pod, .. } = *query;
    if index.node_count() == 0 {
        return Vec::new();
    }
    let preferred = pod.preferred_node_terms.iter().map(|(_, term)| term);
    let terms = pod.node_terms.iter().chain(preferred);
    let mut hints = Hints::default();
    let requirements = pod.node_selector.0.iter().chain(terms.clone().flat_map(|it| &it.labels.0));
    for Requirement { key, test } in requirements {
        hints.add(|| index.key_hint(key));
        if let Test::In(values) | Test::NotIn(values) = test {
            values.iter().for_each(|value| hints.add(|| index.value_hint(key, value)));
        }
    }
    pod.peer_terms.iter().for_each(|term| hints.add(|| index.key_hint(&term.topology_key)));
    pod.spreads.iter().for_each(|spread| hints.add(|| index.key_hint(&spread.topology_key)));
    pod.requests.amounts.keys().for_each(|name| hints.add(|| resource_hint(index, name)));
    let tolerated = pod.tolerations.iter().filter_map(|toleration| toleration.key.as_ref());
    tolerated.for_each(|key| hints.add(|| toleration_hint(query, key)));
    let names = pod.node_name.iter().chain(query.node).chain(terms.flat_map(|it| &it.named));
    names.for_each(|name| hints.add(|| name_hint(index, name)));
    hints.distinct
}

/// For the keys that it is packed by.
pub(crate) fn of_packs(index: &Index, squad: &Squad) -> Vec<String> {
    let (mut squads, mut keys) = (vec![squad], BTreeSet::new());
    while let Some(squad) = squads.pop() {
        keys.extend(squad.pack.iter().map(|pack| &pack.key));
        squads.extend(&squad.inner);
    }
    keys.into_iter().filter_map(|key| index.key_hint(key)).take(MOST_HINTS).collect()
}

#[derive(Default)]
struct Hints {
    distinct: Vec<String>,
    found: usize,
}

impl Hints {
    fn add(&mut self, find: impl FnOnce() -> Option<String>) {
        if self.found < MOST_HINTS
            && let Some(hint) = find()
        {
            self.found += 1;
            if !self.distinct.contains(&hint) {
                self.distinct.push(hint);
            }
        }
    }
}

fn name_hint(index: &Index, name: &str) -> Option<String> {
    index.slot_of(name).is_none().then(|| {
        let nodes = index.live.ones().take(MOST_SPELLINGS);
        let guess = did_you_mean(name, nodes.map(|slot| index.name(slot).as_str()));
        format!("no node is named {}{guess}", quoted(name))
    })
}

/// A manifest tolerates much just in case, so there it takes a like taint to make that a slip.
fn toleration_hint(Query { index, pod, .. }: &Query, key: &str) -> Option<String> {
    let taints = index.taints.keys().take(MOST_SPELLINGS);
    if key.starts_with("node.kubernetes.io/") || index.taints.keys().any(|taint| *taint.key == *key)
    {
        return None;
    }
    let guess =
        guess(key, taints.filter(|it| !pod.tolerates(it)).map(|it| it.key.as_str()).collect());
    let is_asked_by_flags = pod.labels().contains_key(crate::question::OWN_LABEL);
    (is_asked_by_flags || !guess.is_empty())
        .then(|| format!("no node has a taint {}{guess}", quoted(key)))
}

fn resource_hint(index: &Index, resource: &str) -> Option<String> {
    let guess = || guess(resource, index.usage.names().take(MOST_SPELLINGS).collect());
    let is_unknown = index.usage.names().all(|name| name != resource);
    is_unknown.then(|| format!("no node has the resource {}{}", quoted(resource), guess()))
}
