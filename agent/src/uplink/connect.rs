//! Where an aggregator is, and how a connection to it is made.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use muster_proto::v1::agent_service_client::AgentServiceClient;
use tonic::transport::{Channel, Endpoint, Error, Uri};

const DEFAULT_PORT: u16 = 7447;
const CONNECT_DEADLINE: Duration = Duration::from_secs(3);

pub type Client = AgentServiceClient<Channel>;

#[derive(Clone)]
pub struct Address(Uri);

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected http://HOST:PORT or HOST[:PORT]";
        let (scheme, place) = text.trim().split_once("://").unwrap_or(("http", text.trim()));
        if !scheme.eq_ignore_ascii_case("http") {
            return Err("only http:// is supported");
        }
        let place = place.trim_end_matches('/');
        let (host, port) = match place.rsplit_once(':').filter(|_| !place.ends_with(']')) {
            Some((host, port)) => (host, port.parse().map_err(|_| EXPECTED)?),
            None => (place, DEFAULT_PORT),
        };
        let uri: Uri = format!("http://{host}:{port}").parse().map_err(|_| EXPECTED)?;
        (!host.is_empty() && uri.host() == Some(host)).then_some(Self(uri)).ok_or(EXPECTED)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.to_string().trim_end_matches('/'))
    }
}

/// Sets no keep-alive: the replies to heartbeats show whether the aggregator is there.
pub async fn connect(address: &Address) -> Result<Client, Error> {
    let endpoint = Endpoint::from(address.0.clone()).connect_timeout(CONNECT_DEADLINE);
    Ok(Client::new(endpoint.connect().await?))
}
