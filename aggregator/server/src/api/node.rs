//! `NodeService`.

use std::sync::Arc;

use muster_model::{DEFAULT_HOLD, Edit, Invalid, Name, Selector};
use muster_proto::Timestamp;
use muster_proto::v1::node_service_server::NodeService;
use muster_proto::v1::{
    self, DeleteNodeRequest, DeleteNodeResponse, EditNodesRequest, EditNodesResponse,
    GetNodeRequest, GetNodeResponse, HandOverNodeRequest, HandOverNodeResponse,
    ListAwaitedNodesRequest, ListAwaitedNodesResponse, ListNodeChangesRequest,
    ListNodeChangesResponse, ListNodesRequest, ListNodesResponse, WatchNodesRequest,
    WatchNodesResponse,
};
use tonic::{Request, Response};

use super::mask::Mask;
use super::request::{self, origin, parse, read_target};
use super::watch::{self, Watch, event_type};
use super::{Answer, Api, Stream, awaited, changes, node_list, node_message};
use crate::api::Backend;
use crate::background::SURVEYS;
use crate::store::Past;
use muster_fleet::commands::edit_nodes::{self, NodeEdits};
use muster_fleet::commands::holds::HoldEdit;
use muster_fleet::commands::{attach, declare};
use muster_fleet::error::{Error, Result};
use muster_fleet::state::{Cause, Change, Node, State};
use muster_fleet::{Draft, RequestId};

#[tonic::async_trait]
impl NodeService for Api {
    type WatchNodesStream = Stream<WatchNodesResponse>;

    async fn list_nodes(&self, request: Request<ListNodesRequest>) -> Answer<ListNodesResponse> {
        Ok(Response::new(node_list::list(&self.0, request.into_inner()).await?))
    }

    async fn list_awaited_nodes(
        &self,
        request: Request<ListAwaitedNodesRequest>,
    ) -> Answer<ListAwaitedNodesResponse> {
        let state = self.0.view.read();
        Ok(Response::new(SURVEYS.run(move || awaited::list(&state, request.get_ref())).await?))
    }

    async fn get_node(&self, request: Request<GetNodeRequest>) -> Answer<GetNodeResponse> {
        let request = request.into_inner();
        let name: Name = parse("name", &request.name)?;
        self.0.view.reach(request.min_revision).await?;
        if let Some(time) = request.at_time {
            return Ok(Response::new(node_at(&self.0, &name, time).await?));
        }
        let (state, stale) = (self.0.view.read(), self.0.view.status().stale);
        let node = node_message::node(state.node(&name)?, &state, &self.0, &Mask::whole(true));
        Ok(Response::new(GetNodeResponse { node: Some(node), revision: state.revision, stale }))
    }

    async fn watch_nodes(
        &self,
        request: Request<WatchNodesRequest>,
    ) -> Answer<Self::WatchNodesStream> {
        let request = request.into_inner();
        let name = Some(&request.name).filter(|name| !name.is_empty());
        let watch = NodeWatch {
            backend: self.0.clone(),
            selector: request::selector(&request.selector)?,
            name: name.map(|name| parse("name", name)).transpose()?,
            mask: Mask::read(&request.read_mask, request.include_inventory)?,
        };
        Ok(Response::new(watch::stream(self.0.clone(), request.after_revision, watch).await?))
    }

    async fn edit_nodes(&self, request: Request<EditNodesRequest>) -> Answer<EditNodesResponse> {
        let origin = origin(&request, Cause::OPERATOR, &request.get_ref().reason)?;
        let request = request.into_inner();
        let id = RequestId::new(&request.request_id, &request)?;
        let edits = read_edits(&request)?;
        let command = move |draft: &mut Draft<'_>| {
            let nodes = edits.decide(draft)?;
            if request.validate_only {
                draft.discard();
            }
            Ok(EditNodesResponse { nodes, revision: draft.state().revision })
        };
        self.write_once(origin, id, command).await
    }

    async fn delete_node(&self, request: Request<DeleteNodeRequest>) -> Answer<DeleteNodeResponse> {
        let origin = origin(&request, Cause::OPERATOR, &request.get_ref().reason)?;
        let request = request.into_inner();
        let id = RequestId::new(&request.request_id, &request)?;
        let name: Option<Name> =
            (!request.awaited).then(|| parse("name", &request.name)).transpose()?;
        let command = move |draft: &mut Draft<'_>| {
            match &name {
                Some(name) => edit_nodes::delete(name, draft)?,
                None => declare::forget_awaited(&request.name, draft)?,
            }
            if request.validate_only {
                draft.discard();
            }
            Ok(DeleteNodeResponse { revision: draft.state().revision })
        };
        self.write_once(origin, id, command).await
    }

    async fn hand_over_node(
        &self,
        request: Request<HandOverNodeRequest>,
    ) -> Answer<HandOverNodeResponse> {
        let origin = origin(&request, Cause::OPERATOR, &request.get_ref().reason)?;
        let request = request.into_inner();
        let id = RequestId::new(&request.request_id, &request)?;
        let name: Name = parse("name", &request.name)?;
        let command = move |draft: &mut Draft<'_>| {
            let address = attach::hand_over(&name, &request.machine, draft)?;
            if request.validate_only {
                draft.discard();
            }
            Ok(HandOverNodeResponse { address, revision: draft.state().revision })
        };
        self.write_once(origin, id, command).await
    }

    async fn list_node_changes(
        &self,
        request: Request<ListNodeChangesRequest>,
    ) -> Answer<ListNodeChangesResponse> {
        Ok(Response::new(changes::list(&self.0, request.into_inner()).await?))
    }
}

async fn node_at(backend: &Backend, name: &Name, time: Timestamp) -> Result<GetNodeResponse> {
    let node = match backend.store.node_at(name, time, &backend.sections).await? {
        Past::Node(node) => node,
        Past::Absent => {
            return Err(Error::NotFound(format!("node {name} did not exist at {time}")));
        }
        Past::Forgotten(horizon) => return Err(Error::Forgotten(horizon)),
    };
    let message = node_message::past_node(&node, backend, &Mask::whole(true));
    Ok(GetNodeResponse { node: Some(message), revision: node.revision, stale: false })
}

fn read_edits(request: &EditNodesRequest) -> Result<NodeEdits> {
    let target = read_target(&request.names, &request.selector, request.all)?;
    type Grammar = fn(&str) -> Result<Edit, Invalid>;
    let (mut edits, hold) = (Vec::new(), read_hold(request)?);
    for (field, texts, grammar) in [
        ("labels", &request.labels, Edit::label as Grammar),
        ("annotations", &request.annotations, Edit::annotation),
        ("taints", &request.taints, Edit::taint),
        ("reserved", &request.reserved, Edit::reservation),
    ] {
        for (index, text) in texts.iter().enumerate() {
            edits.push(
                grammar(text).map_err(|why| Error::invalid(format!("{field}[{index}]"), why))?,
            );
        }
        Edit::check_distinct(&edits).map_err(|why| Error::invalid(field, why))?;
    }
    if edits.is_empty() && hold.is_none() {
        return Err(Error::invalid(
            "labels",
            "give labels, annotations, taints, reserved or unschedulable",
        ));
    }
    Ok(NodeEdits { target, edits, hold, overwrite: request.overwrite })
}

fn read_hold(request: &EditNodesRequest) -> Result<Option<HoldEdit>> {
    let name = parse("hold", if request.hold.is_empty() { DEFAULT_HOLD } else { &request.hold })?;
    match (request.unschedulable, Some(request.hold_seconds).filter(|seconds| *seconds > 0)) {
        (Some(true), seconds) => Ok(Some(HoldEdit::Place(name, seconds))),
        (_, Some(_)) => Err(Error::invalid("hold_seconds", "this needs unschedulable to be true")),
        (Some(false), None) => Ok(Some(HoldEdit::Lift(name))),
        (None, None) if request.hold.is_empty() => Ok(None),
        (None, None) => {
            Err(Error::invalid("hold", "say with unschedulable whether to place or lift it"))
        }
    }
}

struct NodeWatch {
    backend: Arc<Backend>,
    selector: Selector,
    name: Option<Name>,
    mask: Mask,
}

impl NodeWatch {
    fn describe(&self, node: &Node) -> v1::Node {
        node_message::node(node, &self.backend.view.read(), &self.backend, &self.mask)
    }

    fn selects(&self, node: &Node) -> bool {
        self.name.as_ref().is_none_or(|name| *name == node.name) && node.matches(&self.selector)
    }
}

impl Watch for NodeWatch {
    type Object = Arc<Node>;
    type Event = WatchNodesResponse;

    fn list(&self, state: &State) -> Vec<Arc<Node>> {
        state.nodes.values().filter(|node| self.selects(node)).cloned().collect()
    }

    fn listed(&self, node: Arc<Node>) -> WatchNodesResponse {
        let node = Some(self.describe(&node));
        WatchNodesResponse { r#type: "ADDED".into(), node, ..Default::default() }
    }

    fn changed(&self, change: &Change) -> Option<WatchNodesResponse> {
        let [old, new] = [change.old_node(), change.new_node()]
            .map(|node| node.filter(|node| self.selects(node)));
        let r#type = event_type(old.is_some(), new.is_some())?.into();
        let (revision, diff) = (change.revision, change.node_diff()?);
        Some(WatchNodesResponse {
            r#type,
            node: Some(self.describe(new.or(old)?)),
            revision,
            change: Some(node_message::change(
                &change.key.name,
                revision,
                change.time,
                &change.origin,
                &diff,
            )),
        })
    }

    fn bookmark(&self, revision: u64) -> WatchNodesResponse {
        WatchNodesResponse { r#type: "BOOKMARK".into(), revision, ..Default::default() }
    }
}
