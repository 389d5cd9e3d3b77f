//! Decides which machine may speak for a node.

use std::collections::BTreeMap;

use muster_model::Name;

use crate::Draft;
use crate::error::{Error, Result};
use crate::state::{Attachment, Claimant, Kind, Node};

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
        let holder = draft.state().attachments.get(&self.name).cloned();
        if let Some((node, holder)) = node.as_ref().zip(holder.as_ref())
            && !self.may_replace(holder, node)
        {
            if !holder.has_refused(&self.attachment.fingerprint) {
                let mut holder = Attachment::clone(holder);
                holder.refuse(&self.attachment.fingerprint);
                draft.put(&self.name, holder);
            }
            self.record_conflict(node, draft);
            return Ok(Verdict::Refused);
        }

        draft.remove(Kind::Promise, &self.name);
        let epoch = draft.next_revision();
        let refused = holder.map(|holder| holder.refused.clone()).unwrap_or_default();
        draft.put(&self.name, Attachment { epoch, refused, ..self.attachment.clone() });
        let sections = node.iter().flat_map(|node| &node.sections);
        let digests = sections.map(|s| (s.id.kind.to_string(), s.id.digest.0.to_vec())).collect();
        if let Some(node) = node.filter(|node| node.unreachable) {
            let mut node = Node { unreachable: false, ..(*node).clone() };
            node.claimants.retain(|claimant| !self.is_from(claimant));
            draft.put_node(node);
        }
        Ok(Verdict::Attached { epoch, digests })
    }

    /// The same machine always may, and one that was refused never does. Any other may once it has
    /// enrolled under the name, or the holder has gone.
    fn may_replace(&self, holder: &Attachment, node: &Node) -> bool {
        let Attachment { fingerprint, enrolment, .. } = &self.attachment;
        !holder.has_refused(fingerprint)
            && (holder.fingerprint == *fingerprint
                || holder.enrolment != *enrolment
                || node.unreachable
                || self.closed_epoch == Some(holder.epoch))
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

/// Gives a node to one of the machines that are being refused it, and returns that one's address.
pub fn hand_over(name: &Name, machine: &str, draft: &mut Draft<'_>) -> Result<String> {
    let mut node = Node::clone(draft.state().node(name)?);
    let is_meant = |it: &&Claimant| it.address == machine || it.fingerprint.starts_with(machine);
    let meant: Vec<_> = node.claimants.iter().filter(is_meant).cloned().collect();
    let (Some(old), [heir]) = (draft.state().attachments.get(name), meant.as_slice()) else {
        let describe = |it: &Claimant| format!("{:.8} at {}", it.fingerprint, it.address);
        let all: Vec<_> = node.claimants.iter().map(describe).collect();
        return Err(Error::Precondition(match all.is_empty() {
            true => {
                format!("no other machine is asking for the name {name}; start its agent first")
            }
            false => format!("say with --to which machine takes {name}: {}", all.join(", ")),
        }));
    };
    // A new epoch ends the old holder's stream.
    let (fingerprint, epoch) = (heir.fingerprint.clone(), draft.next_revision());
    let mut new = Attachment { fingerprint, epoch, ..Attachment::clone(old) };
    new.refuse(&old.fingerprint);
    draft.put(name, new);
    node.claimants.retain(|claimant| claimant != heir);
    draft.put_derived_node(node);
    Ok(heir.address.clone())
}
