//! Processors: from /proc/cpuinfo, from a dump of CPUID, and this machine's own.

use muster_proto::v1::Cpu;

use crate::hardware::pairs;
use crate::machine::Machine;

const OSXSAVE_AND_AVX: u32 = 0b111 << 26;

/// The dump of a made-up Intel CPU, and some more leaves.
fn dump(leaf_1_ecx: u32, more: &[(u32, u32, [u32; 4])]) -> String {
    let base = [
        (0, 0, [0x24, 0x756e_6547, 0x6c65_746e, 0x4965_6e69]),
        (1, 0, [0x000a_06d1, 0, leaf_1_ecx, 1 << 25]),
        (0xd, 0, [0xe7, 0, 0, 0]),
        (0x8000_0000, 0, [0x8000_0001, 0, 0, 0]),
        (0x8000_0001, 0, [0, 0, 0, 1 << 29]),
    ];
    let line = |(leaf, subleaf, [a, b, c, d]): &(u32, u32, [u32; 4])| {
        format!("   {leaf:#010x} {subleaf:#04x}: eax={a:#x} ebx={b:#x} ecx={c:#x} edx={d:#x}\n")
    };
    format!("CPU:\n{}", base.iter().chain(more).map(line).collect::<String>())
}

fn scan(machine: &Machine, dump: &str) -> Cpu {
    machine.write("dump", dump);
    muster_agent::scan(Some(machine.0.path()), Some(&machine.path("dump"))).unwrap().cpu.unwrap()
}

#[test]
fn cpuinfo_gives_nfds_names() {
    let cpu = Machine::small().scan().cpu.unwrap();
    assert_eq!((&*cpu.vendor, cpu.family, cpu.model), ("Intel", Some(6), Some(143)));
    assert_eq!((&*cpu.model_name, &*cpu.microcode), ("Example Xeon", "0x2b000590"));
    assert_eq!((&*cpu.architecture, cpu.x86_64_level), ("amd64", Some(2)));
    assert_eq!(
        cpu.flags.join(" "),
        "AESNI AMXTILE CMOV CMPXCHG8 CX16 FXSR HTT LAHF MMX POPCNT SHA SSE SSE2 SSE3 SSE4 SSE42 \
         SSSE3 X86_64_V1 X86_64_V2 X87"
    );
}

#[test]
fn only_online_cpus_count() {
    let machine = Machine::small();
    let counts = |cpu: Cpu| (cpu.sockets, cpu.cores, cpu.threads, cpu.multithreading);
    let cpu = machine.scan().cpu.unwrap();
    assert_eq!((cpu.caches[0].total_bytes, cpu.caches[0].instances), (8 << 20, 4));
    assert_eq!(counts(cpu), (Some(2), Some(4), Some(8), Some(true)));

    machine.write("sys/devices/system/cpu/online", "0-6\n");
    machine.remove("sys/devices/system/cpu/cpu7/topology");
    assert_eq!(counts(machine.scan().cpu.unwrap()), (Some(2), Some(4), Some(7), Some(true)));
    machine.write("sys/devices/system/cpu/online", "0-1\n");
    assert_eq!(counts(machine.scan().cpu.unwrap()), (Some(1), Some(2), Some(2), Some(false)));
}

#[test]
fn vector_flags_need_the_operating_system_and_come_from_their_own_bits() {
    let machine = Machine::small();
    // AVX2 and AVX512F, and protection keys, which NFD takes for AMXFP8.
    let leaf_7 = (7, 0, [0, 1 << 5 | 1 << 16, 1 << 3, 0]);
    let flags = |dump: String| scan(&machine, &dump).flags.join(" ");
    assert_eq!(flags(dump(OSXSAVE_AND_AVX, &[leaf_7])), "AVX AVX2 AVX512F OSXSAVE SSE XSAVE");
    let without_zmm = (0xd, 0, [0b111, 0, 0, 0]);
    assert_eq!(flags(dump(OSXSAVE_AND_AVX, &[leaf_7, without_zmm])), "AVX AVX2 OSXSAVE SSE XSAVE");
    assert_eq!(flags(dump(1 << 28 | 1, &[leaf_7])), "SSE SSE3");
    let ends_at_6 = (0, 0, [6, 0, 0, 0]);
    assert_eq!(flags(dump(0, &[ends_at_6, (7, 0, [0, 1 << 29, 0, 0])])), "SSE");
}

#[test]
fn a_dump_may_come_from_windows() {
    let (machine, clean) = (Machine::small(), dump(OSXSAVE_AND_AVX, &[]));
    let saved = format!("\u{feff}{}\r\n", clean.replace('\n', "\r\n"));
    assert_eq!(scan(&machine, &saved), scan(&machine, &clean));
}

#[test]
fn power_resource_control_and_confidential_computing() {
    let machine = Machine::small();
    machine.files(
        "sys/devices/system/cpu",
        "cpuidle/current_driver=intel_idle|intel_pstate/status=active|intel_pstate/no_turbo=0|\
         cpufreq/policy0/affected_cpus=0|cpufreq/policy0/scaling_governor=performance|\
         cpufreq/policy1/affected_cpus=|cpufreq/policy1/scaling_governor=powersave|\
         cpu2/cpufreq/base_frequency=2700000",
    );
    machine.files(
        "sys",
        "module/intel_idle/parameters/max_cstate=0|module/kvm_intel/parameters/tdx=Y|\
         module/kvm_amd/parameters/sev=1|module/kvm_amd/parameters/sev_es=N|\
         fs/cgroup/misc.capacity=sev_es 9\nsev 500\ntdx 63|fs/resctrl/info/L3/num_closids=16",
    );
    let leaves = [
        (7, 0, [1, 1 << 2 | 1 << 15, 0, 0]),
        (7, 1, [0, 0, 0, 1 << 19]),
        (0x10, 0, [0, 1 << 1 | 1 << 3, 0, 0]),
        (0x12, 2, [1, 0, 0x1001, 1]),
        (0x16, 0, [2100, 0, 0, 0]),
        (0x24, 0, [0, 2, 0, 0]),
        (0x4000_0000, 0, [0x4000_0001, 0x4b4d_564b, 0x564b_4d56, 0x4d]),
    ];
    let cpu = scan(&machine, &dump(1 << 31, &leaves));
    assert_eq!((cpu.model, &*cpu.hypervisor, cpu.avx10_version), (Some(173), "kvm", Some(2)));
    assert_eq!(pairs(&cpu.cstate), "enabled=false");
    assert_eq!(pairs(&cpu.pstate), "scaling_governor=performance status=active turbo=true");
    assert_eq!(pairs(&cpu.sst), "bf.enabled=true");
    assert_eq!(pairs(&cpu.rdt), "RDTL3CA=true RDTL3CA_NUM_CLOSID=15 RDTMBA=true");
    assert_eq!(
        pairs(&cpu.security),
        "sev.asids=500 sev.enabled=true sgx.enabled=true sgx.epc=4294971392 tdx.enabled=true \
         tdx.total_keys=63"
    );
}

#[test]
fn other_architectures() {
    let machine = Machine::small();
    let describe = |cpuinfo: &str| {
        machine.write("proc/cpuinfo", cpuinfo);
        let Cpu { architecture, vendor, model_name, flags, hypervisor, .. } =
            machine.scan().cpu.unwrap();
        [architecture, vendor, model_name, flags.join(" "), hypervisor]
    };
    assert_eq!(
        describe("Features\t: fp sve2 newer\nCPU implementer\t: 0x41\nCPU part\t: 0xd4f\n"),
        ["arm64", "ARM", "Neoverse-V2", "FP SVE2", ""]
    );
    assert_eq!(
        describe("cpu\t\t: POWER9, altivec supported\n"),
        ["ppc64le", "IBM", "POWER9", "ALTIVEC", ""]
    );
    machine.write("proc/sysinfo", "VM00 Control Program: z/VM    7.2.0\n");
    assert_eq!(
        describe("vendor_id       : IBM/S390\nfeatures\t: zarch vx\n"),
        ["s390x", "IBM_S390", "", "VX ZARCH", "z_VM_7.2.0"]
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn this_machines_flags_agree_with_the_standard_library() {
    let flags = muster_agent::scan(None, None).unwrap().cpu.unwrap().flags;
    for (name, expected) in [
        ("SSE2", true),
        ("SSE42", is_x86_feature_detected!("sse4.2")),
        ("AESNI", is_x86_feature_detected!("aes")),
        ("AVX2", is_x86_feature_detected!("avx2")),
        ("AVX512F", is_x86_feature_detected!("avx512f")),
    ] {
        assert_eq!(flags.iter().any(|flag| flag == name), expected, "{name}");
    }
}
