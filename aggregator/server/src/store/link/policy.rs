//! What a URL and libpq's variables ask of TLS. Unlike libpq, the default beyond loopback is to verify.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use sqlx::postgres::PgSslMode;

use super::verifier::{Check, Verifier};

pub struct Policy {
    pub host: String,
    /// What is dialled: `hostaddr`, or else the host.
    pub address: String,
    pub port: u16,
    mode: Option<PgSslMode>,
    /// These replace the public CAs.
    root_file: Option<PathBuf>,
    client_files: Option<(String, String)>,
}

impl Policy {
    pub fn read(url: &str, host: String, port: u16) -> Result<Self, String> {
        let query = url.split_once('?').map_or("", |(_, query)| query);
        let given = |names: &[&str], variable: &str| {
            let pairs = form_urlencoded::parse(query.as_bytes());
            let in_url = pairs.filter(|(key, _)| names.contains(&&**key)).last();
            let value = in_url.map(|(_, value)| value.into()).or_else(|| env::var(variable).ok());
            value.filter(|value: &String| !value.is_empty())
        };
        let read_mode =
            |text: String| text.parse().map_err(|_| format!("sslmode {text:?} is unknown"));
        let mut mode = given(&["sslmode", "ssl-mode"], "PGSSLMODE").map(read_mode).transpose()?;
        let address = given(&["hostaddr"], "PGHOSTADDR").unwrap_or(host.clone());
        if let Some(PgSslMode::Disable) = mode {
            return Ok(Self { host, address, port, mode, root_file: None, client_files: None });
        }
        let root = given(&["sslrootcert", "ssl-root-cert", "ssl-ca"], "PGSSLROOTCERT");
        let root_file = match root.as_deref() {
            Some("system") => {
                mode = Some(PgSslMode::VerifyFull);
                None
            }
            Some(path) => Some(path.into()),
            None => {
                env::home_dir().map(|it| it.join(".postgresql/root.crt")).filter(|it| it.exists())
            }
        };
        let chain = given(&["sslcert", "ssl-cert"], "PGSSLCERT");
        let key = given(&["sslkey", "ssl-key"], "PGSSLKEY");
        if chain.is_some() != key.is_some() {
            return Err("give sslcert and sslkey together".into());
        }
        Ok(Self { host, address, port, mode, root_file, client_files: chain.zip(key) })
    }

    pub fn is_disabled(&self) -> bool {
        matches!(self.mode, Some(PgSslMode::Disable))
    }

    fn mode(&self, is_loopback: bool) -> PgSslMode {
        self.mode.unwrap_or(if is_loopback { PgSslMode::Prefer } else { PgSslMode::VerifyFull })
    }

    /// Whether a server that offers no TLS will do.
    pub fn allows_plain_text(&self, is_loopback: bool) -> bool {
        matches!(self.mode(is_loopback), PgSslMode::Allow | PgSslMode::Prefer)
    }

    pub fn check(&self, is_loopback: bool) -> Check {
        match (self.mode(is_loopback), &self.root_file) {
            // Anyone can get some certificate from a public CA, so there only the name proves anything.
            (PgSslMode::VerifyFull, _) | (PgSslMode::VerifyCa, None) => Check::IssuerAndName,
            (_, Some(_)) => Check::Issuer,
            (_, None) => Check::Nothing,
        }
    }

    /// Reads the files anew, so that they can be replaced without a restart.
    pub fn client_config(&self, is_loopback: bool) -> Result<ClientConfig, String> {
        let roots = self.root_file.as_deref().map(|path| certificates("sslrootcert", path));
        let verifier = Verifier::new(self.check(is_loopback), roots.transpose()?);
        let builder = ClientConfig::builder_with_provider(muster_trust::provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some((chain, key)) = &self.client_files else {
            return Ok(builder.with_no_client_auth());
        };
        let chain = certificates("sslcert", Path::new(chain))?;
        let key = PrivateKeyDer::from_pem_file(key)
            .map_err(|why| format!("cannot read sslkey {key}: {why}"))?;
        builder
            .with_client_auth_cert(chain, key)
            .map_err(|why| format!("cannot use sslcert: {why}"))
    }
}

fn certificates(setting: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let failed = |why: &dyn ToString| {
        format!("cannot read {setting} {}: {}", path.display(), why.to_string())
    };
    let text = std::fs::read_to_string(path).map_err(|why| failed(&why))?;
    let all = CertificateDer::pem_slice_iter(text.trim_start_matches('\u{feff}').as_bytes());
    match all.collect::<Result<Vec<_>, _>>().map_err(|why| failed(&why))? {
        none if none.is_empty() => Err(failed(&"it holds no PEM certificate")),
        all => Ok(all),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_or_an_explicit_mode_goes_unverified() {
        for (query, is_loopback, check, allows_plain_text) in [
            ("", false, Check::IssuerAndName, false),
            ("sslrootcert=ca", false, Check::IssuerAndName, false),
            ("", true, Check::Nothing, true),
            ("sslmode=prefer", false, Check::Nothing, true),
            ("sslmode=require", false, Check::Nothing, false),
            ("sslmode=require&sslrootcert=ca", false, Check::Issuer, false),
            ("sslmode=verify-ca", false, Check::IssuerAndName, false),
            ("sslrootcert=system", true, Check::IssuerAndName, false),
        ] {
            let policy = Policy::read(&format!("postgres://db?{query}"), "db".into(), 1);
            let policy = policy.unwrap();
            let found = (policy.check(is_loopback), policy.allows_plain_text(is_loopback));
            assert_eq!(found, (check, allows_plain_text), "{query}");
        }
    }
}
