//! The machines of a run, well-behaved and not.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use muster_proto::v1::agent_service_client::AgentServiceClient;
use muster_proto::v1::{Inventory, ReportInventoryRequest};
use serde_json::json;
use tokio::task::JoinSet;
use tonic::Code;
use tonic::transport::Channel;

use super::history::*;
use super::system::{System, is_transient, persist};
use super::{CALL_PATIENCE, PATIENCE, Recorder};
use crate::fleet::{Agent, Catalog, Encoded, Event, Machine, Observer};
use crate::measure::until;
use crate::rig::message;

pub struct Population {
    agents: Vec<Agent>,
    _noise: JoinSet<()>,
}

impl Population {
    /// Returns once every machine has reported, and the clone has been refused.
    pub async fn join(system: &System, seed: u64, recorder: &Recorder) -> Result<Self> {
        let (catalog, observer) = (Catalog::new(seed), observe(recorder.clone()));
        let start = |index, machine, observer| {
            Agent::start(machine, system.channels(index), CALL_PATIENCE * 2, observer)
        };
        let machines = (0..BUSY_NODES + QUIET_NODES).map(|index| catalog.machine(index));
        let dead = Machine { name: DEAD_NODE.into(), ..catalog.machine(100) };
        let machines = machines.chain([dead]).enumerate();
        let mut agents: Vec<_> =
            machines.map(|(i, machine)| start(i, machine, observer.clone())).collect();
        for name in [SCRIPT_NODE, NOISY_NODE] {
            register(&system.channels(0), name, "quiet").await?;
        }
        let oversize = register(&system.channels(0), NOISY_NODE, &"x".repeat(3 << 20)).await;
        recorder.lock().oversize_answer =
            Some(oversize.err().map_or(Code::Ok, |status| status.code()));
        let has_joined = async || {
            let count = system.postgres.sql("SELECT count(*) FROM muster.nodes");
            count.is_ok_and(|count| count == FLEET_SIZE.to_string())
        };
        until("the fleet has joined", PATIENCE, has_joined).await?;
        agents.pop();

        // It has the name of a quiet machine, and other hardware.
        let clone = Machine { name: catalog.machine(BUSY_NODES).name, ..catalog.machine(101) };
        agents.push(start(1, clone, observe_clone(recorder.clone())));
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

fn observe(recorder: Recorder) -> Observer {
    Arc::new(move |event| match event {
        Event::Acknowledged(machine) => {
            let mut history = recorder.lock();
            history.reports += 1;
            if let Some(counter) = machine.sections.iter().find_map(|section| counter_in(section)) {
                history.counters.insert(machine.name.clone(), counter);
            }
        }
        // After a fault, an agent may find its own earlier attachment in the way.
        Event::Failed(status)
            if !is_transient(status)
                && !matches!(status.code(), Code::FailedPrecondition | Code::AlreadyExists) =>
        {
            recorder.lock().surprises.push(format!("an agent got {status}"));
        }
        _ => {}
    })
}

fn counter_in(Encoded { section, .. }: &Encoded) -> Option<u64> {
    let local = Some(section).filter(|section| section.kind == "local")?;
    let local = Inventory::from_section(&local.kind, &local.data).ok()?.local?;
    local.labels.get(COUNTER_LABEL)?.parse().ok()
}

fn observe_clone(recorder: Recorder) -> Observer {
    Arc::new(move |event| match event {
        Event::Attached => recorder.lock().clone_attachments += 1,
        Event::Failed(status) if status.code() == Code::AlreadyExists => {
            recorder.lock().clone_refusals += 1;
        }
        _ => {}
    })
}

async fn register(channels: &[Channel], name: &str, text: &str) -> Result<(), tonic::Status> {
    let inventory = json!({"usb": {"devices": [{"port": "1-1", "product": text}]}});
    let request: ReportInventoryRequest = message(json!({"name": name, "inventory": inventory}));
    let call = |channel| {
        let request = request.clone();
        async move { AgentServiceClient::new(channel).report_inventory(request).await }
    };
    persist(channels, call).await.map(drop)
}

async fn make_noise(channels: Vec<Channel>, recorder: Recorder) {
    let filler = "x".repeat(60_000);
    for round in 0u64.. {
        match register(&channels, NOISY_NODE, &format!("\0'\\u0000\u{1b}{}{filler}", round / 8))
            .await
        {
            Err(status) if status.code() == Code::ResourceExhausted => {
                recorder.lock().noisy_refusals += 1;
                // It has made its point; from here on it only keeps its aggregator's quota spent.
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
            Err(status) => recorder.lock().surprises.push(format!("the noisy node got {status}")),
            Ok(()) => {}
        }
    }
}
