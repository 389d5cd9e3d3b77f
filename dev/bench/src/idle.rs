//! What an idle agent's mutual-TLS connection costs the aggregator.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anstream::println;
use anyhow::{Context, Result};
use muster_postgres::Cluster;
use muster_proto::v1::trust_service_client::TrustServiceClient;
use muster_proto::v1::{CreateTokenRequest, JoinRequest};
use muster_trust::{Dialer, Identity, Key, Token};
use tempfile::TempDir;
use tonic::Request;
use tonic::transport::Endpoint;

use crate::fleet::{Agent, Catalog, Event, Observer};
use crate::measure::until;
use crate::rig::{Aggregator, program};

const PATIENCE: Duration = Duration::from_secs(120);
const ATTACHING_AT_ONCE: usize = 32;

#[derive(clap::Args)]
pub struct Options {
    /// Each needs a file descriptor here and one in the aggregator
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u16).range(1..))]
    nodes: u16,
}

pub async fn run(options: Options) -> Result<()> {
    let (directory, postgres) = (TempDir::with_prefix("muster-bench-")?, Cluster::temporary()?);
    let mut init = Command::new(program("muster-aggregator")?);
    let init = init.arg("init").env("MUSTER_DATABASE_URL", postgres.url()).output()?;
    let admin: Token = String::from_utf8(init.stdout)?.parse()?;
    let mut aggregator = Aggregator::prepare(&postgres.url(), &[], directory.path())?;
    aggregator.spawn()?;
    let endpoint = Endpoint::from_shared(format!("http://{}", aggregator.address))?;
    let dialer = Dialer::new(admin.ca, None);
    until("it serves", PATIENCE, async || dialer.connect(&endpoint).await.is_ok()).await?;

    let mut trust = TrustServiceClient::new(dialer.connect(&endpoint).await?);
    let terms = CreateTokenRequest { role: "join".into(), max_uses: Some(0), ..Default::default() };
    let token: Token =
        trust.create_token(bearing(&admin, terms)).await?.get_ref().bearer.parse()?;
    let (catalog, nodes) = (Catalog::new(1), usize::from(options.nodes));
    let mut machines = Vec::new();
    for machine in (0..nodes).map(|index| catalog.machine(index)) {
        let (key, name) = (Key::generate(), machine.name.clone());
        let request = JoinRequest {
            public_key: key.public().into(),
            proof: key.join_proof(&name),
            name,
            ..Default::default()
        };
        let answer = trust.join(bearing(&token, request)).await?.into_inner();
        let identity = Identity::new(key, answer.certificate, answer.ca_certificate);
        machines.push((machine, identity.context("the certificate is unusable")?));
    }

    let reports = Arc::new(AtomicUsize::new(0));
    let counter = reports.clone();
    let observer: Observer = Arc::new(move |event| {
        counter.fetch_add(usize::from(matches!(event, Event::Acknowledged)), Relaxed);
    });
    let (before, mut agents) = (aggregator.resident_kib()?, Vec::new());
    for (machine, identity) in machines {
        let has_room = async || agents.len() < reports.load(Relaxed) + ATTACHING_AT_ONCE;
        until("a report is stored", PATIENCE, has_room).await?;
        let channel = Dialer::new(admin.ca, Some(&identity)).connect(&endpoint).await?;
        agents.push(Agent::start(machine, vec![channel], PATIENCE, observer.clone()));
    }
    until("all have reported", PATIENCE, async || reports.load(Relaxed) >= nodes).await?;
    let attached = aggregator.resident_kib()?;

    // A fresh aggregator with the same nodes and no agents shows how much of that is the nodes'.
    drop(agents);
    aggregator.spawn()?;
    until("it serves again", PATIENCE, async || dialer.connect(&endpoint).await.is_ok()).await?;
    let each = |kib: u64, base: u64| kib.saturating_sub(base) as f64 / nodes as f64;
    println!(
        "{nodes} idle agents: {:.1} KiB each with its node, {:.1} KiB without; {} MiB resident",
        each(attached, before),
        each(attached, aggregator.resident_kib()?),
        attached / 1024
    );
    Ok(())
}

fn bearing<T>(token: &Token, message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert("authorization", token.header());
    request
}
