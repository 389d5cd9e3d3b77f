//! Muster's side: finding an aggregator, and watching its nodes.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Result, anyhow};
use muster_client::connection::{Connection, Options, Server};
use muster_client::{cause_of, is_transient};
use muster_proto::FieldMask;
use muster_proto::v1::{GetNodeRequest, ListNodesRequest, Node, WatchNodesRequest};
use muster_trust::root_cause;
use tokio::sync::mpsc::Sender;
use tokio::time::{sleep, timeout};
use tonic::{Code, Response, Status};

use crate::backoff::pause;
use crate::decide::{Desired, Event};

/// A watch has a bookmark every five seconds.
const LONGEST_SILENCE: Duration = Duration::from_secs(20);
/// A connection costs the aggregator little, so pauses stay at a few seconds.
const MOST_DOUBLINGS: u32 = 4;

#[derive(Clone)]
pub struct Aggregators {
    options: Options,
    servers: Vec<Server>,
    allows_simulated: bool,
}

impl Aggregators {
    pub fn new(options: Options, allows_simulated: bool) -> Result<Self> {
        Ok(Self { servers: options.servers()?, options, allows_simulated })
    }

    /// The first that answers, and whose word can be written to a cluster.
    pub async fn connect(&self) -> Result<Connection, Status> {
        let mut causes = Vec::new();
        // A mounted Secret changes in place, as after a new CA.
        let renewed = self.options.has_token_file().then(|| self.options.servers().ok()).flatten();
        for server in renewed.as_ref().unwrap_or(&self.servers) {
            let cause = match Connection::open(server).await {
                Err(error) => root_cause(&error),
                Ok(connection) => match self.check(&connection).await {
                    Ok(_) => return Ok(connection),
                    Err(status) if is_transient(&status) => cause_of(&status),
                    Err(refusal) => return Err(refusal),
                },
            };
            causes.push(format!("{server}: {cause}"));
        }
        Err(Status::unavailable(causes.join("; ")))
    }

    /// Returns the uid of its first node.
    async fn check(&self, connection: &Connection) -> Result<Option<String>, Status> {
        let request =
            ListNodesRequest { page_size: 1, read_mask: mask("uid"), ..Default::default() };
        let page = within(LONGEST_SILENCE, connection.nodes().list_nodes(request)).await?;
        match page.get_ref() {
            // It may lack labels that another has given since.
            page if page.stale => Err(Status::unavailable("it cannot reach its database")),
            page if page.simulated && !self.allows_simulated => Err(Status::unavailable(
                "it is the demo, whose simulated nodes may share real Nodes' names; for a test \
                 cluster, pass --allow-simulated",
            )),
            page => Ok(page.nodes.first().map(|node| node.uid.clone())),
        }
    }

    pub async fn call<T>(
        &self,
        call: impl Future<Output = Result<Response<T>, Status>>,
    ) -> Result<T, Status> {
        Ok(within(self.options.request_timeout, call).await?.into_inner())
    }

    /// Ends only if Muster refuses, which another try would not change.
    pub async fn watch(
        self,
        selector: String,
        events: Sender<Event<Desired>>,
    ) -> Result<Infallible> {
        let request =
            WatchNodesRequest { selector, read_mask: mask(Desired::FIELDS), ..Default::default() };
        let mut watch = Watch { request, events, first_uid: None, failures: 0 };
        loop {
            let Err(status) = watch.follow(&self).await;
            match status.code() {
                // The history is gone, or the database has been replaced.
                Code::OutOfRange => watch.request.after_revision = None,
                Code::Internal | Code::Unknown => {}
                _ if is_transient(&status) => {}
                _ => return Err(anyhow!("Muster refuses to list its nodes: {}", status.message())),
            }
            watch.send(Event::Down(cause_of(&status))).await;
            sleep(pause(watch.failures)).await;
            watch.failures = MOST_DOUBLINGS.min(watch.failures + 1);
        }
    }
}

struct Watch {
    request: WatchNodesRequest,
    events: Sender<Event<Desired>>,
    first_uid: Option<String>,
    failures: u32,
}

impl Watch {
    async fn follow(&mut self, aggregators: &Aggregators) -> Result<Infallible, Status> {
        let connection = aggregators.connect().await?;
        // A new database counts its revisions afresh, and may have reached the one to resume from.
        let first_uid = aggregators.check(&connection).await?;
        if first_uid.is_none() || first_uid != self.first_uid {
            (self.request.after_revision, self.first_uid) = (None, first_uid);
        }
        let mut nodes = connection.nodes();
        let mut stream = aggregators.call(nodes.watch_nodes(self.request.clone())).await?;
        let is_resumed = self.request.after_revision.is_some();
        self.send(if is_resumed { Event::Live } else { Event::Listing }).await;
        loop {
            let message = within(LONGEST_SILENCE, stream.message()).await?;
            let message = message.ok_or_else(|| Status::unavailable("it ended the watch"))?;
            let is_listing = self.request.after_revision.is_none();
            match (message.r#type.as_str(), message.node) {
                ("DELETED", Some(node)) => {
                    self.send(self.departure(&connection, node).await?).await
                }
                (_, Some(node)) if is_listing => {
                    // The opening list has no revisions to resume from.
                    self.send(Event::Put(node.into())).await;
                    continue;
                }
                (_, Some(node)) => self.send(Event::Put(node.into())).await,
                (_, None) if is_listing => self.send(Event::Live).await,
                (_, None) => {
                    self.first_uid = aggregators.check(&connection).await?;
                    self.failures = 0;
                }
            }
            self.request.after_revision = Some(message.revision);
        }
    }

    /// A watch says DELETED of a node that stops matching its selector too, which withdraws nothing.
    async fn departure(
        &self,
        connection: &Connection,
        node: Node,
    ) -> Result<Event<Desired>, Status> {
        if self.request.selector.is_empty() {
            return Ok(Event::Deleted(node.into()));
        }
        let request = GetNodeRequest { name: node.name.clone(), ..Default::default() };
        let present = match within(LONGEST_SILENCE, connection.nodes().get_node(request)).await {
            Err(status) if status.code() == Code::NotFound => None,
            answer => answer?.into_inner().node,
        };
        Ok(match present {
            Some(present) if present.uid == node.uid => Event::Deselected(node.into()),
            _ => Event::Deleted(node.into()),
        })
    }

    async fn send(&self, event: Event<Desired>) {
        // Nobody listens only when the program is ending.
        let _ = self.events.send(event).await;
    }
}

/// Asks for these of a node's fields alone.
pub fn mask(fields: &str) -> Option<FieldMask> {
    Some(FieldMask { paths: fields.split(' ').map(String::from).collect() })
}

pub async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, Status>>,
) -> Result<T, Status> {
    let silence = || format!("no answer in {}", humantime::format_duration(limit));
    timeout(limit, call).await.map_err(|_| Status::deadline_exceeded(silence()))?
}
