//! Pieces of an inventory, as JSON.

use serde_json::{Value, json};

/// In the order in which Xeons gained them.
const X86_FLAGS: &str = "ADX AESNI AVX AVX2 BMI1 BMI2 CLMUL CMOV CMPXCHG8 CX16 ERMS F16C FLUSH_L1D FMA3 \
    FXSR HLE HTT IA32_ARCH_CAP IBPB LAHF LZCNT MD_CLEAR MMX MOVBE MPX NX OSXSAVE POPCNT RDRAND RDSEED \
    RDTSCP RTM SPEC_CTRL_SSBD SSE SSE2 SSE3 SSE4 SSE42 SSSE3 STIBP SYSCALL SYSEE VMX X87 XGETBV1 XSAVE \
    XSAVEC XSAVEOPT XSAVES X86_64_V1 X86_64_V2 X86_64_V3 AVX512BW AVX512CD AVX512DQ AVX512F AVX512VL \
    AVX512VNNI X86_64_V4 AVX512BITALG AVX512IFMA AVX512VBMI AVX512VBMI2 AVX512VPOPCNTDQ FSRM GFNI SHA \
    VAES VPCLMULQDQ WBNOINVD AMXBF16 AMXINT8 AMXTILE AVX512BF16 AVX512FP16 AVXVNNI SERIALIZE WAITPKG";

/// An Intel processor of one of four generations, from Broadwell to Sapphire Rapids.
pub fn xeon(generation: usize, name: &str, sockets: u64, cores: u64) -> Value {
    let count = [52, 59, 70, 78][generation];
    let mut flags: Vec<_> = X86_FLAGS.split_whitespace().take(count).collect();
    flags.sort();
    json!({
        "vendor": "Intel", "family": 6, "model": ([79, 85, 106, 143][generation]), "flags": flags,
        "architecture": "amd64", "sockets": sockets, "cores": cores, "threads": cores * 2,
        "multithreading": true, "hypervisor": "none", "x8664Level": 3 + generation.min(1),
        "modelName": name, "microcode": "0x2b000590",
    })
}

pub struct GpuModel {
    pub device_id: &'static str,
    pub product: &'static str,
    pub family: &'static str,
    pub memory_gib: u64,
}

pub const H100: GpuModel = GpuModel {
    device_id: "2330",
    product: "NVIDIA H100 80GB HBM3",
    family: "hopper",
    memory_gib: 80,
};

pub fn gpu(model: &GpuModel, slot: usize) -> Value {
    json!({
        "address": gpu_address(slot), "vendor": "NVIDIA", "vendorId": "10de",
        "deviceId": model.device_id, "classId": "0302", "product": model.product,
        "family": model.family, "driver": "nvidia", "memoryBytes": model.memory_gib << 30,
    })
}

pub fn gpu_address(slot: usize) -> String {
    format!("0000:c{slot}:00.0")
}

/// Ports count from 1. One without a speed is down.
pub fn port(number: u32, driver: &str, speed_mbps: Option<u32>, max_speed_mbps: u32) -> Value {
    json!({
        "name": format!("eno{number}"), "physical": true, "hasDevice": true, "kind": "ethernet",
        "operstate": if speed_mbps.is_some() { "up" } else { "down" }, "mtu": 1500, "driver": driver,
        "speedMbps": speed_mbps, "maxSpeedMbps": max_speed_mbps,
        "pciAddress": format!("0000:18:00.{}", number - 1), "sriovTotalVfs": 64,
    })
}

pub fn nvme_disk(slot: usize, size_bytes: u64) -> Value {
    json!({
        "name": format!("nvme{slot}n1"), "sizeBytes": size_bytes,
        "rotational": false, "transport": "nvme", "model": "Flash 7450", "firmware": "E2MU200",
    })
}

pub fn system(vendor: &str, product: &str, bios_version: &str) -> Value {
    json!({
        "os": "linux", "osRelease": {"ID": "debian", "VERSION_ID": "12", "PRETTY_NAME": "Debian 12"},
        "dmi": {"sys_vendor": vendor, "product_name": product, "bios_version": bios_version},
    })
}
