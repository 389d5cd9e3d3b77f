//! Cordons, which a pod may tolerate like a taint.

use std::sync::LazyLock;

use muster_model::{Effect, LabelKey, LabelValue, Taint};

use super::{Constraints, Reason, fixed};
use crate::place::Query;
use crate::pod::CORDON;

static AS_TAINT: LazyLock<Taint> = LazyLock::new(|| Taint {
    key: LabelKey::literal(CORDON),
    value: LabelValue::default(),
    effect: Effect::NoSchedule,
});

pub(super) fn add<'a>(query: &Query<'a>, constraints: &mut Constraints<'a>) {
    if !query.pod.tolerates(&AS_TAINT) {
        let failing = query.index.nodes_in(&query.index.cordoned);
        let wanted = || "a node that is not cordoned".to_owned();
        constraints.push(fixed(Reason::Cordon, failing, wanted, |_| "cordoned".to_owned()));
    }
}
