//! `AgentService.Attach`.
//!
//! An aggregator holds one of these streams for each agent, so it is served straight from HTTP/2.
//! Through tonic, each would keep a decoder, an encoder and their buffers for as long as it is open.

mod framing;
mod heartbeats;
mod reply;

use std::future::poll_fn;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::body::Body;
use axum::extract::Request;
use axum::http::HeaderValue;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use muster_fleet::Caller;
use muster_fleet::commands::attach::Claim;
use muster_fleet::error::{Error, Result};
use muster_fleet::state::Attachment;
use muster_model::Name;
use muster_proto::v1::{Hello, Welcome, attach_request};
use tokio::time::timeout;
use tonic::Status;

use super::Backend;
use super::request::{at_most, caller, parse, peer_address};
use crate::liveness::Accepted;
use framing::Inbound;
use heartbeats::Heartbeats;
use reply::Reply;

pub const PATH: &str = "/muster.v1.AgentService/Attach";
const HELLO_DEADLINE: Duration = Duration::from_secs(10);
const LONGEST_HELLO_FIELD: usize = 256;

/// Not `async`, so that a call in progress holds none of its request's headers.
pub fn serve(backend: Arc<Backend>, request: Request) -> impl Future<Output = Response> {
    let request = tonic::Request::from_http(request);
    let (caller, address) = (caller(&request), peer_address(&request));
    let inbound = Inbound::new(request.into_inner());
    async move {
        match open(backend, caller, address, inbound).await {
            Ok(reply) => {
                let mut response = Response::new(Body::new(reply));
                response
                    .headers_mut()
                    .insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
                response
            }
            Err(refusal) => refusal.into_http(),
        }
    }
}

async fn open(
    backend: Arc<Backend>,
    caller: Result<Caller>,
    address: String,
    mut inbound: Inbound,
) -> Result<Reply, Status> {
    let caller = caller?;
    let claim = read_claim(&backend, &caller, receive_hello(&mut inbound).await?, address)?;
    let must_wait = backend.liveness.has_a_line();
    let attaching = Box::pin(attach(backend, caller, Box::new(claim), inbound));
    // Sending the headers frees the layers around this call, which are most of a waiting agent's memory.
    Ok(if must_wait { Reply::Attaching(attaching) } else { Reply::Open(attaching.await?) })
}

async fn attach(
    backend: Arc<Backend>,
    caller: Caller,
    claim: Box<Claim>,
    inbound: Inbound,
) -> Result<Heartbeats, Status> {
    let half_life = match &caller {
        Caller::Node(certificate) => Some(certificate.validity.half_life()),
        _ => None,
    };
    let (stream, Accepted { epoch, digests, timing }) =
        backend.liveness.attach(caller, claim).await?;
    let left = |until: SystemTime| until.duration_since(SystemTime::now()).unwrap_or_default();
    let welcome = Welcome {
        epoch,
        digests,
        heartbeat_millis: timing.heartbeat as u32,
        renew_after_millis: half_life.map(|until| left(until).as_millis() as u64),
        grace_millis: Some(timing.grace),
    };
    Ok(Heartbeats::new(stream, welcome, inbound, backend.stopping.clone()))
}

async fn receive_hello(inbound: &mut Inbound) -> Result<Hello, Status> {
    let first = timeout(HELLO_DEADLINE, poll_fn(|cx| inbound.poll_message(cx))).await;
    let first = first.map_err(|_| Status::deadline_exceeded("no hello came"))??;
    match first.and_then(|first| first.message) {
        Some(attach_request::Message::Hello(hello)) => Ok(hello),
        _ => Err(Error::invalid("hello", "the first message must be a hello").into()),
    }
}

fn read_claim(backend: &Backend, caller: &Caller, hello: Hello, address: String) -> Result<Claim> {
    let name: Name = parse("hello.name", &hello.name)?;
    caller.may_speak_for(&name)?;
    backend.quotas.spend(&name, 0)?;
    let field = |field, text| at_most(LONGEST_HELLO_FIELD, field, text).map(str::to_owned);
    let attachment = Attachment {
        aggregator: backend.liveness.id.clone(),
        epoch: 0,
        fingerprint: field("hello.fingerprint", &hello.fingerprint)?,
        boot_id: field("hello.boot_id", &hello.boot_id)?,
        agent_version: field("hello.agent_version", &hello.agent_version)?,
        enrolment: match caller {
            Caller::Node(certificate) => certificate.enrolment.clone(),
            _ => String::new(),
        },
        refused: Default::default(),
    };
    Ok(Claim { name, attachment, address, closed_epoch: None })
}
