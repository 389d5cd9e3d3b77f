//! When a count becomes a finding. `docs/health.md` gives the source of each default.

use std::time::Duration;

use super::rate::Rate;

const DEFAULTS: Thresholds = Thresholds {
    memory_errors: Rate::new(10, 86_400),
    gpu_memory_errors: Rate::new(1000, 3600),
    pcie_errors: Rate::new(120, 60),
    link_errors: Rate::new(120, 3600),
    link_flaps: Rate::new(3, 600),
    link_down_after: Duration::from_secs(30),
};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Thresholds of findings (a rate is COUNT/TIME)")]
pub struct Thresholds {
    /// Correctable errors of one memory module
    #[arg(long, env = "MUSTER_MEMORY_ERRORS", value_name = "RATE", default_value_t = DEFAULTS.memory_errors)]
    pub memory_errors: Rate,
    /// Correctable errors of one AMD GPU
    #[arg(long, env = "MUSTER_GPU_MEMORY_ERRORS", value_name = "RATE", default_value_t = DEFAULTS.gpu_memory_errors)]
    pub gpu_memory_errors: Rate,
    /// Correctable errors of one PCIe function
    #[arg(long, env = "MUSTER_PCIE_ERRORS", value_name = "RATE", default_value_t = DEFAULTS.pcie_errors)]
    pub pcie_errors: Rate,
    /// CRC or symbol errors of one port
    #[arg(long, env = "MUSTER_LINK_ERRORS", value_name = "RATE", default_value_t = DEFAULTS.link_errors)]
    pub link_errors: Rate,
    /// Losses of one port's link
    #[arg(long, env = "MUSTER_LINK_FLAPS", value_name = "RATE", default_value_t = DEFAULTS.link_flaps)]
    pub link_flaps: Rate,
    /// How long a port that was up may be down
    #[arg(long, env = "MUSTER_LINK_DOWN_AFTER", value_name = "DURATION")]
    #[arg(default_value = "30s", value_parser = humantime::parse_duration)]
    pub link_down_after: Duration,
}

impl Default for Thresholds {
    fn default() -> Self {
        DEFAULTS
    }
}
