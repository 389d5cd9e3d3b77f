//! The processors.

mod cpuid;
mod cpuinfo;
mod hwcap;
mod settings;
mod topology;
mod x86;
mod x86_flags;

pub use cpuid::CpuidDump;
use muster_proto::v1::{Cpu, Inventory};
pub use topology::CpuList;

use self::cpuid::Cpuid;
use crate::host::{Fault, Look};

/// The first CPU's entry is enough, and the kernel takes long to write them all on a big machine.
const CPUINFO_BYTES: usize = 12_288;

pub fn probe(look: &Look) -> Result<Inventory, Fault> {
    let host = look.host;
    let cpuid = match &host.cpuid {
        Some(dump) => Some(Cpuid::replay(dump)),
        None => host.root.is_live().then(Cpuid::native).flatten(),
    };
    let info = look.root().opening("proc/cpuinfo", CPUINFO_BYTES)?;
    let architecture = match host.root.is_live() {
        true => Some(hwcap::ARCHITECTURE),
        false => info.as_deref().and_then(cpuinfo::architecture),
    };
    let mut cpu = Cpu { architecture: architecture.unwrap_or_default().into(), ..Cpu::default() };
    if cpuid.is_none() {
        let is_understood = info.as_deref().and_then(cpuinfo::architecture).is_some();
        if !look.still("a description of the CPU in /proc/cpuinfo", is_understood)? {
            look.admit(&Fault::new("/proc/cpuinfo", "it is missing or of an unknown kind"));
        }
    }
    // A tree and a dump of CPUID may come from different machines. The dump says what the CPU is.
    let info = info.unwrap_or_default();
    match &cpuid {
        Some(cpuid) => x86::describe(cpuid, &mut cpu),
        None => cpuinfo::describe(look, &info, &mut cpu),
    }
    if cpuid.is_none() && host.root.is_live() {
        cpu.flags = hwcap::native_flags();
    }
    cpu.microcode = cpuinfo::microcode(look, &info);
    topology::describe(look, &mut cpu)?;
    settings::describe(look, cpuid.as_ref(), &mut cpu);
    cpu.flags.sort_unstable();
    cpu.flags.dedup();
    Ok(Inventory { cpu: Some(cpu), ..Inventory::default() })
}

/// NFD's cleaning of a name: each run of characters that a label cannot hold becomes one `_`.
fn cleaned(text: &str) -> String {
    let mut cleaned = String::new();
    let mut in_run = false;
    for c in text.trim().chars().take(256) {
        let is_valid = c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
        if is_valid || !in_run {
            cleaned.push(if is_valid { c } else { '_' });
        }
        in_run = !is_valid;
    }
    cleaned
}
