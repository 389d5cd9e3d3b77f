//! The `muster-aggregator` binary: flags, logging, signals and systemd.

use std::error::Error;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use muster_aggregator::{Aggregator, Config};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Stores the fleet's inventories in Postgres, derives labels and answers placement queries.
#[derive(Parser)]
#[command(
    version,
    after_help = "Example:\n  muster-aggregator --database-url postgres://muster@localhost/muster"
)]
struct Arguments {
    #[command(flatten)]
    config: Config,

    /// error, warn, info, or debug to log every call
    #[arg(long, env = "MUSTER_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

#[tokio::main]
async fn main() -> ExitCode {
    let Arguments { config, log_level } = Arguments::parse();
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
    // The journal stamps each line itself.
    let is_journal = std::env::var_os("JOURNAL_STREAM").is_some();
    let lines = if is_journal { lines.without_time().boxed() } else { lines.boxed() };
    let filter = Targets::new().with_target("muster", log_level).with_default(Level::WARN);
    tracing_subscriber::registry().with(lines).with(filter).init();

    match run(config).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(config: Config) -> Result<(), Box<dyn Error>> {
    let mut aggregator = Aggregator::start(config).await?;
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tracing::info!("serving on {}", aggregator.address());
    let _ = sd_notify::notify(&[NotifyState::Ready]);

    let mut check = tokio::time::interval(Duration::from_secs(1));
    while aggregator.is_intact() {
        tokio::select! {
            _ = check.tick() => drop(sd_notify::notify(&[NotifyState::Watchdog])),
            _ = async { tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} } } => {
                let _ = sd_notify::notify(&[NotifyState::Stopping]);
                aggregator.stop().await;
                tracing::info!("stopped");
                return Ok(());
            }
        }
    }
    Err("a part of the aggregator has died; see the log above".into())
}
