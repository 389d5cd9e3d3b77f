//! Ends losses and findings that an operator can live with.

use std::sync::Arc;

use muster_hardware::{Baseline, finding_in_words};
use muster_parts::health::is_critical;
use muster_proto::v1::EditedNode;

use super::edit_nodes::Target;
use crate::Draft;
use crate::error::{Error, Result};

pub struct Acceptance {
    pub target: Target,
    /// Each of these narrows it, unless it is empty. A critical finding needs one of them.
    pub device: String,
    pub check: String,
}

impl Acceptance {
    pub fn decide(&self, draft: &mut Draft<'_>) -> Result<Vec<EditedNode>> {
        let is_for_all = self.device.is_empty() && self.check.is_empty();
        let mut outcomes = Vec::new();
        for old in self.target.nodes(draft.state())? {
            let mut node = Arc::unwrap_or_clone(old.clone());
            let losses = node.baseline.accept(|it| self.covers(&it.kind, &it.device, &it.serial));
            // Whoever accepts a moved card does not mean a fault that they may not have seen.
            let findings = node.findings.accept(|it| {
                !(is_for_all && is_critical(it)) && self.covers(&it.check, &it.device, &it.serial)
            });
            let losses = losses.into_iter().map(|loss| loss.message);
            let accepted: Vec<_> = losses.chain(findings.iter().map(finding_in_words)).collect();
            let changed =
                !accepted.is_empty() || is_for_all && old.baseline.review_time().is_some();
            outcomes.push(EditedNode {
                name: node.name.to_string(),
                changed,
                accepted,
                holds: Vec::new(),
            });
            if is_for_all {
                // What is only remembered, such as the speed of a link that is down, goes too.
                node.baseline = Baseline::default();
            }
            if (&node.baseline, &node.findings) != (&old.baseline, &old.findings) {
                draft.put_node(node);
            }
        }
        if !is_for_all && !outcomes.iter().any(|node| node.changed) {
            let message = "no loss or finding matches; `muster get findings,drift` lists them";
            return Err(Error::NotFound(message.into()));
        }
        Ok(outcomes)
    }

    fn covers(&self, check: &str, device: &str, serial: &str) -> bool {
        (self.check.is_empty() || self.check == check)
            && (self.device.is_empty()
                || [device, serial].iter().any(|it| it.eq_ignore_ascii_case(&self.device)))
    }
}
