//! What access to the database alone allows: securing it, and making an admin token.

use std::path::Path;
use std::sync::Arc;

use muster_model::Name;
use muster_trust::random;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Issuer;
use crate::StartError;
use crate::store::Store;
use crate::view::View;
use crate::writer::Writer;
use muster_fleet::Draft;
use muster_fleet::commands::tokens::NewToken;
use muster_fleet::error::{Error, Result};
use muster_fleet::state::{Authority, Cause, JoinTerms, Kind, Origin, Role};

const FIRST_ADMIN: &str = "admin";
/// Begins the actor of these commands. No token's name has a space.
const PROGRAM: &str = "muster-aggregator ";

/// What replacing a lost admin token comes to.
#[derive(Debug)]
pub struct Replacement {
    pub token: muster_trust::Token,
    /// The tokens that `init` and `admin-token` had made.
    pub voided: Vec<String>,
    /// The admin tokens that still work, each with its creator: the lost one may have made them.
    pub others: Vec<(String, String)>,
}

/// Writes through the log like an aggregator, so running ones follow within a second.
pub struct Administration {
    store: Store,
    view: Arc<View>,
    writer: Writer,
    _stop_writer: DropGuard,
}

impl Administration {
    /// Connects, and brings the schema up to date.
    pub async fn open(url: &str, password_file: Option<&Path>) -> Result<Self, StartError> {
        let store = Store::open(url, password_file).await?;
        let (view, stop) = (Arc::new(View::new(1)), CancellationToken::new());
        let _stop_writer = stop.clone().drop_guard();
        let (writer, _) = Writer::start(store.clone(), view.clone(), Arc::default(), stop).await?;
        Ok(Self { store, view, writer, _stop_writer })
    }

    pub fn is_secured(&self) -> bool {
        self.view.read().authority().is_some()
    }

    /// Makes the CA, and returns the first admin token. Replacing a CA voids every credential.
    pub async fn init(&self, replace_ca: bool) -> Result<muster_trust::Token, StartError> {
        let admin = admin(Some(Name::literal(FIRST_ADMIN)));
        Ok(make_authority(&self.store, &self.writer, replace_ca, move |draft| admin.decide(draft))
            .await?)
    }

    /// Makes an admin token in place of those that were made from the database before.
    pub async fn admin_token(&self) -> Result<Replacement, StartError> {
        let admin = admin(None);
        let command = move |draft: &mut Draft<'_>| {
            let (mut voided, mut others) = (Vec::new(), Vec::new());
            for (name, token) in &draft.state().tokens {
                if token.creator.starts_with(PROGRAM) {
                    voided.push(name.to_string());
                } else if token.role == Role::Admin
                    && token.expires.is_none_or(|end| end > draft.now())
                {
                    others.push((name.to_string(), token.creator.clone()));
                }
            }
            voided.iter().for_each(|name| draft.remove(Kind::Token, name));
            Ok(Replacement { token: admin.decide(draft)?, voided, others })
        };
        Ok(self.writer.submit(origin("admin-token"), command).await?)
    }
}

/// Makes a CA, and runs `then` in the same commit. `Precondition` means that there is one already.
pub async fn make_authority<T: Send + 'static>(
    store: &Store,
    writer: &Writer,
    replace_ca: bool,
    then: impl Fn(&mut Draft<'_>) -> Result<T> + Send + Sync + 'static,
) -> Result<T> {
    let issuer = Issuer::generate()?;
    store.add_authority_key(issuer.pin(), issuer.private_key()).await?;
    let authority = Authority { certificate: issuer.certificate().to_vec() };
    let command = move |draft: &mut Draft<'_>| {
        let old = draft.state().authority().map(|old| old.pin());
        if old.is_some() && !replace_ca {
            return Err(Error::Precondition(
                "this database is already secured. Another aggregator needs only to be \
                 started on it; for a new admin token, run `muster-aggregator admin-token`"
                    .into(),
            ));
        }
        void_credentials(draft);
        draft.put(Authority::KEY, authority.clone());
        Ok((then(draft)?, old))
    };
    let outcome = writer.submit(origin("init"), command).await;
    let unused = match &outcome {
        Ok((_, old)) => *old,
        Err(Error::Precondition(_)) => Some(issuer.pin()),
        // The commit may have gone through.
        Err(_) => None,
    };
    if let Some(pin) = unused
        && let Err(error) = store.remove_authority_key(pin).await
    {
        tracing::warn!("cannot delete the unused key of CA {pin:.12}: {error}");
    }
    Ok(outcome?.0)
}

pub fn admin(name: Option<Name>) -> NewToken {
    NewToken { name, secret: random(), role: Role::Admin, ttl: None, terms: JoinTerms::default() }
}

pub fn origin(command: &str) -> Origin {
    Origin::new(Cause::OPERATOR, &format!("{PROGRAM}{command}"))
}

/// Revocations are kept, so that those machines still need consent to come back.
fn void_credentials(draft: &mut Draft<'_>) {
    let tokens: Vec<_> = draft.state().tokens.keys().cloned().collect();
    tokens.iter().for_each(|name| draft.remove(Kind::Token, name));
    let enrolments = draft.state().enrolments.iter().filter(|(_, enrolment)| !enrolment.revoked);
    let names: Vec<_> = enrolments.map(|(name, _)| name.clone()).collect();
    names.iter().for_each(|name| draft.remove(Kind::Enrolment, name));
}
