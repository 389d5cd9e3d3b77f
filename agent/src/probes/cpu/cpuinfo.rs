//! What /proc/cpuinfo says, for a captured tree and for CPUs without CPUID.

use muster_proto::v1::Cpu;

use super::{arm, cleaned, hwcap, x86, x86_flags};
use crate::host::{Look, tidy};
use crate::probes::field;

/// The architecture, by the fields that each one's kernel writes.
pub fn architecture(info: &str) -> Option<&'static str> {
    let starts = |key, prefix| field(info, key).is_some_and(|value| value.starts_with(prefix));
    if field(info, "flags").is_some() || field(info, "cpu family").is_some() {
        Some("amd64")
    } else if starts("CPU architecture", "7") {
        Some("arm")
    } else if field(info, "CPU implementer").is_some() {
        Some("arm64")
    } else if starts("vendor_id", "IBM/S390") {
        Some("s390x")
    } else if starts("cpu", "POWER") || starts("cpu", "Power") {
        Some("ppc64le")
    } else {
        starts("isa", "rv64").then_some("riscv64")
    }
}

pub fn describe(look: &Look, info: &str, cpu: &mut Cpu) {
    let text = |key| field(info, key).unwrap_or_default();
    match cpu.architecture.as_str() {
        "amd64" => describe_x86(info, cpu),
        "arm64" | "arm" => arm::describe(info, cpu),
        "s390x" => describe_s390x(look, info, cpu),
        "ppc64le" => {
            cpu.vendor = "IBM".into();
            cpu.model_name = tidy(text("cpu").split(',').next().unwrap_or_default());
            cpu.flags =
                hwcap::listed_flags("ppc64le", text("cpu").split_once(',').map_or("", |c| c.1));
        }
        _ => cpu.model_name = tidy(text("uarch")),
    }
}

pub fn microcode(look: &Look, info: &str) -> String {
    field(info, "microcode")
        .map_or_else(|| look.root().detail("sys/devices/system/cpu/cpu0/microcode/version"), tidy)
}

fn describe_x86(info: &str, cpu: &mut Cpu) {
    let text = |key| field(info, key).unwrap_or_default();
    let number = |key| text(key).parse::<u32>().ok();
    cpu.vendor = x86::vendor(text("vendor_id")).into();
    (cpu.family, cpu.model, cpu.stepping) =
        (number("cpu family"), number("model"), number("stepping"));
    cpu.model_name = tidy(text("model name"));
    cpu.flags = x86_flags::from_linux(text("flags"));
    if number("siblings") > number("cpu cores") && matches!(cpu.vendor.as_str(), "Intel" | "AMD") {
        cpu.flags.push("HTT".into());
    }
    cpu.hypervisor = if x86::has(cpu, "HYPERVISOR") { "unknown" } else { "none" }.into();
    if !cpu.flags.is_empty() {
        x86::conclude(cpu, text("flags").split_whitespace().any(|flag| flag == "lm"));
    }
}

fn describe_s390x(look: &Look, info: &str, cpu: &mut Cpu) {
    // Such as "processor 0: version = 00,  identification = 000001,  machine = 3931".
    let first = info.lines().find(|line| line.starts_with("processor ")).unwrap_or_default();
    let value = |key| Some(first.split_once(key)?.1.split(',').next()?.trim());
    cpu.vendor = cleaned(field(info, "vendor_id").unwrap_or_default());
    cpu.identification = tidy(value("identification =").unwrap_or_default());
    cpu.model = value("machine =").and_then(|machine| machine.parse().ok());
    cpu.flags = hwcap::listed_flags("s390x", field(info, "features").unwrap_or_default());
    let control_program = |sysinfo: &str| {
        let name = sysinfo.split_once("Control Program:").and_then(|(_, rest)| rest.lines().next());
        Some(name.map_or("none".into(), cleaned))
    };
    cpu.hypervisor = look.root().parsed("proc/sysinfo", control_program).unwrap_or_default();
}
