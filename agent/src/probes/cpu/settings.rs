//! NFD's attribute groups: power management, resource control and confidential computing.

use std::collections::{BTreeMap, BTreeSet};

use muster_proto::v1::Cpu;

use super::cpuid::{Cpuid, EAX, EBX, ECX, EDX};
use super::x86;
use crate::host::{Dir, Look};
use crate::probes::word;

type Attributes = BTreeMap<String, String>;

pub fn describe(look: &Look, cpuid: Option<&Cpuid>, cpu: &mut Cpu) {
    let Some(sys) = look.root().dir("sys") else { return };
    cpu.cstate = cstate(&sys).into_iter().collect();
    cpu.pstate = pstate(&sys).unwrap_or_default();
    cpu.security = security(&sys);
    if sys.has("devices/vio/ibm,compression-v1/nx_gzip_caps") {
        cpu.coprocessor.extend([entry("nx_gzip", true)]);
    }
    if x86::has(cpu, "TDX_GUEST") {
        cpu.security.extend([entry("tdx.protected", true)]);
    }
    let Some(cpuid) = cpuid else { return };
    cpu.rdt = rdt(&sys, cpuid);
    if has_priority_cores(&sys, cpuid) {
        cpu.sst.extend([entry("bf.enabled", true)]);
    }
    if x86::has(cpu, "SGX")
        && let bytes @ 1.. = enclave_bytes(cpuid)
    {
        cpu.security.extend([entry("sgx.enabled", true), entry("sgx.epc", bytes)]);
    }
}

fn entry(name: &str, value: impl ToString) -> (String, String) {
    (name.into(), value.to_string())
}

fn cstate(sys: &Dir) -> Option<(String, String)> {
    let driver = sys.parsed("devices/system/cpu/cpuidle/current_driver", word)?;
    if driver != "intel_idle" {
        return None;
    }
    let deepest: i32 = sys.number("module/intel_idle/parameters/max_cstate")?;
    Some(entry("enabled", deepest > 0))
}

fn pstate(sys: &Dir) -> Option<Attributes> {
    let cpus = sys.dir("devices/system/cpu")?;
    let is_status =
        |text: &str| matches!(text, "active" | "passive" | "off").then(|| text.to_owned());
    let status = cpus.parsed("intel_pstate/status", is_status).filter(|status| status != "off")?;
    let mut pstate = Attributes::from([entry("status", &status)]);
    pstate.extend(cpus.switch("intel_pstate/no_turbo").map(|no_turbo| entry("turbo", !no_turbo)));
    if status == "active" {
        let governors: BTreeSet<_> = cpus
            .children("cpufreq", "policy")
            .iter()
            // The policy of an offline CPU answers EBUSY.
            .filter(|policy| !policy.detail("affected_cpus").is_empty())
            .filter_map(|policy| policy.parsed("scaling_governor", word))
            .collect();
        if governors.len() == 1 {
            pstate.extend(governors.first().map(|governor| entry("scaling_governor", governor)));
        }
    }
    Some(pstate)
}

fn security(sys: &Dir) -> Attributes {
    let mut security = Attributes::new();
    for (switch, name, count) in [
        ("module/kvm_intel/parameters/tdx", "tdx.enabled", Some(("tdx", "tdx.total_keys"))),
        ("module/kvm_amd/parameters/sev", "sev.enabled", Some(("sev", "sev.asids"))),
        (
            "module/kvm_amd/parameters/sev_es",
            "sev.es.enabled",
            Some(("sev_es", "sev.encrypted_state_ids")),
        ),
        ("module/kvm_amd/parameters/sev_snp", "sev.snp.enabled", None),
        ("firmware/uv/prot_virt_host", "se.enabled", None),
    ] {
        if sys.switch(switch) == Some(true) {
            security.extend([entry(name, true)]);
            security.extend(count.and_then(|(kind, name)| Some(entry(name, capacity(sys, kind)?))));
        }
    }
    security
}

/// How many of a resource the "misc" cgroup controller has.
fn capacity(sys: &Dir, resource: &str) -> Option<u64> {
    let find = |text: &str| {
        let mut lines = text.lines().filter_map(|line| line.split_once(' '));
        Some(lines.find(|(name, _)| *name == resource).and_then(|(_, count)| count.parse().ok()))
    };
    let paths = ["fs/cgroup/misc.capacity", "fs/cgroup/misc/misc.capacity"];
    paths.iter().find_map(|path| sys.parsed(path, find))?
}

fn enclave_bytes(cpuid: &Cpuid) -> u64 {
    let sections = (2..10).map(|subleaf| cpuid.leaf(0x12, subleaf));
    sections
        .take_while(|section| section[EAX] & 0xf != 0)
        .filter(|section| section[EAX] & 0xf == 1)
        .map(|section| {
            u64::from(section[ECX] & !0xfff) + (u64::from(section[EDX] & 0xf_ffff) << 32)
        })
        .sum()
}

fn rdt(sys: &Dir, cpuid: &Cpuid) -> Attributes {
    let monitors = cpuid.bit(7, 0, EBX, 12) && cpuid.bit(0xf, 0, EDX, 1);
    let allocates = |bit| cpuid.bit(7, 0, EBX, 15) && cpuid.bit(0x10, 0, EBX, bit);
    let abilities = [
        ("RDTMON", monitors),
        ("RDTCMT", monitors && cpuid.bit(0xf, 1, EDX, 0)),
        ("RDTMBM", monitors && cpuid.bit(0xf, 1, EDX, 1) && cpuid.bit(0xf, 1, EDX, 2)),
        ("RDTL3CA", allocates(1)),
        ("RDTL2CA", allocates(2)),
        ("RDTMBA", allocates(3)),
    ];
    let present = abilities.into_iter().filter(|(_, is_present)| *is_present);
    let mut rdt: Attributes = present.map(|(name, _)| entry(name, true)).collect();
    if allocates(1)
        && let Some(classes @ 1..) = sys.number::<u32>("fs/resctrl/info/L3/num_closids")
    {
        rdt.extend([entry("RDTL3CA_NUM_CLOSID", classes - 1)]);
    }
    rdt
}

/// Speed Select: some cores have a base frequency above the CPU's nominal one.
fn has_priority_cores(sys: &Dir, cpuid: &Cpuid) -> bool {
    let nominal_mhz = cpuid.leaf(0x16, 0)[EAX];
    let is_faster = |cpu: &Dir| {
        cpu.number::<u32>("cpufreq/base_frequency").is_some_and(|khz| khz / 1000 > nominal_mhz)
    };
    nominal_mhz > 0 && sys.children("bus/cpu/devices", "cpu").iter().any(is_faster)
}
