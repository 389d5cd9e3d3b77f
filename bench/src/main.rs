use clap::Parser;
use muster_bench::{dashboards, faults, idle, placement, scale};

/// The load shares its cores with what it measures, so it should be cheap.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Benchmarks and fault runs. They use the muster-aggregator that lies beside this program.
#[derive(Parser)]
enum Command {
    /// Measures one fleet: first reports, memory, a rule rollout, watches, a restart and churn
    Scale(scale::Options),
    /// Times the questions of docs/sql.md, Grafana's panels, the surveys and the site's pages
    Dashboards(dashboards::Options),
    /// Measures Place and Bind over loopback gRPC
    Placement(placement::Options),
    /// Measures what an idle agent's mutual-TLS connection costs the aggregator
    Idle(idle::Options),
    /// Kills, freezes and partitions aggregators and Postgres, then checks the promises
    Faults(faults::Options),
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Scale(options) => scale::run(options).await,
        Command::Dashboards(options) => dashboards::run(options).await,
        Command::Placement(options) => placement::run(options).await,
        Command::Idle(options) => idle::run(options).await,
        Command::Faults(options) => faults::run(options).await,
    }
}
