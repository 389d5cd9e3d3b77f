//! `TrustService`.

use std::ops::Bound;
use std::sync::Arc;
use std::time::SystemTime;

use muster_model::Name;
use muster_proto::Timestamp;
use muster_proto::v1::trust_service_server::TrustService;
use muster_proto::v1::{
    CreateTokenRequest, CreateTokenResponse, DeleteTokenRequest, DeleteTokenResponse,
    GetCallerRequest, GetCallerResponse, JoinFromPodRequest, JoinFromPodResponse, JoinRequest,
    JoinResponse, ListEnrolmentsRequest, ListEnrolmentsResponse, ListTokensRequest,
    ListTokensResponse, RenewCertificateRequest, RenewCertificateResponse, RevokeNodeRequest,
    RevokeNodeResponse,
};
use muster_trust::{NodeCertificate, Validity, certificate_pem, is_join_proof, random};
use prost::Message;
use tonic::{Request, Response};

use super::paging::{fill_page, page_size};
use super::request::{caller, origin, parse};
use super::trust_message::{enrolment_message, read_token, token_message, token_name};
use super::{Answer, Api};
use crate::trust::{Issuer, Peer};
use muster_fleet::Caller;
use muster_fleet::commands::enrol::{self, Join};
use muster_fleet::commands::enrol_pod::PodJoin;
use muster_fleet::commands::tokens;
use muster_fleet::error::{Error, Result};
use muster_fleet::state::{Cause, Digest, Kind, Origin};
use muster_fleet::{Draft, RequestId};

#[tonic::async_trait]
impl TrustService for Api {
    async fn get_caller(&self, request: Request<GetCallerRequest>) -> Answer<GetCallerResponse> {
        let (caller, state) = (caller(&request)?, self.0.view.read());
        let standing = caller.confirm(&state, SystemTime::now().into())?;
        let ca = state.authority().map(|authority| certificate_pem(&authority.certificate));
        Ok(Response::new(GetCallerResponse {
            name: origin(&request, "", "")?.actor,
            role: standing.role.map_or("node".into(), |role| role.to_string()),
            expire_time: standing.expires,
            ca_certificate: ca.unwrap_or_default(),
            aggregator_version: env!("CARGO_PKG_VERSION").into(),
        }))
    }

    async fn create_token(
        &self,
        request: Request<CreateTokenRequest>,
    ) -> Answer<CreateTokenResponse> {
        self.0.trust.issuer()?;
        let origin = origin(&request, Cause::OPERATOR, &request.get_ref().reason)?;
        let new = read_token(request.get_ref())?;
        let command = move |draft: &mut Draft<'_>| {
            let made = new.decide(draft)?;
            let token = Some(token_message(&made.name, tokens::find(&made.name, draft.state())?));
            Ok(CreateTokenResponse { token, bearer: made.reveal() })
        };
        Ok(Response::new(self.0.writer.submit(origin, command).await?))
    }

    async fn list_tokens(&self, request: Request<ListTokensRequest>) -> Answer<ListTokensResponse> {
        self.0.trust.issuer()?;
        let ListTokensRequest { page_size, page_token, name } = request.into_inner();
        let state = self.0.view.read();
        let (tokens, next_page_token) = match name.as_str() {
            "" => page(&state.tokens, &page_token, page_size, token_message),
            name => (
                vec![token_message(name, tokens::find(&token_name(name)?, &state)?)],
                String::new(),
            ),
        };
        Ok(Response::new(ListTokensResponse { tokens, next_page_token }))
    }

    async fn delete_token(
        &self,
        request: Request<DeleteTokenRequest>,
    ) -> Answer<DeleteTokenResponse> {
        self.0.trust.issuer()?;
        let origin = origin(&request, Cause::OPERATOR, &request.get_ref().reason)?;
        let request = request.into_inner();
        let id = RequestId::new(&request.request_id, &request)?;
        let name = token_name(&request.name)?;
        let command = move |draft: &mut Draft<'_>| {
            tokens::find(&name, draft.state())?;
            if !request.validate_only {
                draft.remove(Kind::Token, &name);
            }
            Ok(DeleteTokenResponse { revision: draft.state().revision })
        };
        self.write_once(origin, id, command).await
    }

    async fn join(&self, request: Request<JoinRequest>) -> Answer<JoinResponse> {
        let issuer = self.0.trust.issuer()?;
        let (caller, origin) = (caller(&request)?, origin(&request, Cause::JOIN, "")?);
        let presented =
            request.extensions().get().and_then(|peer: &Arc<Peer>| peer.certificate.clone());
        let JoinRequest { name, public_key, fingerprint, .. } = proven(request.into_inner())?;
        let validity = self.new_validity();
        let join = Join {
            name: parse("name", &name)?,
            caller,
            presented,
            fingerprint,
            key_digest: Digest::of(&public_key),
            new_id: hex::encode(random::<12>()),
            expires: validity.end.into(),
        };
        let token = origin.actor.clone();
        let enrolment = self.0.writer.submit(origin, move |draft| join.decide(draft)).await?;
        tracing::info!("node {name} has joined, with token {token}");
        Ok(Response::new(certify(
            &issuer,
            NodeCertificate { name, enrolment, validity },
            &public_key,
        )?))
    }

    async fn join_from_pod(
        &self,
        request: Request<JoinFromPodRequest>,
    ) -> Answer<JoinFromPodResponse> {
        let is_encrypted =
            request.extensions().get().is_some_and(|peer: &Arc<Peer>| peer.is_encrypted);
        let Some(cluster) = self.0.cluster.as_ref().filter(|_| is_encrypted) else {
            let message =
                "a pod joins only over TLS, and only an aggregator that runs with --kubernetes";
            return Err(Error::Precondition(message.into()).into());
        };
        let (issuer, request) = (self.0.trust.issuer()?, request.into_inner());
        let JoinRequest { name, public_key, fingerprint, .. } =
            proven(request.join.unwrap_or_default())?;
        let node = cluster.node_of(&request.pod_token).await?;
        if node != name {
            return Err(Error::Denied(format!(
                "this pod is on Node {node}, and speaks only for that"
            ))
            .into());
        }
        let validity = self.new_validity();
        let join = PodJoin {
            name: parse("name", &name)?,
            fingerprint,
            key_digest: Digest::of(&public_key),
            new_id: hex::encode(random::<12>()),
            expires: validity.end.into(),
        };
        let origin = Origin::new(Cause::JOIN, &format!("node:{name}"))
            .because("Kubernetes vouched for its pod");
        let enrolment = self.0.writer.submit(origin, move |draft| join.decide(draft)).await?;
        tracing::info!("node {name} has joined, from its pod");
        let joined = certify(&issuer, NodeCertificate { name, enrolment, validity }, &public_key)?;
        Ok(Response::new(JoinFromPodResponse { joined: Some(joined) }))
    }

    async fn renew_certificate(
        &self,
        request: Request<RenewCertificateRequest>,
    ) -> Answer<RenewCertificateResponse> {
        let issuer = self.0.trust.issuer()?;
        let (caller, origin) = (caller(&request)?, origin(&request, Cause::JOIN, "renewal")?);
        let Caller::Node(old) = &caller else {
            return Err(Error::Denied("only a node has a certificate to renew".into()).into());
        };
        let public_key = request.into_inner().public_key;
        if public_key.len() != 65 || public_key[0] != 4 {
            return Err(Error::invalid("public_key", "give an uncompressed P-256 point").into());
        }
        let new = NodeCertificate { validity: self.new_validity(), ..(**old).clone() };
        let certificate = issuer.for_node(&new, &public_key)?;
        let command = move |draft: &mut Draft<'_>| {
            caller.confirm(draft.state(), draft.now())?;
            enrol::note_renewal(&new, draft)
        };
        match self.0.writer.submit(origin, command).await {
            // The note is only for people, and certificates must not run out during an outage.
            Ok(()) | Err(Error::Unavailable(_)) => {
                Ok(Response::new(RenewCertificateResponse { certificate }))
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn list_enrolments(
        &self,
        request: Request<ListEnrolmentsRequest>,
    ) -> Answer<ListEnrolmentsResponse> {
        self.0.trust.issuer()?;
        let ListEnrolmentsRequest { page_size, page_token, name } = request.into_inner();
        let state = self.0.view.read();
        let (enrolments, next_page_token) = match name.as_str() {
            "" => page(&state.enrolments, &page_token, page_size, enrolment_message),
            name => (vec![enrolment_message(name, enrol::find(name, &state)?)], String::new()),
        };
        Ok(Response::new(ListEnrolmentsResponse { enrolments, next_page_token }))
    }

    async fn revoke_node(&self, request: Request<RevokeNodeRequest>) -> Answer<RevokeNodeResponse> {
        self.0.trust.issuer()?;
        let origin = origin(&request, Cause::OPERATOR, &request.get_ref().reason)?;
        let request = request.into_inner();
        let name: Name = parse("name", &request.name)?;
        let command = move |draft: &mut Draft<'_>| {
            enrol::revoke(&name, draft)?;
            if request.validate_only {
                draft.discard();
            }
            Ok(RevokeNodeResponse { revision: draft.state().revision })
        };
        Ok(Response::new(self.0.writer.submit(origin, command).await?))
    }
}

impl Api {
    /// In whole seconds, as a certificate holds it.
    fn new_validity(&self) -> Validity {
        let whole = |time: SystemTime| Timestamp { nanos: 0, ..time.into() }.into();
        let start = whole(SystemTime::now());
        Validity { start, end: whole(start + self.0.view.settings().node_certificate_lifetime) }
    }
}

fn proven(request: JoinRequest) -> Result<JoinRequest> {
    match is_join_proof(&request.proof, &request.public_key, &request.name) {
        true => Ok(request),
        false => Err(Error::invalid("proof", "it is not a signature by public_key")),
    }
}

fn certify(issuer: &Issuer, node: NodeCertificate, public_key: &[u8]) -> Result<JoinResponse> {
    let certificate = issuer.for_node(&node, public_key)?;
    Ok(JoinResponse { certificate, ca_certificate: issuer.certificate().to_vec() })
}

/// The page after the name `after`, and the token for the next.
fn page<T, M: Message>(
    all: &imbl::OrdMap<Name, Arc<T>>,
    after: &str,
    size: u32,
    message: impl Fn(&str, &T) -> M,
) -> (Vec<M>, String) {
    let later = all.range::<_, str>((Bound::Excluded(after), Bound::Unbounded));
    let messages = later.clone().map(|(name, object)| message(name, object));
    let messages = fill_page(messages.take(page_size(size, 500, 5000)));
    let mut names = later.map(|(name, _)| name).skip(messages.len().saturating_sub(1));
    let (last, next) = (names.next(), names.next());
    (messages, next.and(last).map(Name::to_string).unwrap_or_default())
}
