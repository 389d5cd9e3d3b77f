//! Makes the hardware that nodes have now their baseline.

use std::sync::Arc;

use muster_hardware::Baseline;
use muster_proto::v1::EditedNode;

use super::edit_nodes::Target;
use crate::Draft;
use crate::error::Result;
use crate::state::Node;

pub fn accept(target: &Target, draft: &mut Draft<'_>) -> Result<Vec<EditedNode>> {
    let mut outcomes = Vec::new();
    for node in target.nodes(draft.state())? {
        let changed = node.baseline.has_losses() || node.baseline.review_time().is_some();
        outcomes.push(EditedNode { name: node.name.to_string(), changed });
        // What is only remembered, such as the speed of a link that is down, goes too.
        if !node.baseline.is_empty() {
            draft.put_node(Node { baseline: Baseline::default(), ..Arc::unwrap_or_clone(node) });
        }
    }
    Ok(outcomes)
}
