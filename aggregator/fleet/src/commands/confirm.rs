//! Lets through the taints that the breaker holds.

use muster_model::text::{did_you_mean, quoted};
use muster_proto::v1::ConfirmAlarmResponse;

use super::edit_nodes::MOST_NODES;
use crate::Draft;
use crate::error::{Error, Result};
use crate::state::{Node, alarm_name};

/// The breaker then counts that class from nothing again.
pub fn confirm(alarm: &str, draft: &mut Draft<'_>) -> Result<ConfirmAlarmResponse> {
    let breaker = draft.state().breaker.clone();
    let Some((class, held)) = breaker.tripped().find(|(class, _)| alarm_name(class) == alarm)
    else {
        let names: Vec<_> = breaker.tripped().map(|(class, _)| alarm_name(class)).collect();
        let hint = did_you_mean(alarm, names.iter().map(String::as_str));
        return Err(Error::NotFound(format!("alarm {} not found{hint}", quoted(alarm))));
    };
    let mut released = Vec::new();
    let counted = breaker.counted(class).filter(|name| !held.contains(*name));
    for name in counted.chain(held).take(MOST_NODES) {
        let mut node = Node::clone(draft.state().node(name)?);
        if let Some(restraint) = &mut node.restraint {
            (restraint.tainted_at, restraint.held) = Default::default();
        }
        draft.put_node(node);
        released.extend(held.contains(name).then(|| name.to_string()));
    }
    let remaining_count = (held.len() - released.len()) as u32;
    Ok(ConfirmAlarmResponse { nodes: released, remaining_count, revision: draft.state().revision })
}
