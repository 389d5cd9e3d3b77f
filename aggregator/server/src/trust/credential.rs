//! Reads a call's credential, and watches it for as long as a stream lasts.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use muster_fleet::Caller;
use muster_fleet::error::{Error, Result};
use muster_fleet::state::Digest;

use super::Peer;
use crate::view::View;

/// A stream's expiry is looked at again this often, in case the clock has been set.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

fn refuse<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::Unauthenticated(message.into()))
}

/// Reads a call's credential, on a secured aggregator.
pub fn claimed_caller(peer: &Peer, authorization: Option<&[u8]>) -> Result<Caller> {
    if !peer.is_encrypted {
        return refuse(
            "this aggregator needs TLS and a credential: use https://, after `muster login` \
                 or, on a node, `muster-agent join`",
        );
    }
    let Some(header) = authorization else {
        return peer.certificate.clone().map(Caller::Node).map_or_else(
            || refuse("no credential was given; send the header `authorization: Bearer TOKEN`"),
            Ok,
        );
    };
    let words = str::from_utf8(header).ok().and_then(|header| header.split_once(' '));
    let Some((_, text)) = words.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
        return refuse("write the authorization header as `Bearer TOKEN`");
    };
    let token: muster_trust::Token =
        text.parse().or_else(|error| refuse(format!("cannot read the token: {error}")))?;
    let name = token.name.parse().or_else(|_| refuse("the token is mistyped"))?;
    Ok(Caller::Token { name, secret_digest: Digest::of(&token.secret) })
}

/// Waits until the credential no longer holds, and says why.
pub async fn lapse(caller: Caller, view: Arc<View>) -> Error {
    loop {
        let change = view.credentials.slot(caller.name()).notified();
        let expires = match caller.confirm(&view.read(), SystemTime::now().into()) {
            Ok(standing) => standing.expires.map(SystemTime::from),
            Err(error) => return error,
        };
        let left = expires.map(|end| end.duration_since(SystemTime::now()).unwrap_or_default());
        let _ =
            tokio::time::timeout(left.unwrap_or(LONGEST_SLEEP).min(LONGEST_SLEEP), change).await;
    }
}
