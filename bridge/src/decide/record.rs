//! Who owns what on a Node. Muster and NFD both list their keys in its annotations, so a list
//! changes in the same write as the things that it names.

use std::collections::BTreeSet;

use muster_model::ArcStr;

use super::entries::{Subject, taint_slot};
use super::node::Node;

/// The uid that Muster had for the node when it was last written.
pub const UID: &str = "muster/node-uid";
/// The rules' taints that were not in force when NFD's place was taken.
pub const DORMANT_TAINTS: &str = "muster/dormant-taints";
const OWNED: &str = "muster/owned-";
const INHERITED: &str = "muster/inherited-";
/// Most keys are under this, so lists leave it out.
const FEATURE_NAMESPACE: &str = "feature.node.kubernetes.io";

pub type Keys = BTreeSet<ArcStr>;

pub fn is_part(annotation: &str) -> bool {
    [UID, DORMANT_TAINTS].contains(&annotation)
        || annotation.starts_with(OWNED)
        || annotation.starts_with(INHERITED)
}

/// The annotation that lists what Muster has written.
pub fn owned(subject: Subject) -> ArcStr {
    format!("{OWNED}{subject}s").into()
}

/// The annotation that lists what NFD handed over, and Muster does not give.
pub fn inherited(subject: Subject) -> ArcStr {
    format!("{INHERITED}{subject}s").into()
}

pub fn value<'a>(node: &'a Node, annotation: &str) -> Option<&'a ArcStr> {
    node.entries[Subject::Annotation].get(annotation).or(node.lost_record.get(annotation))
}

pub fn read(node: &Node, annotation: &str) -> Keys {
    let in_full = |key: &str| match key.starts_with('/') {
        true => [FEATURE_NAMESPACE, key].concat().into(),
        false => key.into(),
    };
    value(node, annotation).into_iter().flat_map(|list| items(list)).map(in_full).collect()
}

/// None for no keys, which need no annotation.
pub fn spell(keys: &[&ArcStr]) -> Option<ArcStr> {
    let brief = keys.iter().map(|key| {
        key.strip_prefix(FEATURE_NAMESPACE).filter(|rest| rest.starts_with('/')).unwrap_or(key)
    });
    (!keys.is_empty()).then(|| brief.collect::<Vec<_>>().join(",").into())
}

/// NFD's lists for `subject`, by annotation. One that runs with `-instance` adds a subdomain.
pub fn nfd_lists(node: &Node, subject: Subject) -> impl Iterator<Item = (&ArcStr, &ArcStr)> {
    let name = match subject {
        Subject::Label => "nfd.node.kubernetes.io/feature-labels",
        Subject::Annotation => "nfd.node.kubernetes.io/feature-annotations",
        Subject::Taint => "nfd.node.kubernetes.io/taints",
        Subject::Resource => "nfd.node.kubernetes.io/extended-resources",
        Subject::Condition => "",
    };
    node.entries[Subject::Annotation].iter().filter(move |(key, _)| {
        !name.is_empty()
            && key.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    })
}

pub fn nfd_keys(node: &Node, subject: Subject) -> Keys {
    let key = |item: &str| match item.rsplit_once(':') {
        Some((pair, effect)) => taint_slot(pair.split_once('=').map_or(pair, |it| it.0), effect),
        None if item.contains('/') => item.into(),
        None => [FEATURE_NAMESPACE, "/", item].concat().into(),
    };
    nfd_lists(node, subject).flat_map(|(_, list)| items(list)).map(key).collect()
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}
