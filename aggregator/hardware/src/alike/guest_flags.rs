//! The CPU flags that a virtual machine can come to depend on.

use muster_proto::v1::Cpu;

/// By their start.
const HOST_FLAG_GROUPS: &[&str] = &["IBS", "PMU_FIXEDCOUNTER_"];
#[rustfmt::skip]
const HOST_FLAGS: &[&str] = &[
    // Weaknesses and hints, which a better CPU lacks.
    "AVXSLOW", "EFER_LMSLE_UNS", "FP128", "FP256", "IBRS_PREFERRED", "IBRS_PROVIDES_SMP", "MOVU",
    "RTM_ALWAYS_ABORT", "SRBDS_CTRL", "STIBP_ALWAYSON",
    // How the host is built or run.
    "EVTSTRM", "HTT", "HYBRID_CPU", "HYPERVISOR", "TDX_GUEST",
    // Power, machine checks and memory encryption, which hypervisors keep to themselves.
    "CPBOOST", "CPPC", "HRESET", "HWA", "IA32_CORE_CAP", "INT_WBINVD", "MCAOVERFLOW", "MSRIRC",
    "MSR_PAGEFLUSH", "PCONFIG", "PPIN", "SME_COHERENT", "SUCCOR", "TME",
];

pub fn guest_flags(cpu: &Cpu) -> impl Iterator<Item = &String> {
    // On ARM this name is the matrix extension.
    let is_memory_encryption = |flag: &str| flag == "SME" && !cpu.architecture.starts_with("arm");
    cpu.flags.iter().filter(move |flag| {
        !HOST_FLAGS.contains(&flag.as_str())
            && !HOST_FLAG_GROUPS.iter().any(|group| flag.starts_with(group))
            && !is_memory_encryption(flag)
    })
}
