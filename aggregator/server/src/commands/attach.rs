//! Decides which machine may speak for a node.

use std::collections::BTreeMap;

use muster_model::Name;

use crate::error::Result;
use crate::state::{Attachment, Claimant, Node};
use crate::writer::Draft;

const MOST_CLAIMANTS: usize = 8;
/// A claimant that keeps trying is recorded again only this often.
pub const CLAIM_REFRESH_SECONDS: i64 = 300;

pub struct Claim {
    pub name: Name,
    /// The attachment that is wanted, less its epoch.
    pub attachment: Attachment,
    /// Where the claim comes from, for people.
    pub address: String,
    /// An epoch whose stream this aggregator has seen close.
    pub closed_epoch: Option<u64>,
}

pub enum Verdict {
    Attached {
        epoch: u64,
        digests: BTreeMap<String, Vec<u8>>,
    },
    /// Not an error, because the refusal is recorded.
    Refused,
}

impl Claim {
    pub fn decide(&self, draft: &mut Draft<'_>) -> Result<Verdict> {
        let node = draft.state().nodes.get(&self.name).cloned();
        if let Some(node) = &node
            && let Some(holder) = draft.state().attachments.get(&self.name)
            && !self.may_replace(holder, node)
        {
            self.record_conflict(node, draft);
            return Ok(Verdict::Refused);
        }

        let epoch = draft.next_revision();
        draft.put(&self.name, Attachment { epoch, ..self.attachment.clone() });
        let sections = node.iter().flat_map(|node| &node.sections);
        let digests = sections.map(|s| (s.id.kind.to_string(), s.id.digest.0.to_vec())).collect();
        if let Some(node) = node.filter(|node| node.unreachable) {
            let mut node = Node { unreachable: false, ..(*node).clone() };
            node.claimants.retain(|claimant| !self.is_from(claimant));
            draft.put_node(node);
        }
        Ok(Verdict::Attached { epoch, digests })
    }

    /// The same machine always may, and so may one that has since enrolled under the name. Any
    /// other must wait until the holder's stream has closed or, if it has been refused before,
    /// until the holder is unreachable, so that two clones never take turns while one restarts.
    fn may_replace(&self, holder: &Attachment, node: &Node) -> bool {
        let was_refused = node.claimants.iter().any(|claimant| self.is_from(claimant));
        holder.fingerprint == self.attachment.fingerprint
            || holder.enrolment != self.attachment.enrolment
            || node.unreachable
            || (self.closed_epoch == Some(holder.epoch) && !was_refused)
    }

    fn is_from(&self, claimant: &Claimant) -> bool {
        claimant.fingerprint == self.attachment.fingerprint
    }

    fn record_conflict(&self, node: &Node, draft: &mut Draft<'_>) {
        let now = draft.now();
        let is_recorded = match node.claimants.iter().find(|claimant| self.is_from(claimant)) {
            Some(known) => now.seconds - known.last_claim.seconds < CLAIM_REFRESH_SECONDS,
            None => node.claimants.len() >= MOST_CLAIMANTS,
        };
        if !is_recorded {
            let mut node = node.clone();
            node.claimants.retain(|claimant| !self.is_from(claimant));
            node.claimants.push(Claimant {
                fingerprint: self.attachment.fingerprint.clone(),
                address: self.address.clone(),
                last_claim: now,
            });
            draft.put_derived_node(node);
        }
    }
}
