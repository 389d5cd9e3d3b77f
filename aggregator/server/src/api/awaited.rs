//! Answers `ListAwaitedNodes`.

use std::ops::Bound;

use muster_fleet::error::Result;
use muster_fleet::placing::message::as_text;
use muster_fleet::state::{Awaited, State};
use muster_model::Source;
use muster_proto::v1::{self, AwaitedNode, ListAwaitedNodesRequest, ListAwaitedNodesResponse};

use super::paging::{page_size, read_name_token, take_page};
use super::request;

pub fn list(state: &State, request: &ListAwaitedNodesRequest) -> Result<ListAwaitedNodesResponse> {
    let (selector, after) =
        (request::selector(&request.selector)?, read_name_token(&request.page_token)?);
    let size = page_size(request.page_size, 500, 5000);
    let later = state.awaited.by_key.range::<_, str>((Bound::Excluded(&*after), Bound::Unbounded));
    let matching = later.filter(|(_, it)| selector.matches(|key| it.settings.labels.get(key)));
    let (awaited, last) = take_page(matching, size, |(_, it)| describe(it));
    let next_page_token = last.map(|(key, _)| hex::encode(key.as_str())).unwrap_or_default();
    Ok(ListAwaitedNodesResponse { awaited, next_page_token, revision: state.revision })
}

fn describe(Awaited { name, serial, settings, sources, created }: &Awaited) -> AwaitedNode {
    let taint = |taint: &muster_model::Taint| v1::Taint {
        key: taint.key.to_string(),
        value: taint.value.to_string(),
        effect: taint.effect.to_string(),
        source: Source::Operator.to_string(),
        from_cluster: false,
    };
    AwaitedNode {
        name: name.as_deref().unwrap_or_default().into(),
        serial: serial.clone().unwrap_or_default(),
        labels: as_text(&settings.labels),
        annotations: as_text(&settings.annotations),
        taints: settings.taints.iter().map(taint).collect(),
        declared_by: sources.iter().map(ToString::to_string).collect(),
        create_time: Some(*created),
    }
}
