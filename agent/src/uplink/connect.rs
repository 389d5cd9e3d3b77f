//! Where an aggregator is, and how a connection to it is made.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use muster_trust::{Dialer, Token};
use tonic::Status;
use tonic::transport::{Channel, Endpoint, Uri};

const DEFAULT_PORT: u16 = 7447;
const CONNECT_DEADLINE: Duration = Duration::from_secs(3);
/// Longer, since handshakes queue when a whole fleet comes back.
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub struct Address {
    /// Always `http`, since TLS is added beneath it.
    uri: Uri,
    /// Absent if no scheme was given.
    is_tls: Option<bool>,
}

impl Address {
    pub fn is_plain(&self) -> bool {
        self.is_tls == Some(false)
    }

    /// Settles the scheme, if none was given.
    pub fn or_tls(&self, is_tls: bool) -> Self {
        Self { uri: self.uri.clone(), is_tls: self.is_tls.or(Some(is_tls)) }
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected http://HOST:PORT, https://HOST:PORT or HOST[:PORT]";
        let (is_tls, place) = match text.trim().split_once("://") {
            None => (None, text.trim()),
            Some((scheme, place)) if scheme.eq_ignore_ascii_case("http") => (Some(false), place),
            Some((scheme, place)) if scheme.eq_ignore_ascii_case("https") => (Some(true), place),
            Some(_) => return Err("only http:// and https:// are supported"),
        };
        if place.parse::<Token>().is_ok() {
            return Err("that is a token; give the address here, and the token in --token-file");
        }
        let place = place.trim_end_matches('/');
        let (host, port) = match place.rsplit_once(':').filter(|_| !place.ends_with(']')) {
            Some((host, port)) => (host, port.parse().map_err(|_| EXPECTED)?),
            None => (place, DEFAULT_PORT),
        };
        let uri: Uri = format!("http://{host}:{port}").parse().map_err(|_| EXPECTED)?;
        (!host.is_empty() && uri.host() == Some(host))
            .then_some(Self { uri, is_tls })
            .ok_or(EXPECTED)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = self.is_tls.map_or("", |is_tls| if is_tls { "https://" } else { "http://" });
        write!(f, "{scheme}{}", self.uri.authority().map_or("", |place| place.as_str()))
    }
}

/// Sets no keep-alive: the replies to heartbeats show whether the aggregator is there.
pub async fn connect(address: &Address, tls: Option<&Dialer>) -> Result<Channel, Status> {
    let endpoint = Endpoint::from(address.uri.clone());
    let channel = match tls {
        Some(dialer) => dialer.connect(&endpoint.connect_timeout(HANDSHAKE_DEADLINE)).await,
        None => endpoint.connect_timeout(CONNECT_DEADLINE).connect().await,
    };
    channel.map_err(|error| Status::unavailable(super::root_cause(&error)))
}
