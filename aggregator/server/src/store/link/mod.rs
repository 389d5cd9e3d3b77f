//! The way to Postgres: which of a URL's hosts is the primary, and TLS to it.
//!
//! sqlx adds the public CAs to any root that it is given, and cannot read some certificates that psql
//! takes. So it talks plain text to a socket inside this process, and TLS is done here. That relay
//! also ends the connections to a deposed primary, whose host may never answer again.

mod hosts;
mod policy;
mod relay;
mod verifier;

use std::sync::atomic::{AtomicUsize, Ordering};

use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{ConnectOptions, PgConnection, Row};

pub use relay::CANNOT_SECURE;

use super::{CONNECT_DEADLINE, Result, StoreError, within};
use policy::Policy;
use relay::{Destination, Relay};

const IS_READ_ONLY: &str =
    "SELECT pg_is_in_recovery(), current_setting('transaction_read_only')::bool";

struct Host {
    options: PgConnectOptions,
    /// Where it is, for messages.
    place: String,
    relay: Option<Relay>,
}

pub struct Link {
    hosts: Vec<Host>,
    /// The last that was found to be the primary.
    primary: AtomicUsize,
}

impl Link {
    pub fn new(url: &str, password: Option<&str>) -> Result<Self> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let urls = hosts::split(url, variable).map_err(StoreError::Url)?;
        let hosts = urls
            .iter()
            .map(|url| Host::new(url, password, urls.len() > 1))
            .collect::<Result<_>>()?;
        Ok(Self { hosts, primary: 0.into() })
    }

    /// Tries the hosts in turn, starting with the last primary, until one takes writes.
    pub async fn connect(&self) -> Result<PgConnection> {
        let (first, mut failures) = (self.primary.load(Ordering::Relaxed), Vec::new());
        for index in (first..self.hosts.len()).chain(0..first) {
            let host = &self.hosts[index];
            match within(CONNECT_DEADLINE, host.connect_if_primary()).await {
                Ok(connection) => {
                    let last = self.primary.swap(index, Ordering::Relaxed);
                    if last != index {
                        tracing::info!("Postgres's primary is at {}", host.place);
                        self.hosts[last].relay.iter().for_each(Relay::hang_up);
                    }
                    return Ok(connection);
                }
                Err(error) => failures.push((host.place.as_str(), error)),
            }
        }
        Err(StoreError::connecting(self.options(), failures))
    }

    /// Those of the last primary.
    pub fn options(&self) -> &PgConnectOptions {
        &self.hosts[self.primary.load(Ordering::Relaxed)].options
    }
}

impl Host {
    /// `url` has one host.
    fn new(url: &str, password: Option<&str>, may_be_deposed: bool) -> Result<Self> {
        let options: PgConnectOptions =
            url.parse().map_err(|error: sqlx::Error| StoreError::Url(error.to_string()))?;
        let options = password.into_iter().fold(options, PgConnectOptions::password);
        let options = options
            .ssl_mode(PgSslMode::Disable)
            .application_name("muster-aggregator")
            .statement_cache_capacity(0)
            .extra_float_digits(None)
            .disable_statement_logging();

        let (host, port) =
            (options.get_host().trim_matches(['[', ']']).to_owned(), options.get_port());
        let socket = options.get_socket().map(|path| path.display().to_string());
        let (place, destination) =
            match socket.or_else(|| host.starts_with('/').then(|| host.clone())) {
                Some(path) => {
                    (path.clone(), Destination::Socket(format!("{path}/.s.PGSQL.{port}").into()))
                }
                None => {
                    let policy = Policy::read(url, host, port).map_err(StoreError::Tls)?;
                    (format!("{}:{port}", options.get_host()), Destination::Tcp(policy))
                }
            };
        let needs_tls = matches!(&destination, Destination::Tcp(policy) if !policy.is_disabled());
        if !needs_tls && !may_be_deposed {
            return Ok(Self { options, place, relay: None });
        }
        let relay =
            Relay::start(destination, port).map_err(|error| StoreError::Tls(error.to_string()))?;
        Ok(Self { options: options.socket(relay.directory()), place, relay: Some(relay) })
    }

    async fn connect_if_primary(&self) -> Result<PgConnection> {
        let mut connection = self.options.connect().await?;
        let row = sqlx::raw_sql(IS_READ_ONLY).fetch_one(&mut connection).await?;
        match (row.try_get(0)?, row.try_get(1)?) {
            (true, _) => Err(StoreError::Standby),
            (false, true) => Err(StoreError::ReadOnly),
            (false, false) => Ok(connection),
        }
    }
}
