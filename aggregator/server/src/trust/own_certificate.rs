//! The operator's server certificate, from `--tls-cert` and `--tls-key`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use muster_trust::Validity;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use crate::Config;

pub struct OwnCertificate {
    certificate_path: PathBuf,
    key_path: PathBuf,
    certified: Arc<CertifiedKey>,
    last_problem: Option<String>,
}

impl OwnCertificate {
    pub fn load(config: &Config) -> Result<Option<Self>, String> {
        let paths = config.tls_cert.clone().zip(config.tls_key.clone());
        let Some((certificate_path, key_path)) = paths else { return Ok(None) };
        let certified = certify(read_chain(&certificate_path)?, &key_path)?;
        Ok(Some(Self { certificate_path, key_path, certified, last_problem: None }))
    }

    pub(super) fn certified(&self) -> Arc<CertifiedKey> {
        self.certified.clone()
    }

    pub(super) fn expiry(&self) -> Option<SystemTime> {
        Some(Validity::of(self.certified.cert.first()?)?.end)
    }

    /// Returns whether there is a new one. A pair that does not work, as between the writes of its
    /// two files, leaves the old one in use.
    pub(super) fn reload(&mut self) -> bool {
        let new = match read_chain(&self.certificate_path) {
            Ok(chain) if chain == self.certified.cert => return false,
            chain => chain.and_then(|chain| certify(chain, &self.key_path)),
        };
        match &new {
            Ok(certified) => {
                tracing::info!("loaded a new certificate from {}", self.certificate_path.display());
                self.certified = certified.clone();
            }
            Err(problem) if self.last_problem.as_ref() == Some(problem) => {}
            Err(problem) => tracing::warn!("keeping the old certificate: {problem}"),
        }
        self.last_problem = new.err();
        self.last_problem.is_none()
    }
}

fn read(flag: &str, path: &Path) -> Result<String, String> {
    let text = std::fs::read_to_string(path);
    let text = text.map_err(|error| format!("cannot read {flag} {}: {error}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn read_chain(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let text = read("--tls-cert", path)?;
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    chain.ok_or_else(|| format!("--tls-cert {} holds no PEM certificate", path.display()))
}

fn certify(chain: Vec<CertificateDer<'static>>, path: &Path) -> Result<Arc<CertifiedKey>, String> {
    // The parser's own errors quote the file.
    let key = PrivateKeyDer::from_pem_slice(read("--tls-key", path)?.as_bytes())
        .map_err(|_| format!("--tls-key {} holds no unencrypted PEM key", path.display()))?;
    let certified = CertifiedKey::from_der(chain, key, &muster_trust::provider());
    certified.map(Arc::new).map_err(|error| {
        format!("--tls-key {} does not work with --tls-cert: {error}", path.display())
    })
}
