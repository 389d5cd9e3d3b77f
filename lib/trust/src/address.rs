//! Where an aggregator is.

use std::fmt;
use std::str::FromStr;

use tonic::transport::{Endpoint, Uri};

use crate::Token;

const DEFAULT_PORT: u16 = 7447;

/// Its scheme and port may be left out.
#[derive(Clone, Debug)]
pub struct Address {
    /// Always `http`, since TLS is added beneath it.
    uri: Uri,
    /// Absent if no scheme was given.
    is_tls: Option<bool>,
}

/// None repeats the text, which may be a secret.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AddressError {
    #[error("expected http://HOST:PORT, https://HOST:PORT or HOST[:PORT]")]
    Malformed,
    #[error("only http:// and https:// are supported")]
    Scheme,
    #[error("that is a token, not an address; pass it in --token-file")]
    Token,
}

impl Address {
    pub fn is_plain(&self) -> bool {
        self.is_tls == Some(false)
    }

    /// Settles the scheme, if none was given.
    pub fn or_tls(&self, is_tls: bool) -> Self {
        Self { uri: self.uri.clone(), is_tls: self.is_tls.or(Some(is_tls)) }
    }

    /// For a plain connection, or for [`crate::Dialer::connect`].
    pub fn endpoint(&self) -> Endpoint {
        Endpoint::from(self.uri.clone())
    }
}

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let (is_tls, place) = match text.trim().split_once("://") {
            None => (None, text.trim()),
            Some((scheme, place)) if scheme.eq_ignore_ascii_case("http") => (Some(false), place),
            Some((scheme, place)) if scheme.eq_ignore_ascii_case("https") => (Some(true), place),
            Some(_) => return Err(AddressError::Scheme),
        };
        if place.parse::<Token>().is_ok() {
            return Err(AddressError::Token);
        }
        let place = place.trim_end_matches('/');
        let (host, port) = match place.rsplit_once(':').filter(|_| !place.ends_with(']')) {
            Some((host, port)) => (host, port.parse().map_err(|_| AddressError::Malformed)?),
            None => (place, DEFAULT_PORT),
        };
        let uri = format!("http://{host}:{port}").parse::<Uri>().ok();
        let uri = uri.filter(|uri| !host.is_empty() && uri.host() == Some(host));
        Ok(Self { uri: uri.ok_or(AddressError::Malformed)?, is_tls })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = self.is_tls.map_or("", |is_tls| if is_tls { "https://" } else { "http://" });
        write!(f, "{scheme}{}", self.uri.authority().map_or("", |place| place.as_str()))
    }
}
