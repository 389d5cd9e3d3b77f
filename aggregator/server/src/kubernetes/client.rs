//! Calls the API server as the pod's service account.

use std::time::Duration;
use std::{env, fs};

use axum::body::Body;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{Method, Request};
use muster_fleet::error::{Error, Result};
use muster_model::text::printable;
use muster_trust::root_cause;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;

use crate::web_client::{WebClient, web_client};

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const DEADLINE: Duration = Duration::from_secs(10);
const LARGEST_ANSWER: usize = 4 << 20;

pub struct Client {
    address: String,
    pub namespace: String,
}

impl Client {
    pub fn in_pod() -> Result<Self, String> {
        let variable = |name| env::var(name).map_err(|_| format!("{name} is not set"));
        let (host, port) =
            (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        Ok(Self { address: format!("https://{host}:{port}"), namespace: account("namespace")? })
    }

    /// A conflict is `Aborted`, and any other failure `Unavailable`.
    pub async fn call(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        let answer = tokio::time::timeout(DEADLINE, self.send(method, path, body)).await;
        let failed =
            |why: &str| format!("the Kubernetes API server fails {path}: {}", printable(why));
        match answer.unwrap_or_else(|_| Err(format!("no answer within {DEADLINE:?}"))) {
            Ok((200..300, object)) => Ok(object),
            Ok((409, _)) => Err(Error::Aborted(failed("another has written it first"))),
            Ok((code, status)) => {
                let message = status["message"].as_str().unwrap_or_default();
                Err(Error::Unavailable(failed(&format!("{message} (HTTP {code})"))))
            }
            Err(why) => Err(Error::Unavailable(failed(&why))),
        }
    }

    async fn send(&self, method: Method, path: &str, body: &Value) -> Result<(u16, Value), String> {
        let kind = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let request = Request::builder()
            .method(method)
            .uri([&self.address, path].concat())
            .header(AUTHORIZATION, format!("Bearer {}", account("token")?))
            .header(CONTENT_TYPE, kind)
            .body(if body.is_null() { Body::empty() } else { body.to_string().into() });
        let request = request.map_err(|error| error.to_string())?;
        let answer = connect()?.request(request).await.map_err(|error| root_cause(&error))?;
        let code = answer.status().as_u16();
        let body = axum::body::to_bytes(Body::new(answer.into_body()), LARGEST_ANSWER).await;
        Ok((
            code,
            serde_json::from_slice(&body.map_err(|error| root_cause(&error))?).unwrap_or_default(),
        ))
    }
}

/// Made for each call, as the token is read: they are few, and the kubelet replaces both files.
fn connect() -> Result<WebClient, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        CertificateDer::pem_slice_iter(account("ca.crt")?.as_bytes()).flatten(),
    );
    web_client(roots)
}

fn account(file: &str) -> Result<String, String> {
    let text = fs::read_to_string(format!("{ACCOUNT}/{file}"));
    text.map(|text| text.trim().into())
        .map_err(|error| format!("cannot read {ACCOUNT}/{file}: {error}"))
}
