//! A stand-in for the aggregator, on a real socket.

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpListener};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;

use muster_proto::section::KINDS;
use muster_proto::section::digest;
use muster_proto::v1::agent_service_server::{AgentService, AgentServiceServer};
use muster_proto::v1::*;
use tokio::sync::oneshot;
use tokio_stream::{Stream, StreamExt};
use tonic::transport::{Server, server::TcpIncoming};
use tonic::{Request, Response, Status, Streaming};

use crate::process::eventually;

#[derive(Default)]
pub struct State {
    pub hellos: Vec<Hello>,
    pub heartbeats: usize,
    pub reports: Vec<ReportSectionsRequest>,
    pub sections: BTreeMap<String, Vec<u8>>,
    /// The answer to every hello, while it is set.
    pub refusal: Option<Status>,
    /// The answer to the next report, which is stored all the same.
    pub report_error: Option<Status>,
    /// The answer to every request for a stored section, while it is set.
    pub fetch_error: Option<Status>,
    /// Whether heartbeats go unanswered.
    pub frozen: bool,
}

pub struct Aggregator {
    pub address: String,
    service: Service,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Aggregator {
    pub fn start() -> Self {
        let address = "127.0.0.1:0".into();
        let mut aggregator = Self { address, service: Service::default(), running: None };
        aggregator.resume();
        aggregator
    }

    pub fn resume(&mut self) {
        let address: SocketAddr = self.address.parse().unwrap();
        let listener = eventually("the port", || TcpListener::bind(address).ok());
        listener.set_nonblocking(true).unwrap();
        self.address = listener.local_addr().unwrap().to_string();
        let (service, (stop, stopped)) = (self.service.clone(), oneshot::channel());
        let serve = async move {
            let incoming = TcpIncoming::from(tokio::net::TcpListener::from_std(listener).unwrap());
            let service = AgentServiceServer::new(service);
            tokio::select! {
                _ = Server::builder().serve_with_incoming(service, incoming) => {}
                _ = stopped => {}
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        self.running = Some((stop, std::thread::spawn(move || runtime.block_on(serve))));
    }

    /// Drops every connection, but keeps what is stored.
    pub fn stop(&mut self) {
        let (stop, thread) = self.running.take().unwrap();
        drop(stop);
        thread.join().unwrap();
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.service.0.lock().unwrap()
    }

    #[track_caller]
    pub fn wait(&self, what: &str, holds: impl Fn(&State) -> bool) {
        eventually(what, || holds(&self.state()).then_some(()));
    }

    /// Waits for a few heartbeats, by which time the agent has sent what it had to send.
    pub fn settle(&self) {
        let count = self.state().heartbeats + 5;
        self.wait("heartbeats", |state| state.heartbeats >= count);
    }

    /// Waits for the stored inventory to pass a test, and returns it.
    #[track_caller]
    pub fn inventory_when(&self, what: &str, holds: impl Fn(&Inventory) -> bool) -> Inventory {
        eventually(what, || {
            let mut inventory = Inventory::default();
            for (kind, data) in &self.state().sections {
                inventory.overlay(Inventory::from_section(kind, data).unwrap());
            }
            Some(inventory).filter(|inventory| inventory.probes.is_some() && holds(inventory))
        })
    }

    pub fn inventory(&self) -> Inventory {
        self.inventory_when("a report", |_| true)
    }

    /// The kinds in each report so far, in the order of `KINDS`.
    pub fn reported(&self) -> Vec<Vec<String>> {
        let kinds = |report: &ReportSectionsRequest| {
            let mut kinds: Vec<_> = report.sections.iter().map(|it| it.kind.clone()).collect();
            kinds.sort_by_key(|kind| KINDS.iter().position(|known| known == kind));
            kinds
        };
        self.state().reports.iter().map(kinds).collect()
    }
}

#[derive(Clone, Default)]
struct Service(Arc<Mutex<State>>);

impl Service {
    fn answer(&self, request: AttachRequest) -> Option<Result<attach_response::Message, Status>> {
        let mut state = self.0.lock().unwrap();
        let attach_request::Message::Hello(hello) = request.message? else {
            state.heartbeats += 1;
            return (!state.frozen)
                .then_some(Ok(attach_response::Message::Heartbeat(Heartbeat {})));
        };
        state.hellos.push(hello);
        let digests = state.sections.iter().map(|(kind, data)| (kind.clone(), digest(data).into()));
        let epoch = state.hellos.len() as u64;
        let welcome = Welcome {
            epoch,
            digests: digests.collect(),
            heartbeat_millis: 50,
            renew_after_millis: None,
            grace_millis: None,
        };
        Some(state.refusal.clone().map_or(Ok(attach_response::Message::Welcome(welcome)), Err))
    }
}

#[tonic::async_trait]
impl AgentService for Service {
    type AttachStream = Pin<Box<dyn Stream<Item = Result<AttachResponse, Status>> + Send>>;

    async fn attach(
        &self,
        request: Request<Streaming<AttachRequest>>,
    ) -> Result<Response<Self::AttachStream>, Status> {
        let service = self.clone();
        let answers = request.into_inner().filter_map(move |request| service.answer(request.ok()?));
        let wrap = |answer: Result<_, _>| Ok(AttachResponse { message: Some(answer?) });
        Ok(Response::new(Box::pin(answers.map(wrap))))
    }

    async fn report_sections(
        &self,
        request: Request<ReportSectionsRequest>,
    ) -> Result<Response<ReportSectionsResponse>, Status> {
        let (mut state, report) = (self.0.lock().unwrap(), request.into_inner());
        if !report.offers.is_empty() {
            let unknown_kinds = report.offers.into_keys().collect();
            return Ok(Response::new(ReportSectionsResponse { revision: 0, unknown_kinds }));
        }
        let sections = report.sections.iter().cloned();
        state.sections.extend(sections.map(|section| (section.kind, section.data)));
        state.reports.push(report);
        state.report_error.take().map_or(Ok(Response::new(Default::default())), Err)
    }

    async fn fetch_section(
        &self,
        request: Request<FetchSectionRequest>,
    ) -> Result<Response<FetchSectionResponse>, Status> {
        let state = self.0.lock().unwrap();
        let data = state.sections.get(&request.get_ref().kind).cloned().unwrap_or_default();
        state.fetch_error.clone().map_or(Ok(Response::new(FetchSectionResponse { data })), Err)
    }

    async fn import_node_features(
        &self,
        _: Request<ImportNodeFeaturesRequest>,
    ) -> Result<Response<ImportNodeFeaturesResponse>, Status> {
        Err(Status::unimplemented("agents do not call this"))
    }

    async fn report_inventory(
        &self,
        _: Request<ReportInventoryRequest>,
    ) -> Result<Response<ReportInventoryResponse>, Status> {
        Err(Status::unimplemented("agents do not call this"))
    }
}
