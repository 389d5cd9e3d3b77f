//! Who is making a call, and whether their credential still holds.

use std::sync::Arc;

use muster_model::Name;
use muster_proto::Timestamp;
use muster_trust::NodeCertificate;

use crate::error::{Error, Result};
use crate::state::{Digest, Role, State};

/// Who a call claims to come from. Only [`Caller::confirm`] says whether that is so.
#[derive(Clone)]
pub enum Caller {
    /// Anyone at all, on an aggregator that is not secured.
    Anyone,
    Token {
        name: Name,
        secret_digest: Digest,
    },
    Node(Arc<NodeCertificate>),
}

/// What a confirmed caller has.
pub struct Standing {
    /// Absent for a node.
    pub role: Option<Role>,
    pub expires: Option<Timestamp>,
}

fn refuse<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::Unauthenticated(message.into()))
}

impl Caller {
    /// The name of its token or enrolment.
    pub fn name(&self) -> &str {
        match self {
            Self::Anyone => "anonymous",
            Self::Token { name, .. } => name,
            Self::Node(certificate) => &certificate.name,
        }
    }

    /// How it is recorded with a change, unless it has no credential.
    pub fn actor(&self) -> Option<String> {
        match self {
            Self::Anyone => None,
            Self::Token { name, .. } => Some(name.to_string()),
            Self::Node(certificate) => Some(format!("node:{}", certificate.name)),
        }
    }

    /// Whether `state` has this very credential, in whatever condition.
    pub fn is_known(&self, state: &State) -> bool {
        match self {
            Self::Anyone => true,
            Self::Token { name, secret_digest } => {
                state.tokens.get(name).is_some_and(|token| token.secret_digest == *secret_digest)
            }
            Self::Node(node) => {
                state.enrolments.get(&*node.name).is_some_and(|own| own.id == node.enrolment)
            }
        }
    }

    pub fn confirm(&self, state: &State, now: Timestamp) -> Result<Standing> {
        let name = self.name();
        match self {
            Self::Anyone if state.authority().is_none() => {
                Ok(Standing { role: Some(Role::Admin), expires: None })
            }
            Self::Anyone => refuse("this aggregator has been secured, and now needs a credential"),
            Self::Token { .. } => match state.tokens.get(name).filter(|_| self.is_known(state)) {
                None => refuse(format!(
                    "token {name} has been revoked, expired over a week ago or is mistyped; ask an \
                     admin for a new one"
                )),
                Some(token) => match token.expires {
                    Some(end) if end <= now => refuse(format!(
                        "token {name} expired at {end}; an admin makes a new one with `muster \
                         token create`"
                    )),
                    expires => Ok(Standing { role: Some(token.role), expires }),
                },
            },
            Self::Node(certificate) => {
                let end = Timestamp::from(certificate.validity.end);
                match state.enrolments.get(name) {
                    None => refuse(format!(
                        "node {name} has been deleted; to bring it back, run `muster-agent join` \
                         with a new token"
                    )),
                    Some(enrolment) if enrolment.id != certificate.enrolment => refuse(format!(
                        "another machine has since joined as node {name}; run `muster-agent join` \
                         with another --name"
                    )),
                    Some(enrolment) if enrolment.revoked => refuse(format!(
                        "node {name} has been revoked; to let it back, run `muster-agent join` \
                         with a token from `muster token create --rejoin {name}`"
                    )),
                    Some(_) if end <= now => refuse(format!(
                        "the certificate of node {name} expired at {end}; run `muster-agent join \
                         --name {name}` with any join token"
                    )),
                    Some(_) => Ok(Standing { role: None, expires: Some(end) }),
                }
            }
        }
    }

    /// Refuses a reporter's token that is for other nodes.
    pub fn may_report(&self, node: &Name, state: &State) -> Result<()> {
        match state.tokens.get(self.name()).map(|token| &token.terms.nodes[..]) {
            Some(nodes @ [_, ..]) if !nodes.contains(node) => {
                Err(Error::Denied(format!("token {} is not for node {node}", self.name())))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a node that names another.
    pub fn may_speak_for(&self, node: &str) -> Result<()> {
        match self {
            Self::Node(own) if own.name != node => Err(Error::Denied(format!(
                "node {0} speaks only for itself, not for {node}; run its agent without --name, or \
                 with --name {0}",
                own.name
            ))),
            _ => Ok(()),
        }
    }
}
