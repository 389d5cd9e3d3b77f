//! Checks Postgres's certificate. Under a root that the operator gave, it also takes what psql takes
//! and the web does not: a self-signed certificate, X.509 version 1, and a bare common name.

use std::io;
use std::sync::LazyLock;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_parser::prelude::{ASN1Time, FromDer, GeneralName, X509Certificate, X509Version};

static PUBLIC_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::from_iter(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    Nothing,
    Issuer,
    IssuerAndName,
}

#[derive(Debug)]
pub struct Verifier {
    check: Check,
    given_roots: Option<Vec<CertificateDer<'static>>>,
    algorithms: WebPkiSupportedAlgorithms,
}

fn parse<'a>(der: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>, Error> {
    let parsed = X509Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding)?;
    Ok(parsed.1)
}

impl Verifier {
    pub fn new(check: Check, given_roots: Option<Vec<CertificateDer<'static>>>) -> Self {
        let algorithms = muster_trust::provider().signature_verification_algorithms;
        Self { check, given_roots, algorithms }
    }

    fn verify_issuer(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let (leaf, given) = (parse(der)?, self.given_roots.as_deref().unwrap_or_default());
        let is_version_1 = leaf.version() == X509Version::V1;
        let has_signed = |root| parse(root).is_ok_and(|root| is_issuer(&root, &leaf));
        if given.iter().any(|root| root == der || (is_version_1 && has_signed(root))) {
            let now = ASN1Time::from_timestamp(now.as_secs() as i64);
            let is_current = now.is_ok_and(|now| leaf.validity().is_valid_at(now));
            return if is_current { Ok(()) } else { Err(CertificateError::Expired.into()) };
        }
        if is_version_1 || leaf.subject() == leaf.issuer() {
            return Err(CertificateError::UnknownIssuer.into());
        }
        let mut own = RootCertStore::empty();
        own.add_parsable_certificates(given.iter().cloned());
        let roots = if self.given_roots.is_some() { &own } else { &*PUBLIC_ROOTS };
        let (leaf, algorithms) = (ParsedCertificate::try_from(der)?, self.algorithms.all);
        verify_server_cert_signed_by_trust_anchor(&leaf, roots, intermediates, now, algorithms)
    }

    fn verify_name(&self, der: &CertificateDer<'_>, host: &ServerName<'_>) -> Result<(), Error> {
        let leaf = parse(der)?;
        let alternatives =
            leaf.subject_alternative_name().map_err(|_| CertificateError::BadEncoding)?;
        let is_of_hosts_kind = |name: &GeneralName| match host {
            ServerName::IpAddress(_) => matches!(name, GeneralName::IPAddress(_)),
            _ => matches!(name, GeneralName::DNSName(_)),
        };
        if self.given_roots.is_none()
            || alternatives.is_some_and(|all| all.value.general_names.iter().any(is_of_hosts_kind))
        {
            return verify_server_name(&ParsedCertificate::try_from(der)?, host);
        }
        let common_name = leaf.subject().iter_common_name().next().and_then(|it| it.as_str().ok());
        match common_name.is_some_and(|pattern| names(pattern, &host.to_str())) {
            true => Ok(()),
            false => Err(CertificateError::NotValidForName.into()),
        }
    }
}

fn is_issuer(root: &X509Certificate<'_>, leaf: &X509Certificate<'_>) -> bool {
    (root.is_ca() || root.version() == X509Version::V1)
        && root.subject() == leaf.issuer()
        && leaf.verify_signature(Some(root.public_key())).is_ok()
}

/// A leading `*` stands for one part of the name.
fn names(pattern: &str, host: &str) -> bool {
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, rest))) => domain.eq_ignore_ascii_case(rest),
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.check != Check::Nothing {
            self.verify_issuer(leaf, intermediates, now)?;
        }
        if self.check == Check::IssuerAndName {
            self.verify_name(leaf, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if parse(leaf)?.version() == X509Version::V1 {
            let cure = "an X.509 version 1 certificate needs TLS 1.3; allow that in Postgres, or \
                        issue the certificate again with a subjectAltName";
            return Err(Error::General(cure.into()));
        }
        crypto::verify_tls12_signature(message, leaf, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let leaf = parse(leaf)?;
        let key = leaf.public_key().raw.into();
        crypto::verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Why a handshake failed, and the cure.
pub fn explain(error: &io::Error, host: &str) -> String {
    use CertificateError::*;
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(Error::InvalidCertificate(UnknownIssuer | BadSignature)) => {
            "its certificate is from no CA that is trusted; put sslrootcert=FILE in the URL, with \
             the certificate of the CA that signed it, or its own if it is self-signed"
                .into()
        }
        Some(Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. })) => {
            format!(
                "its certificate is not for the name {host}; use a name that it has, issue it again, \
             or put sslmode=verify-ca in the URL to check only its CA"
            )
        }
        Some(Error::InvalidCertificate(
            Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. },
        )) => "its certificate has expired or is not yet valid; renew it, or set the clock".into(),
        Some(Error::General(message)) => message.clone(),
        _ => format!(
            "TLS failed: {error}; check Postgres's certificate, and sslmode and sslrootcert in the URL"
        ),
    }
}
