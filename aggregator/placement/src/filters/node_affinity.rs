//! `nodeSelector`, required node affinity and hardware matches.

use std::collections::BTreeSet;

use muster_model::{LabelKey, LabelValue, Requirement};

use super::{Constraints, Reason, fixed, joined, label_text};
use crate::index::NodeSet;
use crate::place::Query;
use crate::pod::NodeTerm;
use crate::{Index, Reach};

pub(super) fn add<'a>(query: &Query<'a>, constraints: &mut Constraints<'a>) {
    let Query { index, pod, .. } = *query;
    // A lone term is taken apart, so that an explanation can name the expression at fault.
    let (expressions, terms) = match &pod.node_terms[..] {
        [term] if !term.is_empty() && term.named.is_empty() && term.not_named.is_empty() => {
            (&term.labels.0[..], &[][..])
        }
        terms => (&[][..], terms),
    };
    for requirement in pod.node_selector.0.iter().chain(expressions) {
        let Requirement { key, .. } = requirement;
        let mut passing = index.all_nodes();
        index.labels.retain(&mut passing, requirement);
        constraints.push(fixed(
            Reason::NodeAffinity,
            index.all_but(&passing),
            || requirement.to_string(),
            move |slot| label_text(key, index.labels.value(slot, key)),
        ));
    }
    if !terms.is_empty() {
        constraints.push(fixed(
            Reason::NodeAffinity,
            index.all_but(&matching_any(index, terms)),
            move || joined(terms, " or "),
            move |slot| labels_at_fault(terms, |key| index.labels.value(slot, key)),
        ));
    }
    if let Some(mask) = query.hardware {
        let wanted = || "hardware that meets matchFeatures".to_owned();
        let actual = |_| "other hardware".to_owned();
        constraints.push(fixed(Reason::Hardware, index.all_but(&mask.0), wanted, actual));
    }
}

/// The nodes that meet all of this file's constraints.
pub(super) fn selected(query: &Query) -> NodeSet {
    let Query { index, pod, .. } = *query;
    let mut nodes = match &pod.node_terms[..] {
        [] => index.all_nodes(),
        terms => matching_any(index, terms),
    };
    pod.node_selector.0.iter().for_each(|required| index.labels.retain(&mut nodes, required));
    query.hardware.into_iter().for_each(|mask| nodes.intersect_with(&mask.0));
    query
        .scope
        .into_iter()
        .filter(|_| query.scope_selects)
        .for_each(|scope| nodes.intersect_with(scope));
    nodes
}

/// The nodes from which some devices can be used.
pub(crate) fn reached(index: &Index, reach: &Reach) -> NodeSet {
    let mut nodes =
        reach.node.as_ref().map_or_else(|| index.all_nodes(), |node| index.named([node]));
    reach.selectors.iter().for_each(|terms| nodes.intersect_with(&matching_any(index, terms)));
    nodes
}

pub(crate) fn matching(index: &Index, term: &NodeTerm) -> NodeSet {
    if term.is_empty() {
        return index.no_nodes();
    }
    let mut nodes = index.all_but(&index.named(&term.not_named));
    term.named.iter().for_each(|name| nodes.intersect_with(&index.named([name])));
    term.labels.0.iter().for_each(|required| index.labels.retain(&mut nodes, required));
    nodes
}

pub(crate) fn matching_any(index: &Index, terms: &[NodeTerm]) -> NodeSet {
    let mut nodes = index.no_nodes();
    terms.iter().for_each(|term| nodes.union_with(&matching(index, term)));
    nodes
}

/// The labels for which a node fails `terms`, in words.
pub(crate) fn labels_at_fault<'a>(
    terms: &[NodeTerm],
    label: impl Fn(&LabelKey) -> Option<&'a LabelValue>,
) -> String {
    let faults: BTreeSet<_> = (terms.iter().flat_map(|term| &term.labels.0))
        .filter(|Requirement { key, test }| !test.passes(label(key).map(LabelValue::as_str)))
        .map(|Requirement { key, .. }| label_text(key, label(key)))
        .collect();
    if faults.is_empty() { "no term matches".into() } else { joined(faults, ", ") }
}
