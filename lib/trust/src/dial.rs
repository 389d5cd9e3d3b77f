//! Connects over TLS to an aggregator of one fleet, and to no other.

use std::io;
use std::sync::Arc;

use hyper_util::rt::TokioIo;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tonic::transport::{Channel, Endpoint, Uri};

use crate::{CaPin, Identity, Validity};

/// The name that Muster's own clients ask for, whatever the address. Every aggregator has a
/// certificate for it from the fleet's CA, so no host name or load balancer needs one.
pub const AGGREGATOR_NAME: &str = "aggregator.muster.internal";

#[derive(Clone)]
pub struct Dialer(TlsConnector);

impl Dialer {
    pub fn new(ca: CaPin, identity: Option<&Identity>) -> Self {
        let provider = crate::provider();
        let verifier = PinnedCa { ca, algorithms: provider.signature_verification_algorithms };
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .expect("ring supports TLS 1.3")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match identity {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(
                identity.certified.clone(),
            ))),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"h2".into()];
        config.resumption = Resumption::disabled();
        Self(Arc::new(config).into())
    }

    /// The endpoint's URI must have a port. The innermost source of an error names the cause.
    pub async fn connect(&self, endpoint: &Endpoint) -> Result<Channel, tonic::transport::Error> {
        let dialer = self.clone();
        let connector = tower::service_fn(move |uri| dialer.clone().open(uri));
        endpoint.connect_with_connector(connector).await
    }

    async fn open(self, uri: Uri) -> io::Result<TokioIo<TlsStream<TcpStream>>> {
        let socket = TcpStream::connect(uri.authority().map_or("", |it| it.as_str())).await?;
        socket.set_nodelay(true)?;
        let name = ServerName::try_from(AGGREGATOR_NAME).map_err(io::Error::other)?;
        self.0.connect(name, socket).await.map(TokioIo::new).map_err(explain)
    }
}

/// The innermost error, since those around it say no more than "transport error".
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

fn explain(error: io::Error) -> io::Error {
    io::Error::other(match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(Error::General(message)) => message.clone(),
        Some(Error::InvalidMessage(_)) => {
            "it does not speak TLS; secure it with `muster-aggregator init`, or use http://".into()
        }
        _ => format!("the TLS handshake failed: {error}"),
    })
}

#[derive(Debug)]
struct PinnedCa {
    ca: CaPin,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for PinnedCa {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(ca) = chain.iter().find(|ca| CaPin::of(ca) == self.ca) else {
            return Err(Error::General(format!(
                "wrong CA: its certificate is from CA {:.12}, but this credential pins CA {:.12}; \
                 check the address, or get a token from that fleet's admin",
                CaPin::of(chain.last().unwrap_or(certificate)),
                self.ca
            )));
        };
        let mut roots = RootCertStore::empty();
        roots.add(ca.clone())?;
        // A new machine's clock may be years out. Ignoring the dates gives nothing away: an
        // aggregator's key is only ever in its memory, beside the CA's.
        let time = Validity::any_time_of(certificate);
        let parsed = ParsedCertificate::try_from(certificate)?;
        verify_server_cert_signed_by_trust_anchor(&parsed, &roots, &[], time, self.algorithms.all)?;
        verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(rustls::PeerIncompatible::Tls12NotOffered.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
