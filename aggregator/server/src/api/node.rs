//! `NodeService`.

use std::ops::Bound;
use std::sync::Arc;

use muster_model::{DEFAULT_HOLD, Edit, Invalid, Name, Selector};
use muster_proto::Timestamp;
use muster_proto::v1::node_service_server::NodeService;
use muster_proto::v1::{
    self, DeleteNodeRequest, DeleteNodeResponse, EditNodesRequest, EditNodesResponse,
    GetNodeRequest, GetNodeResponse, HandOverNodeRequest, HandOverNodeResponse,
    ListNodeChangesRequest, ListNodeChangesResponse, ListNodesRequest, ListNodesResponse,
    WatchNodesRequest, WatchNodesResponse,
};
use tonic::{Request, Response};

use super::paging::{bad_page_token, fill_page, page_size, read_name_token};
use super::request::{self, origin, parse, read_target};
use super::watch::{self, Watch, event_type};
use super::{Answer, Api, Stream, node_message};
use crate::api::Backend;
use crate::background::SURVEYS;
use crate::store::Past;
use muster_fleet::commands::attach;
use muster_fleet::commands::edit_nodes::{self, NodeEdits};
use muster_fleet::commands::holds::HoldEdit;
use muster_fleet::error::{Error, Result};
use muster_fleet::state::{Cause, Change, Node, State};
use muster_fleet::{Draft, RequestId};

/// A page of no more nodes is made on the thread that serves the call.
const LIGHT_PAGE: usize = 10;

#[tonic::async_trait]
impl NodeService for Api {
    type WatchNodesStream = Stream<WatchNodesResponse>;

    async fn list_nodes(&self, request: Request<ListNodesRequest>) -> Answer<ListNodesResponse> {
        let request = request.into_inner();
        let selector = request::selector(&request.selector)?;
        let after = read_name_token(&request.page_token)?;
        let size = page_size(request.page_size, 500, 5000);
        self.0.view.reach(request.min_revision).await?;

        let (backend, state) = (self.0.clone(), self.0.view.read());
        let (revision, is_light) = (state.revision, selector.0.is_empty() && size <= LIGHT_PAGE);
        let list = move || {
            let later = state.nodes.range::<_, str>((Bound::Excluded(&*after), Bound::Unbounded));
            let matching = later.map(|(_, node)| node).filter(|node| node.matches(&selector));
            let matching: Vec<_> = matching.take(size + 1).collect();
            let message =
                |node: &&Arc<Node>| describe(&backend, &state, node, request.include_inventory);
            let nodes = fill_page(matching.iter().take(size).map(message));
            let last = nodes.last().filter(|_| nodes.len() < matching.len());
            let next_page_token = last.map(|node| hex::encode(&node.name)).unwrap_or_default();
            Ok((nodes, next_page_token))
        };
        let (nodes, next_page_token) = if is_light { list()? } else { SURVEYS.run(list).await? };
        let stale = self.0.view.status().stale;
        let alarms =
            self.0.alarms.list(&self.0.view.read()).into_iter().map(|it| it.message).collect();
        let simulated = self.0.is_demo;
        Ok(Response::new(ListNodesResponse {
            nodes,
            next_page_token,
            revision,
            stale,
            alarms,
            simulated,
        }))
    }

    async fn get_node(&self, request: Request<GetNodeRequest>) -> Answer<GetNodeResponse> {
        let request = request.into_inner();
        let name: Name = parse("name", &request.name)?;
        self.0.view.reach(request.min_revision).await?;
        if let Some(time) = request.at_time {
            return Ok(Response::new(node_at(&self.0, &name, time).await?));
        }
        let (state, stale) = (self.0.view.read(), self.0.view.status().stale);
        let (node, revision) =
            (Some(describe(&self.0, &state, state.node(&name)?, true)), state.revision);
        Ok(Response::new(GetNodeResponse { node, revision, stale }))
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
            include_inventory: request.include_inventory,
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
        let name: Name = parse("name", &request.name)?;
        let command = move |draft: &mut Draft<'_>| {
            edit_nodes::delete(&name, draft)?;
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
        let request = request.into_inner();
        let name: Name = parse("name", &request.name)?;
        let before = match request.page_token.as_str() {
            "" => i64::MAX,
            token => token.parse().map_err(|_| bad_page_token())?,
        };
        let size = page_size(request.page_size, 50, 500);
        let (store, since) = (&self.0.store, request.since_time.unwrap_or_default());
        let recorded =
            store.node_changes(&name, before, since, size + 1).await.map_err(Error::from)?;
        let horizon_time = store.horizon().await.map_err(Error::from)?;
        let changes = fill_page(recorded.iter().take(size).map(|entry| {
            node_message::change(entry.head.revision, entry.time, &entry.origin, &entry.diff)
        }));
        let last = changes.last().filter(|_| changes.len() < recorded.len());
        let next_page_token = last.map(|change| change.revision.to_string()).unwrap_or_default();
        Ok(Response::new(ListNodeChangesResponse { changes, next_page_token, horizon_time }))
    }
}

fn describe(backend: &Backend, state: &State, node: &Node, include_inventory: bool) -> v1::Node {
    let message = node_message::node(node, state, backend);
    v1::Node { inventory: include_inventory.then(|| node.inventory()), ..message }
}

async fn node_at(backend: &Backend, name: &Name, time: Timestamp) -> Result<GetNodeResponse> {
    let node = match backend.store.node_at(name, time, &backend.sections).await? {
        Past::Node(node) => node,
        Past::Absent => {
            return Err(Error::NotFound(format!("node {name} did not exist at {time}")));
        }
        Past::Forgotten(horizon) => return Err(Error::Forgotten(horizon)),
    };
    // Nothing that the present state knows of the name is true of the past.
    let message = node_message::node(&node, &State::default(), backend);
    let message = v1::Node { inventory: Some(node.inventory()), last_seen_time: None, ..message };
    Ok(GetNodeResponse { node: Some(message), revision: node.revision, stale: false })
}

fn read_edits(request: &EditNodesRequest) -> Result<NodeEdits> {
    let target = read_target(&request.names, &request.selector, request.all)?;
    type Grammar = fn(&str) -> Result<Edit, Invalid>;
    let (mut edits, hold) = (Vec::new(), read_hold(request)?);
    for (field, texts, grammar) in [
        ("labels", &request.labels, Edit::label as Grammar),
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
        return Err(Error::invalid("labels", "give labels, taints, reserved or unschedulable"));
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
    include_inventory: bool,
}

impl NodeWatch {
    fn describe(&self, node: &Node) -> v1::Node {
        describe(&self.backend, &self.backend.view.read(), node, self.include_inventory)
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
            change: Some(node_message::change(revision, change.time, &change.origin, &diff)),
        })
    }

    fn bookmark(&self, revision: u64) -> WatchNodesResponse {
        WatchNodesResponse { r#type: "BOOKMARK".into(), revision, ..Default::default() }
    }
}
