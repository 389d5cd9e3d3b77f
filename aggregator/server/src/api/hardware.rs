//! `HardwareService`.

use std::cmp::Reverse;
use std::sync::Arc;

use muster_hardware::{CLASS_LABEL, Machine, describe_class};
use muster_model::{LabelKey, Name, Selector};
use muster_proto::v1::hardware_service_server::HardwareService;
use muster_proto::v1::{
    AcceptHardwareRequest, AcceptHardwareResponse, CompareNodesRequest, CompareNodesResponse,
    FindPartsRequest, FindPartsResponse, GetCpuBaselineRequest, GetCpuBaselineResponse,
    HardwareClass, ListDriftRequest, ListDriftResponse, ListHardwareClassesRequest,
    ListHardwareClassesResponse, ListOutliersRequest, ListOutliersResponse, NodeDrift,
};
use tonic::{Request, Response};

use super::paging::Page;
use super::request::{self, origin, parse, read_target};
use super::unwell::Search;
use super::{Answer, Api};
use crate::background::SURVEYS;
use muster_fleet::commands::accept::Acceptance;
use muster_fleet::error::{Error, Result};
use muster_fleet::state::{Cause, Node, State};
use muster_fleet::{Draft, RequestId};

const EXAMPLES_OF_A_CLASS: usize = 5;

#[tonic::async_trait]
impl HardwareService for Api {
    async fn list_drift(&self, request: Request<ListDriftRequest>) -> Answer<ListDriftResponse> {
        let ListDriftRequest { selector, page_size, page_token, name } = request.into_inner();
        let describe = |node: &Node| {
            let losses = node.baseline.losses().collect();
            node.baseline.has_losses().then(|| NodeDrift { name: node.name.to_string(), losses })
        };
        let search = Search { selector, page_size, page_token, name };
        let (nodes, next_page_token, revision) = search.run(self.0.view.read(), describe).await?;
        Ok(Response::new(ListDriftResponse { nodes, next_page_token, revision }))
    }

    async fn find_parts(&self, request: Request<FindPartsRequest>) -> Answer<FindPartsResponse> {
        Ok(Response::new(super::find::find(&self.0, &request.get_ref().text).await?))
    }

    async fn accept_hardware(
        &self,
        request: Request<AcceptHardwareRequest>,
    ) -> Answer<AcceptHardwareResponse> {
        let origin = origin(&request, Cause::OPERATOR, &request.get_ref().reason)?;
        let request = request.into_inner();
        let id = RequestId::new(&request.request_id, &request)?;
        let target = read_target(&request.names, &request.selector, request.all)?;
        let acceptance = Acceptance { target, device: request.device, check: request.check };
        let command = move |draft: &mut Draft<'_>| {
            let nodes = acceptance.decide(draft)?;
            if request.validate_only {
                draft.discard();
            }
            Ok(AcceptHardwareResponse { nodes, revision: draft.state().revision })
        };
        self.write_once(origin, id, command).await
    }

    async fn list_hardware_classes(
        &self,
        request: Request<ListHardwareClassesRequest>,
    ) -> Answer<ListHardwareClassesResponse> {
        let request = request.into_inner();
        let page = Page::new(&request.page_token, request.page_size)?;
        self.survey(&request.selector, move |state, selector| {
            let key = LabelKey::literal(CLASS_LABEL);
            let (mut groups, others) =
                state.placement.index.tally(selector, &key, EXAMPLES_OF_A_CLASS);
            groups.sort_by_key(|(name, count, _)| (Reverse(*count), *name));
            let (classes, next_page_token) = page.of(groups, |(name, count, examples)| {
                let first = examples.first().and_then(|name| state.nodes.get(*name));
                HardwareClass {
                    name: name.to_string(),
                    node_count: count as u32,
                    example_nodes: examples.iter().map(ToString::to_string).collect(),
                    ..first.map(|node| describe_class(&node.machine())).unwrap_or_default()
                }
            });
            let (revision, unclassified_count) = (state.revision, others as u32);
            Ok(ListHardwareClassesResponse {
                classes,
                next_page_token,
                revision,
                unclassified_count,
            })
        })
        .await
    }

    async fn compare_nodes(
        &self,
        request: Request<CompareNodesRequest>,
    ) -> Answer<CompareNodesResponse> {
        let request = request.into_inner();
        let (first, second) =
            (self.named("first", &request.first)?, self.named("second", &request.second)?);
        let revision = self.0.view.status().revision;
        let answer = muster_hardware::compare(&first.machine(), &second.machine());
        Ok(Response::new(CompareNodesResponse { revision, ..answer }))
    }

    async fn list_outliers(
        &self,
        request: Request<ListOutliersRequest>,
    ) -> Answer<ListOutliersResponse> {
        let request = request.into_inner();
        let page = Page::new(&request.page_token, request.page_size)?;
        self.survey(&request.selector, move |state, selector| {
            let (nodes, revision) = (Vec::from_iter(state.select(selector, "")), state.revision);
            let result = muster_hardware::outliers(machines(nodes.iter().copied()));
            let (outliers, next_page_token) = page.of(result.found, |outlier| outlier);
            let (node_count, uncompared_count) = (nodes.len() as u32, result.uncompared as u32);
            Ok(ListOutliersResponse {
                outliers,
                next_page_token,
                revision,
                node_count,
                uncompared_count,
            })
        })
        .await
    }

    async fn get_cpu_baseline(
        &self,
        request: Request<GetCpuBaselineRequest>,
    ) -> Answer<GetCpuBaselineResponse> {
        let GetCpuBaselineRequest { selector, from_node } = request.into_inner();
        let source =
            (!from_node.is_empty()).then(|| self.named("from_node", &from_node)).transpose()?;
        self.survey(&selector, move |state, selector| {
            let others =
                machines(state.select(selector, "")).filter(|(name, _)| *name != from_node);
            let source = source.as_ref().map(|node| node.machine());
            let answer =
                muster_hardware::cpu_baseline(others, source.as_ref()).ok_or_else(|| {
                    Error::Precondition(format!("node {from_node} has reported no CPU flags"))
                })?;
            Ok(GetCpuBaselineResponse { revision: state.revision, ..answer })
        })
        .await
    }
}

impl Api {
    fn named(&self, field: &str, name: &str) -> Result<Arc<Node>> {
        self.0.view.read().node(&parse::<Name>(field, name)?).cloned()
    }

    /// Runs `work` on a snapshot and the parsed selector, holding up neither reads nor writes.
    pub(super) async fn survey<T: Send + 'static>(
        &self,
        selector: &str,
        work: impl FnOnce(&State, &Selector) -> Result<T> + Send + 'static,
    ) -> Answer<T> {
        let (selector, state) = (request::selector(selector)?, self.0.view.read());
        Ok(Response::new(SURVEYS.run(move || work(&state, &selector)).await?))
    }
}

fn machines<'a>(
    nodes: impl Iterator<Item = &'a Arc<Node>>,
) -> impl Iterator<Item = (&'a str, Machine<'a>)> {
    nodes.map(|node| (node.name.as_str(), node.machine()))
}
