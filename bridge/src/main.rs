//! `muster-kube`: an ordinary client of Muster and of Kubernetes, which keeps Nodes in step.

/// Writes a line to standard error. Unlike `eprintln!`, it survives a closed pipe.
macro_rules! note {
    ($($message:tt)*) => {{
        let line = format!("{}\n", format_args!($($message)*));
        let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
    }};
}

mod backoff;
mod cluster;
mod daemon;
mod decide;
mod features;
mod log;
mod metrics;
mod muster;
mod nfd;
mod once;
mod report;
mod rules;
mod why;

use std::net::SocketAddr;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, Args, Parser, Subcommand};
use muster_client::connection;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use cluster::Cluster;
use decide::{Limit, Policy};
use features::FeatureImporter;
use muster::Aggregators;

/// Writes Muster's labels, annotations, taints and extended resources to Kubernetes Nodes
#[derive(Parser)]
#[command(
    version,
    after_help = "\
Examples:
  muster-kube sync --dry-run                    # what would change, and where NFD differs
  muster-kube sync --adopt-nfd --import-rules   # take NFD's place
  muster-kube sync --once --yes                 # make a change that the guard holds
  muster-kube prune                             # remove all that it has written"
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    cluster: cluster::Options,
    #[command(flatten)]
    muster: connection::Options,
}

/// Say why a pod is Pending, or why a workload lacks pods
#[derive(Parser)]
#[command(version, name = "kubectl why", bin_name = "kubectl why")]
struct Plugin {
    #[command(flatten)]
    why: why::Options,
    #[command(flatten)]
    cluster: cluster::Options,
}

impl Plugin {
    async fn run(self) -> Result<ExitCode> {
        why::run(&self.why, Cluster::open(&self.cluster).await?.client).await
    }
}

/// kubectl runs `kubectl why` as the program `kubectl-why`, which is a link to this one.
fn is_kubectl_plugin() -> bool {
    let called = std::env::args_os().next().map(std::path::PathBuf::from);
    called.is_some_and(|path| path.file_stem().is_some_and(|it| it == "kubectl-why"))
}

#[derive(Subcommand)]
enum Command {
    #[command(
        after_help = "Examples:\n  muster-kube sync --dry-run\n  muster-kube sync -l rack=r7"
    )]
    Sync(SyncOptions),
    #[command(after_help = "Example:\n  muster-kube prune kube04 --dry-run")]
    Prune(PruneOptions),
    Why(why::Options),
}

/// Keep each Node in step with Muster's node of the same name
#[derive(Args)]
#[command(mut_arg("dry_run", with_kubectls_modes))]
struct SyncOptions {
    /// Print what would change, and exit
    #[arg(long)]
    dry_run: bool,
    /// Exit after one pass
    #[arg(long)]
    once: bool,
    /// Make even the changes that a guard would hold
    #[arg(long, requires = "once")]
    yes: bool,
    /// Store the cluster's NodeFeatureRules and NodeFeatureGroups in Muster; needs an admin token
    #[arg(long, env = "MUSTER_KUBE_IMPORT_RULES", value_parser = BoolishValueParser::new())]
    import_rules: bool,
    /// Write even the facts of `muster up --demo`, to a cluster that is for trying things on
    #[arg(long, env = "MUSTER_KUBE_ALLOW_SIMULATED", value_parser = BoolishValueParser::new())]
    allow_simulated: bool,
    #[command(flatten)]
    policy: Policy,
    /// Nodes that may lose a label, its value or a resource, or be tainted, in ten minutes; a share is at least 5
    #[arg(long, env = "MUSTER_KUBE_MAX_DISRUPTED", value_name = "N|N%", default_value = "10%")]
    max_disrupted: Limit,
    /// Only those of Muster's nodes that match this label selector
    #[arg(short = 'l', long, env = "MUSTER_KUBE_SELECTOR")]
    selector: Option<String>,
    /// Serve /metrics, /readyz and /livez here
    #[arg(long, env = "MUSTER_KUBE_METRICS", value_name = "ADDR")]
    metrics: Option<SocketAddr>,
    /// error, warn, or info to log every write
    #[arg(long, env = "MUSTER_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: Level,
    #[command(flatten)]
    features: features::Options,
}

impl SyncOptions {
    fn feature_importer(&self, aggregators: &Aggregators, cluster: &Cluster) -> FeatureImporter {
        let (client, aggregators) = (cluster.client.clone(), aggregators.clone());
        FeatureImporter { options: self.features.clone(), client, aggregators }
    }
}

/// Remove all that sync has written; stop sync first. Muster is not asked
#[derive(Args)]
#[command(mut_arg("dry_run", with_kubectls_modes))]
struct PruneOptions {
    /// Only these Nodes
    #[arg(value_name = "NODE")]
    nodes: Vec<String>,
    /// Print what would change
    #[arg(long)]
    dry_run: bool,
}

/// Lets `--dry-run` be written `--dry-run=server` too.
fn with_kubectls_modes(flag: Arg) -> Arg {
    let modes = PossibleValuesParser::new(["client", "server", "none"]).map(|mode| mode != "none");
    let flag = flag.action(ArgAction::Set).value_name("MODE").value_parser(modes);
    flag.num_args(0..=1).require_equals(true).default_missing_value("server").default_value("none")
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    muster_settings::warn_of_unknown_variables();
    let outcome = if is_kubectl_plugin() {
        Plugin::parse().run().await
    } else {
        run(muster_settings::parse().unwrap_or_else(|e| e.exit())).await
    };
    match outcome {
        Ok(code) => code,
        Err(error) => {
            note!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(Arguments { command, cluster, muster }: Arguments) -> Result<ExitCode> {
    let cluster = Cluster::open(&cluster).await?;
    let options = match command {
        Command::Prune(options) => {
            return once::prune(&options, cluster).await.map(|()| ExitCode::SUCCESS);
        }
        Command::Why(options) => return why::run(&options, cluster.client).await,
        Command::Sync(options) => options,
    };
    let aggregators = Aggregators::new(muster, options.allow_simulated || options.dry_run)?;
    if options.once || options.dry_run {
        return once::sync(&options, aggregators, cluster).await.map(|()| ExitCode::SUCCESS);
    }
    start_log(options.log_level);
    daemon::run(&options, aggregators, cluster).await.map(|()| ExitCode::SUCCESS)
}

/// kube's own lines are left out: each of its errors is reported here, once.
fn start_log(level: Level) {
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
    // The journal stamps each line itself.
    let is_journal = std::env::var_os("JOURNAL_STREAM").is_some();
    let lines = if is_journal { lines.without_time().boxed() } else { lines.boxed() };
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("muster", level))
        .init();
}
