//! Points out keys, values and resources that no node has, which are most often typing slips.

use muster_model::text::{did_you_mean, quoted};
use muster_model::{Requirement, Test};

use crate::Index;
use crate::place::Query;

const MOST_HINTS: usize = 8;
/// Looking for a near spelling among more would cost more than the query.
const MOST_SPELLINGS: usize = 2_000;

pub(crate) fn hints(query: &Query) -> Vec<String> {
    let Query { index, pod, .. } = *query;
    if index.live.is_clear() {
        return Vec::new();
    }
    let preferred = pod.preferred_node_terms.iter().map(|(_, term)| term);
    let terms = pod.node_terms.iter().chain(preferred);
    let labels = (pod.node_selector.0.iter())
        .chain(terms.clone().flat_map(|term| &term.labels.0))
        .flat_map(|requirement| label_hints(index, requirement));
    let topologies = (pod.peer_terms.iter().map(|term| term.topology_key.as_str()))
        .chain(pod.spreads.iter().map(|spread| spread.topology_key.as_str()))
        .filter_map(|key| key_hint(index, key));
    let resources = pod.requests.amounts.keys().filter_map(|name| resource_hint(index, name));
    let names = (pod.node_name.iter().chain(query.options.node))
        .chain(terms.flat_map(|term| &term.named))
        .filter(|name| index.slot_of(name).is_none())
        .map(|name| {
            let nodes = index.live.ones().take(MOST_SPELLINGS);
            let guess = did_you_mean(name, nodes.map(|slot| index.name(slot).as_str()));
            format!("no node is named {}{guess}", quoted(name))
        });

    let mut hints = Vec::new();
    for hint in labels.chain(topologies).chain(resources).chain(names).take(MOST_HINTS) {
        if !hints.contains(&hint) {
            hints.push(hint);
        }
    }
    hints
}

fn label_hints<'a>(index: &'a Index, wanted: &'a Requirement) -> impl Iterator<Item = String> {
    let Requirement { key, test } = wanted;
    let values = match test {
        Test::In(values) | Test::NotIn(values) => &values[..],
        _ => &[],
    };
    let value_hints = index.labels.values(key).into_iter().flat_map(move |known| {
        values.iter().filter(|value| !known.contains_key(*value)).map(move |value| {
            let spellings = known.keys().take(MOST_SPELLINGS).map(|value| value.as_str());
            let mut guess = did_you_mean(value, spellings.clone());
            if guess.is_empty() && known.len() <= 8 {
                let mut all: Vec<_> = spellings.map(quoted).collect();
                all.sort();
                guess = format!("; nodes have {}", all.join(", "));
            }
            format!("no node has the label {key}={value}{guess}")
        })
    });
    key_hint(index, key).into_iter().chain(value_hints)
}

fn key_hint(index: &Index, key: &str) -> Option<String> {
    let guess = || guess(key, index.labels.keys().take(MOST_SPELLINGS).collect());
    let is_unknown = index.labels.values(key).is_none();
    is_unknown.then(|| format!("no node has a label {}{}", quoted(key), guess()))
}

fn resource_hint(index: &Index, resource: &str) -> Option<String> {
    let guess = || guess(resource, index.usage.names().take(MOST_SPELLINGS).collect());
    let is_unknown = index.usage.names().all(|name| name != resource);
    is_unknown.then(|| format!("no node has the resource {}{}", quoted(resource), guess()))
}

/// Offers a key that differs only in its prefix, or else one that is spelled nearly alike.
fn guess(typed: &str, keys: Vec<&str>) -> String {
    let same_name = |key: &&&str| key.rsplit('/').next() == typed.rsplit('/').next();
    match keys.iter().filter(same_name).min() {
        Some(key) => format!("; did you mean {key:?}?"),
        None => did_you_mean(typed, keys),
    }
}
