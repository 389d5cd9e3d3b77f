//! What the aggregator shows in a handshake, to clients that are not Muster's.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use muster_trust::{Key, certificate_pem};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::{Secured, start, start_with};
use crate::harness::until;

pub struct Pair {
    pub certificate: String,
    pub key: String,
}

pub fn self_signed(name: &str) -> Pair {
    let key = Key::generate();
    let signer = rcgen::KeyPair::try_from(&key.to_der()).unwrap();
    let certificate = rcgen::CertificateParams::new([name.into()]).unwrap().self_signed(&signer);
    Pair { certificate: certificate_pem(certificate.unwrap().der()), key: key.to_pem() }
}

/// The server's certificate, if an ordinary client that trusts `root` accepts it for `name`.
async fn shown(fleet: &Secured, name: &'static str, root: &str) -> Option<Vec<u8>> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(root.as_bytes()).unwrap()).unwrap();
    let config = ClientConfig::builder_with_provider(muster_trust::provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap();
    let config = Arc::new(config.with_root_certificates(roots).with_no_client_auth());
    let socket = TcpStream::connect(fleet.server.aggregator.address()).await.unwrap();
    let stream = TlsConnector::from(config).connect(name.try_into().unwrap(), socket).await.ok()?;
    Some(stream.get_ref().1.peer_certificates()?[0].to_vec())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_aggregator_issues_and_renews_a_certificate_for_its_names() {
    let (_postgres, fleet) = start_with(|config| {
        config.tls_names = vec!["hub.example".into()];
        config.server_certificate_lifetime = Duration::from_secs(10);
    })
    .await;
    let ca = fleet.whoami(&fleet.admin).await.unwrap().ca_certificate;
    let first = shown(&fleet, "hub.example", &ca).await.unwrap();
    assert!(shown(&fleet, "localhost", &ca).await.is_some());
    assert!(shown(&fleet, "127.0.0.1", &ca).await.is_some());
    assert!(shown(&fleet, "other.example", &ca).await.is_none());
    until("it is renewed", async || shown(&fleet, "hub.example", &ca).await.unwrap() != first)
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_operators_certificate_is_reloaded_and_agents_keep_to_the_pinned_ca() {
    let files = tempfile::tempdir().unwrap();
    let (certificate, key) = (files.path().join("tls.crt"), files.path().join("tls.key"));
    let [old, new] = [(); 2].map(|()| self_signed("hub.example"));
    fs::write(&certificate, format!("\u{feff}{}", old.certificate.replace('\n', "\r\n"))).unwrap();
    fs::write(&key, &old.key).unwrap();
    let (_postgres, mut fleet) = start_with(|config| {
        (config.tls_cert, config.tls_key) = (Some(certificate.clone()), Some(key.clone()));
    })
    .await;

    fs::write(&certificate, &new.certificate).unwrap();
    let (_identity, mut agent) = fleet.enrol("a").await;
    assert!(shown(&fleet, "hub.example", &old.certificate).await.is_some());
    fs::write(&key, &new.key).unwrap();
    until("it is reloaded", async || {
        shown(&fleet, "hub.example", &new.certificate).await.is_some()
    })
    .await;
    agent.heartbeat().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn silent_connections_hold_up_nobody_and_are_closed() {
    let (_postgres, fleet) = start().await;
    let mut silent = Vec::new();
    for _ in 0..100 {
        silent.push(TcpStream::connect(fleet.server.aggregator.address()).await.unwrap());
    }
    fleet.whoami(&fleet.admin).await.unwrap();
    let last = silent.pop().unwrap();
    assert!(last.try_read(&mut [0]).is_err(), "the call waited for them");
    assert_eq!(last.peek(&mut [0]).await.unwrap(), 0);
}
