//! `PlacementService`.

use muster_proto::v1::placement_service_server::PlacementService;
use muster_proto::v1::{
    BatchBindRequest, BatchBindResponse, BatchPlaceRequest, BatchPlaceResponse, BindRequest,
    BindResponse, ListBindingsRequest, ListBindingsResponse, ListCapacityRequest,
    ListCapacityResponse, ListDefinitionsRequest, ListDefinitionsResponse, ListDevicesRequest,
    ListDevicesResponse, ListViolationsRequest, ListViolationsResponse, PlaceRequest,
    PlaceResponse, PreviewDrainRequest, PreviewDrainResponse, ReleaseRequest, ReleaseResponse,
    RenewLeaseRequest, RenewLeaseResponse, WatchBindingsRequest, WatchBindingsResponse,
};
use prost::Message;
use tonic::{Request, Response};

mod bind;
mod place;
mod supply;

use super::request::origin;
use super::{Answer, Api, Stream, bindings};
use crate::background::Turns;
use bind::Rights;
use muster_fleet::error::Result;
use muster_fleet::placing::source::Source;
use muster_fleet::state::Cause;
use muster_fleet::{Draft, RequestId};

/// A larger request takes too long to read on a thread that serves others.
const LARGEST_LIGHT_REQUEST: usize = 16 * 1024;

#[tonic::async_trait]
impl PlacementService for Api {
    type WatchBindingsStream = Stream<WatchBindingsResponse>;

    async fn place(&self, request: Request<PlaceRequest>) -> Answer<PlaceResponse> {
        let (backend, request) = (self.0.clone(), request.into_inner());
        backend.view.reach(request.min_revision).await?;
        let ((workload, definitions), request) =
            read(request, |request| Source::from(request).workload()).await?;
        let is_light = workload.is_light()
            && definitions.is_empty()
            && !(request.explain || request.max_replicas)
            && request.limit.is_none_or(|limit| (1..=100).contains(&limit));
        // Looking for victims is never light.
        if is_light && let Some(response) = place::lightly(&backend, &workload, &request)? {
            return Ok(Response::new(response));
        }
        Ok(Response::new(
            run(false, move || place::one(&backend, &workload, &definitions, &request)).await?,
        ))
    }

    async fn batch_place(&self, request: Request<BatchPlaceRequest>) -> Answer<BatchPlaceResponse> {
        let (backend, request) = (self.0.clone(), request.into_inner());
        backend.view.reach(request.min_revision).await?;
        Ok(Response::new(run(false, move || place::batch(&backend, &request)).await?))
    }

    async fn bind(&self, request: Request<BindRequest>) -> Answer<BindResponse> {
        let origin = origin(&request, Cause::OPERATOR, &request.get_ref().reason)?;
        let rights = Rights::of(&request);
        let ((workload, definitions), request) =
            read(request.into_inner(), |request| Source::from(request).workload()).await?;
        let id = RequestId::new(&request.request_id, &request)?;
        let (state, is_light) = (self.0.view.read(), workload.asks_only_for_amounts());
        let prepare = move || bind::one(workload, definitions, &request, rights, &state);
        self.write_once(origin, id, run(is_light, prepare).await?).await
    }

    async fn batch_bind(&self, request: Request<BatchBindRequest>) -> Answer<BatchBindResponse> {
        let origin = origin(&request, Cause::OPERATOR, &request.get_ref().reason)?;
        let (rights, state, request) =
            (Rights::of(&request), self.0.view.read(), request.into_inner());
        let id = RequestId::new(&request.request_id, &request)?;
        self.write_once(origin, id, run(false, move || bind::batch(request, rights, &state)).await?)
            .await
    }

    async fn release(&self, request: Request<ReleaseRequest>) -> Answer<ReleaseResponse> {
        let origin = origin(&request, Cause::OPERATOR, &request.get_ref().reason)?;
        let (rights, request) = (Rights::of(&request), request.into_inner());
        let id = RequestId::new(&request.request_id, &request)?;
        self.write_once(origin, id, bind::release(request, rights)?).await
    }

    async fn renew_lease(&self, request: Request<RenewLeaseRequest>) -> Answer<RenewLeaseResponse> {
        let origin = origin(&request, Cause::OPERATOR, "its lease was renewed")?;
        let request = request.into_inner();
        let target = bind::target(&request.namespace, &request.kind, &request.name)?;
        let command = move |draft: &mut Draft<'_>| target.renew(request.lease_seconds, draft);
        Ok(Response::new(self.0.writer.submit(origin, command).await?))
    }

    async fn list_devices(
        &self,
        request: Request<ListDevicesRequest>,
    ) -> Answer<ListDevicesResponse> {
        let (state, request) = (self.0.view.read(), request.into_inner());
        Ok(Response::new(run(false, move || supply::devices(&state, &request)).await?))
    }

    async fn list_definitions(
        &self,
        request: Request<ListDefinitionsRequest>,
    ) -> Answer<ListDefinitionsResponse> {
        let (state, request) = (self.0.view.read(), request.into_inner());
        Ok(Response::new(run(false, move || supply::definitions(&state, &request)).await?))
    }

    async fn list_capacity(
        &self,
        request: Request<ListCapacityRequest>,
    ) -> Answer<ListCapacityResponse> {
        let (state, request) = (self.0.view.read(), request.into_inner());
        Ok(Response::new(run(false, move || supply::capacity(&state, &request)).await?))
    }

    async fn preview_drain(
        &self,
        request: Request<PreviewDrainRequest>,
    ) -> Answer<PreviewDrainResponse> {
        let (state, request) = (self.0.view.read(), request.into_inner());
        Ok(Response::new(run(false, move || supply::drain(&state, &request)).await?))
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

async fn read<R: Message + 'static, T: Send + 'static>(
    request: R,
    read: fn(&R) -> Result<T>,
) -> Result<(T, R)> {
    run(request.encoded_len() <= LARGEST_LIGHT_REQUEST, move || Ok((read(&request)?, request)))
        .await
}
