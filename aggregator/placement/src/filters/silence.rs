//! Nodes that have gone silent and have no taint to say so, as after a power cut.

use super::{Constraints, Reason, fixed};
use crate::place::Query;

pub(super) fn add<'a>(query: &Query<'a>, constraints: &mut Constraints<'a>) {
    if !query.index.silent.is_empty() {
        let wanted = || "a node that is heard from".to_owned();
        let actual = |_| "it unreachable: its agent has been silent past its grace".to_owned();
        let failing = query.index.nodes_in(&query.index.silent);
        constraints.push(fixed(Reason::Silence, failing, wanted, actual));
    }
}
