//! The machines of a run, well-behaved and not.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use muster_agent::uplink::{Encoded, Event};
use muster_proto::v1::agent_service_client::AgentServiceClient;
use muster_proto::v1::node_service_client::NodeServiceClient;
use muster_proto::v1::{Inventory, ListNodesRequest, ReportInventoryRequest};
use serde_json::json;
use tokio::task::JoinSet;
use tonic::Code;
use tonic::transport::Channel;

use super::agent::Agent;
use super::history::*;
use super::system::{System, is_transient, persist_for};
use super::{CALL_PATIENCE, PATIENCE, Recorder};
use crate::fleet::{Catalog, Machine};
use crate::measure::until;
use crate::rig::message;

const OVERSIZE: usize = 3 << 20;

pub struct Population {
    agents: Vec<Agent>,
    _noise: JoinSet<()>,
}

impl Population {
    /// Returns once every machine has reported, and the clone has been refused.
    pub async fn join(system: &System, rng: &mut Rng, recorder: &Recorder) -> Result<Self> {
        let catalog = Catalog::new(rng.u64(..));
        let machines = (0..BUSY_NODES + QUIET_NODES).map(|index| catalog.machine(index));
        let dead = Machine { name: DEAD_NODE.into(), ..catalog.machine(100) };
        let start = |machine| Agent::start(machine, system, rng.fork(), observe(recorder.clone()));
        let mut agents: Vec<_> = machines.chain([dead]).map(start).collect();
        for name in [SCRIPT_NODE, NOISY_NODE] {
            register(&system.channels(0), name, "quiet", PATIENCE).await?;
        }
        flood(&system.channels(0), recorder).await;
        let mut nodes = NodeServiceClient::new(system.members[0].channel.clone());
        let has_joined = async || {
            let list = nodes.list_nodes(ListNodesRequest::default()).await;
            list.is_ok_and(|list| list.get_ref().nodes.len() == FLEET_SIZE)
        };
        until("the fleet has joined", PATIENCE, has_joined).await?;
        agents.pop();

        // It has the name of a quiet machine, and other hardware.
        let clone = Machine { name: catalog.machine(BUSY_NODES).name, ..catalog.machine(101) };
        agents.push(Agent::start(clone, system, rng.fork(), observe_clone(recorder.clone())));
        let has_tried = async || {
            let history = recorder.lock();
            history.clone_refusals + history.clone_attachments > 0
        };
        until("the clone has tried", PATIENCE, has_tried).await?;

        let mut noise = JoinSet::new();
        noise.spawn(make_noise(system.channels(0), recorder.clone()));
        Ok(Self { agents, _noise: noise })
    }

    pub fn take_busy(&mut self) -> Vec<Agent> {
        self.agents.drain(..BUSY_NODES).collect()
    }
}

fn observe(recorder: Recorder) -> impl Fn(&str, &Event<'_>) + use<> {
    move |name, event| {
        let mut history = recorder.lock();
        if let Event::Stored(sections) = event {
            history.reports += 1;
            history
                .counters
                .extend(sections.iter().find_map(counter_in).map(|it| (name.into(), it)));
        }
        // After a fault, an agent may find its own earlier attachment in the way.
        let surprise = event.trouble().filter(|status| {
            !is_transient(status)
                && !matches!(status.code(), Code::FailedPrecondition | Code::AlreadyExists)
        });
        history.surprises.extend(surprise.map(|status| format!("an agent got {status}")));
    }
}

fn counter_in(section: &Encoded) -> Option<u64> {
    let local = Some(section).filter(|section| section.kind == "local")?;
    let local = Inventory::from_section(local.kind, &local.data).ok()?.local?;
    local.labels.get(COUNTER_LABEL)?.parse().ok()
}

fn observe_clone(recorder: Recorder) -> impl Fn(&str, &Event<'_>) + use<> {
    move |_, event| match event {
        Event::Attached { .. } => recorder.lock().clone_attachments += 1,
        Event::NotWelcomed(status) if status.code() == Code::AlreadyExists => {
            recorder.lock().clone_refusals += 1;
        }
        _ => {}
    }
}

async fn register(
    channels: &[Channel],
    name: &str,
    text: &str,
    patience: Duration,
) -> Result<(), tonic::Status> {
    let inventory = json!({"usb": {"devices": [{"port": "1-1", "product": text}]}});
    let request: ReportInventoryRequest = message(json!({"name": name, "inventory": inventory}));
    let call = |channel| {
        let request = request.clone();
        async move { AgentServiceClient::new(channel).report_inventory(request).await }
    };
    persist_for(patience, channels, call).await.map(drop)
}

/// Its reports are so large that a few use up its quota, on however slow a machine.
async fn flood(channels: &[Channel], recorder: &Recorder) {
    let text = "x".repeat(OVERSIZE);
    for _ in 0..20 {
        let answer = register(channels, NOISY_NODE, &text, PATIENCE).await;
        let (code, mut history) = (answer.err().map_or(Code::Ok, |it| it.code()), recorder.lock());
        history.oversize_answer.get_or_insert(code);
        if code == Code::ResourceExhausted {
            history.noisy_refusals += 1;
            return;
        }
    }
}

async fn make_noise(channels: Vec<Channel>, recorder: Recorder) {
    for round in 0u64.. {
        let text = format!("\0'\\u0000\u{1b}{}", round / 2);
        match register(&channels, NOISY_NODE, &text, CALL_PATIENCE).await {
            Err(status) if status.code() == Code::ResourceExhausted => {
                recorder.lock().noisy_refusals += 1;
            }
            Err(status) => recorder.lock().surprises.push(format!("the noisy node got {status}")),
            Ok(()) => {}
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
