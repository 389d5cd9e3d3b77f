//! How a connection to an aggregator is made.

use std::time::Duration;

use anyhow::{Result, bail};
use muster_model::text::quoted;
use muster_proto::v1::hardware_service_client::HardwareServiceClient;
use muster_proto::v1::node_service_client::NodeServiceClient;
use muster_proto::v1::placement_service_client::PlacementServiceClient;
use muster_proto::v1::rule_service_client::RuleServiceClient;
use tonic::transport::{Channel, Endpoint, Uri};

pub const DEFAULT_SERVER: &str = "http://127.0.0.1:7447";
const DEFAULT_PORT: u16 = 7447;
const CONNECT_TIME: Duration = Duration::from_secs(3);
/// Pings tell a frozen aggregator from a slow answer, in time to try another.
const PING_TIME: Duration = Duration::from_secs(5);
pub const LARGEST_ANSWER: usize = 256 << 20;

#[derive(clap::Args)]
#[group(id = "connection-options")]
#[command(next_help_heading = "Connection")]
pub struct Options {
    /// The aggregator; several, separated by commas, are tried in turn
    #[arg(short, long, global = true, env = "MUSTER_SERVER", value_name = "URL")]
    #[arg(default_value = DEFAULT_SERVER)]
    server: String,
    /// How long to wait for each answer
    #[arg(long, global = true, value_name = "DURATION", default_value = "60s")]
    #[arg(value_parser = humantime::parse_duration)]
    pub request_timeout: Duration,
}

impl Options {
    pub fn endpoints(&self) -> Result<Vec<Endpoint>> {
        let servers = self.server.split(',').map(str::trim).filter(|server| !server.is_empty());
        let endpoints = servers.map(endpoint).collect::<Result<Vec<_>>>()?;
        if endpoints.is_empty() { Ok(vec![endpoint(DEFAULT_SERVER)?]) } else { Ok(endpoints) }
    }
}

/// Reads a URL whose scheme and port may be left out.
fn endpoint(server: &str) -> Result<Endpoint> {
    let uri = server.parse::<Uri>().ok().filter(|uri| matches!(uri.path(), "" | "/"));
    let authority = uri.as_ref().and_then(Uri::authority).filter(|it| !it.host().is_empty());
    let url = match (uri.as_ref().and_then(Uri::scheme_str), authority) {
        (None | Some("http"), Some(it)) if it.port().is_some() => format!("http://{it}"),
        (None | Some("http"), Some(it)) if it == it.host() => format!("http://{it}:{DEFAULT_PORT}"),
        _ => bail!("invalid server {}: write it as http://HOST:PORT", quoted(server)),
    };
    Ok(Endpoint::from_shared(url)?
        .connect_timeout(CONNECT_TIME)
        .http2_keep_alive_interval(PING_TIME)
        .keep_alive_timeout(PING_TIME))
}

/// A connection to one aggregator.
#[derive(Clone)]
pub struct Connection(Channel);

impl Connection {
    pub async fn open(endpoint: &Endpoint) -> Result<Self, tonic::transport::Error> {
        endpoint.connect().await.map(Self)
    }

    pub fn rules(self) -> RuleServiceClient<Channel> {
        RuleServiceClient::new(self.0).max_decoding_message_size(LARGEST_ANSWER)
    }

    pub fn placement(self) -> PlacementServiceClient<Channel> {
        PlacementServiceClient::new(self.0).max_decoding_message_size(LARGEST_ANSWER)
    }

    pub fn hardware(self) -> HardwareServiceClient<Channel> {
        HardwareServiceClient::new(self.0).max_decoding_message_size(LARGEST_ANSWER)
    }

    pub fn nodes(self) -> NodeServiceClient<Channel> {
        NodeServiceClient::new(self.0).max_decoding_message_size(LARGEST_ANSWER)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn scheme_and_port_are_optional_but_never_guessed() {
        let read = |server| super::endpoint(server).ok().map(|it| it.uri().to_string());
        assert_eq!(read("hub").unwrap(), "http://hub:7447/");
        assert_eq!(read("hub:80").unwrap(), "http://hub:80/");
        assert_eq!(read("http://[::1]/").unwrap(), "http://[::1]:7447/");
        for bad in ["hub:99999", "hub:x", "ftp://hub:1", "http://", "http://hub/api", "a b"] {
            assert_eq!(read(bad), None, "{bad}");
        }
    }
}
