//! Applies the NIC-speed rules to the fleet, and times `Place` meanwhile.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anstream::println;
use anyhow::Result;
use muster_proto::v1::placement_service_client::PlacementServiceClient;
use muster_proto::v1::rule_service_client::RuleServiceClient;
use muster_proto::v1::{ApplyRulesRequest, GetRolloutRequest, PlaceRequest};
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::{Bench, PATIENCE};
use crate::measure::{Latencies, until};
use crate::rig::{channel, message};

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/rules/nic-speed.yaml");
const PLACE_PERIOD: Duration = Duration::from_millis(20);

pub async fn measure(bench: &Bench) -> Result<()> {
    let mut rules = RuleServiceClient::new(channel(bench.aggregator.address));
    let mut placement = PlacementServiceClient::new(channel(bench.aggregator.address));
    let question =
        json!({"selector": "kubernetes.io/arch=amd64", "requests": {"cpu": "2", "memory": "8Gi"}});
    let place: PlaceRequest = message(json!({"question": question}));
    placement.place(place.clone()).await?;

    let address = bench.aggregator.address;
    let start_placing = || {
        let ((stop, stopped), place) = (oneshot::channel(), place.clone());
        // On a thread of its own, so that it does not wait behind the simulated agents.
        (stop, tokio::task::spawn_blocking(move || time_place(address, &place, stopped)))
    };
    let (stop, placing) = start_placing();
    tokio::time::sleep(Duration::from_secs(10)).await;
    drop(stop);
    println!("Place beside heartbeats alone: {}", placing.await??);

    let manifest = std::fs::read_to_string(RULES)?;
    let start = Instant::now();
    let rollout = async {
        let apply: ApplyRulesRequest =
            message(json!({"manifest": manifest, "options": {"confirm": true}}));
        let change = rules.apply_rules(apply).await?.into_inner().change.unwrap_or_default();
        let previewed = start.elapsed();
        let request = GetRolloutRequest { min_revision: change.revision };
        let is_done = async || rules.get_rollout(request).await.is_ok_and(|r| r.get_ref().done);
        until("the rollout is done", PATIENCE, is_done).await?;
        anyhow::Ok((previewed, change.preview.and_then(|p| p.changed).unwrap_or_default().count))
    };
    let (stop, placing) = start_placing();
    let (previewed, changed) = rollout.await?;
    let took = start.elapsed();
    drop(stop);
    println!(
        "rules: {changed} nodes relabelled in {took:.1?}, {previewed:.1?} of it the preview; Place \
         meanwhile: {}",
        placing.await??
    );
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn time_place(
    address: SocketAddr,
    request: &PlaceRequest,
    mut stopped: oneshot::Receiver<()>,
) -> Result<Latencies> {
    let (mut placement, mut latencies) =
        (PlacementServiceClient::new(channel(address)), Vec::new());
    while timeout(PLACE_PERIOD, &mut stopped).await.is_err() {
        let asked = Instant::now();
        placement.place(request.clone()).await?;
        latencies.push(asked.elapsed());
    }
    Ok(latencies.into())
}
