//! Muster's agent: finds out what a machine is, and keeps an aggregator told.
//!
//! `probes` read the machine through `host`. The `scanner` runs them on worker threads, when
//! `triggers` or a timer call for it, and hands snapshots to the `uplink`, whose only file is
//! the `enrolment` that `join` leaves. The checks in `health` run as probes, and those in
//! `privileged` in a process of their own, as `lldp` does.

/// Writes a line to standard error. Unlike `eprintln!`, it survives a closed pipe.
macro_rules! log {
    ($($message:tt)*) => {{
        let line = format!("muster-agent: {}\n", format_args!($($message)*));
        let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
    }};
}

pub mod cli;
mod daemon;
mod enrolment;
mod fingerprint;
mod health;
mod host;
mod join;
mod lldp;
mod pci_names;
mod privileged;
mod probes;
mod scanner;
mod state;
mod summary;
mod triggers;
pub mod uplink;

use std::io;
use std::path::{Path, PathBuf};

pub use fingerprint::valid_name;
use muster_proto::v1::Inventory;

/// Why the agent cannot start or go on. A probe's failure is no error: it is in the inventory.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot use {path:?} as --root: {source}")]
    Root { path: PathBuf, source: io::Error },
    #[error("cannot use {path:?} as --host-root, in which the host's sys must be: {source}")]
    HostRoot { path: PathBuf, source: io::Error },
    #[error("cannot use {path:?} as --cpuid: {reason}; make it with `cpuid -r -1`")]
    Cpuid { path: PathBuf, reason: String },
    #[error("cannot use {path:?} as --state-dir: {source}")]
    StateDir { path: PathBuf, source: io::Error },
    #[error("this machine has no usable host name; give the node one with --name")]
    Nameless,
    #[error("cannot use the token from {from}: {source}")]
    Token { from: String, source: muster_trust::TokenError },
    #[error("cannot join: {0}")]
    Join(String),
    #[error("{0}")]
    Enrolment(String),
    #[error("no aggregator is set; run `muster-agent join`, or give --aggregator URL")]
    NoAggregator,
    #[error("cannot {action}: {source}")]
    System { action: &'static str, source: io::Error },
}

fn failed(action: &'static str) -> impl Fn(io::Error) -> Error {
    move |source| Error::System { action, source }
}

/// Scans the live machine, or the captured tree at `root`, and ends within ten seconds. `cpuid`
/// names a file with the output of `cpuid -r -1`.
pub fn scan(root: Option<&Path>, cpuid: Option<&Path>) -> Result<Inventory, Error> {
    let (root, cpuid) = (root.map(PathBuf::from), cpuid.map(PathBuf::from));
    scanner::scan_once(&host::Target { root, cpuid, ..host::Target::default() })
        .map(Inventory::from)
}
