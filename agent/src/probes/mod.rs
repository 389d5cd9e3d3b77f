//! The probes. Each gives one section and may add to `identity`, or else runs checks for `health`.

mod addresses;
mod bmc;
mod cabling;
mod cpu;
mod found;
mod gpu;
mod kernel;
mod kernel_config;
mod kernel_options;
mod local;
mod memory;
mod memory_modules;
mod modules;
mod network;
mod pci;
mod pci_link;
mod storage;
mod system;
mod usb;

use std::time::Duration;

pub use cpu::CpuidDump;
pub use found::Found;
#[cfg(test)]
pub use gpu::nvml_tests;
pub use gpu::{CardHealth, Nvml, is_nvidia_idle, is_nvml_verdict};
pub use local::FEATURE_DIRS;
use muster_proto::v1::Inventory;
pub use network::{permanent_address, probe as network_probe};
pub use pci::DEVICES as PCI_DEVICES;
pub use storage::probe as storage_probe;
pub use system::hostname;

use self::kernel_options::KernelOptions;
use crate::health::{self, Exam, Trends};
use crate::host::{Dir, Fault, Look};

pub struct Probe {
    /// The kind of its section, or the name of its checks.
    pub kind: &'static str,
    run: Run,
    /// How many poll intervals lie between its runs.
    pub pace: u32,
    /// The subsystems whose uevents call for a run.
    pub subsystems: &'static [&'static str],
    /// Whether it adds to `identity`, which is then incomplete until it has answered.
    pub gives_identity: bool,
    /// How long to let related events gather. Editors replace a file in several steps, and a new
    /// device announces itself before its driver is ready.
    pub debounce: Duration,
    /// The longest that events wait after a slow run.
    pub longest_rest: Duration,
}

enum Run {
    Section(fn(&Look) -> Result<Inventory, Fault>),
    KernelOptions(fn(&Look) -> Result<KernelOptions, Fault>),
    Checks(fn(&mut Exam)),
}

impl Probe {
    pub const fn new(
        kind: &'static str,
        run: fn(&Look) -> Result<Inventory, Fault>,
        pace: u32,
        subsystems: &'static [&'static str],
    ) -> Self {
        Self::of(kind, Run::Section(run), pace, subsystems)
    }

    const fn of(
        kind: &'static str,
        run: Run,
        pace: u32,
        subsystems: &'static [&'static str],
    ) -> Self {
        let (debounce, longest_rest) = (Duration::from_millis(50), Duration::from_secs(5));
        Self { kind, run, pace, subsystems, gives_identity: false, debounce, longest_rest }
    }

    pub fn run<'a>(&self, look: &'a Look<'a>, trends: &mut Trends) -> Result<Found, Fault> {
        Ok(match self.run {
            Run::Section(run) => Found { inventory: run(look)?, ..Found::default() },
            Run::Checks(run) => {
                Found { verdict: Some(Exam::run(look, trends, run)), ..Found::default() }
            }
            Run::KernelOptions(run) => {
                Found { kernel_config: Some(run(look)?), ..Found::default() }
            }
        })
    }

    pub fn runs_checks(&self) -> bool {
        matches!(self.run, Run::Checks(_))
    }

    pub const fn with_identity(self) -> Self {
        Self { gives_identity: true, ..self }
    }

    /// For links and faults. Their state is final when it is announced, and a run that waited for the kernel's
    /// lock on them is no reason to delay the next change.
    const fn urgent(self) -> Self {
        Self { debounce: Duration::from_millis(1), longest_rest: Duration::from_millis(30), ..self }
    }
}

pub const HANDED_IN: &str = "privileged_checks";

const CHEAP: u32 = 1;
const DEAR: u32 = 6;
/// For what cannot change without an event, or wakes sleeping devices when it is read.
const RARE: u32 = 60;

pub const PROBES: &[Probe] = &[
    Probe::new("cpu", cpu::probe, DEAR, &["cpu", "module"]),
    Probe::new("memory", memory::probe, CHEAP, &["memory", "node", "nd"]).with_identity(),
    Probe::new("pci", pci::probe, RARE, &["pci"]),
    Probe::new("gpu", gpu::probe, RARE, &["pci", "drm", "accel"]).with_identity(),
    Probe::new("network", network::probe, CHEAP, &["pci", "infiniband"]).with_identity().urgent(),
    Probe::new("addresses", addresses::probe, DEAR, &[]).with_identity(),
    Probe::new("bmc", bmc::probe, DEAR, &[]).with_identity(),
    Probe::new("cabling", cabling::probe, DEAR, &[]),
    Probe::new("storage", storage::probe, DEAR, &["block", "nvme"]).with_identity(),
    Probe::new("usb", usb::probe, DEAR, &["usb"]).with_identity(),
    Probe::new("kernel", kernel::probe, CHEAP, &["misc"]),
    Probe::of("kernel_config", Run::KernelOptions(kernel_config::probe), RARE, &[]),
    Probe::new("modules", modules::probe, DEAR, &["module"]),
    Probe::new("system", system::probe, DEAR, &[]).with_identity(),
    Probe::new("local", local::probe, CHEAP, &[]),
    Probe::of("memory_checks", Run::Checks(health::memory::examine), CHEAP, &[]),
    Probe::of("pcie_checks", Run::Checks(health::pcie::examine), CHEAP, &[]),
    Probe::of("disk_checks", Run::Checks(health::disks::examine), CHEAP, &[]),
    Probe::of("link_checks", Run::Checks(health::links::examine), CHEAP, &[]),
    Probe::of("amdgpu_checks", Run::Checks(health::amdgpu::examine), DEAR, &[]),
    Probe::of(HANDED_IN, Run::Checks(health::handed_in::examine), CHEAP, &[]).urgent(),
];

// The scanner keeps a bit for each.
const _: () = assert!(PROBES.len() <= u32::BITS as usize);

/// The value of the first line of the form `key: value`.
pub fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

/// Whether text could be a name that the kernel gave.
pub fn is_word(text: &str) -> bool {
    !text.is_empty() && text.len() <= 256 && text.bytes().all(|byte| byte.is_ascii_graphic())
}

pub fn word(text: &str) -> Option<String> {
    is_word(text).then(|| text.to_owned())
}

/// The entry of a map in `identity`, unless the value is unknown.
fn known(key: &str, value: String) -> Option<(String, String)> {
    (!value.is_empty()).then(|| (key.to_owned(), value))
}

/// Until a machine has been up for some minutes, what is missing may only await its driver or its lease.
fn has_just_booted(look: &Look) -> bool {
    const BOOT_TIME: Duration = Duration::from_secs(600);
    uptime(look).is_some_and(|it| it < BOOT_TIME)
}

pub fn uptime(look: &Look) -> Option<Duration> {
    let read = |text: &str| text.split(['.', ' ']).next()?.parse().ok().map(Duration::from_secs);
    look.detail(|| look.root().parsed("proc/uptime", read))
}

/// Whether the kernel has powered a device down.
pub fn is_asleep(device: &Dir) -> bool {
    device.detail("power/runtime_status").starts_with("suspend")
}
