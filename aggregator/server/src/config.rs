//! The aggregator's settings.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use humantime::parse_duration;

use crate::settings::FleetFlags;

const DEFAULT_ADDRESS: SocketAddr =
    SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 7447);

#[derive(Clone, clap::Args)]
#[non_exhaustive]
pub struct Config {
    /// The Postgres database, such as postgres://muster@db.example.com/muster
    #[arg(long, env = "MUSTER_DATABASE_URL", value_name = "URL", hide_env_values = true)]
    pub database_url: String,

    /// A file that holds the database's password, to keep it out of the URL
    #[arg(long, env = "MUSTER_DATABASE_PASSWORD_FILE", value_name = "FILE")]
    pub database_password_file: Option<PathBuf>,

    /// Address and port to serve gRPC on
    #[arg(long, env = "MUSTER_LISTEN", value_name = "ADDR", default_value_t = DEFAULT_ADDRESS)]
    pub listen: SocketAddr,

    /// Address and port to serve /metrics and /readyz on, over plain HTTP
    #[arg(long, env = "MUSTER_METRICS", value_name = "ADDR")]
    pub metrics: Option<SocketAddr>,

    /// Address and port to serve the read-only site on; it needs TLS and a token if gRPC does
    #[arg(long, env = "MUSTER_HTTP", value_name = "ADDR")]
    pub http: Option<SocketAddr>,

    /// An Alertmanager to tell what is wrong, such as http://alertmanager:9093; name each of a cluster
    #[arg(
        long,
        env = "MUSTER_ALERTMANAGER",
        value_name = "URL",
        value_delimiter = ',',
        hide_env_values = true
    )]
    pub alertmanager: Vec<String>,

    /// Where people reach the site, for the links in alerts [default: from --http]
    #[arg(long, env = "MUSTER_SITE_URL", value_name = "URL")]
    pub site_url: Option<String>,

    /// Whether the site takes any free port if its own is in use.
    #[arg(skip)]
    pub http_may_move: bool,

    /// Whether the fleet is simulated. Real machines are then refused.
    #[arg(skip)]
    pub demo: bool,

    /// Allow plain text without credentials beyond loopback, until `init` has run
    #[arg(long, env = "MUSTER_INSECURE", value_parser = clap::builder::BoolishValueParser::new())]
    pub insecure: bool,

    /// In the chart's pod: secure the database, fill in the objects whose names start so, and enrol agents' pods
    #[arg(long, env = "MUSTER_KUBERNETES", value_name = "NAME")]
    pub kubernetes: Option<muster_model::Name>,

    /// A directory of rules, and perhaps an nfd-worker.conf, to apply at the start
    #[arg(long, env = "MUSTER_APPLY", value_name = "DIR")]
    pub apply: Option<PathBuf>,

    /// Further host names or addresses, for the site and the certificate that other clients check
    #[arg(long = "tls-name", env = "MUSTER_TLS_NAMES", value_name = "NAME")]
    #[arg(value_delimiter = ',', value_parser = parse_tls_name)]
    pub tls_names: Vec<String>,

    /// Your own certificate chain in PEM, for those clients; reloaded when it changes
    #[arg(long, env = "MUSTER_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// Its private key in PEM
    #[arg(long, env = "MUSTER_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// How long the aggregator's certificate lasts; it is renewed halfway
    #[arg(long, env = "MUSTER_SERVER_CERTIFICATE_LIFETIME", value_name = "DURATION")]
    #[arg(default_value = "30d", value_parser = parse_duration)]
    pub server_certificate_lifetime: Duration,

    /// How many changes a watcher may fall behind before it must list again
    #[arg(long, env = "MUSTER_WATCH_HISTORY", value_name = "CHANGES", default_value_t = 20_000)]
    pub watch_history: usize,

    #[command(flatten)]
    pub fleet: FleetFlags,
}

fn parse_tls_name(text: &str) -> Result<String, &'static str> {
    let name = rustls::pki_types::ServerName::try_from(text.trim());
    name.map(|name| name.to_str().into()).map_err(|_| "give a host name or address, without a port")
}

impl Config {
    /// The default settings, whatever the environment says.
    pub fn new(database_url: impl Into<String>) -> Self {
        use clap::{Args, Command, FromArgMatches};
        let command = Self::augment_args(Command::new("defaults")).mut_args(|arg| arg.env(None));
        let matches = command.get_matches_from(["", "--database-url", ""]);
        let defaults = Self::from_arg_matches(&matches).expect("every other setting has a default");
        Self { database_url: database_url.into(), ..defaults }
    }

    /// Names the setting that rules out serving plain text without credentials, if one does.
    pub fn check_open(&self) -> Result<(), String> {
        if self.tls_cert.is_some() {
            return Err("--tls-cert needs a secured database; run `muster-aggregator init`".into());
        }
        if !self.listen.ip().is_loopback() && !self.insecure {
            return Err(format!(
                "refusing to listen on {} in plain text, where anyone who can reach it could \
                 change the fleet; secure it with `muster-aggregator init` or `muster up \
                 --secure`, or pass --insecure on a network that you trust",
                self.listen
            ));
        }
        if let Some(address) = self.http.filter(|it| !it.ip().is_loopback() && !self.insecure) {
            return Err(format!(
                "refusing to serve the site on {address} in plain text, where anyone who can reach \
                 it could read the fleet; secure it with `muster-aggregator init` or `muster up \
                 --secure`, or pass --insecure on a network that you trust"
            ));
        }
        Ok(())
    }

    /// Names the first setting that cannot work.
    pub fn check(&self) -> Result<(), String> {
        let lifetimes = Duration::from_secs(4)..=Duration::from_secs(3660 * 86_400);
        if !lifetimes.contains(&self.server_certificate_lifetime) {
            return Err("--server-certificate-lifetime must be between 4s and 10y".into());
        }
        let is_web_address = |text: &String| {
            url::Url::parse(text).is_ok_and(|it| matches!(it.scheme(), "http" | "https"))
        };
        if !self.site_url.iter().all(is_web_address) {
            return Err("--site-url takes a URL such as https://muster.example.com".into());
        }
        self.fleet.check()
    }
}
