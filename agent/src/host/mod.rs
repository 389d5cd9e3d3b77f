//! The machine under examination. Probes reach its files only through this module.

mod dir;
mod files;
mod look;
mod root;

use std::path::PathBuf;

pub use dir::{Dir, line, tidy};
pub use look::{Fault, Look, Memory, Remarks};
pub use root::Root;

use crate::Error;
use crate::health::Thresholds;
use crate::probes::{CpuidDump, Nvml};
use crate::state::StateDir;

/// What to scan.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Target {
    /// Read a captured tree in place of /, and never consult the live machine
    #[arg(long, env = "MUSTER_ROOT", value_name = "DIR")]
    pub root: Option<PathBuf>,
    /// In a container: where this machine's /sys, /usr and so on are mounted
    #[arg(long, env = "MUSTER_HOST_ROOT", value_name = "DIR", conflicts_with = "root")]
    pub host_root: Option<PathBuf>,
    /// Look for NVIDIA's library in this tree too
    #[arg(long, env = "MUSTER_NVIDIA_ROOT", value_name = "DIR", value_delimiter = ',')]
    pub nvidia_root: Vec<PathBuf>,
    /// Take CPU flags from the output of `cpuid -r -1`
    #[arg(long, env = "MUSTER_CPUID", value_name = "FILE")]
    pub cpuid: Option<PathBuf>,
    /// Report this veth or tap interface too; a final * matches any ending
    #[arg(long, env = "MUSTER_INCLUDE_INTERFACE", value_name = "NAME", value_delimiter = ',')]
    pub include_interface: Vec<String>,
    #[command(flatten)]
    pub thresholds: Thresholds,
}

pub struct Host {
    pub root: Root,
    pub cpuid: Option<CpuidDump>,
    /// NVIDIA's management library, unless the live machine is out of bounds.
    pub nvml: Option<Nvml>,
    pub state: StateDir,
    pub thresholds: Thresholds,
    included_interfaces: Vec<String>,
}

impl Host {
    pub fn open(target: &Target, state: StateDir) -> Result<Self, Error> {
        let root = match (&target.root, &target.host_root) {
            (Some(tree), _) => Root::captured(tree)?,
            (None, Some(tree)) => Root::mounted(tree)?,
            (None, None) => Root::LIVE,
        };
        let nvidia_roots = target.nvidia_root.iter().chain(&target.host_root).cloned();
        Ok(Self {
            cpuid: target.cpuid.as_deref().map(CpuidDump::load).transpose()?,
            nvml: root.is_live().then(|| Nvml::also_in(nvidia_roots)),
            included_interfaces: target.include_interface.clone(),
            thresholds: target.thresholds.clone(),
            root,
            state,
        })
    }

    /// Whether `--include-interface` names this interface.
    pub fn includes_interface(&self, name: &str) -> bool {
        is_included(&self.included_interfaces, name)
    }
}

pub fn is_included(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| {
        pattern.strip_suffix('*').map_or(name == pattern, |prefix| name.starts_with(prefix))
    })
}
