//! Answers `ListNodes`, for the present and for the past.

use std::sync::Arc;

use muster_fleet::error::{Error, Result};
use muster_fleet::state::{Node, State};
use muster_model::hints::KnownLabels;
use muster_model::{Selector, Test};
use muster_proto::Timestamp;
use muster_proto::v1::{self, ListNodesRequest, ListNodesResponse};

use super::mask::Mask;
use super::paging::{PAGE_TIME, page_size, read_name_token, take_page};
use super::{Backend, node_message, request};
use crate::background::SURVEYS;
use crate::questions::facets::{Having, Sorter};

/// A page of no more nodes is made on the thread that serves the call.
const LIGHT_PAGE: usize = 10;

struct Listing {
    backend: Arc<Backend>,
    state: Arc<State>,
    selector: Selector,
    having: Having,
    mask: Mask,
    after: String,
    size: usize,
}

/// Nodes, and the name after which the next page starts.
type Page = (Vec<v1::Node>, Option<String>);

pub async fn list(backend: &Arc<Backend>, request: ListNodesRequest) -> Result<ListNodesResponse> {
    let (selector, after) =
        (request::selector(&request.selector)?, read_name_token(&request.page_token)?);
    let mask = Mask::read(&request.read_mask, request.include_inventory)?;
    let having = Having::read(&request.having)?;
    let size = page_size(request.page_size, 500, 5000);
    backend.view.reach(request.min_revision).await?;
    let state = backend.view.read();
    let (present, mut doubted) = (state.clone(), selector.clone());
    let (revision, is_light) =
        (state.revision, selector.0.is_empty() && having.is_empty() && size <= LIGHT_PAGE);
    let listing = Listing { backend: backend.clone(), state, selector, having, mask, after, size };
    let (nodes, last) = match request.at_time {
        Some(time) => listing.past(time).await?,
        None if is_light => listing.present(),
        None => SURVEYS.run(move || Ok(listing.present())).await?,
    };
    // The hints are of the present, which says nothing against a label that the past has.
    if request.at_time.is_some() && !(nodes.is_empty() && last.is_none()) {
        doubted.0.retain(|it| matches!(it.test, Test::NotIn(_) | Test::DoesNotExist));
    }
    let has_hints = request.page_token.is_empty() && !present.nodes.is_empty();
    let hints = if has_hints { present.placement.index.hints(&doubted) } else { Vec::new() };
    Ok(ListNodesResponse {
        nodes,
        next_page_token: last.map(hex::encode).unwrap_or_default(),
        revision,
        stale: backend.view.status().stale,
        alarms: backend
            .alarms
            .list(&backend.view.read())
            .into_iter()
            .map(|it| it.message)
            .collect(),
        simulated: backend.is_demo,
        hints,
    })
}

impl Listing {
    fn present(&self) -> Page {
        let mut sorter = Sorter::default();
        let matching = self
            .state
            .select(&self.selector, &self.after)
            .filter(|node| self.having.admits(node, &mut sorter));
        let message =
            |node: &&Arc<Node>| node_message::node(node, &self.state, &self.backend, &self.mask);
        let (nodes, last) = take_page(matching, self.size, message);
        (nodes, last.map(|node| node.name.to_string()))
    }

    /// Only the nodes that have changed since are rebuilt. The others were as they are.
    async fn past(self, time: Timestamp) -> Result<Page> {
        let Backend { store, sections, .. } = &*self.backend;
        let changed =
            store.nodes_changed_since(time, &self.after, self.size, PAGE_TIME, sections).await?;
        let changed = changed.map_err(Error::Forgotten)?;
        let list = move || {
            let end = changed
                .nodes
                .last_key_value()
                .filter(|_| changed.has_more)
                .map(|(name, _)| name.clone());
            let present = self.state.select(&self.selector, &self.after).map(|node| &**node);
            let present = present.take_while(|node| {
                end.as_ref().is_none_or(|end| node.name.as_str() <= end.as_str())
            });
            let (mut of_present, mut of_past) = Default::default();
            let unchanged = present
                .filter(|node| self.having.admits(node, &mut of_present))
                .filter(|node| !changed.nodes.contains_key(node.name.as_str()))
                .take(self.size + 1);
            let rebuilt = changed.nodes.values().flatten().filter(|node| {
                node.matches(&self.selector) && self.having.admits(node, &mut of_past)
            });
            let mut matching: Vec<_> = unchanged.chain(rebuilt).collect();
            matching.sort_by_key(|node| &node.name);
            let message = |node: &&Node| node_message::past_node(node, &self.backend, &self.mask);
            let (nodes, last) = take_page(matching.into_iter(), self.size, message);
            Ok((nodes, last.map(|node| node.name.to_string()).or(end)))
        };
        SURVEYS.run(list).await
    }
}
