//! Fault runs: clients work while a nemesis breaks things, and checkers then read what was recorded.
//!
//! A seed fixes the fleet, the faults and the clients' choices. It cannot fix their timing.

mod agent;
pub mod checkers;
mod clients;
mod database;
pub mod history;
mod logbook;
mod nemesis;
mod outcome;
mod population;
mod system;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anstream::println;
use anyhow::{Result, ensure};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::task::JoinSet;

use history::History;
use logbook::Logbook;
use population::Population;
use system::System;

type Recorder = Arc<Mutex<History>>;

/// How long a client waits for one aggregator before it tries the other.
const CALL_PATIENCE: Duration = Duration::from_secs(1);
/// How long anything may take once no fault is left.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Options {
    /// The first seed
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many seeds to run
    #[arg(long, default_value_t = 1)]
    seeds: u64,
    /// How many to run at a time
    #[arg(long, default_value_t = 4, value_parser = crate::at_least_one())]
    parallel: usize,
    /// Faults in each run
    #[arg(long, default_value_t = 5)]
    faults: usize,
}

pub async fn run(options: Options) -> Result<()> {
    let mut seeds = options.seed..options.seed.saturating_add(options.seeds);
    let (mut running, mut totals, mut failed) = (JoinSet::new(), BTreeMap::new(), 0);
    loop {
        for seed in seeds.by_ref().take(options.parallel - running.len()) {
            // A runtime each, because crashing Postgres blocks the thread that does it.
            let logs = TempDir::with_prefix(format!("muster-faults-{seed}-"))?;
            running.spawn_blocking(move || (seed, record(seed, options.faults, logs.path()), logs));
        }
        let Some(finished) = running.join_next().await else { break };
        let (seed, history, logs) = finished?;
        let violations = match history {
            Ok(history) => {
                for (what, count) in history.counts() {
                    *totals.entry(what).or_insert(0) += count;
                }
                checkers::check(&history)
            }
            Err(error) => vec![("the run", format!("{error:#}"))],
        };
        println!("seed {seed}: {}", if violations.is_empty() { "ok" } else { "FAILED" });
        violations.iter().for_each(|(promise, violation)| println!("  {promise}: {violation}"));
        if !violations.is_empty() {
            println!("  its logs are in {}", logs.keep().display());
            failed += 1;
        }
    }
    println!("in all: {totals:?}");
    ensure!(failed == 0, "{failed} of {} seeds failed", options.seeds);
    Ok(())
}

/// Does one run, leaves its logs in `directory`, and returns what happened.
pub fn record(seed: u64, faults: usize, directory: &Path) -> Result<History> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    runtime.block_on(async {
        let mut system = System::start(Logbook::open(directory)?).await?;
        let history = work_and_strike(&mut system, seed, faults).await;
        // An aggregator's death explains more than whatever followed from it.
        let outcome = system.check_aggregators().and(history);
        outcome.inspect_err(|error| system.logbook.note(format_args!("FAILED: {error:#}")))
    })
}

async fn work_and_strike(system: &mut System, seed: u64, faults: usize) -> Result<History> {
    let (mut rng, recorder) = (fastrand::Rng::with_seed(seed), Recorder::default());
    let mut population = Population::join(system, &mut rng, &recorder).await?;
    let clients = clients::start(system, population.take_busy(), &mut rng, &recorder).await?;
    for _ in 0..faults {
        nemesis::strike(system, &mut rng, &recorder).await?;
    }
    let _still_reporting = clients.finish().await?;
    outcome::record(system, &recorder).await
}
