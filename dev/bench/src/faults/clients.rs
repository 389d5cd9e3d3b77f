//! People and schedulers at work. Each retries a call, on either aggregator, until it is answered.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use muster_proto::v1::node_service_client::NodeServiceClient;
use muster_proto::v1::placement_service_client::PlacementServiceClient;
use muster_proto::v1::rule_service_client::RuleServiceClient;
use muster_proto::v1::*;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tonic::transport::Channel;
use tonic::{Code, Status};

use super::agent::Agent;
use super::history::{BUSY_NODES, COUNTER_LABEL, EDIT_PREFIX, Edit, RULE_PREFIX};
use super::system::{System, is_transient, persist};
use super::{CALL_PATIENCE, PATIENCE, Recorder};
use crate::rig::message;

/// Calls one method with one request until it is answered.
macro_rules! call {
    ($channels:expr, $client:ident :: $method:ident, $request:ty, $json:tt) => {{
        let request: $request = message(json!($json));
        persist($channels, move |channel| {
            let request = request.clone();
            async move { $client::new(channel).$method(request).await }
        })
    }};
}
pub(super) use call;

pub struct Clients {
    is_over: Arc<AtomicBool>,
    workers: JoinSet<()>,
    busy: Arc<Vec<Agent>>,
    watchers: JoinSet<()>,
}

struct Client {
    id: usize,
    channels: Vec<Channel>,
    busy: Arc<Vec<Agent>>,
    rng: Rng,
    recorder: Recorder,
}

pub async fn start(
    system: &System,
    busy: Vec<Agent>,
    rng: &mut Rng,
    recorder: &Recorder,
) -> Result<Clients> {
    let start_revision =
        system.database.primary.sql("SELECT revision FROM muster_store.head")?.parse()?;
    recorder.lock().start_revision = start_revision;
    recorder.lock().watched = vec![Vec::new(); 2];
    let (is_over, busy) = (Arc::new(AtomicBool::new(false)), Arc::new(busy));
    let (mut workers, mut watchers) = (JoinSet::new(), JoinSet::new());
    for id in 0..4 {
        let (channels, recorder) = (system.channels(id), recorder.clone());
        let client = Client { id, channels, busy: busy.clone(), rng: rng.fork(), recorder };
        workers.spawn(client.work(is_over.clone()));
    }
    for id in 0..2 {
        watchers.spawn(watch(id, system.channels(id), start_revision, recorder.clone()));
    }
    Ok(Clients { is_over, workers, busy, watchers })
}

impl Clients {
    /// Lets each worker finish its call. Agents and watchers go on until the result is dropped.
    pub async fn finish(self) -> Result<impl Sized> {
        self.is_over.store(true, Ordering::Relaxed);
        timeout(PATIENCE, self.workers.join_all()).await?;
        Ok((self.busy, self.watchers))
    }
}

impl Client {
    async fn work(mut self, is_over: Arc<AtomicBool>) {
        for round in (1u64..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
            let name = format!("{}-{round}", self.id);
            self.change_a_machine(round);
            let outcome = match self.rng.u8(..20) {
                0 => self.apply_rule(name).await,
                1..=5 => self.bind(name).await,
                6..=7 => self.list().await,
                _ => self.edit(name).await,
            };
            if let Err(status) = outcome {
                self.recorder.lock().surprises.push(format!("a client got {status}"));
            }
            sleep(Duration::from_millis(self.rng.u64(..300))).await;
        }
    }

    /// Each client has two machines of its own, so their counters only rise.
    fn change_a_machine(&mut self, counter: u64) {
        let local = json!({"local": {"labels": {COUNTER_LABEL: counter.to_string()}}});
        self.busy[2 * self.id + self.rng.usize(..2)].change(local);
    }

    async fn edit(&mut self, name: String) -> Result<(), Status> {
        let node = format!("node-{:06}", self.rng.usize(..BUSY_NODES));
        let label = format!("{EDIT_PREFIX}{name}");
        let answer = call!(&self.channels, NodeServiceClient::edit_nodes, EditNodesRequest, {
            "names": [node], "labels": [format!("{label}=set")], "requestId": name,
        })
        .await?;
        self.channels.reverse();
        let read = call!(&self.channels, NodeServiceClient::get_node, GetNodeRequest, {
            "name": node, "minRevision": answer.revision,
        })
        .await?;
        let seen_elsewhere = read.node.is_some_and(|node| node.labels.contains_key(&label));
        let changed = answer.nodes.iter().any(|node| node.changed);
        self.recorder.lock().edits.push(Edit { node, label, changed, seen_elsewhere });
        Ok(())
    }

    async fn apply_rule(&self, name: String) -> Result<(), Status> {
        let label = format!("{RULE_PREFIX}{name}");
        let rule = json!({
            "apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": "NodeFeatureRule",
            "metadata": {"name": name}, "spec": {"rules": [{"name": "all", "labels": {&label: "set"}}]},
        });
        let answer = call!(&self.channels, RuleServiceClient::apply_rules, ApplyRulesRequest, {
            "manifest": rule.to_string(), "options": {"requestId": name},
        });
        match answer.await {
            Ok(_) => self.recorder.lock().rules.push(label),
            // Another client changed the rules during the preview.
            Err(status) if status.code() == Code::Aborted => {}
            Err(status) => return Err(status),
        }
        Ok(())
    }

    /// The requests are large, so that the fleet fills up and binders compete.
    async fn bind(&mut self, name: String) -> Result<(), Status> {
        let cards = json!({"nvidia.com/gpu": self.rng.u8(1..3).to_string()});
        let requests = if self.rng.bool() { cards } else { json!({"cpu": "50"}) };
        let answer = call!(&self.channels, PlacementServiceClient::bind, BindRequest, {
            "question": {"name": name, "requests": requests}, "requestId": name,
        });
        match answer.await {
            Ok(answer) => {
                let mut history = self.recorder.lock();
                for Assignment { node, devices, .. } in
                    answer.placement.unwrap_or_default().assignments
                {
                    history.devices.extend(
                        devices.into_iter().map(|it| (name.clone(), node.clone(), it.device)),
                    );
                    history.bindings.insert(name.clone(), node);
                }
            }
            Err(status) if status.code() == Code::FailedPrecondition => {}
            Err(status) => return Err(status),
        }
        Ok(())
    }

    async fn list(&self) -> Result<(), Status> {
        let list =
            call!(&self.channels, NodeServiceClient::list_nodes, ListNodesRequest, {}).await?;
        self.recorder.lock().listed_fleet_sizes.insert(list.nodes.len());
        Ok(())
    }
}

/// Resumes on the other aggregator whenever its stream fails or goes quiet.
async fn watch(id: usize, channels: Vec<Channel>, mut revision: u64, recorder: Recorder) {
    for channel in channels.into_iter().cycle() {
        let follow = async {
            let request =
                WatchNodesRequest { after_revision: Some(revision), ..Default::default() };
            let mut client = NodeServiceClient::new(channel);
            let Ok(events) = timeout(CALL_PATIENCE, client.watch_nodes(request)).await else {
                return Ok(());
            };
            let mut events = events?.into_inner();
            while let Ok(event) = timeout(CALL_PATIENCE, events.message()).await {
                let Some(event) = event? else { break };
                revision = event.revision;
                recorder.lock().watched[id].extend(event.node.map(|_| revision));
            }
            Ok::<_, Status>(())
        };
        if let Err(status) = follow.await
            && !is_transient(&status)
        {
            return recorder.lock().surprises.push(format!("a watcher got {status}"));
        }
        sleep(Duration::from_millis(fastrand::u64(20..80))).await;
    }
}
