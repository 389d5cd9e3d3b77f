//! `muster-agent checks`: the checks that need a capability or a device node.
//!
//! It runs in a unit of its own that has no network, and leaves what it finds in files for the agent.

mod bmc;
mod kernel_log;
mod nvidia;
mod nvme;
pub mod program;
pub mod site;
mod smart;
mod supervisor;
mod xid;

use std::path::PathBuf;
use std::time::Duration;

pub use supervisor::{hand_in, run};

use crate::daemon::parse_interval;
use crate::health::Exam;

/// Cleared at each boot, which is how a reboot ends a finding from the kernel's log.
pub const DIRECTORY: &str = "run/muster-checks";
pub const SIGN_OF_LIFE: &str = "running";

#[derive(Clone, clap::Args)]
pub struct Options {
    /// How often drives, GPUs, the BMC and the site's checks are asked
    #[arg(long, env = "MUSTER_CHECK_INTERVAL", value_name = "DURATION")]
    #[arg(default_value = "30s", value_parser = parse_interval)]
    check_interval: Duration,
    /// How long a program may take to answer
    #[arg(long, env = "MUSTER_CHECK_TIMEOUT", value_name = "DURATION")]
    #[arg(default_value = "30s", value_parser = parse_interval)]
    check_timeout: Duration,
    /// How much of its rated endurance an NVMe drive may use without a warning
    #[arg(long, env = "MUSTER_NVME_WEAR", value_name = "PERCENT", default_value_t = 90)]
    nvme_wear: u8,
    /// Use a tree in place of /: read its dev/kmsg, run its programs and write to its run
    #[arg(long, env = "MUSTER_ROOT", value_name = "DIR")]
    root: Option<PathBuf>,
    /// Look for NVIDIA's library in this tree too
    #[arg(long, env = "MUSTER_NVIDIA_ROOT", value_name = "DIR", value_delimiter = ',')]
    nvidia_root: Vec<PathBuf>,
}

/// Each runs on a thread of its own, so one that hangs holds up no other.
pub struct Source {
    pub name: &'static str,
    pub checks: &'static [&'static str],
    run: Run,
}

enum Run {
    /// With how many intervals lie between its runs.
    Polled(fn(&mut Exam, &Options), u32),
    FollowingTheLog,
}

pub const SOURCES: &[Source] = &[
    Source { name: "kernel-log", checks: kernel_log::CHECKS, run: Run::FollowingTheLog },
    Source { name: "nvidia", checks: nvidia::CHECKS, run: Run::Polled(nvidia::examine, 1) },
    Source { name: "nvme", checks: nvme::CHECKS, run: Run::Polled(nvme::examine, 1) },
    Source { name: "smart", checks: &[smart::CHECK], run: Run::Polled(smart::examine, 20) },
    Source { name: "bmc", checks: bmc::CHECKS, run: Run::Polled(bmc::examine, 2) },
    Source { name: "site", checks: &[site::CHECK], run: Run::Polled(site::examine, 1) },
];
