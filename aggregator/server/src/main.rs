//! The `muster-aggregator` binary: flags, logging, signals and systemd.

mod administer;

use std::error::Error;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use muster_aggregator::{Aggregator, Config};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Nodes are made on the writer's thread and freed on others, which glibc's allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Stores the fleet's inventories in Postgres, derives labels and answers placement queries.
#[derive(Parser)]
#[command(
    version,
    after_help = "\
Examples:
  export MUSTER_DATABASE_URL=postgres://muster@localhost/muster
  muster-aggregator                                # plain text, on loopback only
  muster-aggregator init --token-file admin.token  # from now on, TLS and credentials
  muster-aggregator --listen 0.0.0.0:7447"
)]
struct Arguments {
    #[command(flatten)]
    config: Config,

    /// error, warn, info, or debug to log every call
    #[arg(long, env = "MUSTER_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    #[arg(help_heading = None)]
    log_level: Level,
}

#[tokio::main]
async fn main() -> ExitCode {
    // The kernel would slowly fill the holes of the heap to make huge pages, and so undo frees.
    let _ = nix::sys::prctl::set_thp_disable(true);
    let command = administer::Command::augment_subcommands(Arguments::command());
    let command = command.args_conflicts_with_subcommands(true).subcommand_negates_reqs(true);
    muster_settings::warn_of_unknown_variables();
    let matches =
        command.try_get_matches().unwrap_or_else(|e| muster_settings::explain_bad_value(e).exit());
    let outcome = if matches.subcommand().is_some() {
        start_log(Level::WARN);
        administer::Command::from_arg_matches(&matches).unwrap_or_else(|e| e.exit()).run().await
    } else {
        let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|e| e.exit());
        start_log(arguments.log_level);
        run(arguments.config).await
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn start_log(log_level: Level) {
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
    // The journal stamps each line itself.
    let is_journal = std::env::var_os("JOURNAL_STREAM").is_some();
    let lines = if is_journal { lines.without_time().boxed() } else { lines.boxed() };
    let filter = Targets::new().with_target("muster", log_level).with_default(Level::WARN);
    // sqlx quotes the lines of ~/.pgpass that it cannot read.
    let filter = filter.with_target("sqlx_postgres::options::pgpass", Level::ERROR);
    tracing_subscriber::registry().with(lines).with(filter).init();
    if std::env::args_os().any(|argument| has_password(&argument.to_string_lossy())) {
        tracing::warn!(
            "every user of this machine can read a password in --database-url; use \
             MUSTER_DATABASE_URL or --database-password-file"
        );
    }
}

fn has_password(argument: &str) -> bool {
    let Some((_, url)) = argument.split_once("://") else { return false };
    url.contains("password=") || url.split_once('@').is_some_and(|(user, _)| user.contains(':'))
}

async fn run(config: Config) -> Result<(), Box<dyn Error>> {
    let mut aggregator = Aggregator::start(config).await?;
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tracing::info!("serving on {}", aggregator.address());
    if let Some(address) = aggregator.site_address() {
        tracing::info!("the site is on {address}");
    }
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
