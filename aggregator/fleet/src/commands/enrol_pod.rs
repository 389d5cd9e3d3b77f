//! Enrols a machine on Kubernetes' word that the caller is an agent's pod on its Node.

use muster_model::{Name, OperatorSettings};
use muster_proto::Timestamp;

use super::enrol::forget_refusals;
use crate::Draft;
use crate::error::{Error, Result};
use crate::state::{Digest, Enrolment, State, Token};

/// Stands in an enrolment for the name of a token.
pub const KUBERNETES: &str = "kubernetes";
/// No secret has this digest, so no token of that name can pass for Kubernetes.
const NO_TOKEN: Digest = Digest([0; 32]);

pub struct PodJoin {
    pub name: Name,
    pub key_digest: Digest,
    pub fingerprint: String,
    pub new_id: String,
    pub expires: Timestamp,
}

impl PodJoin {
    /// Returns the enrolment's id. A reinstalled machine takes its node over, and shuts the old one out.
    pub fn decide(&self, draft: &mut Draft<'_>) -> Result<String> {
        let (name, old) = (&self.name, draft.state().enrolments.get(&self.name).cloned());
        if let Some(own) =
            old.as_ref().filter(|old| !old.revoked && old.key_digest == self.key_digest)
        {
            draft.put(name, Enrolment { expires: self.expires, ..(**own).clone() });
            return Ok(own.id.clone());
        }
        if let Some(obstacle) = self.obstacle(draft.state()) {
            let (token_name, token) = self.consent(draft).ok_or_else(|| {
                Error::AlreadyExists(format!(
                    "node {name} {obstacle}; an admin lets this pod take it with `muster token create \
                     --rejoin {name}`, whose token nobody needs to pass on"
                ))
            })?;
            draft.put(&token_name, Token { uses: token.uses.saturating_add(1), ..token });
        }
        forget_refusals(name, draft);
        let enrolment = Enrolment {
            id: self.new_id.clone(),
            token: Name::literal(KUBERNETES),
            token_digest: NO_TOKEN,
            key_digest: self.key_digest,
            joined: draft.now(),
            expires: self.expires,
            revoked: false,
            settings: old.map_or_else(OperatorSettings::default, |old| old.settings.clone()),
        };
        draft.put(name, enrolment);
        Ok(self.new_id.clone())
    }

    /// Kubernetes speaks for its own Nodes, and not for another machine of the fleet that has the name.
    fn obstacle(&self, state: &State) -> Option<&'static str> {
        let holder = state.attachments.get(&self.name);
        let is_holder = holder
            .is_some_and(|it| !it.fingerprint.is_empty() && it.fingerprint == self.fingerprint);
        match state.enrolments.get(&self.name) {
            Some(old) if old.revoked => Some("has been revoked"),
            Some(old) if old.token_digest != NO_TOKEN && !is_holder => {
                Some("is enrolled by another machine, with a token")
            }
            None if state.nodes.contains_key(&self.name) && holder.is_none() => {
                Some("is registered by a script")
            }
            _ => None,
        }
    }

    /// A token for this very name, made since the node last joined.
    fn consent(&self, draft: &Draft<'_>) -> Option<(Name, Token)> {
        let joined = draft.state().enrolments.get(&self.name).map(|old| old.joined);
        let found = draft.state().tokens.iter().find(|(_, token)| {
            token.terms.rejoin.contains(&self.name)
                && Some(token.created) > joined
                && token.expires.is_none_or(|end| end > draft.now())
                && token.terms.max_uses.is_none_or(|most| token.uses < most)
        });
        found.map(|(name, token)| (name.clone(), Token::clone(token)))
    }
}
