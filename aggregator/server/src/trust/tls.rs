//! What the aggregator shows in a handshake, and what it accepts.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use muster_trust::{AGGREGATOR_NAME, Validity};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{
    ClientHello, NoServerSessionStorage, ResolvesServerCert, WebPkiClientVerifier,
};
use rustls::sign::CertifiedKey;
use rustls::{
    DigitallySignedStruct, DistinguishedName, Error, RootCertStore, ServerConfig, SignatureScheme,
};

use super::Issuer;
use crate::Config;

/// The names by which clients other than Muster's may reach this aggregator.
pub fn names(config: &Config) -> Vec<String> {
    let host = nix::unistd::gethostname().ok().and_then(|name| name.into_string().ok());
    let interfaces = nix::ifaddrs::getifaddrs().into_iter().flatten();
    let own_addresses = interfaces.filter_map(|interface| {
        let address = interface.address?;
        let v4 = address.as_sockaddr_in().map(|v4| IpAddr::from(v4.ip()));
        v4.or_else(|| Some(address.as_sockaddr_in6()?.ip().into()))
    });
    let addresses: Vec<_> = match config.listen.ip() {
        any if any.is_unspecified() => own_addresses.collect(),
        one => vec![one],
    };
    let mut names: BTreeSet<_> = addresses.iter().map(IpAddr::to_string).collect();
    names.extend(host.filter(|host| ServerName::try_from(host.as_str()).is_ok()));
    names.extend(config.tls_names.iter().cloned().chain(["localhost".into()]));
    names.into_iter().collect()
}

pub fn server_config(
    issuer: &Issuer,
    issued: CertifiedKey,
    own: Option<Arc<CertifiedKey>>,
) -> Result<Arc<ServerConfig>, Error> {
    let provider = Arc::new(muster_trust::provider());
    let mut roots = RootCertStore::empty();
    roots.add(issuer.certificate().clone())?;
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let verifier = verifier.build().map_err(|error| Error::General(error.to_string()))?;
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_client_cert_verifier(Arc::new(NodesOfAnyAge(verifier)))
        .with_cert_resolver(Arc::new(ByName { issued: issued.into(), own }));
    // The second is for the site.
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(config.into())
}

/// Those who pin the fleet's CA get its certificate. All others get the operator's, if there is one.
#[derive(Debug)]
struct ByName {
    issued: Arc<CertifiedKey>,
    own: Option<Arc<CertifiedKey>>,
}

impl ResolvesServerCert for ByName {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let own = self.own.as_ref().filter(|_| hello.server_name() != Some(AGGREGATOR_NAME));
        Some(own.unwrap_or(&self.issued).clone())
    }
}

/// Leaves expiry to each call's check, which can say what to do. An expired certificate also still
/// shows which machine is asking to join again.
#[derive(Debug)]
struct NodesOfAnyAge(Arc<dyn ClientCertVerifier>);

impl ClientCertVerifier for NodesOfAnyAge {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.0.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _chain: &[CertificateDer<'_>],
        _now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.0.verify_client_cert(certificate, &[], Validity::any_time_of(certificate))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
