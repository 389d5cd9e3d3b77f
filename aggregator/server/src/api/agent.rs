//! `AgentService`.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use muster_model::Name;
use muster_proto::v1::agent_service_server::AgentService;
use muster_proto::v1::{
    AttachRequest, AttachResponse, Heartbeat, Hello, ReportInventoryRequest,
    ReportInventoryResponse, ReportSectionsRequest, ReportSectionsResponse, Welcome,
    attach_request, attach_response,
};
use prost::Message;
use tokio::time::timeout;
use tonic::{Request, Response, Status, Streaming};

use super::request::{at_most, caller, origin, parse, peer_address};
use super::{Answer, Api, Stream, intake};
use crate::aggregator::Shared;
use crate::commands::attach::{Claim, Verdict};
use crate::commands::report::Report;
use crate::error::{Error, Result};
use crate::state::{Attachment, Cause, Origin, ReportMark};
use crate::trust::Caller;
use crate::writer::Draft;

const HELLO_DEADLINE: Duration = Duration::from_secs(10);
/// An agent that floods its stream is answered no faster than this.
const HEARTBEAT_FLOOR: Duration = Duration::from_millis(20);
const LONGEST_HELLO_FIELD: usize = 256;

#[tonic::async_trait]
impl AgentService for Api {
    type AttachStream = Stream<AttachResponse>;

    async fn attach(
        &self,
        request: Request<Streaming<AttachRequest>>,
    ) -> Answer<Self::AttachStream> {
        let (caller, address) = (caller(&request)?, peer_address(&request));
        let mut inbound = request.into_inner();
        let first = timeout(HELLO_DEADLINE, inbound.message()).await;
        let first = first.map_err(|_| Status::deadline_exceeded("no hello came"))??;
        let Some(attach_request::Message::Hello(hello)) = first.and_then(|first| first.message)
        else {
            return Err(Error::invalid("hello", "the first message must be a hello").into());
        };
        let (session, welcome) = Session::open(self.0.clone(), caller, hello, address).await?;

        Ok(Response::new(Box::pin(async_stream::try_stream! {
            yield AttachResponse { message: Some(attach_response::Message::Welcome(welcome)) };
            while session.next_heartbeat(&mut inbound).await? {
                yield AttachResponse {
                    message: Some(attach_response::Message::Heartbeat(Heartbeat {})),
                };
            }
        })))
    }

    async fn report_sections(
        &self,
        request: Request<ReportSectionsRequest>,
    ) -> Answer<ReportSectionsResponse> {
        let caller = caller(&request)?;
        let ReportSectionsRequest { name, epoch, sequence, sections, offers } =
            request.into_inner();
        let name: Name = parse("name", &name)?;
        caller.may_speak_for(&name)?;
        self.0.quotas.spend(&name, sections.iter().map(|section| section.data.len()).sum())?;
        let (mut known, unknown_kinds) = intake::look_up(offers, &self.0.sections)?;
        if !unknown_kinds.is_empty() {
            return Ok(Response::new(ReportSectionsResponse { revision: 0, unknown_kinds }));
        }
        known.extend(intake::accept(sections, &self.0.sections)?);
        let report = Report { name, mark: Some(ReportMark { epoch, sequence }), sections: known };
        let revision =
            submit_as(&self.0, caller, Cause::REPORT, move |draft| report.decide(draft)).await?;
        Ok(Response::new(ReportSectionsResponse { revision, unknown_kinds }))
    }

    async fn report_inventory(
        &self,
        request: Request<ReportInventoryRequest>,
    ) -> Answer<ReportInventoryResponse> {
        let origin = origin(&request, Cause::REPORT, "")?;
        let ReportInventoryRequest { name, inventory } = request.into_inner();
        let name: Name = parse("name", &name)?;
        self.0.quotas.spend(&name, inventory.as_ref().map_or(0, Message::encoded_len))?;
        let sections =
            intake::accept(inventory.unwrap_or_default().into_sections(), &self.0.sections)?;
        if sections.is_empty() {
            let message = "the inventory is empty; give at least one section, such as cpu";
            return Err(Error::invalid("inventory", message).into());
        }
        let report = Report { name: name.clone(), mark: None, sections };
        let revision = self.0.writer.submit(origin, move |draft| report.decide(draft)).await?;
        self.0.sessions.heard(&name, None);
        Ok(Response::new(ReportInventoryResponse { revision }))
    }
}

/// Checks the credential again on the newest state, which the view may be a moment behind.
async fn submit_as<T: Send + 'static>(
    shared: &Shared,
    caller: Caller,
    cause: &str,
    command: impl Fn(&mut Draft<'_>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let origin = Origin::new(cause, caller.actor().as_deref().unwrap_or("agent"));
    let command = move |draft: &mut Draft<'_>| {
        caller.confirm(draft.state())?;
        command(draft)
    };
    shared.writer.submit(origin, command).await
}

/// One agent's stream.
struct Session {
    shared: Arc<Shared>,
    name: Name,
    epoch: u64,
    /// The view's count of loads when the agent was told which sections are stored.
    loads: u64,
}

impl Session {
    async fn open(
        shared: Arc<Shared>,
        caller: Caller,
        hello: Hello,
        address: String,
    ) -> Result<(Self, Welcome)> {
        let name: Name = parse("hello.name", &hello.name)?;
        caller.may_speak_for(&name)?;
        shared.quotas.spend(&name, 0)?;
        let certificate = match &caller {
            Caller::Node(certificate) => Some(certificate.clone()),
            _ => None,
        };
        let field = |field, text| at_most(LONGEST_HELLO_FIELD, field, text).map(str::to_owned);
        let attachment = Attachment {
            aggregator: shared.id.clone(),
            epoch: 0,
            fingerprint: field("hello.fingerprint", &hello.fingerprint)?,
            boot_id: field("hello.boot_id", &hello.boot_id)?,
            agent_version: field("hello.agent_version", &hello.agent_version)?,
            enrolment: certificate.as_ref().map(|own| own.enrolment.clone()).unwrap_or_default(),
        };
        let turn = shared.admission.turn().await?;
        let stream = shared.sessions.stream(&name);
        let holder = shared.view.read().attachments.get(&name).cloned();
        if let Some((stream, holder)) = stream.zip(holder)
            && stream.is_open
            && stream.epoch == holder.epoch
            && stream.last_heard.elapsed() < shared.config.heartbeat.mul_f64(1.5)
            && holder.fingerprint == attachment.fingerprint
        {
            return Err(Error::AlreadyExists(format!(
                "another agent on this machine, or on an exact clone of it, is attached as {name}; \
                 stop one of them, or give it another --name"
            )));
        }

        let closed_epoch = stream.filter(|stream| !stream.is_open).map(|stream| stream.epoch);
        let claim = Claim { name: name.clone(), attachment, address, closed_epoch };
        let loads = shared.view.status().loads;
        let Verdict::Attached { epoch, digests } =
            submit_as(&shared, caller, Cause::LIVENESS, move |draft| claim.decide(draft)).await?
        else {
            return Err(Error::AlreadyExists(format!(
                "another machine holds the name {name}; give this one its own host name or --name, \
                 or if it replaces the other, stop that one's agent and wait {}",
                humantime::format_duration(shared.config.grace)
            )));
        };
        drop(turn);
        shared.sessions.heard(&name, Some(epoch));
        let heartbeat_millis = shared.config.heartbeat.as_millis() as u32;
        let renew_after_millis = certificate.map(|own| {
            let left = own.validity.half_life().duration_since(SystemTime::now());
            left.unwrap_or_default().as_millis() as u64
        });
        let welcome = Welcome { epoch, digests, heartbeat_millis, renew_after_millis };
        Ok((Self { shared, name, epoch, loads }, welcome))
    }

    /// Returns false when the agent ends the stream.
    async fn next_heartbeat(&self, inbound: &mut Streaming<AttachRequest>) -> Result<bool, Status> {
        let shared = &self.shared;
        let next = timeout(shared.config.grace, inbound.message());
        let next =
            shared.stopping.run_until_cancelled(next).await.ok_or_else(Error::shutting_down)?;
        if next.map_err(|_| Status::deadline_exceeded("no heartbeat came"))??.is_none() {
            return Ok(false);
        }
        if !self.is_current() {
            return Err(Error::Precondition("this attachment is over; attach again".into()).into());
        }
        // Its peers will soon taint the nodes that stay with it.
        if shared.lease_renewed_at.lock().elapsed() > shared.config.grace / 2 {
            return Err(Status::unavailable("this aggregator cannot reach its database"));
        }
        let since_last = shared.sessions.last_heard(&self.name, self.epoch).map(|at| at.elapsed());
        shared.sessions.heard(&self.name, Some(self.epoch));
        if since_last.is_some_and(|gap| gap < 2 * HEARTBEAT_FLOOR) {
            tokio::time::sleep(HEARTBEAT_FLOOR).await;
        }
        Ok(true)
    }

    /// A node that was judged unreachable attaches again, which clears that.
    fn is_current(&self) -> bool {
        let state = self.shared.view.read();
        self.shared.view.status().loads == self.loads
            && state.attachments.get(&self.name).is_some_and(|own| own.epoch == self.epoch)
            && !state.unreachable.contains(&self.name)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.shared.sessions.closed(&self.name, self.epoch);
    }
}
