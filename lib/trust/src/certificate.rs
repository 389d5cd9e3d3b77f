//! Reads the few things that Muster needs from a certificate. Nothing here checks its signature.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use pem::{EncodeConfig, LineEnding, Pem};
use rustls::pki_types::{CertificateDer, UnixTime};
use webpki::{EndEntityCert, Error, KeyUsage};

const NODE_URI: &str = "muster://node/";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Validity {
    pub start: SystemTime,
    pub end: SystemTime,
}

impl Validity {
    pub fn of(certificate: &CertificateDer<'_>) -> Option<Self> {
        // webpki tells a certificate's dates only in its errors, which spares a second parser.
        let certificate = EndEntityCert::try_from(certificate).ok()?;
        let bound_before = |seconds| {
            let time = UnixTime::since_unix_epoch(Duration::from_secs(seconds));
            let usage = KeyUsage::server_auth();
            match certificate.verify_for_usage(&[], &[], &[], time, usage, None, None) {
                Err(Error::CertNotValidYet { not_before: bound, .. })
                | Err(Error::CertExpired { not_after: bound, .. }) => {
                    Some(UNIX_EPOCH + Duration::from_secs(bound.as_secs()))
                }
                _ => None,
            }
        };
        Some(Self { start: bound_before(0).unwrap_or(UNIX_EPOCH), end: bound_before(u64::MAX)? })
    }

    pub fn half_life(&self) -> SystemTime {
        self.start + self.end.duration_since(self.start).unwrap_or_default() / 2
    }

    /// A time at which `certificate` is valid, for checking all about it but its dates.
    pub fn any_time_of(certificate: &CertificateDer<'_>) -> UnixTime {
        let start = Self::of(certificate).map_or(UNIX_EPOCH, |validity| validity.start);
        UnixTime::since_unix_epoch(start.duration_since(UNIX_EPOCH).unwrap_or_default())
    }
}

/// What a node's certificate says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeCertificate {
    pub name: String,
    /// Tells this machine from those that held the name before and after it.
    pub enrolment: String,
    pub validity: Validity,
}

impl NodeCertificate {
    pub fn read(certificate: &CertificateDer<'_>) -> Option<Self> {
        let parsed = EndEntityCert::try_from(certificate).ok()?;
        let path = parsed.valid_uri_names().find_map(|uri| uri.strip_prefix(NODE_URI))?;
        let (name, enrolment) = path.split_once('/')?;
        let validity = Validity::of(certificate)?;
        Some(Self { name: name.into(), enrolment: enrolment.into(), validity })
    }

    /// The subject alternative name that carries the name and the enrolment.
    pub fn uri(&self) -> String {
        format!("{NODE_URI}{}/{}", self.name, self.enrolment)
    }
}

pub fn certificate_pem(der: &[u8]) -> String {
    to_pem("CERTIFICATE", der)
}

pub(crate) fn to_pem(tag: &str, der: &[u8]) -> String {
    pem::encode_config(&Pem::new(tag, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}
