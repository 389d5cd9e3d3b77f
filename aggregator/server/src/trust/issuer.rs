//! The fleet's CA, and the certificates that it signs. Every key is P-256.

use std::time::{Duration, SystemTime};

use muster_trust::{AGGREGATOR_NAME, CaPin, NodeCertificate, random};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, PublicKeyData, SanType, SignatureAlgorithm,
};
use rustls::pki_types::CertificateDer;
use rustls::sign::CertifiedKey;

use muster_fleet::error::{Error, Result};
use muster_fleet::state::Digest;

const CA_LIFETIME: Duration = Duration::from_secs(30 * 365 * 86_400);
/// For clients other than Muster's, whose clocks may be behind.
const BACKDATING: Duration = Duration::from_secs(86_400);

pub struct Issuer {
    certificate: CertificateDer<'static>,
    signer: rcgen::Issuer<'static, KeyPair>,
}

impl Issuer {
    pub fn generate() -> Result<Self> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(unusable)?;
        let params = ca_params(&key);
        let certificate = params.self_signed(&key).map_err(unusable)?.into();
        Ok(Self { certificate, signer: rcgen::Issuer::new(params, key) })
    }

    pub fn load(certificate: Vec<u8>, key: &[u8]) -> Result<Self> {
        let key = KeyPair::try_from(key).map_err(unusable)?;
        Ok(Self {
            certificate: certificate.into(),
            signer: rcgen::Issuer::new(ca_params(&key), key),
        })
    }

    pub fn certificate(&self) -> &CertificateDer<'static> {
        &self.certificate
    }

    pub fn pin(&self) -> CaPin {
        CaPin::of(&self.certificate)
    }

    pub(super) fn private_key(&self) -> &[u8] {
        self.signer.key().serialized_der()
    }

    /// With a new key, which is never stored. The chain ends with the CA, for those who pin it.
    pub(super) fn for_server(
        &self,
        mut names: Vec<String>,
        end: SystemTime,
    ) -> Result<CertifiedKey> {
        let mut params = params("Muster aggregator", SystemTime::now() - BACKDATING, end);
        names.push(AGGREGATOR_NAME.into());
        params.subject_alt_names =
            CertificateParams::new(names).map_err(unusable)?.subject_alt_names;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(unusable)?;
        let chain = vec![
            params.signed_by(&key, &self.signer).map_err(unusable)?.into(),
            self.certificate.clone(),
        ];
        CertifiedKey::from_der(chain, key.into(), &muster_trust::provider()).map_err(unusable)
    }

    /// It is good for a client only, so that no node can pose as an aggregator.
    pub fn for_node(&self, node: &NodeCertificate, public_key: &[u8]) -> Result<Vec<u8>> {
        let mut params = params("Muster node", node.validity.start, node.validity.end);
        params.subject_alt_names = vec![SanType::URI(node.uri().try_into().map_err(unusable)?)];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        Ok(params.signed_by(&Point(public_key), &self.signer).map_err(unusable)?.der().to_vec())
    }
}

fn params(common_name: &str, start: SystemTime, end: SystemTime) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.serial_number = Some(random::<16>().to_vec().into());
    (params.not_before, params.not_after) = (start.into(), end.into());
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.use_authority_key_identifier_extension = true;
    params
}

/// The name follows from the key, so signing needs nothing else. It must therefore never change.
fn ca_params(key: &KeyPair) -> CertificateParams {
    let name = format!("Muster CA {}", hex::encode(&Digest::of(key.public_key_raw()).0[..4]));
    let now = SystemTime::now();
    let mut params = params(&name, now - BACKDATING, now + CA_LIFETIME);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

struct Point<'a>(&'a [u8]);

impl PublicKeyData for Point<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &PKCS_ECDSA_P256_SHA256
    }
}

pub(super) fn unusable(error: impl std::fmt::Display) -> Error {
    Error::Internal(format!("cannot make or use a certificate: {error}"))
}
