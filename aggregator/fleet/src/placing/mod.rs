//! Placement as the API speaks it: workloads from requests, and answers as messages.

pub mod hardware;
pub mod message;
pub mod source;

use muster_model::Name;
use muster_placement::manifest::Context;
use muster_placement::{Index, NodeMask, Options, Workload};
use muster_proto::v1::{PlaceRequest, PlaceResponse};

use crate::error::{Error, Result};
use source::Source;

const USUAL_CANDIDATES: usize = 10;

/// What the aggregator reads manifests with, for a client that checks them first.
pub fn manifest_context(namespace: Option<&Name>) -> Context<'_> {
    Context { namespace, check_hardware: hardware::check }
}

/// Answers as an aggregator would whose fleet is `index`, which has no inventories.
pub fn place_offline(index: &Index, request: &PlaceRequest) -> Result<PlaceResponse, String> {
    let answer = || {
        let workload = Source::from(request).workload()?;
        if workload.pod.hardware().is_some() {
            let message = "matchFeatures needs inventories, and a cluster export has none";
            return Err(Error::invalid("match_features", message));
        }
        answer(index, &workload, request, None)
    };
    answer().map_err(|error| error.to_string())
}

/// All of the answer but its revision. The workload in `request` is not read.
pub fn answer(
    index: &Index,
    workload: &Workload,
    request: &PlaceRequest,
    hardware: Option<&NodeMask>,
) -> Result<PlaceResponse> {
    let node = source::optional_name("node", &request.node)?;
    let bytes = message::size_limit(request.max_response_bytes);
    let candidates = match request.limit {
        None => USUAL_CANDIDATES,
        Some(0) => usize::MAX,
        Some(limit) => limit as usize,
    };
    // More than this could never be sent.
    let candidates = candidates.min(bytes / message::SMALLEST_CANDIDATE + 1);
    let options = Options { candidates, explain: request.explain, hardware, node: node.as_ref() };
    let answer = index.place(workload, options).map_err(|why| Error::invalid("manifest", why))?;
    Ok(message::place_response(&workload.key, answer, bytes))
}
