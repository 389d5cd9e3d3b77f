//! `PlacementService`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use muster_model::Name;
use muster_placement::manifest::Object;
use muster_placement::{Replicas, Workload};
use muster_proto::v1::placement_service_server::PlacementService;
use muster_proto::v1::{
    BatchBindRequest, BatchBindResponse, BatchPlaceRequest, BatchPlaceResponse, BindRequest,
    BindResponse, ListBindingsRequest, ListBindingsResponse, ListViolationsRequest,
    ListViolationsResponse, PlaceRequest, PlaceResponse, ReleaseRequest, ReleaseResponse,
    RenewLeaseRequest, RenewLeaseResponse, WatchBindingsRequest, WatchBindingsResponse,
};
use prost::Message;
use tonic::{Request, Response};

use super::paging::{bad_page_token, read_position_token};
use super::request::{origin, parse};
use super::{Answer, Api, Stream, bindings};
use crate::api::Backend;
use crate::background::Turns;
use muster_fleet::commands::bind::{self, Bind, LeaseWish, Target, UNPLACED};
use muster_fleet::error::{Error, Result};
use muster_fleet::placing::hardware::Hardware;
use muster_fleet::placing::source::{Source, optional_name};
use muster_fleet::placing::{self, message};
use muster_fleet::state::{Cause, State};
use muster_fleet::{Draft, RequestId};

/// A larger request takes too long to read on a thread that serves others.
const LARGEST_LIGHT_REQUEST: usize = 16 * 1024;
const SEARCH_DEADLINE: Duration = Duration::from_secs(2);
const PAGE_TIME: Duration = Duration::from_secs(1);

#[tonic::async_trait]
impl PlacementService for Api {
    type WatchBindingsStream = Stream<WatchBindingsResponse>;

    async fn place(&self, request: Request<PlaceRequest>) -> Answer<PlaceResponse> {
        let (backend, request) = (self.0.clone(), request.into_inner());
        backend.view.reach(request.min_revision).await?;
        let (workload, request) = read(request, |request| Source::from(request).workload()).await?;
        let is_light = workload.replicas == Replicas::Count(1)
            && workload.pod.hardware().is_none()
            && !request.explain
            && request.limit.is_none_or(|limit| (1..=100).contains(&limit));
        Ok(Response::new(run(is_light, move || place(&backend, &workload, &request)).await?))
    }

    async fn batch_place(&self, request: Request<BatchPlaceRequest>) -> Answer<BatchPlaceResponse> {
        let (backend, request) = (self.0.clone(), request.into_inner());
        backend.view.reach(request.min_revision).await?;
        Ok(Response::new(run(false, move || place_page(&backend, &request)).await?))
    }

    async fn bind(&self, request: Request<BindRequest>) -> Answer<BindResponse> {
        let origin = origin(&request, Cause::OPERATOR, &request.get_ref().reason)?;
        let (workload, request) =
            read(request.into_inner(), |request| Source::from(request).workload()).await?;
        let node = optional_name("node", &request.node)?;
        let lease = LeaseWish::new(request.lease_seconds, request.remove_lease)?;
        let (state, is_light) = (self.0.view.read(), workload.pod.hardware().is_none());
        let prepare = move || {
            let hardware = search_hardware(&workload, &state)?;
            Bind::new(workload, hardware, node, lease)
        };
        let bind = run(is_light, prepare).await?;
        let id = RequestId::new(&request.request_id, &request)?;
        let command = move |draft: &mut Draft<'_>| {
            let mut response = bind.decide(draft)?;
            if let Some(placement) =
                response.placement.as_ref().filter(|_| response.outcome == UNPLACED)
            {
                return Err(Error::Precondition(message::refusal(placement)));
            }
            conclude(draft, request.validate_only, [&mut response]);
            Ok(response)
        };
        self.write_once(origin, id, command).await
    }

    async fn batch_bind(&self, request: Request<BatchBindRequest>) -> Answer<BatchBindResponse> {
        let origin = origin(&request, Cause::OPERATOR, &request.get_ref().reason)?;
        let (state, request) = (self.0.view.read(), request.into_inner());
        let ((steps, skipped), request) =
            run(false, move || Ok((read_steps(&request, &state)?, request))).await?;
        let id = RequestId::new(&request.request_id, &request)?;
        let command = move |draft: &mut Draft<'_>| {
            let (mut responses, next_page_token) =
                page(&steps, &request.page_token, |step| step(draft))?;
            conclude(draft, request.validate_only, &mut responses);
            Ok(BatchBindResponse { responses, skipped: skipped.clone(), next_page_token })
        };
        self.write_once(origin, id, command).await
    }

    async fn release(&self, request: Request<ReleaseRequest>) -> Answer<ReleaseResponse> {
        let origin = origin(&request, Cause::OPERATOR, &request.get_ref().reason)?;
        let request = request.into_inner();
        let id = RequestId::new(&request.request_id, &request)?;
        let is_namespace = request.kind.eq_ignore_ascii_case("Namespace");
        let kind = if is_namespace { "" } else { &request.kind };
        let target = target(&request.namespace, kind, &request.name)?;
        let command = move |draft: &mut Draft<'_>| {
            let replicas = match is_namespace {
                true => bind::forget_namespace(&target.name, draft).map(|()| 0)?,
                false => target.release(draft)?,
            };
            conclude(draft, request.validate_only, []);
            Ok(ReleaseResponse {
                revision: draft.state().revision,
                released_replicas: replicas as u32,
            })
        };
        self.write_once(origin, id, command).await
    }

    async fn renew_lease(&self, request: Request<RenewLeaseRequest>) -> Answer<RenewLeaseResponse> {
        let origin = origin(&request, Cause::OPERATOR, "its lease was renewed")?;
        let request = request.into_inner();
        let target = target(&request.namespace, &request.kind, &request.name)?;
        let command = move |draft: &mut Draft<'_>| target.renew(request.lease_seconds, draft);
        Ok(Response::new(self.0.writer.submit(origin, command).await?))
    }

    async fn list_bindings(
        &self,
        request: Request<ListBindingsRequest>,
    ) -> Answer<ListBindingsResponse> {
        let (backend, request) = (self.0.clone(), request.into_inner());
        backend.view.reach(request.min_revision).await?;
        Ok(Response::new(run(false, move || bindings::list(&backend, request)).await?))
    }

    async fn watch_bindings(
        &self,
        request: Request<WatchBindingsRequest>,
    ) -> Answer<Self::WatchBindingsStream> {
        Ok(Response::new(bindings::watch(self.0.clone(), request.into_inner()).await?))
    }

    async fn list_violations(
        &self,
        request: Request<ListViolationsRequest>,
    ) -> Answer<ListViolationsResponse> {
        let (backend, request) = (self.0.clone(), request.into_inner());
        backend.view.reach(request.min_revision).await?;
        Ok(Response::new(run(false, move || bindings::violations(&backend, request)).await?))
    }
}

/// Does light work here. Other work waits for one of a few turns on a thread of its own, so that
/// it cannot starve heartbeats and quick reads.
async fn run<T: Send + 'static>(
    is_light: bool,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    static TURNS: Turns = Turns::new(4);
    if is_light { work() } else { TURNS.run(work).await }
}

/// What the workload asks of hardware, with the nodes that have it.
fn search_hardware(workload: &Workload, state: &State) -> Result<Option<Hardware>> {
    let Some(mut hardware) = Hardware::of(&workload.pod)? else { return Ok(None) };
    let start = Instant::now();
    hardware.search(state, || start.elapsed() > SEARCH_DEADLINE)?;
    Ok(Some(hardware))
}

async fn read<R: Message + 'static, T: Send + 'static>(
    request: R,
    read: fn(&R) -> Result<T>,
) -> Result<(T, R)> {
    run(request.encoded_len() <= LARGEST_LIGHT_REQUEST, move || Ok((read(&request)?, request)))
        .await
}

fn place(backend: &Backend, workload: &Workload, request: &PlaceRequest) -> Result<PlaceResponse> {
    let (state, stale) = (backend.view.read(), backend.view.status().stale);
    let mask = search_hardware(workload, &state)?.map(|hardware| hardware.mask(&state));
    let response = placing::answer(&state.placement.index, workload, request, mask.as_ref())?;
    Ok(PlaceResponse { revision: state.revision, stale, ..response })
}

fn place_page(backend: &Arc<Backend>, request: &BatchPlaceRequest) -> Result<BatchPlaceResponse> {
    let source =
        Source { manifest: &request.manifest, namespace: &request.namespace, ..Source::default() };
    let (objects, mut skipped) = source.objects()?;
    let mut workloads = Vec::new();
    for object in objects {
        match object {
            Object::Workload(workload) => {
                workloads.push((workload.key.name.to_string(), Ok(workload)))
            }
            Object::Refused { name, error } => workloads.push((name, Err(source.refusal(&error)))),
            Object::Namespace { name, .. } => skipped.push(format!("Namespace/{name}")),
            Object::Other { .. } => {}
        }
    }
    let options = PlaceRequest {
        limit: request.limit,
        explain: request.explain,
        max_response_bytes: message::USUAL_BYTES as u32 / 2,
        ..Default::default()
    };
    let (responses, next_page_token) =
        page(&workloads, &request.page_token, |(name, workload)| {
            let answer = workload.clone().and_then(|workload| place(backend, &workload, &options));
            Ok(answer.unwrap_or_else(|error| PlaceResponse {
                workload: name.clone(),
                error: Some(error.to_string()),
                ..Default::default()
            }))
        })?;
    Ok(BatchPlaceResponse { responses, skipped, next_page_token })
}

/// Answers `items` from `token` on, each in at most half a page, until half a page is full or the
/// time is up. Also returns the next token.
fn page<Item, T: Message>(
    items: &[Item],
    token: &str,
    mut answer: impl FnMut(&Item) -> Result<T>,
) -> Result<(Vec<T>, String)> {
    let first = read_position_token(token)?;
    let (start, mut bytes, mut answers) = (Instant::now(), 0, Vec::new());
    for item in items.get(first..).ok_or_else(bad_page_token)? {
        if bytes > message::USUAL_BYTES / 2 || start.elapsed() > PAGE_TIME {
            break;
        }
        match answer(item) {
            Err(Error::NeedsTime) if !answers.is_empty() => break,
            answer => answers.push(answer?),
        }
        bytes += answers.last().map_or(0, Message::encoded_len);
    }
    let next = Some(first + answers.len()).filter(|next| *next < items.len());
    Ok((answers, next.map(|next| next.to_string()).unwrap_or_default()))
}

type Step = Box<dyn Fn(&mut Draft<'_>) -> Result<BindResponse> + Send>;

/// What to do for each object of a batch, and the names of those that are skipped.
fn read_steps(request: &BatchBindRequest, state: &State) -> Result<(Vec<Step>, Vec<String>)> {
    let BatchBindRequest { manifest, namespace, match_features, .. } = request;
    let source = Source { manifest, namespace, match_features, ..Source::default() };
    let node = optional_name("node", &request.node)?;
    let (objects, skipped) = source.objects()?;
    let first = read_position_token(&request.page_token)?;
    let (mut steps, start) = (Vec::<Step>::new(), Instant::now());
    for object in objects {
        match object {
            Object::Workload(workload) => {
                let lease = LeaseWish::new(request.lease_seconds, request.remove_lease)?;
                // The page ends before the first workload that there is no time to search for.
                let is_on_page =
                    steps.len() == first || steps.len() > first && start.elapsed() < PAGE_TIME;
                if workload.pod.hardware().is_some() && !is_on_page {
                    Bind::new(workload, None, None, lease)?;
                    steps.push(Box::new(|_| Err(Error::NeedsTime)));
                    continue;
                }
                let hardware = search_hardware(&workload, state)?;
                let bind = Bind::new(workload, hardware, node.clone(), lease)?;
                steps.push(Box::new(move |draft| bind.decide(draft)));
            }
            Object::Namespace { name, labels } => {
                steps.push(Box::new(move |draft| Ok(bind::label_namespace(&name, &labels, draft))));
            }
            Object::Refused { error, .. } => return Err(source.refusal(&error)),
            Object::Other { .. } => {}
        }
    }
    Ok((steps, skipped))
}

/// Ends a command, and gives its answers their revision.
fn conclude<'a>(
    draft: &mut Draft<'_>,
    validate_only: bool,
    responses: impl IntoIterator<Item = &'a mut BindResponse>,
) {
    if validate_only {
        draft.discard();
    }
    for placement in responses.into_iter().filter_map(|response| response.placement.as_mut()) {
        placement.revision = draft.state().revision;
    }
}

fn target(namespace: &str, kind: &str, name: &str) -> Result<Target> {
    Ok(Target {
        namespace: optional_name("namespace", namespace)?
            .unwrap_or_else(|| Name::literal("default")),
        kind: (!kind.is_empty()).then(|| parse("kind", kind)).transpose()?,
        name: parse("name", name)?,
    })
}
