//! `muster up --demo`: a simulated fleet, in a database of its own that starts afresh each time.

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use muster_aggregator::{Aggregator, Staged};
use muster_postgres::Cluster;
use muster_proto::v1::agent_service_server::AgentService;
use muster_proto::v1::node_service_server::NodeService;
use muster_proto::v1::placement_service_server::PlacementService;
use muster_proto::v1::rule_service_server::RuleService;
use muster_simulated::demo::{Call, story};
use tokio::task::JoinSet;
use tonic::{Request, Status};

/// Begins the name of everything that the demo keeps in the data directory. Real data has other
/// names, so neither kind of run can open the other's, whichever directory it is given.
pub const PREFIX: &str = "demo-";

pub fn forget(cluster: &Cluster) -> Result<()> {
    cluster.sql("DROP SCHEMA IF EXISTS muster, muster_store CASCADE")?;
    Ok(())
}

/// Plays the story through the real handlers, so that its history is what a real fleet's would be.
pub async fn populate(aggregator: &Aggregator) -> Result<()> {
    let (services, now) = (Arc::new(aggregator.services()), SystemTime::now());
    let mut steps = story().into_iter().peekable();
    while let Some(age) = steps.peek().map(|step| step.age) {
        let mut calls = JoinSet::new();
        while let Some(step) = steps.next_if(|step| step.age == age) {
            let staged = Staged { time: (now - age).into(), actor: step.actor };
            let services = services.clone();
            calls.spawn(async move { make(&*services, step.call, staged).await });
        }
        for outcome in calls.join_all().await {
            outcome.map_err(crate::client::Refused).context("cannot set up the demo")?;
        }
    }
    Ok(())
}

async fn make(
    services: &(impl AgentService + NodeService + PlacementService + RuleService),
    call: Call,
    staged: Staged,
) -> Result<(), Status> {
    match call {
        Call::Report(it) => services.report_inventory(request(*it, staged)).await.map(drop),
        Call::Edit(it) => services.edit_nodes(request(it, staged)).await.map(drop),
        Call::ApplyRules(it) => services.apply_rules(request(it, staged)).await.map(drop),
        Call::Bind(it) => services.batch_bind(request(it, staged)).await.map(drop),
    }
}

fn request<T>(message: T, staged: Staged) -> Request<T> {
    let mut request = Request::new(message);
    request.extensions_mut().insert(staged);
    request
}
