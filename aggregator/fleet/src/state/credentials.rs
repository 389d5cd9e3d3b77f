//! Who may call. These are stored and logged like any object, so none of them holds a secret.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use muster_model::text::quoted;
use muster_model::{Name, OperatorSettings};
use muster_proto::Timestamp;
use muster_trust::CaPin;
use serde::{Deserialize, Serialize};

use super::Digest;

/// The fleet's CA. Once there is one, no aggregator serves without credentials.
#[derive(Clone, Serialize, Deserialize)]
pub struct Authority {
    #[serde(with = "hex")]
    pub certificate: Vec<u8>,
}

impl Authority {
    pub const KEY: &str = "current";

    pub fn pin(&self) -> CaPin {
        CaPin::of(&self.certificate)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Viewer,
    Scheduler,
    Admin,
    Join,
    Reporter,
}

impl Role {
    const ALL: [Self; 5] = [Self::Viewer, Self::Scheduler, Self::Admin, Self::Join, Self::Reporter];

    pub fn includes(self, other: Self) -> bool {
        self == other
            || matches!(
                (self, other),
                (Self::Admin, Self::Scheduler | Self::Viewer | Self::Reporter)
                    | (Self::Scheduler, Self::Viewer)
            )
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Viewer => "viewer",
            Self::Scheduler => "scheduler",
            Self::Admin => "admin",
            Self::Join => "join",
            Self::Reporter => "reporter",
        })
    }
}

impl FromStr for Role {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|role| role.to_string() == text).ok_or_else(|| {
            format!(
                "{} is not a role; there are viewer, scheduler, admin, reporter and join",
                quoted(text)
            )
        })
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Token {
    /// The secret is 160 random bits, so a slow hash would add nothing.
    pub secret_digest: Digest,
    pub role: Role,
    pub created: Timestamp,
    pub creator: String,
    pub expires: Option<Timestamp>,
    pub terms: JoinTerms,
    pub uses: u32,
    #[serde(default)]
    pub sign_outs: SignOuts,
}

/// One signing in to the site: when it ends, in Unix seconds, and a random number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SiteSession {
    pub end: i64,
    pub id: u32,
}

/// A token's sessions that were ended before their time.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SignOuts {
    sessions: BTreeSet<SiteSession>,
    /// Sessions up to this one have ended too: that is how the list stays short.
    floor: Option<SiteSession>,
}

impl SignOuts {
    const MOST: usize = 100;

    pub fn includes(&self, session: SiteSession) -> bool {
        self.sessions.contains(&session) || Some(session) <= self.floor
    }

    pub fn add(&mut self, session: SiteSession, now: Timestamp) {
        self.sessions.retain(|other| other.end > now.seconds);
        self.sessions.insert(session);
        if self.sessions.len() > Self::MOST {
            self.floor = self.floor.max(self.sessions.pop_first());
        }
    }
}

/// What a join token or a reporter's offers. It is empty for other roles.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JoinTerms {
    pub max_uses: Option<u32>,
    pub settings: OperatorSettings,
    /// If not empty, the only names that may be joined as, and consent to take them over.
    pub rejoin: Vec<Name>,
    /// If not empty, the only nodes that a reporter may report.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<Name>,
}

/// One machine's right to speak for a node. Every certificate that carries its id is good until it
/// expires, so a renewal whose reply is lost, or which a restore forgets, locks nobody out.
#[derive(Clone, Serialize, Deserialize)]
pub struct Enrolment {
    pub id: String,
    pub token: Name,
    /// With `key_digest`, tells a retry of the last join from a new one.
    pub token_digest: Digest,
    pub key_digest: Digest,
    pub joined: Timestamp,
    /// For people only: each certificate has its own.
    pub expires: Timestamp,
    pub revoked: bool,
    /// What the node starts with, if it did not exist when the machine joined.
    pub settings: OperatorSettings,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_sign_out_is_forgotten_however_many_follow() {
        let (mut ended, session) = (SignOuts::default(), |end| SiteSession { end, id: 7 });
        (1..=500).for_each(|end| ended.add(session(end), Timestamp::default()));
        assert!((1..=500).all(|end| ended.includes(session(end))));
        assert!(!ended.includes(session(501)));
        assert_eq!(ended.sessions.len(), SignOuts::MOST);
    }
}
