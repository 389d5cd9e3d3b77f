//! TLS and credentials. `docs/security.md` describes the scheme; `api/access.rs` says who may call
//! what.

mod acceptor;
mod connection;
mod credential;
pub mod init;
mod issuer;
mod own_certificate;
mod tls;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use parking_lot::RwLock;
use rustls::ServerConfig;

pub use acceptor::connections;
pub use connection::Peer;
pub use credential::{claimed_caller, lapse};
pub use init::{Administration, Replacement};
pub use issuer::Issuer;
pub use own_certificate::OwnCertificate;

use crate::Config;
use crate::store::Store;
use crate::view::View;
use muster_fleet::error::{Error, Result};
use muster_fleet::state::State;

const CHECK_MILLIS: std::ops::Range<u64> = 400..600;

/// What an aggregator needs to serve TLS. It is replaced whole when any part changes.
pub struct Keys {
    pub issuer: Arc<Issuer>,
    /// When the certificate from the fleet's CA expires, and the operator's if there is one.
    pub expiries: (SystemTime, Option<SystemTime>),
    renew_at: SystemTime,
    tls: Arc<ServerConfig>,
}

pub struct Trust {
    /// Never unset, so that restoring an older database cannot open a running aggregator.
    was_secured: AtomicBool,
    keys: RwLock<Option<Arc<Keys>>>,
}

impl Trust {
    pub fn new(is_secured: bool) -> Self {
        Self { was_secured: is_secured.into(), keys: RwLock::default() }
    }

    /// Whether calls need no credentials.
    pub fn is_open(&self, state: &State) -> bool {
        state.authority().is_none() && !self.was_secured.load(Ordering::Relaxed)
    }

    pub fn keys(&self) -> Option<Arc<Keys>> {
        self.keys.read().clone()
    }

    pub fn issuer(&self) -> Result<Arc<Issuer>> {
        self.keys().map(|keys| keys.issuer.clone()).ok_or_else(|| {
            Error::Precondition(
                "this aggregator is not secured, so it has no tokens or enrolments; run \
                 `muster-aggregator init` on its database, or `muster up --secure`"
                    .into(),
            )
        })
    }
}

/// Follows `init`, renews the aggregator's certificate, and reloads the operator's.
pub struct KeyKeeper {
    pub trust: Arc<Trust>,
    pub view: Arc<View>,
    pub store: Store,
    pub config: Config,
    pub own_certificate: Option<OwnCertificate>,
}

impl KeyKeeper {
    pub async fn keep_current(&mut self) {
        let mut is_stale = false;
        loop {
            tokio::time::sleep(Duration::from_millis(fastrand::u64(CHECK_MILLIS))).await;
            is_stale |= self.own_certificate.as_mut().is_some_and(OwnCertificate::reload);
            match self.refresh(is_stale).await {
                Ok(()) => is_stale = false,
                Err(error) => tracing::warn!("cannot set up TLS: {error}"),
            }
        }
    }

    pub async fn refresh(&self, is_stale: bool) -> Result<()> {
        let own = self.own_certificate.as_ref();
        let Some(authority) = self.view.read().authority().cloned() else { return Ok(()) };
        self.trust.was_secured.store(true, Ordering::Relaxed);
        let issuer = match self.trust.keys().filter(|keys| keys.issuer.pin() == authority.pin()) {
            Some(keys) if !is_stale && SystemTime::now() < keys.renew_at => return Ok(()),
            Some(keys) => keys.issuer.clone(),
            None => {
                let key = self.store.authority_key(authority.pin()).await?;
                tracing::info!("requiring TLS and credentials, with CA {:.12}", authority.pin());
                Arc::new(Issuer::load(authority.certificate.clone(), &key)?)
            }
        };
        let (now, lifetime) = (SystemTime::now(), self.config.server_certificate_lifetime);
        let issued = issuer.for_server(tls::names(&self.config), now + lifetime)?;
        let tls = tls::server_config(&issuer, issued, own.map(OwnCertificate::certified))
            .map_err(issuer::unusable)?;
        let expiries = (now + lifetime, own.and_then(OwnCertificate::expiry));
        let keys = Keys { issuer, expiries, renew_at: now + lifetime / 2, tls };
        *self.trust.keys.write() = Some(Arc::new(keys));
        Ok(())
    }
}
