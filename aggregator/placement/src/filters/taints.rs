//! `NoSchedule` and `NoExecute` taints.

use muster_model::{Effect, Taint};

use super::{Constraint, Constraints, Effort, Reason, fixed, joined};
use crate::index::{NodeSet, Slot};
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
        constraints.push(Box::new(Untolerated { taint, failing: index.nodes_in(nodes) }));
    }
}

struct Untolerated<'a> {
    taint: &'a Taint,
    failing: NodeSet,
}

impl Constraint for Untolerated<'_> {
    fn reason(&self) -> Reason<'_> {
        Reason::Taint
    }

    fn failing(&self) -> &NodeSet {
        &self.failing
    }

    fn wanted(&self) -> String {
        format!("no taint {}, which is not tolerated", self.taint)
    }

    fn actual(&self, _: Slot) -> String {
        format!("tainted {}", self.taint)
    }

    fn effort(&self, _: Slot) -> Effort {
        let key = &self.taint.key;
        let tells_of_trouble = key.starts_with("node.kubernetes.io/") || key.contains("/hardware-");
        if tells_of_trouble { Effort::Repair } else { Effort::Toleration }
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
