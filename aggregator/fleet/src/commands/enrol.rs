//! Decides which machine may join under a name, and shuts machines out.

use std::sync::Arc;

use muster_model::{Edit, Name, OperatorSettings, Taint};
use muster_proto::Timestamp;
use muster_trust::NodeCertificate;

use super::tokens;
use crate::Caller;
use crate::Draft;
use crate::error::{Error, Result};
use crate::state::{Attachment, Digest, Enrolment, Node, State, Token};

pub struct Join {
    pub name: Name,
    /// The holder of a join token.
    pub caller: Caller,
    /// The certificate that the machine already has.
    pub presented: Option<Arc<NodeCertificate>>,
    pub key_digest: Digest,
    /// Empty if the agent gave none.
    pub fingerprint: String,
    /// For the enrolment, if it is a new one.
    pub new_id: String,
    pub expires: Timestamp,
}

impl Join {
    /// Returns the enrolment's id.
    pub fn decide(&self, draft: &mut Draft<'_>) -> Result<String> {
        self.caller.confirm(draft.state(), draft.now())?;
        let token = tokens::find(self.caller.name(), draft.state())?.clone();
        let old = draft.state().enrolments.get(&self.name).cloned();
        let has_consent = token.terms.rejoin.contains(&self.name);
        // A clone has the original's certificate too.
        let was_refused = (draft.state().attachments.get(&self.name)).is_some_and(|holder| {
            !self.fingerprint.is_empty() && holder.has_refused(&self.fingerprint)
        });
        let own = old.clone().filter(|old| !old.revoked && !was_refused && self.is_machine_of(old));
        let is_same_token = old.as_ref().is_some_and(|old| old.token_digest == token.secret_digest);
        if let Some(own) = own.as_ref().filter(|_| is_same_token) {
            draft.put(&self.name, Enrolment { expires: self.expires, ..(**own).clone() });
            return Ok(own.id.clone());
        }

        self.check_terms(&token, is_same_token)?;
        match (&own, has_consent) {
            (None, false) => self.check_vacant(draft.state(), was_refused)?,
            (None, true) => forget_refusals(&self.name, draft),
            (Some(_), _) => {}
        }
        let settings = match draft.state().nodes.get(&self.name).cloned() {
            Some(node) => {
                let operator = merged(&node.operator, &token.terms.settings, has_consent)?;
                if operator != node.operator {
                    draft.put_node(Node { operator, ..Arc::unwrap_or_clone(node) });
                }
                OperatorSettings::default()
            }
            None => {
                let earlier = old.map(|old| old.settings.clone()).unwrap_or_default();
                merged(&earlier, &token.terms.settings, true)?
            }
        };
        let id = own.map_or_else(|| self.new_id.clone(), |own| own.id.clone());
        let enrolment = Enrolment {
            id: id.clone(),
            token: self.caller.name().parse().map_err(|why| Error::invalid("token", why))?,
            token_digest: token.secret_digest,
            key_digest: self.key_digest,
            joined: draft.now(),
            expires: self.expires,
            revoked: false,
            settings,
        };
        draft.put(&self.name, enrolment);
        draft.put(self.caller.name(), Token { uses: token.uses.saturating_add(1), ..token });
        Ok(id)
    }

    /// By its certificate or, if it never got the reply that held one, by its key.
    fn is_machine_of(&self, enrolment: &Enrolment) -> bool {
        enrolment.key_digest == self.key_digest
            || self.presented.as_ref().is_some_and(|own| own.enrolment == enrolment.id)
    }

    fn check_terms(&self, token: &Token, was_used_for_this_name: bool) -> Result<()> {
        let (name, node, rejoin) = (self.caller.name(), &self.name, &token.terms.rejoin);
        let problem = match (token.terms.max_uses, rejoin.as_slice()) {
            (Some(1), _) if token.uses >= 1 => {
                "is for a single use, and has already been used".into()
            }
            (Some(most), _) if token.uses >= most => {
                format!("has already been used {most} times, which is its limit")
            }
            (_, [only]) if only != node => format!("is only for node {only}, and this is {node}"),
            (_, [_, ..]) if !rejoin.contains(node) => {
                format!("is only for certain nodes, and {node} is not one")
            }
            (_, [_, ..]) if was_used_for_this_name => {
                format!("has already been used for node {node}")
            }
            _ => return Ok(()),
        };
        Err(Error::Denied(format!(
            "token {name} {problem}; an admin makes a new one with `muster token create`"
        )))
    }

    /// A node whose agent never enrolled counts as vacant, so that a fleet which ran open, or whose
    /// CA was replaced, can join with one token.
    fn check_vacant(&self, state: &State, was_refused: bool) -> Result<()> {
        let name = &self.name;
        let problem = match state.enrolments.get(name) {
            _ if was_refused => "is held by another machine, and this one was refused it",
            Some(enrolment) if enrolment.revoked => "has been revoked",
            Some(_) => "is already enrolled, by another machine or an earlier installation",
            None if state.nodes.contains_key(name) && !state.attachments.contains_key(name) => {
                "is registered by a script"
            }
            None => return Ok(()),
        };
        Err(Error::AlreadyExists(format!(
            "node {name} {problem}; join with another --name, or take this one with a token from \
             `muster token create --rejoin {name}`"
        )))
    }
}

/// A new enrolment shuts out every other machine by itself.
pub(super) fn forget_refusals(name: &Name, draft: &mut Draft<'_>) {
    let holder = draft.state().attachments.get(name).filter(|it| !it.refused.is_empty());
    if let Some(holder) = holder.cloned() {
        draft.put(name, Attachment { refused: Default::default(), ..Arc::unwrap_or_clone(holder) });
    }
}

/// A token that was made for other machines does not overwrite what operators set on this one.
fn merged(
    old: &OperatorSettings,
    added: &OperatorSettings,
    overwrite: bool,
) -> Result<OperatorSettings> {
    let labels = added.labels.iter().filter(|(key, _)| overwrite || !old.labels.contains_key(*key));
    let is_set =
        |new: &Taint| old.taints.iter().any(|it| (&it.key, it.effect) == (&new.key, new.effect));
    let taints = added.taints.iter().filter(|taint| overwrite || !is_set(taint));
    let labels = labels.map(|(key, value)| Edit::SetLabel(key.clone(), value.clone()));
    let edits: Vec<_> = labels.chain(taints.cloned().map(Edit::SetTaint)).collect();
    old.edited(&edits, &Default::default(), true)
        .map_err(|why| Error::Precondition(why.to_string()))
}

pub fn find<'a>(name: &str, state: &'a State) -> Result<&'a Enrolment> {
    let enrolment = state.enrolments.get(name).map(|enrolment| &**enrolment);
    enrolment.ok_or_else(|| {
        Error::NotFound(format!(
            "node {name:?} is not enrolled; `muster get enrolments` lists those that are"
        ))
    })
}

pub fn revoke(name: &Name, draft: &mut Draft<'_>) -> Result<()> {
    let enrolment = find(name, draft.state())?.clone();
    if !enrolment.revoked {
        draft.put(name, Enrolment { revoked: true, ..enrolment });
    }
    Ok(())
}

/// Notes a renewal, unless it moves the expiry so little that it would only fill the log.
pub fn note_renewal(certificate: &NodeCertificate, draft: &mut Draft<'_>) -> Result<()> {
    let enrolment = find(&certificate.name, draft.state())?.clone();
    let [start, expires] =
        [certificate.validity.start, certificate.validity.end].map(Timestamp::from);
    if (expires.seconds - enrolment.expires.seconds).abs() >= (expires.seconds - start.seconds) / 4
    {
        draft.put(&certificate.name, Enrolment { expires, ..enrolment });
    }
    Ok(())
}
