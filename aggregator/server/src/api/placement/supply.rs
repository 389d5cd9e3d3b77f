//! Answers what the fleet has to give: devices, definitions, capacity, and room for a drain.

use std::time::{Duration, Instant};

use muster_fleet::commands::edit_nodes::Target;
use muster_fleet::error::{Error, Result};
use muster_fleet::placing::message::USUAL_BYTES;
use muster_fleet::placing::source::optional_name;
use muster_fleet::placing::{capacity, devices, drain};
use muster_fleet::state::State;
use muster_model::Name;
use muster_model::text::quoted;
use muster_placement::definition::KINDS;
use muster_proto::v1::{
    ListCapacityRequest, ListCapacityResponse, ListDefinitionsRequest, ListDefinitionsResponse,
    ListDevicesRequest, ListDevicesResponse, PreviewDrainRequest, PreviewDrainResponse,
};
use prost::Message;

use crate::api::paging::{PAGE_TIME, Page, read_name_token};
use crate::api::request::{parse, read_target, selector};

const MOST_KEYS: usize = 4;
const DRAIN_DEADLINE: Duration = Duration::from_secs(20);

fn require(state: &State, name: &Name) -> Result<()> {
    state
        .nodes
        .get(name)
        .map(drop)
        .ok_or_else(|| Error::NotFound(format!("node {} not found", quoted(name))))
}

pub fn devices(state: &State, request: &ListDevicesRequest) -> Result<ListDevicesResponse> {
    let (selector, after) = (selector(&request.selector)?, read_name_token(&request.page_token)?);
    let only = optional_name("node", &request.node)?;
    only.iter().try_for_each(|name| require(state, name))?;
    let nodes = match &only {
        Some(name) => {
            Box::new(state.nodes.get(name).into_iter().filter(|node| node.matches(&selector)))
        }
        None => state.select(&selector, &after),
    };
    let mut response = ListDevicesResponse { revision: state.revision, ..Default::default() };
    let (start, mut bytes) = (Instant::now(), 0);
    for name in nodes.map(|node| &node.name) {
        let own = devices::of_node(state, name);
        bytes += own.iter().map(Message::encoded_len).sum::<usize>();
        response.devices.extend(own);
        if only.is_none() && (bytes > USUAL_BYTES / 2 || start.elapsed() > PAGE_TIME) {
            response.next_page_token = hex::encode(name.as_str());
            break;
        }
    }
    Ok(response)
}

pub fn definitions(
    state: &State,
    request: &ListDefinitionsRequest,
) -> Result<ListDefinitionsResponse> {
    let kinds = KINDS.map(|(kind, ..)| kind);
    let kind = kinds.iter().find(|kind| kind.eq_ignore_ascii_case(&request.kind));
    let kind =
        kind.ok_or_else(|| Error::invalid("kind", format!("use one of {}", kinds.join(", "))))?;
    let all = devices::definitions(state, kind, &request.namespace);
    let (definitions, next_page_token) = Page::new(&request.page_token, u32::MAX)?.of(all, |it| it);
    Ok(ListDefinitionsResponse { definitions, next_page_token, revision: state.revision })
}

pub fn capacity(state: &State, request: &ListCapacityRequest) -> Result<ListCapacityResponse> {
    if request.group_by.len() > MOST_KEYS {
        return Err(Error::invalid("group_by", format!("give at most {MOST_KEYS} keys")));
    }
    let keys =
        request.group_by.iter().map(|key| parse("group_by", key)).collect::<Result<Vec<_>>>()?;
    let selector = selector(&request.selector)?;
    let nodes = state.select(&selector, "").map(|node| &**node);
    let (groups, next_page_token) = Page::new(&request.page_token, u32::MAX)?
        .of(capacity::by_group(state, nodes, &keys), |it| it);
    Ok(ListCapacityResponse { groups, next_page_token, revision: state.revision })
}

pub fn drain(state: &State, request: &PreviewDrainRequest) -> Result<PreviewDrainResponse> {
    let target = read_target(&request.names, &request.selector, false);
    let nodes: Vec<_> = match target {
        _ if request.names.is_empty() == request.selector.trim().is_empty() => {
            return Err(Error::invalid("names", "give either names or a selector"));
        }
        Ok(Target::Named(names)) => names.into_iter().collect(),
        Ok(Target::Matching(selector)) => {
            state.select(&selector, "").map(|node| node.name.clone()).collect()
        }
        Err(error) => return Err(error),
    };
    if nodes.is_empty() {
        return Err(Error::NotFound(format!("no node matches {}", quoted(&request.selector))));
    }
    nodes.iter().try_for_each(|name| require(state, name))?;
    let start = Instant::now();
    drain::preview(state, &nodes, || start.elapsed() > DRAIN_DEADLINE)
}
