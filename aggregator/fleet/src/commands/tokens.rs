//! Makes, revokes and clears away tokens.

use std::time::{Duration, SystemTime};

use muster_model::Name;
use muster_model::text::did_you_mean;
use muster_proto::Timestamp;
use muster_trust::Secret;

use crate::Draft;
use crate::error::{Error, Result};
use crate::state::{Digest, JoinTerms, Kind, Role, SiteSession, State, Token};

const MOST_TOKENS: usize = 100_000;
/// For this long, its holder is told that a token has expired.
const KEPT_AFTER_EXPIRY_SECONDS: i64 = 7 * 86_400;
const REMOVALS_PER_COMMAND: usize = 2000;
/// The log's actors that are not tokens.
const RESERVED_NAMES: [&str; 3] = ["aggregator", "agent", "anonymous"];

pub struct NewToken {
    pub name: Option<Name>,
    pub secret: Secret,
    pub role: Role,
    pub ttl: Option<Duration>,
    pub terms: JoinTerms,
}

impl NewToken {
    pub fn decide(&self, draft: &mut Draft<'_>) -> Result<muster_trust::Token> {
        let ca = draft.state().authority().map(|authority| authority.pin()).ok_or_else(|| {
            Error::Precondition("the database is not secured; run `muster-aggregator init`".into())
        })?;
        let secret_digest = Digest::of(&self.secret);
        // A default name follows from the secret, so that a retry arrives at the same one.
        let name = self.name.as_ref().map_or_else(
            || format!("{}-{}", self.role, hex::encode(&secret_digest.0[..4])),
            Name::to_string,
        );
        if RESERVED_NAMES.contains(&name.as_str()) {
            return Err(Error::invalid("name", format!("the name {name} is reserved")));
        }
        let now = draft.now();
        match draft.state().tokens.get(name.as_str()) {
            Some(old) if old.secret_digest == secret_digest && old.role == self.role => {}
            Some(old) if old.expires.is_none_or(|end| end > now) => {
                return Err(Error::AlreadyExists(format!(
                    "token {name} exists; choose another name, or `muster token revoke {name}` first"
                )));
            }
            _ if draft.state().tokens.len() >= MOST_TOKENS => {
                return Err(Error::Precondition(format!(
                    "there are {MOST_TOKENS} tokens; revoke some"
                )));
            }
            _ => {
                let end = |ttl: Duration| Timestamp {
                    nanos: 0,
                    ..Timestamp::from(SystemTime::from(now) + ttl)
                };
                let token = Token {
                    secret_digest,
                    role: self.role,
                    created: now,
                    creator: draft.origin().actor.clone(),
                    expires: self.ttl.map(end),
                    terms: self.terms.clone(),
                    uses: 0,
                    sign_outs: Default::default(),
                };
                draft.put(&name, token);
            }
        }
        Ok(muster_trust::Token { name, secret: self.secret, ca })
    }
}

pub fn find<'a>(name: &str, state: &'a State) -> Result<&'a Token> {
    state.tokens.get(name).map(|token| &**token).ok_or_else(|| {
        let hint = did_you_mean(name, state.tokens.keys().take(1000).map(Name::as_str));
        Error::NotFound(format!("token {name:?} not found{hint}"))
    })
}

/// Ends one of a token's sessions on the site.
pub fn sign_out(name: &str, session: SiteSession, draft: &mut Draft<'_>) {
    if let Some(mut token) = draft.state().tokens.get(name).map(|token| Token::clone(token)) {
        token.sign_outs.add(session, draft.now());
        draft.put(name, token);
    }
}

pub fn expire(draft: &mut Draft<'_>) -> Result<()> {
    let oldest_kept = draft.now().seconds - KEPT_AFTER_EXPIRY_SECONDS;
    let tokens = draft.state().tokens.iter();
    let old =
        tokens.filter(|(_, token)| token.expires.is_some_and(|end| end.seconds < oldest_kept));
    let names: Vec<_> = old.map(|(name, _)| name.clone()).take(REMOVALS_PER_COMMAND).collect();
    names.iter().for_each(|name| draft.remove(Kind::Token, name));
    Ok(())
}
