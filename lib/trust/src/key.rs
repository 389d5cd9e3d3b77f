//! A node's private key.

use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_ASN1, ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair,
    UnparsedPublicKey,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer};

/// A P-256 key pair.
pub struct Key {
    pkcs8: Vec<u8>,
    pair: EcdsaKeyPair,
}

impl Key {
    pub fn generate() -> Self {
        let pkcs8 =
            EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &SystemRandom::new());
        let key = pkcs8.ok().and_then(|pkcs8| Self::from_pkcs8(pkcs8.as_ref()));
        key.expect("the kernel gives random bytes")
    }

    pub fn from_pem(text: &[u8]) -> Option<Self> {
        Self::from_pkcs8(PrivatePkcs8KeyDer::from_pem_slice(text).ok()?.secret_pkcs8_der())
    }

    fn from_pkcs8(pkcs8: &[u8]) -> Option<Self> {
        let pair =
            EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, pkcs8, &SystemRandom::new());
        Some(Self { pkcs8: pkcs8.into(), pair: pair.ok()? })
    }

    pub fn to_pem(&self) -> String {
        crate::certificate::to_pem("PRIVATE KEY", &self.pkcs8)
    }

    pub fn to_der(&self) -> PrivateKeyDer<'static> {
        PrivatePkcs8KeyDer::from(self.pkcs8.clone()).into()
    }

    /// As an uncompressed point.
    pub fn public(&self) -> &[u8] {
        self.pair.public_key().as_ref()
    }

    /// Shows that whoever asks to join as `name` holds this key.
    pub fn join_proof(&self, name: &str) -> Vec<u8> {
        let signature = self.pair.sign(&SystemRandom::new(), join_message(name).as_bytes());
        signature.expect("the kernel gives random bytes").as_ref().into()
    }
}

pub fn is_join_proof(proof: &[u8], public_key: &[u8], name: &str) -> bool {
    let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, public_key);
    key.verify(join_message(name).as_bytes(), proof).is_ok()
}

fn join_message(name: &str) -> String {
    format!("muster join {name}")
}
