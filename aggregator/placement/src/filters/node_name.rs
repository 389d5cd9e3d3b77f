//! Constraints that name nodes: `nodeName`, a caller's own choice, and `matchFields`.

use super::{Constraints, Reason, fixed, joined};
use crate::place::Query;

pub(super) fn add<'a>(query: &Query<'a>, constraints: &mut Constraints<'a>) {
    let Query { index, pod, .. } = *query;
    let another = |_| "another name".to_owned();
    for name in [pod.node_name.as_ref(), query.node].into_iter().flatten() {
        let failing = index.all_but(&index.named([name]));
        constraints.push(fixed(Reason::NodeName, failing, move || format!("node {name}"), another));
    }

    // When every term names its node, kube-scheduler looks at no other.
    if pod.node_terms.is_empty() || pod.node_terms.iter().any(|term| term.named.is_empty()) {
        return;
    }
    let lists = pod.node_terms.iter().map(|term| &term.named);
    let names: Vec<_> = lists
        .filter_map(|names| names.first().filter(|first| names.iter().all(|name| name == *first)))
        .collect();
    let failing = index.all_but(&index.named(names.iter().copied()));
    let reason = if names.is_empty() { Reason::NamesConflict } else { Reason::NotNamed };
    let wanted = move || format!("metadata.name in ({})", joined(&names, ","));
    constraints.push(fixed(reason, failing, wanted, another));
}
