//! `HardwareService`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use muster_hardware::{CLASS_LABEL, Machine, describe_class};
use muster_model::Name;
use muster_proto::v1::hardware_service_server::HardwareService;
use muster_proto::v1::{
    AcceptHardwareRequest, AcceptHardwareResponse, CompareNodesRequest, CompareNodesResponse,
    GetCpuBaselineRequest, GetCpuBaselineResponse, HardwareClass, ListDriftRequest,
    ListDriftResponse, ListHardwareClassesRequest, ListHardwareClassesResponse,
    ListOutliersRequest, ListOutliersResponse, NodeDrift,
};
use tonic::{Request, Response};

use super::paging::{Page, fill_page, page_size, read_name_token};
use super::request::{self, origin, parse, read_target};
use super::{Answer, Api};
use crate::background::SURVEYS;
use muster_fleet::commands::accept::accept;
use muster_fleet::error::{Error, Result};
use muster_fleet::state::{Cause, Node};
use muster_fleet::{Draft, RequestId};

const EXAMPLES_OF_A_CLASS: usize = 5;

#[tonic::async_trait]
impl HardwareService for Api {
    async fn list_drift(&self, request: Request<ListDriftRequest>) -> Answer<ListDriftResponse> {
        let request = request.into_inner();
        let selector = request::selector(&request.selector)?;
        let after = read_name_token(&request.page_token)?;
        let size = page_size(request.page_size, 500, 5000);
        let state = self.0.view.read();
        let search = move || {
            let range = match request.name.as_str() {
                "" => (Bound::Excluded(after.as_str()), Bound::Unbounded),
                name => {
                    state.node(&parse::<Name>("name", name)?)?;
                    (Bound::Included(name), Bound::Included(name))
                }
            };
            let nodes = state.nodes.range::<_, str>(range).map(|(_, node)| node);
            let drifted =
                nodes.filter(|node| node.baseline.has_losses() && node.matches(&selector));
            Ok((drifted.take(size + 1).cloned().collect::<Vec<_>>(), state.revision))
        };
        let (drifted, revision) = SURVEYS.run(search).await?;
        let nodes = fill_page(drifted.iter().take(size).map(|node| NodeDrift {
            name: node.name.to_string(),
            losses: node.baseline.losses().collect(),
        }));
        let last = nodes.last().filter(|_| nodes.len() < drifted.len());
        let next_page_token = last.map(|node| hex::encode(&node.name)).unwrap_or_default();
        Ok(Response::new(ListDriftResponse { nodes, next_page_token, revision }))
    }

    async fn accept_hardware(
        &self,
        request: Request<AcceptHardwareRequest>,
    ) -> Answer<AcceptHardwareResponse> {
        let origin = origin(&request, Cause::OPERATOR, &request.get_ref().reason)?;
        let request = request.into_inner();
        let id = RequestId::new(&request.request_id, &request)?;
        let target = read_target(&request.names, &request.selector, request.all)?;
        let command = move |draft: &mut Draft<'_>| {
            let nodes = accept(&target, draft)?;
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
        self.survey(&request.selector, move |nodes, revision| {
            let mut members = BTreeMap::<_, Vec<&Node>>::new();
            for node in nodes {
                members.entry(node.derived.label(CLASS_LABEL)).or_default().push(node);
            }
            let unclassified_count = members.remove(&None).map_or(0, |nodes| nodes.len() as u32);
            let mut members: Vec<_> = members.into_iter().collect();
            members.sort_by_key(|(_, nodes)| Reverse(nodes.len()));
            let (classes, next_page_token) = page.of(members, |(name, nodes)| {
                let examples = nodes.iter().take(EXAMPLES_OF_A_CLASS);
                HardwareClass {
                    name: name.map(ToString::to_string).unwrap_or_default(),
                    node_count: nodes.len() as u32,
                    example_nodes: examples.map(|node| node.name.to_string()).collect(),
                    ..describe_class(&nodes[0].machine())
                }
            });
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
        self.survey(&request.selector, move |nodes, revision| {
            let result = muster_hardware::outliers(machines(nodes));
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
        self.survey(&selector, move |nodes, revision| {
            let others = machines(nodes).filter(|(name, _)| *name != from_node);
            let source = source.as_ref().map(|node| node.machine());
            let answer =
                muster_hardware::cpu_baseline(others, source.as_ref()).ok_or_else(|| {
                    Error::Precondition(format!("node {from_node} has reported no CPU flags"))
                })?;
            Ok(GetCpuBaselineResponse { revision, ..answer })
        })
        .await
    }
}

impl Api {
    fn named(&self, field: &str, name: &str) -> Result<Arc<Node>> {
        self.0.view.read().node(&parse::<Name>(field, name)?).cloned()
    }

    /// Runs `work` on the selected nodes and their revision, holding up neither reads nor writes.
    async fn survey<T: Send + 'static>(
        &self,
        selector: &str,
        work: impl FnOnce(&[Arc<Node>], u64) -> Result<T> + Send + 'static,
    ) -> Answer<T> {
        let (selector, state) = (request::selector(selector)?, self.0.view.read());
        let survey = move || {
            let nodes = state.nodes.values().filter(|node| node.matches(&selector));
            work(&nodes.cloned().collect::<Vec<_>>(), state.revision)
        };
        Ok(Response::new(SURVEYS.run(survey).await?))
    }
}

fn machines(nodes: &[Arc<Node>]) -> impl Iterator<Item = (&str, Machine<'_>)> {
    nodes.iter().map(|node| (node.name.as_str(), node.machine()))
}
