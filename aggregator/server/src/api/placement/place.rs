//! Answers `Place` and `BatchPlace` from the view.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use muster_fleet::commands::define::check_unused;
use muster_fleet::error::Result;
use muster_fleet::placing::hardware::Needs;
use muster_fleet::placing::source::Source;
use muster_fleet::placing::{self, message, with_definitions};
use muster_fleet::state::State;
use muster_placement::definition::Definition;
use muster_placement::manifest::Object;
use muster_placement::{Index, Options, Workload};
use muster_proto::v1::{BatchPlaceRequest, BatchPlaceResponse, PlaceRequest, PlaceResponse};

use crate::api::Backend;
use crate::api::paging::answer_page;

const SEARCH_DEADLINE: Duration = Duration::from_secs(2);

/// What the workload asks of hardware, with the nodes that have it.
pub fn search_hardware(workload: &Workload, state: &State) -> Result<Needs> {
    let start = Instant::now();
    Needs::search(workload, state, || start.elapsed() > SEARCH_DEADLINE)
}

/// `None` if it does not fit, and others might make room.
pub fn lightly(
    backend: &Backend,
    workload: &Workload,
    request: &PlaceRequest,
) -> Result<Option<PlaceResponse>> {
    let (state, stale) = (backend.view.read(), backend.view.status().stale);
    let response = placing::answer(&state.placement.index, workload, request, Options::default())?;
    let is_final = response.message.is_empty() || state.placement.bindings.is_empty();
    Ok(is_final.then_some(PlaceResponse { revision: state.revision, stale, ..response }))
}

pub fn one(
    backend: &Backend,
    workload: &Workload,
    definitions: &[Arc<Definition>],
    request: &PlaceRequest,
) -> Result<PlaceResponse> {
    let (state, stale) = (backend.view.read(), backend.view.status().stale);
    let index = overlaid(&state, definitions)?;
    Ok(PlaceResponse { stale, ..answer(&state, &index, workload, request)? })
}

fn overlaid<'a>(state: &'a State, definitions: &[Arc<Definition>]) -> Result<Cow<'a, Index>> {
    let index = &state.placement.index;
    definitions.iter().try_for_each(|it| check_unused(index, &it.key, Some(&it.body)))?;
    Ok(with_definitions(index, definitions))
}

fn answer(
    state: &State,
    index: &Index,
    workload: &Workload,
    request: &PlaceRequest,
) -> Result<PlaceResponse> {
    let hardware = &search_hardware(workload, state)?.masks(state);
    let options = Options { hardware, tenants: Some(&state.placement), ..Options::default() };
    Ok(PlaceResponse {
        revision: state.revision,
        ..placing::answer(index, workload, request, options)?
    })
}

pub fn batch(backend: &Backend, request: &BatchPlaceRequest) -> Result<BatchPlaceResponse> {
    let BatchPlaceRequest { manifest, namespace, pack_by, prefer_pack_by, .. } = request;
    let source =
        Source { manifest, namespace, pack_by: [prefer_pack_by, pack_by], ..Source::default() };
    let (objects, mut skipped) = source.objects()?;
    let (mut workloads, mut definitions) = (Vec::new(), Vec::new());
    for object in objects {
        match object {
            Object::Workload(workload) => {
                workloads.push((workload.key.name.to_string(), Ok(workload)))
            }
            Object::Refused { name, error } => workloads.push((name, Err(source.refusal(&error)))),
            Object::Namespace { name, .. } => skipped.push(format!("Namespace/{name}")),
            Object::Definition(definition) => definitions.push(definition),
            Object::Other { .. } => {}
        }
    }
    let options = PlaceRequest {
        limit: request.limit,
        explain: request.explain,
        max_response_bytes: message::USUAL_BYTES as u32 / 2,
        ..Default::default()
    };
    let (state, stale) = (backend.view.read(), backend.view.status().stale);
    let index = overlaid(&state, &definitions)?;
    let (responses, next_page_token) =
        answer_page(&workloads, &request.page_token, |(name, workload)| {
            Ok(
                match workload
                    .clone()
                    .and_then(|workload| answer(&state, &index, &workload, &options))
                {
                    Ok(answer) => PlaceResponse { stale, ..answer },
                    Err(error) => PlaceResponse {
                        workload: name.clone(),
                        error: Some(error.to_string()),
                        ..Default::default()
                    },
                },
            )
        })?;
    Ok(BatchPlaceResponse { responses, skipped, next_page_token })
}
