//! All that an enrolled node holds. It is one file, so that it is replaced in one step.

use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::CertifiedKey;

use crate::{CaPin, Key, NodeCertificate, certificate_pem};

pub struct Identity {
    key: Key,
    ca: Vec<u8>,
    node: NodeCertificate,
    pub(crate) certified: Arc<CertifiedKey>,
}

impl Identity {
    /// `None` unless `certificate` is a node's, and for `key`.
    pub fn new(key: Key, certificate: Vec<u8>, ca: Vec<u8>) -> Option<Self> {
        let certificate = CertificateDer::from(certificate);
        let node = NodeCertificate::read(&certificate)?;
        let certified = CertifiedKey::from_der(vec![certificate], key.to_der(), &crate::provider());
        Some(Self { key, ca, node, certified: Arc::new(certified.ok()?) })
    }

    pub fn from_pem(text: &[u8]) -> Option<Self> {
        let mut certificates = CertificateDer::pem_slice_iter(text);
        let mut next = || Some(certificates.next()?.ok()?.to_vec());
        Self::new(Key::from_pem(text)?, next()?, next()?)
    }

    pub fn to_pem(&self) -> String {
        let certificate = certificate_pem(&self.certified.cert[0]);
        [self.key.to_pem(), certificate, certificate_pem(&self.ca)].concat()
    }

    /// The identity that follows this one.
    pub fn renewed(&self, key: Key, certificate: Vec<u8>) -> Option<Self> {
        Self::new(key, certificate, self.ca.clone())
    }

    pub fn node(&self) -> &NodeCertificate {
        &self.node
    }

    pub fn ca(&self) -> CaPin {
        CaPin::of(&self.ca)
    }
}
