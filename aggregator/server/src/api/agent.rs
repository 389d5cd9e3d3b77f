//! `AgentService`.

use muster_fleet::commands::promises;
use muster_fleet::commands::report::Report;
use muster_fleet::error::Error;
use muster_fleet::state::{Cause, Origin, ReportMark};
use muster_fleet::{Caller, Draft};
use muster_model::Name;
use muster_proto::v1::agent_service_server::AgentService;
use muster_proto::v1::{
    AttachRequest, AttachResponse, FetchSectionRequest, FetchSectionResponse,
    ImportNodeFeaturesRequest, ImportNodeFeaturesResponse, ReportInventoryRequest,
    ReportInventoryResponse, ReportSectionsRequest, ReportSectionsResponse,
};
use prost::Message;
use tonic::{Request, Response, Status, Streaming};

use super::request::{caller, origin, parse};
use super::{Answer, Api, Stream, import, intake};

#[tonic::async_trait]
impl AgentService for Api {
    type AttachStream = Stream<AttachResponse>;

    /// Over the network, [`super::attach`] takes this call first.
    async fn attach(&self, _: Request<Streaming<AttachRequest>>) -> Answer<Self::AttachStream> {
        Err(Status::unimplemented("an agent cannot attach in process"))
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
        let origin = Origin::new(Cause::REPORT, caller.actor().as_deref().unwrap_or("agent"));
        let command = move |draft: &mut Draft<'_>| {
            // On the newest state, which the access check may have been a moment behind.
            caller.confirm(draft.state(), draft.now())?;
            report.decide(draft)
        };
        let revision = self.0.writer.submit(origin, command).await?;
        Ok(Response::new(ReportSectionsResponse { revision, unknown_kinds }))
    }

    async fn fetch_section(
        &self,
        request: Request<FetchSectionRequest>,
    ) -> Answer<FetchSectionResponse> {
        let caller = caller(&request)?;
        let FetchSectionRequest { name, kind } = request.into_inner();
        let name: Name = parse("name", &name)?;
        caller.may_speak_for(&name)?;
        let node = self.0.view.read().nodes.get(&name).cloned();
        let mut sections = node.iter().flat_map(|node| node.sections.iter());
        let data = sections.find(|it| it.id.kind == kind).map_or(&[][..], |it| &it.data);
        self.0.quotas.spend(&name, data.len())?;
        Ok(Response::new(FetchSectionResponse { data: data.to_vec() }))
    }

    async fn import_node_features(
        &self,
        request: Request<ImportNodeFeaturesRequest>,
    ) -> Answer<ImportNodeFeaturesResponse> {
        Ok(Response::new(import::import(&self.0, request).await?))
    }

    async fn report_inventory(
        &self,
        request: Request<ReportInventoryRequest>,
    ) -> Answer<ReportInventoryResponse> {
        let origin = origin(&request, Cause::REPORT, "")?;
        let caller = request.extensions().get::<Caller>().cloned();
        let ReportInventoryRequest { name, inventory, next_report_seconds } = request.into_inner();
        let name = Name::of_host(&name).map_err(|why| Error::invalid("name", why))?;
        caller.iter().try_for_each(|caller| caller.may_report(&name, &self.0.view.read()))?;
        self.0.quotas.spend(&name, inventory.as_ref().map_or(0, Message::encoded_len))?;
        let sections =
            intake::accept(inventory.unwrap_or_default().into_sections(), &self.0.sections)?;
        if sections.is_empty() {
            let message = "the inventory is empty; give at least one section, such as cpu";
            return Err(Error::invalid("inventory", message).into());
        }
        let report = Report { name: name.clone(), mark: None, sections };
        let command = move |draft: &mut Draft<'_>| {
            promises::renew(&report.name, next_report_seconds, draft);
            report.decide(draft)
        };
        let revision = self.0.writer.submit(origin, command).await?;
        self.0.liveness.last_seen.heard(&name);
        Ok(Response::new(ReportInventoryResponse { revision }))
    }
}
