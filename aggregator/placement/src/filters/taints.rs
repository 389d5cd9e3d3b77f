//! `NoSchedule` and `NoExecute` taints.

use muster_model::{Effect, Taint};

use super::{Constraints, Reason, fixed, joined};
use crate::index::NodeSet;
use crate::place::Query;

/// With more taints than this, they count as one constraint, since each takes a bitmap.
const MOST_TOLD_APART: usize = 32;

pub(super) fn add<'a>(query: &Query<'a>, constraints: &mut Constraints<'a>) {
    let query = *query;
    let index = query.index;
    let mut taints: Vec<_> = index.taints.iter().filter(|(t, _)| repels(&query, t)).collect();
    if taints.len() > MOST_TOLD_APART {
        let actual = move |slot| {
            let taints = index.taints_of(slot).iter().filter(|taint| repels(&query, taint));
            format!("tainted {}", joined(taints, ", "))
        };
        let wanted = || "no untolerated taint".to_owned();
        return constraints.push(fixed(Reason::Taint, repelling(&query), wanted, actual));
    }
    taints.sort_unstable_by_key(|(taint, _)| *taint);
    for (taint, nodes) in taints {
        let failing = index.nodes_in(nodes);
        let wanted = move || format!("no taint {taint}, which is not tolerated");
        constraints
            .push(fixed(Reason::Taint, failing, wanted, move |_| format!("tainted {taint}")));
    }
}

/// The nodes with a taint that keeps the pod off.
pub(super) fn repelling(query: &Query) -> NodeSet {
    let mut nodes = query.index.no_nodes();
    let taints = query.index.taints.iter().filter(|(taint, _)| repels(query, taint));
    taints.for_each(|(_, tainted)| tainted.add_to(&mut nodes));
    nodes
}

fn repels(query: &Query, taint: &Taint) -> bool {
    taint.effect != Effect::PreferNoSchedule && !query.pod.tolerates(taint)
}
