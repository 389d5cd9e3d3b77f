use clap::Parser;
use muster_bench::{dashboards, estate, faults, health, idle, placement, scale, site};

/// The load shares its cores with what it measures, so it should be cheap.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Benchmarks and fault runs. They use the muster-aggregator that lies beside this program.
#[derive(Parser)]
#[command(version, after_help = "Example:\n  muster-bench scale --nodes 1000 --churn 10s")]
enum Command {
    /// Measures one fleet: first reports, memory, a rule rollout, watches, a restart and churn
    #[command(after_help = "Example:\n  muster-bench scale --nodes 100000 --churn 20m")]
    Scale(scale::Options),
    /// Times the questions of docs/sql.md, Grafana's panels and the surveys
    #[command(after_help = "Example:\n  muster-bench dashboards --nodes 100000 --no-sql")]
    Dashboards(dashboards::Options),
    /// Times and weighs each page of the site, and times commits while someone browses
    #[command(after_help = "Example:\n  muster-bench site --nodes 100000 --beside OLD_AGGREGATOR")]
    Site(site::Options),
    /// Times find, a page of each list and a table's apply, on a fleet and on one a tenth its size
    #[command(after_help = "Example:\n  muster-bench estate --nodes 100000")]
    Estate(estate::Options),
    /// Measures Place and Bind over loopback gRPC
    #[command(after_help = "Example:\n  muster-bench placement --nodes 5000")]
    Placement(placement::Options),
    /// Measures what an idle agent's mutual-TLS connection costs the aggregator
    #[command(after_help = "Example:\n  muster-bench idle --nodes 15000")]
    Idle(idle::Options),
    /// Times a fault from the kernel's log to a taint, and counts the writes of a storm of errors
    #[command(after_help = "Example:\n  muster-bench health --faults 50")]
    Health(health::Options),
    /// Kills, freezes and partitions aggregators and Postgres, then checks the promises
    #[command(after_help = "Example:\n  muster-bench faults --seeds 200")]
    Faults(faults::Options),
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Scale(options) => scale::run(options).await,
        Command::Dashboards(options) => dashboards::run(options).await,
        Command::Site(options) => site::run(options).await,
        Command::Estate(options) => estate::run(options).await,
        Command::Placement(options) => placement::run(options).await,
        Command::Idle(options) => idle::run(options).await,
        Command::Health(options) => health::run(options).await,
        Command::Faults(options) => faults::run(options).await,
    }
}
