//! `NodeService`.

use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use muster_model::{Edit, Invalid, Name, Selector};
use muster_proto::Timestamp;
use muster_proto::v1::node_service_server::NodeService;
use muster_proto::v1::{
    self, DeleteNodeRequest, DeleteNodeResponse, EditNodesRequest, EditNodesResponse,
    GetNodeRequest, GetNodeResponse, ListNodeChangesRequest, ListNodeChangesResponse,
    ListNodesRequest, ListNodesResponse, WatchNodesRequest, WatchNodesResponse,
};
use tonic::{Request, Response};

use super::paging::{bad_page_token, fill_page, page_size, read_name_token};
use super::request::{self, origin, parse, read_target};
use super::watch::{self, Watch, event_type};
use super::{Answer, Api, Stream, node_message};
use crate::aggregator::Shared;
use crate::commands::edit_nodes::{self, NodeEdits};
use crate::error::{Error, Result};
use crate::liveness::MASS_SILENCE;
use crate::state::{Cause, Change, Node, State};
use crate::store::Past;
use crate::writer::{Draft, RequestId};

#[tonic::async_trait]
impl NodeService for Api {
    type WatchNodesStream = Stream<WatchNodesResponse>;

    async fn list_nodes(&self, request: Request<ListNodesRequest>) -> Answer<ListNodesResponse> {
        let request = request.into_inner();
        let selector = request::selector(&request.selector)?;
        let after = read_name_token(&request.page_token)?;
        let size = page_size(request.page_size, 500, 5000);
        self.0.view.reach(request.min_revision).await?;

        let (matching, revision) = {
            let state = self.0.view.read();
            let later = state.nodes.range::<str, _>((Bound::Excluded(&*after), Bound::Unbounded));
            let matching = later.map(|(_, node)| node).filter(|node| node.matches(&selector));
            (matching.take(size + 1).cloned().collect::<Vec<_>>(), state.revision)
        };
        let messages =
            matching.iter().map(|node| describe(&self.0, node, request.include_inventory));
        let nodes = fill_page(messages.take(size));
        let last = nodes.last().filter(|_| nodes.len() < matching.len());
        let next_page_token = last.map(|node| hex::encode(&node.name)).unwrap_or_default();
        let stale = self.0.view.status().stale;
        let mass_silence = self.0.mass_silence.load(Ordering::Relaxed).then_some(MASS_SILENCE);
        let alarms = mass_silence.into_iter().map(String::from).collect();
        Ok(Response::new(ListNodesResponse { nodes, next_page_token, revision, stale, alarms }))
    }

    async fn get_node(&self, request: Request<GetNodeRequest>) -> Answer<GetNodeResponse> {
        let request = request.into_inner();
        let name: Name = parse("name", &request.name)?;
        self.0.view.reach(request.min_revision).await?;
        if let Some(time) = request.at_time {
            return Ok(Response::new(node_at(&self.0, &name, time).await?));
        }
        let (node, revision) = {
            let state = self.0.view.read();
            (state.node(&name)?.clone(), state.revision)
        };
        let (node, stale) = (Some(describe(&self.0, &node, true)), self.0.view.status().stale);
        Ok(Response::new(GetNodeResponse { node, revision, stale }))
    }

    async fn watch_nodes(
        &self,
        request: Request<WatchNodesRequest>,
    ) -> Answer<Self::WatchNodesStream> {
        let request = request.into_inner();
        let name = Some(&request.name).filter(|name| !name.is_empty());
        let watch = NodeWatch {
            shared: self.0.clone(),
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

fn describe(shared: &Shared, node: &Node, include_inventory: bool) -> v1::Node {
    let message = node_message::node(node, &shared.view.read(), shared);
    v1::Node { inventory: include_inventory.then(|| node.inventory()), ..message }
}

async fn node_at(shared: &Shared, name: &Name, time: Timestamp) -> Result<GetNodeResponse> {
    let node = match shared.store.node_at(name, time, &shared.sections).await? {
        Past::Node(node) => node,
        Past::Absent => {
            return Err(Error::NotFound(format!("node {name} did not exist at {time}")));
        }
        Past::Forgotten(horizon) => return Err(Error::Forgotten(horizon)),
    };
    // Nothing that the present state knows of the name is true of the past.
    let message = node_message::node(&node, &State::default(), shared);
    let message = v1::Node { inventory: Some(node.inventory()), last_seen_time: None, ..message };
    Ok(GetNodeResponse { node: Some(message), revision: node.revision, stale: false })
}

fn read_edits(request: &EditNodesRequest) -> Result<NodeEdits> {
    let target = read_target(&request.names, &request.selector, request.all)?;
    type Grammar = fn(&str) -> Result<Edit, Invalid>;
    let mut edits: Vec<_> = request.unschedulable.map(Edit::SetUnschedulable).into_iter().collect();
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
    if edits.is_empty() {
        return Err(Error::invalid("labels", "give labels, taints, reserved or unschedulable"));
    }
    Ok(NodeEdits { target, edits, overwrite: request.overwrite })
}

struct NodeWatch {
    shared: Arc<Shared>,
    selector: Selector,
    name: Option<Name>,
    include_inventory: bool,
}

impl NodeWatch {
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
        let node = Some(describe(&self.shared, &node, self.include_inventory));
        WatchNodesResponse { r#type: "ADDED".into(), node, ..Default::default() }
    }

    fn changed(&self, change: &Change) -> Option<WatchNodesResponse> {
        let [old, new] = [change.old_node(), change.new_node()]
            .map(|node| node.filter(|node| self.selects(node)));
        let r#type = event_type(old.is_some(), new.is_some())?.into();
        let (revision, diff) = (change.revision, change.node_diff()?);
        Some(WatchNodesResponse {
            r#type,
            node: Some(describe(&self.shared, new.or(old)?, self.include_inventory)),
            revision,
            change: Some(node_message::change(revision, change.time, &change.origin, &diff)),
        })
    }

    fn bookmark(&self, revision: u64) -> WatchNodesResponse {
        WatchNodesResponse { r#type: "BOOKMARK".into(), revision, ..Default::default() }
    }
}
