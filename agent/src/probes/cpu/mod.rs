//! The processors.

mod arm;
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
/// An ARM chip may have several kinds of core, but only one with a few dozen in all.
const ARM_CPUINFO_BYTES: usize = 32_768;

pub fn probe(look: &Look) -> Result<Inventory, Fault> {
    let host = look.host;
    let cpuid = match &host.cpuid {
        Some(dump) => Some(Cpuid::replay(dump)),
        None => host.root.is_live().then(Cpuid::native).flatten(),
    };
    let info = look.root().opening("proc/cpuinfo", CPUINFO_BYTES)?;
    let mut cpu = Cpu { architecture: architecture(look).into(), ..Cpu::default() };
    if cpuid.is_none() {
        let is_understood = info.as_deref().and_then(cpuinfo::architecture).is_some();
        if !look.still("a description of the CPU in /proc/cpuinfo", is_understood)? {
            look.admit(&Fault::new("/proc/cpuinfo", "it is missing or of an unknown kind"));
        }
    }
    // A tree and a dump of CPUID may come from different machines. The dump says what the CPU is.
    let mut info = info.unwrap_or_default();
    let is_arm = cpuid.is_none() && cpu.architecture.starts_with("arm");
    if is_arm && info.len() >= CPUINFO_BYTES {
        info = look.root().opening("proc/cpuinfo", ARM_CPUINFO_BYTES)?.unwrap_or(info);
    }
    match &cpuid {
        Some(cpuid) => x86::describe(cpuid, &mut cpu),
        None => cpuinfo::describe(look, &info, &mut cpu),
    }
    if cpuid.is_none() && host.root.is_live() {
        cpu.flags = hwcap::native_flags();
    }
    cpu.microcode = cpuinfo::microcode(look, &info);
    topology::describe(look, &mut cpu)?;
    if is_arm && cpu.sockets > Some(1) && arm::is_one_chip(look, &info) {
        cpu.sockets = Some(1);
    }
    settings::describe(look, cpuid.as_ref(), &mut cpu);
    cpu.flags.sort_unstable();
    cpu.flags.dedup();
    Ok(Inventory { cpu: Some(cpu), ..Inventory::default() })
}

/// Empty for a captured tree that does not tell.
pub fn architecture(look: &Look) -> &'static str {
    if look.host.root.is_live() {
        return hwcap::ARCHITECTURE;
    }
    let info = look.root().opening("proc/cpuinfo", CPUINFO_BYTES).ok().flatten();
    info.as_deref().and_then(cpuinfo::architecture).unwrap_or_default()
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
