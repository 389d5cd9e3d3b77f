//! Benchmarks and fault runs. They drive real aggregator processes and a real Postgres through the
//! public API, on loopback.

pub mod dashboards;
pub mod estate;
pub mod faults;
mod fleet;
pub mod grafana;
pub mod health;
pub mod idle;
mod measure;
pub mod placement;
pub mod rig;
pub mod scale;
pub mod site;

/// For a flag that counts something.
fn at_least_one() -> clap::builder::RangedU64ValueParser<usize> {
    clap::builder::RangedU64ValueParser::new().range(1..)
}
