//! Who the agent says it is, and the renewal of its certificate.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use muster_proto::v1::trust_service_client::TrustServiceClient;
use muster_proto::v1::{Hello, RenewCertificateRequest};
use muster_trust::{Identity, Key};
use tokio::time::sleep;
use tonic::Status;
use tonic::transport::Channel;

use super::journal::complain;
use super::pod::Pod;
use super::{Address, reason, within};
use crate::Error;
use crate::enrolment::Enrolment;

const DISK_DEADLINE: Duration = Duration::from_secs(10);
const RENEWAL_DEADLINE: Duration = Duration::from_secs(20);
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(600);

pub struct Greeter {
    hello: Hello,
    keeps_name: bool,
    enrolment: Enrolment,
    pod: Option<Pod>,
}

/// How one attempt to attach introduces itself.
pub struct Greeting {
    pub address: Address,
    pub hello: Hello,
    /// Present exactly when the connection is to use TLS.
    pub identity: Option<Arc<Identity>>,
    enrolment: Enrolment,
}

impl Greeter {
    /// Without `keeps_name`, an enrolled machine goes by its certificate's name.
    pub fn new(hello: Hello, keeps_name: bool, state_dir: &Path) -> Self {
        Self { hello, keeps_name, enrolment: Enrolment::at(Some(state_dir)), pod: None }
    }

    /// With a pod's `credentials`, it joins by itself.
    pub fn in_pod(self, credentials: Option<PathBuf>) -> Self {
        Self { pod: credentials.map(Pod::new), ..self }
    }

    pub(super) fn note_refusal(&self, refusal: &Status) {
        self.pod.iter().for_each(|pod| pod.note_refusal(refusal));
    }

    /// Reads the identity afresh, so that a new join needs no restart.
    pub(super) async fn greeting(&self, address: &Address) -> Result<Greeting, Status> {
        let enrolment = self.enrolment.clone();
        let identity = match &self.pod {
            _ if address.is_plain() => None,
            Some(pod) => {
                Some(pod.identity(&address.or_tls(true), &self.hello, &enrolment).await?.into())
            }
            None => on_disk(move || enrolment.identity()).await?.map(Arc::new),
        };
        let (address, mut hello) = (address.or_tls(identity.is_some()), self.hello.clone());
        match &identity {
            Some(identity) if !self.keeps_name => hello.name = identity.node().name.clone(),
            None if !address.is_plain() => {
                return Err(Status::unauthenticated(format!(
                    "this machine has no certificate in {}; run `muster-agent join`",
                    self.enrolment.directory.display()
                )));
            }
            _ => {}
        }
        Ok(Greeting { address, hello, identity, enrolment: self.enrolment.clone() })
    }
}

impl Greeting {
    /// Returns once a new certificate is on disk, which is never if none is `due`.
    pub async fn renew(&self, channel: Channel, due: Option<Duration>) {
        let Some((old, due)) = self.identity.as_ref().zip(due) else {
            return std::future::pending().await;
        };
        // A rack that joined together does not renew together.
        sleep(due.mul_f64(1.0 + fastrand::f64() / 50.0)).await;
        let (mut wait, mut last_complaint) = (FIRST_WAIT, None);
        while let Err(trouble) = self.renew_now(channel.clone(), old).await {
            let trouble = format!("cannot renew the certificate: {}; retrying", reason(&trouble));
            complain(&mut last_complaint, trouble);
            sleep(wait.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            wait = LONGEST_WAIT.min(wait * 2);
        }
    }

    /// The old key and certificate stay good, so this may fail at any point.
    async fn renew_now(&self, channel: Channel, old: &Arc<Identity>) -> Result<(), Status> {
        let (key, mut client) = (Key::generate(), TrustServiceClient::new(channel));
        let request = RenewCertificateRequest { public_key: key.public().into() };
        let answer = within(RENEWAL_DEADLINE, client.renew_certificate(request)).await?;
        let new = old.renewed(key, answer.into_inner().certificate);
        let new = new.ok_or_else(|| Status::internal("the new one is unusable"))?;
        let (enrolment, old) = (self.enrolment.clone(), old.clone());
        on_disk(move || enrolment.finish_renewal(&old, &new)).await
    }
}

/// On another thread, so that a slow disk delays no heartbeat.
pub(super) async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Status> {
    let outcome = tokio::time::timeout(DISK_DEADLINE, tokio::task::spawn_blocking(work)).await;
    let outcome = outcome.ok().and_then(Result::ok);
    let outcome = outcome.ok_or_else(|| Status::aborted("the state directory does not answer"))?;
    outcome.map_err(|error| Status::aborted(error.to_string()))
}
