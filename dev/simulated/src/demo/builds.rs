//! The kinds of machine in the demo.

use serde_json::{Value, json};

use super::machine::{Card, Machine};
use crate::parts::{GpuModel, H100, xeon};

const TERABYTE: u64 = 1_000_000_000_000;
const L4: GpuModel =
    GpuModel { device_id: "27b8", product: "NVIDIA L4", family: "ada-lovelace", memory_gib: 24 };
const L40S: GpuModel =
    GpuModel { device_id: "26b9", product: "NVIDIA L40S", family: "ada-lovelace", memory_gib: 48 };

const I226: Card = Card {
    ids: ["8086", "125c"],
    name: "Ethernet Controller I226-V",
    driver: "igc",
    top_mbps: 2500,
};
const X710: Card = Card {
    ids: ["8086", "1572"],
    name: "Ethernet Controller X710",
    driver: "i40e",
    top_mbps: 10_000,
};
const E810: Card = Card {
    ids: ["8086", "159b"],
    name: "Ethernet Controller E810-XXV",
    driver: "ice",
    top_mbps: 25_000,
};
const CONNECTX_6: Card =
    Card { ids: ["15b3", "101d"], name: "ConnectX-6 Dx", driver: "mlx5_core", top_mbps: 100_000 };

/// Zen 4, which has Ice Lake's flags but for those that are Intel's own.
fn zen(name: &str, model: u32, sockets: u64, cores: u64) -> Value {
    let mut cpu = xeon(2, name, sockets, cores);
    let flags = cpu["flags"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let intel_only = ["HLE", "IA32_ARCH_CAP", "MD_CLEAR", "MPX", "RTM", "VMX"];
    let mut flags: Vec<_> =
        flags.filter(|flag| !intel_only.contains(flag)).chain(["SSE4A", "SVM"]).collect();
    flags.sort();
    cpu["flags"] = json!(flags);
    (cpu["vendor"], cpu["family"], cpu["model"]) = ("AMD".into(), 25.into(), model.into());
    cpu["microcode"] = "0xa101148".into();
    cpu
}

pub fn hypervisor() -> Machine {
    Machine {
        name: String::new(),
        product: "Rack 2U",
        bios: "2.14",
        kernel: "6.1.0-31-amd64",
        cpu: xeon(3, "Intel Xeon Gold 6430", 2, 64),
        modules: vec!["A1", "A2", "A3", "A4", "B1", "B2", "B3", "B4"],
        module_gib: 64,
        card: &E810,
        link_mbps: 25_000,
        gpu: &L4,
        gpu_slots: Vec::new(),
        narrowed_slot: None,
        moving_slot: None,
        flash: vec![1_920_000_000_000; 2],
        spinning: Vec::new(),
        first_disk_swaps: 0,
        fabric: None,
    }
}

pub fn old_hypervisor() -> Machine {
    let cpu = xeon(0, "Intel Xeon E5-2680 v4", 2, 28);
    Machine {
        product: "Rack 1U",
        cpu,
        module_gib: 32,
        card: &X710,
        link_mbps: 10_000,
        ..hypervisor()
    }
}

pub fn tower() -> Machine {
    Machine {
        product: "Tower",
        cpu: zen("AMD Ryzen 9 7950X", 97, 1, 16),
        modules: vec!["A1", "B1"],
        module_gib: 32,
        card: &I226,
        link_mbps: 1000,
        flash: vec![3_840_000_000_000],
        ..hypervisor()
    }
}

pub fn trainer() -> Machine {
    Machine {
        product: "GPU 8U",
        kernel: "6.12.9-amd64",
        cpu: zen("AMD EPYC 9654", 17, 2, 192),
        module_gib: 256,
        card: &CONNECTX_6,
        link_mbps: 100_000,
        gpu: &H100,
        gpu_slots: (0..8).collect(),
        flash: vec![7_680_000_000_000; 4],
        ..hypervisor()
    }
}

pub fn epyc() -> Machine {
    let cpu = zen("AMD EPYC 9354P", 17, 1, 32);
    Machine { product: "Rack 1U", cpu, module_gib: 32, ..hypervisor() }
}

pub fn inference() -> Machine {
    Machine {
        product: "GPU 2U",
        kernel: trainer().kernel,
        gpu: &L40S,
        gpu_slots: (0..4).collect(),
        ..epyc()
    }
}

pub fn store() -> Machine {
    let (cpu, spinning) = (xeon(2, "Intel Xeon Silver 4314", 1, 16), vec![20 * TERABYTE; 12]);
    Machine { product: "Storage 4U", cpu, spinning, module_gib: 16, ..old_hypervisor() }
}

pub fn arm() -> Machine {
    let cpu = json!({
        "vendor": "ARM", "family": 8, "model": 0xd0c, "architecture": "arm64", "hypervisor": "none",
        "flags": ["AES", "ASIMD", "ASIMDDP", "ATOMICS", "CRC32", "FP", "PMULL", "SHA1", "SHA2"],
        "sockets": 1, "cores": 80, "threads": 80, "multithreading": false, "modelName": "Neoverse N1",
    });
    Machine { product: "Arm 1U", kernel: "6.1.0-31-arm64", cpu, ..epyc() }
}
