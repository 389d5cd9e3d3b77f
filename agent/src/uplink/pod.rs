//! Enrols the machine from a pod, whenever it has no certificate that works.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use muster_proto::v1::trust_service_client::TrustServiceClient;
use muster_proto::v1::{Hello, JoinFromPodRequest};
use muster_trust::{CaPin, Dialer, Identity};
use tonic::{Code, Status};

use super::credentials::on_disk;
use super::{Address, connect, reason, within};
use crate::Error;
use crate::enrolment::Enrolment;
use crate::fingerprint::Machine;
use crate::join::{JOIN_DEADLINE, identity_from, request_for};

pub struct Pod {
    /// Holds the pod's `token` and the fleet's `ca.crt`. The kubelet replaces both.
    directory: PathBuf,
    is_refused: AtomicBool,
}

impl Pod {
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, is_refused: false.into() }
    }

    pub fn note_refusal(&self, refusal: &Status) {
        let needs_joining = matches!(refusal.code(), Code::Unauthenticated | Code::AlreadyExists);
        self.is_refused.store(needs_joining, Ordering::Relaxed);
    }

    pub async fn identity(
        &self,
        address: &Address,
        hello: &Hello,
        enrolment: &Enrolment,
    ) -> Result<Identity, Status> {
        let store = enrolment.clone();
        // A damaged file is as good as none, since joining needs nobody.
        let kept = on_disk(move || Ok(store.identity().ok().flatten())).await?;
        let published = self.read("ca.crt").await.ok().and_then(|text| CaPin::of_pem(&text));
        let Some(ca) = published.or(kept.as_ref().map(Identity::ca)) else {
            let place = self.directory.display();
            return Err(Status::aborted(format!(
                "the aggregator has yet to publish ca.crt in {place}"
            )));
        };
        let kept = kept.filter(|kept| kept.ca() == ca && kept.node().name == hello.name);
        if let Some(kept) = kept.filter(|_| !self.is_refused.load(Ordering::Relaxed)) {
            return Ok(kept);
        }
        let joined = self.join(address, ca, hello, enrolment).await;
        // While Kubernetes cannot be asked, the old certificate is worth another try.
        let needs_a_person = joined.as_ref().is_err_and(|why| why.code() == Code::AlreadyExists);
        self.is_refused.store(needs_a_person, Ordering::Relaxed);
        joined.map_err(|why| {
            Status::new(why.code(), format!("cannot join at {address}: {}", reason(&why)))
        })
    }

    async fn join(
        &self,
        address: &Address,
        ca: CaPin,
        hello: &Hello,
        enrolment: &Enrolment,
    ) -> Result<Identity, Status> {
        let store = enrolment.clone();
        let key = on_disk(move || store.key_for_join()).await?;
        let request = JoinFromPodRequest {
            join: Some(request_for(&hello.name, &key, &hello.fingerprint)),
            pod_token: String::from_utf8_lossy(&self.read("token").await?).trim().into(),
        };
        let ask = async {
            let channel = connect(address, Some(&Dialer::new(ca, None))).await?;
            TrustServiceClient::new(channel).join_from_pod(request).await
        };
        let answer = within(JOIN_DEADLINE, ask).await?.into_inner().joined.unwrap_or_default();
        let machine =
            Machine { name: Some(hello.name.clone()), fingerprint: hello.fingerprint.clone() };
        let (store, addresses) = (enrolment.clone(), [address.clone()]);
        let finish = move || {
            let identity = identity_from(key, answer, ca)?;
            store.finish_join(&identity, &addresses, &machine).map(|()| identity)
        };
        on_disk(finish).await.inspect(|_| log!("joined as node {}", hello.name))
    }

    async fn read(&self, name: &str) -> Result<Vec<u8>, Status> {
        let path = self.directory.join(name);
        let failed = |path: &PathBuf, error| {
            Error::Enrolment(format!("cannot read {}: {error}", path.display()))
        };
        on_disk(move || fs::read(&path).map_err(|error| failed(&path, error))).await
    }
}
