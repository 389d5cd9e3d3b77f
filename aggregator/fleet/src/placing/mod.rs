//! Placement as the API speaks it: workloads from requests, and answers as messages.

pub mod capacity;
pub mod devices;
pub mod drain;
pub mod hardware;
pub mod message;
pub mod report;
pub mod source;
pub mod words;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use muster_hardware::FAULT_LABEL;
use muster_model::Name;
use muster_placement::definition::Definition;
use muster_placement::manifest::Context;
use muster_placement::{Answer, Index, Options, Replicas, Workload};
use muster_proto::v1::{PlaceRequest, PlaceResponse};

use crate::error::{Error, Result};
use hardware::Needs;
use source::Source;

pub const USUAL_CANDIDATES: usize = 10;

/// What the aggregator reads manifests with, for a client that checks them first.
pub fn manifest_context(namespace: Option<&Name>) -> Context<'_> {
    Context { namespace, is_for_cluster: true, check_hardware: hardware::check }
}

/// Answers as an aggregator would whose fleet is `index`, which has no inventories.
pub fn place_offline(index: &Index, request: &PlaceRequest) -> Result<PlaceResponse, String> {
    let answer = || {
        let (workload, definitions) =
            Source { is_for_cluster: true, ..Source::from(request) }.workload()?;
        if Needs::are_any_in(&workload) {
            let message = "matchFeatures needs inventories, and a cluster export has none";
            return Err(Error::invalid("match_features", message));
        }
        answer(&with_definitions(index, &definitions), &workload, request, Options::default())
    };
    answer().map_err(|error| error.to_string())
}

/// The index as it would be if they were stored.
pub fn with_definitions<'a>(index: &'a Index, definitions: &[Arc<Definition>]) -> Cow<'a, Index> {
    let mut index = Cow::Borrowed(index);
    for definition in definitions {
        index.to_mut().overlay(definition);
    }
    index
}

/// All of the answer but its revision. The workload in `request` is not read. `options` gives the
/// hardware and the tenants.
pub fn answer(
    index: &Index,
    workload: &Workload,
    request: &PlaceRequest,
    options: Options,
) -> Result<PlaceResponse> {
    let refusal = |why| Error::invalid("manifest", why);
    let mut workload = index.resolve(workload).map_err(refusal)?;
    if request.max_replicas {
        match &mut workload.to_mut().roles[..] {
            [only] if only.replicas != Replicas::PerNode => only.replicas = Replicas::Most,
            _ => {
                return Err(Error::invalid(
                    "max_replicas",
                    "the most that fit can be counted only for a workload of one role, and not for a DaemonSet",
                ));
            }
        }
    }
    let node = source::optional_name("node", &request.node)?;
    let bytes = message::size_limit(request.max_response_bytes);
    let candidates = match request.limit {
        None => USUAL_CANDIDATES,
        Some(0) => usize::MAX,
        Some(limit) => limit as usize,
    };
    // More than this could never be sent.
    let candidates = candidates.min(bytes / message::SMALLEST_CANDIDATE + 1);
    let options = Options { candidates, explain: request.explain, node: node.as_ref(), ..options };
    let mut answer = index.place(&workload, options).map_err(refusal)?;
    warn_of_faults(index, &mut answer);
    Ok(message::place_response(&workload, answer, bytes))
}

/// Only a rule's taint keeps work off a machine with a critical finding, and a fleet may have no such rule.
pub(crate) fn warn_of_faults(index: &Index, answer: &mut Answer) {
    let nodes = answer.seats.iter().map(|seat| &seat.node);
    let sick: BTreeSet<_> = nodes.filter(|node| index.has_label(node, FAULT_LABEL)).collect();
    if !sick.is_empty() {
        let names = sick.iter().take(report::NAMES_SHOWN).map(ToString::to_string);
        answer.warnings.push(format!(
            "it goes to {}, where a finding is critical; see `muster get findings`, and the rule \
             health.yaml, which keeps new work off such machines",
            report::some_of(names, sick.len())
        ));
    }
}
