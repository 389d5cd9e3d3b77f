//! `HealthService`.

use std::time::SystemTime;

use muster_fleet::commands::confirm::confirm;
use muster_fleet::error::Error;
use muster_fleet::state::{Cause, Node};
use muster_fleet::{Draft, RequestId};
use muster_proto::v1::health_service_server::HealthService;
use muster_proto::v1::{
    ConfirmAlarmRequest, ConfirmAlarmResponse, ListAlarmsRequest, ListAlarmsResponse,
    ListFindingsRequest, ListFindingsResponse, ListLemonsRequest, ListLemonsResponse, NodeFindings,
};
use tonic::{Request, Response};

use super::paging::Page;
use super::request::origin;
use super::unwell::Search;
use super::{Answer, Api};

#[tonic::async_trait]
impl HealthService for Api {
    async fn list_findings(
        &self,
        request: Request<ListFindingsRequest>,
    ) -> Answer<ListFindingsResponse> {
        let ListFindingsRequest { selector, page_size, page_token, name } = request.into_inner();
        let describe = |node: &Node| {
            let findings = node.findings.standing().collect();
            node.findings
                .any_stands()
                .then(|| NodeFindings { name: node.name.to_string(), findings })
        };
        let search = Search { selector, page_size, page_token, name };
        let (nodes, next_page_token, revision) = search.run(self.0.view.read(), describe).await?;
        Ok(Response::new(ListFindingsResponse { nodes, next_page_token, revision }))
    }

    async fn list_lemons(&self, request: Request<ListLemonsRequest>) -> Answer<ListLemonsResponse> {
        let request = request.into_inner();
        let page = Page::new(&request.page_token, request.page_size)?;
        self.survey(&request.selector, move |state, selector| {
            let nodes = state.with_failures.iter().filter_map(|name| state.nodes.get(name));
            let records = nodes
                .filter(|node| node.matches(selector))
                .map(|node| (node.name.as_str(), &node.failures));
            let lemons = muster_hardware::lemons(records, SystemTime::now().into());
            let (lemons, next_page_token) = page.of(lemons, |lemon| lemon);
            Ok(ListLemonsResponse { lemons, next_page_token, revision: state.revision })
        })
        .await
    }

    async fn list_alarms(&self, _: Request<ListAlarmsRequest>) -> Answer<ListAlarmsResponse> {
        let state = self.0.view.read();
        Ok(Response::new(ListAlarmsResponse {
            alarms: self.0.alarms.list(&state),
            revision: state.revision,
        }))
    }

    async fn confirm_alarm(
        &self,
        request: Request<ConfirmAlarmRequest>,
    ) -> Answer<ConfirmAlarmResponse> {
        let origin = origin(&request, Cause::OPERATOR, &request.get_ref().reason)?;
        let request = request.into_inner();
        let id = RequestId::new(&request.request_id, &request)?;
        let alarms = self.0.alarms.list(&self.0.view.read());
        if let Some(alarm) = alarms.iter().find(|it| it.name == request.name && it.nodes.is_empty())
        {
            return Err(Error::Precondition(format!(
                "this alarm holds nothing back: {}",
                alarm.message
            ))
            .into());
        }
        let command = move |draft: &mut Draft<'_>| {
            let answer = confirm(&request.name, draft)?;
            if request.validate_only {
                draft.discard();
            }
            Ok(ConfirmAlarmResponse { revision: draft.state().revision, ..answer })
        };
        self.write_once(origin, id, command).await
    }
}
