//! One Alertmanager's API.

use std::fmt;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{Request, Uri};
use base64::prelude::{BASE64_STANDARD, Engine};
use muster_trust::root_cause;
use percent_encoding::percent_decode_str;
use rustls::RootCertStore;
use serde_json::Value;
use url::Url;

use crate::web_client::{WebClient, web_client};

const DEADLINE: Duration = Duration::from_secs(10);

pub struct Endpoint {
    /// Without any user and password.
    uri: Uri,
    authorization: Option<String>,
    client: WebClient,
}

impl Endpoint {
    /// An error does not quote the URL, which may hold a password.
    pub fn new(url: &str) -> Result<Self, String> {
        let invalid = || "--alertmanager takes a URL such as http://alertmanager:9093".to_owned();
        let mut url = Url::parse(url.trim())
            .ok()
            .filter(|it| matches!(it.scheme(), "http" | "https"))
            .ok_or_else(invalid)?;
        let login = [url.username(), ":", url.password().unwrap_or_default()].concat();
        let login: Vec<_> = percent_decode_str(&login).collect();
        let authorization =
            (login != b":").then(|| format!("Basic {}", BASE64_STANDARD.encode(login)));
        url.set_password(None).and_then(|()| url.set_username("")).map_err(|()| invalid())?;
        let prefix = url.path().trim_end_matches('/').trim_end_matches("/api/v2/alerts").to_owned();
        url.set_path(&format!("{prefix}/api/v2/alerts"));

        let mut roots = RootCertStore::empty();
        if url.scheme() == "https" {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        let client = web_client(roots)?;
        Ok(Self { uri: url.as_str().parse().map_err(|_| invalid())?, authorization, client })
    }

    pub(super) async fn post(&self, alerts: &Value) -> Result<(), String> {
        let mut request = Request::post(&self.uri).header(CONTENT_TYPE, "application/json");
        if let Some(authorization) = &self.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        let request =
            request.body(Body::from(alerts.to_string())).map_err(|error| error.to_string())?;
        let answer = tokio::time::timeout(DEADLINE, self.client.request(request)).await;
        let answer = answer.map_err(|_| format!("no answer within {DEADLINE:?}"))?;
        match answer.map_err(|error| root_cause(&error))?.status() {
            status if status.is_success() => Ok(()),
            status => Err(format!("it answered {status}")),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.uri.fmt(f)
    }
}
