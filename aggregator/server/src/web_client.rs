//! A client for other programs' HTTP APIs.

use axum::body::Body;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use rustls::{ClientConfig, RootCertStore};

pub type WebClient = Client<HttpsConnector<HttpConnector>, Body>;

/// Over TLS, it trusts `roots` alone.
pub fn web_client(roots: RootCertStore) -> Result<WebClient, String> {
    let tls = ClientConfig::builder_with_provider(muster_trust::provider().into());
    let tls = tls.with_safe_default_protocol_versions().map_err(|error| error.to_string())?;
    let tls = tls.with_root_certificates(roots).with_no_client_auth();
    let connector =
        HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().build();
    Ok(Client::builder(TokioExecutor::new()).build(connector))
}
