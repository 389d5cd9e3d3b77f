//! What the agent, the command line and the aggregator agree on about credentials and addresses.
//! `docs/security.md` describes the whole scheme.

mod address;
mod certificate;
mod dial;
mod file;
mod identity;
mod key;
mod token;

pub use address::{Address, AddressError};
pub use certificate::{NodeCertificate, Validity, certificate_pem};
pub use dial::{AGGREGATOR_NAME, Dialer, root_cause};
pub use file::{Owner, make_stdout_private, write_secret};
pub use identity::Identity;
pub use key::{Key, is_join_proof};
pub use token::{CaPin, Secret, Token, TokenError};

/// The cryptography of every TLS connection.
// rustls steers towards aws-lc for its post-quantum key exchange; ring keeps the agent small.
#[allow(deprecated)]
pub fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Fills an array from the system's secure generator.
pub fn random<const N: usize>() -> [u8; N] {
    use ring::rand::{SecureRandom, SystemRandom};
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the kernel gives random bytes");
    bytes
}
