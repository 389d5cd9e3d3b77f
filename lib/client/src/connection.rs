//! How a connection to an aggregator is made.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fmt};

use anyhow::{Context, Result, bail};
use muster_model::text::quoted;
use muster_proto::v1::agent_service_client::AgentServiceClient;
use muster_proto::v1::hardware_service_client::HardwareServiceClient;
use muster_proto::v1::health_service_client::HealthServiceClient;
use muster_proto::v1::node_service_client::NodeServiceClient;
use muster_proto::v1::placement_service_client::PlacementServiceClient;
use muster_proto::v1::rule_service_client::RuleServiceClient;
use muster_proto::v1::settings_service_client::SettingsServiceClient;
use muster_proto::v1::trust_service_client::TrustServiceClient;
use muster_trust::{Address, AddressError, Dialer, Token};
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Endpoint;
use tonic::{Request, Status};

use crate::login::{Login, read_token};

pub const DEFAULT_SERVER: &str = "http://127.0.0.1:7447";
const DEFAULT_ADDRESS: &str = "127.0.0.1";
const CONNECT_TIME: Duration = Duration::from_secs(3);
/// Pings tell a frozen aggregator from a slow answer, in time to try another.
const PING_TIME: Duration = Duration::from_secs(5);
pub const LARGEST_ANSWER: usize = 256 << 20;

#[derive(Clone, clap::Args)]
#[group(id = "connection-options")]
#[command(next_help_heading = "Connection")]
pub struct Options {
    /// The aggregator; several, separated by commas, are tried in turn [default: as logged in, or
    /// http://127.0.0.1:7447]
    #[arg(short, long, global = true, env = "MUSTER_SERVER", value_name = "URL")]
    server: Option<String>,
    /// A file with a token, or - for standard input [default: MUSTER_TOKEN, or as logged in]
    #[arg(long, global = true, env = "MUSTER_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// How long to wait for each answer; 0 is for ever
    #[arg(long, global = true, value_name = "DURATION", default_value = "60s")]
    #[arg(value_parser = time_limit)]
    pub request_timeout: Duration,
}

/// As in kubectl, a bare number is seconds.
fn time_limit(text: &str) -> Result<Duration, humantime::DurationError> {
    let limit =
        text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text))?;
    Ok(if limit.is_zero() { Duration::MAX } else { limit })
}

impl Options {
    /// The token of `--token-file` or `MUSTER_TOKEN`. No flag takes the token itself, because
    /// other users can read a process's arguments.
    pub fn given_token(&self) -> Result<Option<Token>> {
        if let Some(path) = &self.token_file {
            return read_token(path).map(Some);
        }
        let text = env::var_os("MUSTER_TOKEN").filter(|text| !text.is_empty());
        let token = text.map(|text| text.to_string_lossy().parse()).transpose();
        token.context("cannot use the token from MUSTER_TOKEN")
    }

    /// Whether a later call of [`Self::servers`] may find another token.
    pub fn has_token_file(&self) -> bool {
        self.token_file.as_ref().is_some_and(|path| path != "-" && path.is_file())
    }

    pub fn servers(&self) -> Result<Vec<Server>> {
        let given = self.given_token()?;
        let named = self.server.as_deref().filter(|list| !list.trim_matches([',', ' ']).is_empty());
        let login = if given.is_some() && named.is_some() { None } else { Login::load()? };
        let known = login.as_ref().map(|login| login.server.as_str());
        let default = if given.is_some() { DEFAULT_ADDRESS } else { DEFAULT_SERVER };
        // A token goes only to an aggregator with the CA that it pins, so any address may be tried.
        let token = given.as_ref().or(login.as_ref().map(|login| &login.token));
        let is_secured = |url: &str| {
            given.is_some() || known.is_some_and(|it| it.split(',').any(|it| it == url))
        };
        servers(named.or(known).unwrap_or(default), token, is_secured)
    }
}

/// Reads URLs, separated by commas, whose scheme and port may be left out. Without a scheme, it is
/// `https` if `is_secured` says so of that URL.
pub fn servers(
    list: &str,
    token: Option<&Token>,
    is_secured: impl Fn(&str) -> bool,
) -> Result<Vec<Server>> {
    let read = |server: &str| {
        let address = match server.parse::<Address>() {
            Ok(address) => address,
            Err(error @ AddressError::Token) => bail!(error),
            Err(_) => bail!(
                "invalid server {}: write it as http://HOST:PORT or https://HOST:PORT",
                quoted(server)
            ),
        };
        let secure_url = address.or_tls(true).to_string();
        let is_tls = !address.or_tls(is_secured(&secure_url)).is_plain();
        if is_tls && token.is_none() {
            bail!(
                "{secure_url} needs a token; run `muster login {secure_url}`, or set MUSTER_TOKEN"
            );
        }
        let endpoint = address
            .endpoint()
            .connect_timeout(CONNECT_TIME)
            .http2_keep_alive_interval(PING_TIME)
            .keep_alive_timeout(PING_TIME);
        Ok(Server { endpoint, token: token.filter(|_| is_tls).cloned() })
    };
    list.split(',').map(str::trim).filter(|server| !server.is_empty()).map(read).collect()
}

/// One aggregator.
#[derive(Clone)]
pub struct Server {
    /// Always `http`, since TLS is added beneath it.
    endpoint: Endpoint,
    /// Present exactly when it is reached over TLS.
    token: Option<Token>,
}

impl Server {
    pub fn is_plain(&self) -> bool {
        self.token.is_none()
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.endpoint.uri().authority().map_or("", |place| place.as_str());
        write!(f, "{}://{place}", if self.is_plain() { "http" } else { "https" })
    }
}

#[derive(Clone)]
pub struct Bearer(Option<AsciiMetadataValue>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(header) = &self.0 {
            request.metadata_mut().insert("authorization", header.clone());
        }
        Ok(request)
    }
}

type Channel = InterceptedService<tonic::transport::Channel, Bearer>;

/// A connection to one aggregator.
#[derive(Clone)]
pub struct Connection(Channel);

impl Connection {
    pub async fn open(server: &Server) -> Result<Self, tonic::transport::Error> {
        let channel = match &server.token {
            Some(token) => Dialer::new(token.ca, None).connect(&server.endpoint).await?,
            None => server.endpoint.connect().await?,
        };
        Ok(Self(Channel::new(channel, Bearer(server.token.as_ref().map(Token::header)))))
    }

    pub fn trust(&self) -> TrustServiceClient<Channel> {
        TrustServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_ANSWER)
    }

    pub fn rules(&self) -> RuleServiceClient<Channel> {
        RuleServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_ANSWER)
    }

    pub fn settings(&self) -> SettingsServiceClient<Channel> {
        SettingsServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_ANSWER)
    }

    pub fn placement(&self) -> PlacementServiceClient<Channel> {
        PlacementServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_ANSWER)
    }

    pub fn health(&self) -> HealthServiceClient<Channel> {
        HealthServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_ANSWER)
    }

    pub fn hardware(&self) -> HardwareServiceClient<Channel> {
        HardwareServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_ANSWER)
    }

    pub fn agents(&self) -> AgentServiceClient<Channel> {
        AgentServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_ANSWER)
    }

    pub fn nodes(&self) -> NodeServiceClient<Channel> {
        NodeServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_ANSWER)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn scheme_and_port_are_optional_but_never_guessed() {
        let read =
            |server| super::servers(server, None, |_| false).ok().map(|it| it[0].to_string());
        assert_eq!(read("hub").unwrap(), "http://hub:7447");
        assert_eq!(read("hub:80").unwrap(), "http://hub:80");
        assert_eq!(read("http://[::1]/").unwrap(), "http://[::1]:7447");
        for bad in ["hub:99999", "hub:x", "ftp://hub:1", "http://", "http://hub/api", "a b"] {
            assert_eq!(read(bad), None, "{bad}");
        }
    }
}
