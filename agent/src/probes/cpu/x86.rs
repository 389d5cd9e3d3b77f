//! What CPUID says of an x86 CPU.

use muster_proto::v1::Cpu;

use super::cleaned;
use super::cpuid::{Cpuid, EAX, EBX, ECX, EDX, EXTENDED, HYPERVISOR};
use super::x86_flags::{LEVELS, Needs, ROWS, pairs};
use crate::host::tidy;

pub fn describe(cpuid: &Cpuid, cpu: &mut Cpu) {
    cpu.vendor = vendor(&cpuid.text(0, &[EBX, EDX, ECX])).into();
    let signature = cpuid.leaf(1, 0)[EAX];
    let (family, model) = (signature >> 8 & 0xf, signature >> 4 & 0xf);
    cpu.family = Some(if family == 0xf { family + (signature >> 20 & 0xff) } else { family });
    cpu.model = Some(if family >= 6 { model | signature >> 12 & 0xf0 } else { model });
    cpu.stepping = Some(signature & 0xf);
    let brand = (2..=4).map(|part| cpuid.text(EXTENDED + part, &[EAX, EBX, ECX, EDX]));
    cpu.model_name = tidy(&brand.collect::<String>());

    add_listed_flags(cpuid, cpu);
    add_computed_flags(cpuid, cpu);
    conclude(cpu, cpuid.bit(EXTENDED + 1, 0, EDX, 29));
    cpu.hypervisor = match has(cpu, "HYPERVISOR") {
        true => hypervisor(&cpuid.text(HYPERVISOR, &[EBX, ECX, EDX])),
        false => "none".into(),
    };
    if has(cpu, "AVX10") {
        cpu.avx10_version = Some(cpuid.leaf(0x24, 0)[EBX] & 0xff).filter(|version| *version > 0);
    }
}

pub fn has(cpu: &Cpu, flag: &str) -> bool {
    cpu.flags.iter().any(|present| present == flag)
}

pub fn vendor(id: &str) -> &'static str {
    match id {
        "GenuineIntel" => "Intel",
        "AuthenticAMD" => "AMD",
        "HygonGenuine" => "Hygon",
        "CentaurHauls" => "VIA",
        _ => "VendorUnknown",
    }
}

fn hypervisor(id: &str) -> String {
    match id {
        "KVMKVMKVM" | "Linux KVM Hv" => "kvm",
        "TCGTCGTCGTCG" => "qemu",
        "Microsoft Hv" => "msvm",
        "VMwareVMware" => "vmware",
        "XenVMMXenVMM" => "xenhvm",
        "bhyve bhyve " => "bhyve",
        "ACRNACRNACRN" => "acrn",
        "QNXQVMBSQG" => "qnx",
        "SRESRESRESRE" => "sre",
        "Apple VZ" => "apple",
        "" => "unknown",
        other => return cleaned(other),
    }
    .into()
}

fn add_listed_flags(cpuid: &Cpuid, cpu: &mut Cpu) {
    let saves = |state: u64| {
        cpuid.bit(1, 0, ECX, 26) && cpuid.bit(1, 0, ECX, 27) && cpuid.enabled_state & state == state
    };
    for &(leaf, subleaf, register, needs, flags) in ROWS {
        let applies = match needs {
            Needs::Nothing => true,
            Needs::Flag(flag) => has(cpu, flag),
            Needs::Ymm => saves(0b110),
            Needs::Zmm => saves(0b1110_0110),
            Needs::Amd => cpu.vendor == "AMD",
        };
        if applies {
            let is_set =
                |bit: &str| bit.parse().is_ok_and(|n| cpuid.bit(leaf, subleaf, register, n));
            cpu.flags
                .extend(pairs(flags).filter(|(bit, _)| is_set(bit)).map(|(_, name)| name.into()));
        }
    }
}

fn add_computed_flags(cpuid: &Cpuid, cpu: &mut Cpu) {
    let tdx_under_hyper_v = || {
        cpuid.leaf(0, 0)[EAX] >= 0x20
            && has(cpu, "HYPERVISOR")
            && cpuid.leaf(HYPERVISOR + 0xc, 0)[EBX] == 0xbe3
    };
    let computed = [
        ("HTT", cpuid.bit(1, 0, EDX, 28) && threads_per_core(cpuid, cpu) > 1),
        ("KEYLOCKERW", has(cpu, "KEYLOCKER") && cpuid.leaf(0x19, 0)[EBX] & 0b101 == 0b101),
        ("TDX_GUEST", cpuid.text(0x21, &[EBX, EDX, ECX]) == "IntelTDX    " || tdx_under_hyper_v()),
    ];
    cpu.flags.extend(computed.iter().filter(|(_, is_set)| *is_set).map(|(name, _)| (*name).into()));

    let [version, missing, _, fixed] = cpuid.leaf(0xa, 0);
    let counters = match (version & 0xff, missing, fixed & 0x1f) {
        (0, _, _) => 0,
        (_, 1.., _) => !missing,
        (2.., _, 3) => 0b0111,
        (2.., _, 4) => 0b1111,
        _ => 0,
    };
    for (bit, name) in ["INSTRUCTIONS", "CYCLES", "REFCYCLES", "TOPDOWN_SLOTS"].iter().enumerate() {
        if counters >> bit & 1 == 1 {
            cpu.flags.push(format!("PMU_FIXEDCOUNTER_{name}"));
        }
    }
}

fn threads_per_core(cpuid: &Cpuid, cpu: &Cpu) -> u32 {
    match (cpu.vendor.as_str(), cpuid.leaf(0, 0)[EAX]) {
        ("Intel", 4..0xb) => {
            (cpuid.leaf(1, 0)[EBX] >> 16 & 0xff) / ((cpuid.leaf(4, 0)[EAX] >> 26) + 1)
        }
        ("Intel" | "AMD", 0xb..) => match cpuid.leaf(0xb, 0)[EBX] & 0xffff {
            0 if cpu.vendor == "AMD" && cpu.family >= Some(23) => {
                (cpuid.leaf(EXTENDED + 0x1e, 0)[EBX] >> 8 & 0xff) + 1
            }
            threads => threads,
        },
        _ => 1,
    }
}

/// Adds what follows from the model and the other flags, wherever those came from.
pub fn conclude(cpu: &mut Cpu, has_64_bit_mode: bool) {
    let model = (cpu.vendor.as_str(), cpu.family.unwrap_or(0), cpu.model.unwrap_or(0));
    let splits_avx = matches!(model, ("Intel", 6, ..60) | ("AMD", ..23, _) | ("AMD", 23, ..49));
    if matches!(model, ("AMD", ..=0x18, _) | ("AMD", 0x1a, ..=0x4f | 0x60..=0x7f)) {
        cpu.flags.extend(["TSA_L1_NO".into(), "TSA_SQ_NO".into()]);
    }
    if splits_avx && has(cpu, "AVX") {
        cpu.flags.push("AVXSLOW".into());
    }
    let is_met = |flags: &&&str| has_64_bit_mode && flags.split(' ').all(|flag| has(cpu, flag));
    let level = LEVELS.iter().take_while(is_met).count() as u32;
    cpu.flags.extend((1..=level).map(|level| format!("X86_64_V{level}")));
    cpu.x86_64_level = Some(level);
    cpu.architecture = if has_64_bit_mode { "amd64" } else { "386" }.into();
}
