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
use tokio::sync::Semaphore;
use tonic::{Request, Response};

use super::paging::{bad_page_token, read_position_token};
use super::request::{origin, parse};
use super::{Answer, Api, Stream, bindings};
use crate::aggregator::Shared;
use crate::commands::bind::{self, Bind, Target, UNPLACED};
use crate::error::{Error, Result};
use crate::placing::hardware::Hardware;
use crate::placing::source::{Source, optional_name};
use crate::placing::{self, message};
use crate::state::Cause;
use crate::writer::{Draft, RequestId};

/// A larger request takes too long to read on a thread that serves others.
const LARGEST_LIGHT_REQUEST: usize = 16 * 1024;
const PAGE_TIME: Duration = Duration::from_secs(1);

#[tonic::async_trait]
impl PlacementService for Api {
    type WatchBindingsStream = Stream<WatchBindingsResponse>;

    async fn place(&self, request: Request<PlaceRequest>) -> Answer<PlaceResponse> {
        let (shared, request) = (self.0.clone(), request.into_inner());
        shared.view.reach(request.min_revision).await?;
        let (workload, request) = read(request, |request| Source::from(request).workload()).await?;
        let is_light = workload.replicas == Replicas::Count(1)
            && workload.pod.hardware().is_none()
            && !request.explain
            && request.limit.is_none_or(|limit| (1..=100).contains(&limit));
        Ok(Response::new(run(is_light, move || place(&shared, &workload, &request)).await?))
    }

    async fn batch_place(&self, request: Request<BatchPlaceRequest>) -> Answer<BatchPlaceResponse> {
        let (shared, request) = (self.0.clone(), request.into_inner());
        shared.view.reach(request.min_revision).await?;
        Ok(Response::new(run(false, move || place_page(&shared, &request)).await?))
    }

    async fn bind(&self, request: Request<BindRequest>) -> Answer<BindResponse> {
        let origin = origin(&request, Cause::OPERATOR, &request.get_ref().reason)?;
        let (bind, request) = read(request.into_inner(), |request| {
            let node = optional_name("node", &request.node)?;
            Bind::new(Source::from(request).workload()?, node, request.lease_seconds)
        })
        .await?;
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
        let ((steps, skipped), request) = read(request.into_inner(), read_steps).await?;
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
        let (shared, request) = (self.0.clone(), request.into_inner());
        shared.view.reach(request.min_revision).await?;
        Ok(Response::new(run(false, move || bindings::list(&shared, request)).await?))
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
        let (shared, request) = (self.0.clone(), request.into_inner());
        shared.view.reach(request.min_revision).await?;
        Ok(Response::new(run(false, move || bindings::violations(&shared, request)).await?))
    }
}

/// Does light work here. Other work waits for one of a few turns on a thread of its own, so that
/// it cannot starve heartbeats and quick reads.
async fn run<T: Send + 'static>(
    is_light: bool,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    static TURNS: Semaphore = Semaphore::const_new(4);
    if is_light {
        return work();
    }
    let turn = TURNS.acquire().await;
    let outcome = tokio::task::spawn_blocking(move || (work(), turn)).await;
    outcome.map_err(|_| Error::Internal("a bug; see the aggregator's log".into()))?.0
}

async fn read<R: Message + 'static, T: Send + 'static>(
    request: R,
    read: fn(&R) -> Result<T>,
) -> Result<(T, R)> {
    run(request.encoded_len() <= LARGEST_LIGHT_REQUEST, move || Ok((read(&request)?, request)))
        .await
}

fn place(shared: &Shared, workload: &Workload, request: &PlaceRequest) -> Result<PlaceResponse> {
    let (hardware, stale) = (Hardware::of(&workload.pod)?, shared.view.status().stale);
    let state = shared.view.read();
    let mask = hardware.map(|hardware| hardware.mask(&state)).transpose()?;
    let response = placing::answer(&state.placement.index, workload, request, mask.as_ref())?;
    Ok(PlaceResponse { revision: state.revision, stale, ..response })
}

fn place_page(shared: &Arc<Shared>, request: &BatchPlaceRequest) -> Result<BatchPlaceResponse> {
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
            let answer = workload.clone().and_then(|workload| place(shared, &workload, &options));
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
            let next = first + answers.len();
            return Ok((answers, next.to_string()));
        }
        answers.push(answer(item)?);
        bytes += answers.last().map_or(0, Message::encoded_len);
    }
    Ok((answers, String::new()))
}

type Step = Box<dyn Fn(&mut Draft<'_>) -> Result<BindResponse> + Send>;

/// What to do for each object of a batch, and the names of those that are skipped.
fn read_steps(request: &BatchBindRequest) -> Result<(Vec<Step>, Vec<String>)> {
    let BatchBindRequest { manifest, namespace, match_features, .. } = request;
    let source = Source { manifest, namespace, match_features, ..Source::default() };
    let node = optional_name("node", &request.node)?;
    let (objects, skipped) = source.objects()?;
    let mut steps = Vec::<Step>::new();
    for object in objects {
        match object {
            Object::Workload(workload) => {
                let bind = Bind::new(workload, node.clone(), request.lease_seconds)?;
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
