//! Invents a fleet from a seed: a few dozen models and kernels, and an identity for each machine.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use muster_proto::section::digest;
use muster_proto::v1::{Inventory, Section};
use serde_json::{Value, json};

use crate::rig::message;

const MODELS: usize = 24;
const KERNELS: usize = 6;
/// MemTotal differs a little between like machines.
const MEMORY_VARIANTS: u64 = 16;
const SPEEDS: [u32; 4] = [1000, 2500, 10_000, 25_000];
const FLAGS: &str = "ADX AESNI AVX AVX2 BMI1 BMI2 CLMUL CMOV CMPXCHG8 CX16 ERMS F16C FLUSH_L1D FMA3 \
    FXSR HLE HTT IA32_ARCH_CAP IBPB LAHF LZCNT MD_CLEAR MMX MOVBE MPX NX OSXSAVE POPCNT RDRAND RDSEED \
    RDTSCP RTM SPEC_CTRL_SSBD SSE SSE2 SSE3 SSE4 SSE42 SSSE3 STIBP SYSCALL SYSEE VMX X87 XGETBV1 XSAVE \
    XSAVEC XSAVEOPT XSAVES X86_64_V1 X86_64_V2 X86_64_V3 AVX512BW AVX512CD AVX512DQ AVX512F AVX512VL \
    AVX512VNNI X86_64_V4 AVX512BITALG AVX512IFMA AVX512VBMI AVX512VBMI2 AVX512VPOPCNTDQ FSRM GFNI SHA \
    VAES VPCLMULQDQ WBNOINVD AMXBF16 AMXINT8 AMXTILE AVX512BF16 AVX512FP16 AVXVNNI SERIALIZE WAITPKG";

pub struct Encoded {
    pub section: Section,
    pub digest: [u8; 32],
}

fn encode(inventory: Value) -> Vec<Arc<Encoded>> {
    let sections = message::<Inventory>(inventory).into_sections().into_iter();
    sections.map(|section| Arc::new(Encoded { digest: digest(&section.data), section })).collect()
}

#[derive(Clone)]
pub struct Machine {
    pub name: String,
    pub fingerprint: String,
    pub sections: Vec<Arc<Encoded>>,
}

impl Machine {
    pub fn bytes(&self) -> usize {
        self.sections.iter().map(|encoded| encoded.section.data.len()).sum()
    }

    /// Replaces the sections that `inventory`, given as JSON, has.
    pub fn change(&mut self, inventory: Value) {
        for new in encode(inventory) {
            self.sections.retain(|old| old.section.kind != new.section.kind);
            self.sections.push(new);
        }
    }

    pub fn set_link_speed(&mut self, speed_mbps: u32) {
        let port = |index: u32| {
            json!({
                "name": format!("eno{index}"), "physical": true, "hasDevice": true, "kind": "ethernet",
                "operstate": if index == 1 { "up" } else { "down" }, "mtu": 1500, "driver": "i40e",
                "speedMbps": (index == 1).then_some(speed_mbps), "maxSpeedMbps": 25_000,
                "pciAddress": format!("0000:18:00.{}", index - 1), "sriovTotalVfs": 64,
            })
        };
        self.change(json!({"network": {"interfaces": (1..=4).map(port).collect::<Vec<_>>()}}));
    }
}

pub struct Catalog {
    seed: u64,
    /// For each model, its sections with each size of memory.
    models: Vec<Vec<Vec<Arc<Encoded>>>>,
    kernels: Vec<Vec<Arc<Encoded>>>,
}

impl Catalog {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let models = (0..MODELS).map(|index| model(index, &mut rng)).collect();
        Self { seed, models, kernels: (0..KERNELS).map(|index| kernel(index, &mut rng)).collect() }
    }

    pub fn machine(&self, index: usize) -> Machine {
        let mut rng = Rng::with_seed(self.seed.wrapping_mul(1_000_003).wrapping_add(index as u64));
        let model = &self.models[rng.usize(..MODELS)];
        let shared = [&model[rng.usize(..model.len())], &self.kernels[rng.usize(..KERNELS)]];
        let sections = shared.into_iter().flatten().cloned().collect();
        let (name, fingerprint) = (format!("node-{index:06}"), format!("{:032x}", rng.u128(..)));
        let mut machine = Machine { name, fingerprint, sections };
        machine.set_link_speed(SPEEDS[rng.usize(..SPEEDS.len())]);
        let mut serials = |prefix: &str, range: std::ops::Range<u32>, suffix: &str| {
            let serial =
                |n| (format!("{prefix}{n}{suffix}"), format!("{:012x}", rng.u64(..1 << 48)));
            range.map(serial).collect::<BTreeMap<_, _>>()
        };
        machine.change(json!({"identity": {
            "hostname": machine.name, "machineId": machine.fingerprint,
            "dmi": {"product_uuid": machine.fingerprint, "product_serial": format!("S{index:07}")},
            "macAddresses": serials("eno", 1..5, ""), "diskSerials": serials("nvme", 0..4, "n1"),
            "memorySerials": serials("DIMM_", 0..8, ""),
        }}));
        machine
    }
}

fn model(index: usize, rng: &mut Rng) -> Vec<Vec<Arc<Encoded>>> {
    let (generation, cores) = (index % 4, [16, 32, 64, 96][rng.usize(..4)]);
    let mut flags: Vec<_> = FLAGS.split_whitespace().take([52, 59, 70, 78][generation]).collect();
    flags.sort();
    let gpus = (0..[0, 0, 0, 0, 2, 8][index % 6]).map(|slot| {
        json!({
            "address": format!("0000:c{slot}:00.0"), "vendor": "NVIDIA", "vendorId": "10de",
            "deviceId": "2330", "classId": "0302", "product": "NVIDIA H100 80GB HBM3",
            "family": "hopper", "driver": "nvidia", "memoryBytes": 80u64 << 30,
        })
    });
    let pci = (0..rng.usize(60..200)).map(|slot| {
        json!({
            "address": format!("0000:{:02x}:00.{}", slot / 4, slot % 4), "classId": "0880",
            "vendorId": "8086", "deviceId": format!("{:04x}", rng.u16(..)), "numaNode": slot % 2,
            "subsystemVendorId": "1028", "subsystemDeviceId": "0716", "className": "System peripheral",
            "vendorName": "Intel Corporation", "deviceName": "Integrated memory controller",
        })
    });
    let disks = (0..4).map(|slot| {
        json!({
            "name": format!("nvme{slot}n1"), "sizeBytes": 960_000_000_000u64 << generation,
            "rotational": false, "transport": "nvme", "model": "Flash 7450", "firmware": "E2MU200",
        })
    });
    let common = encode(json!({
        "cpu": {
            "vendor": "Intel", "family": 6, "model": ([79, 85, 106, 143][generation]), "flags": flags,
            "architecture": "amd64", "sockets": 2, "cores": cores, "threads": cores * 2,
            "multithreading": true, "hypervisor": "none", "x8664Level": 3 + generation.min(1),
            "modelName": format!("Xeon generation {generation}"), "microcode": "0x2b000590",
        },
        "pci": {"devices": pci.collect::<Vec<_>>()},
        "gpu": {"devices": gpus.collect::<Vec<_>>()},
        "storage": {"disks": disks.collect::<Vec<_>>()},
        "system": {
            "os": "linux", "osRelease": {"ID": "debian", "VERSION_ID": "12", "PRETTY_NAME": "Debian 12"},
            "dmi": {"sys_vendor": "Acme", "product_name": format!("Rack {index}"), "bios_version": "2.19"},
        },
        "usb": {}, "local": {}, "probes": {},
    }));
    let with_memory = |variant: u64| {
        let total = (cores << 32) - (variant << 12);
        let numa_nodes = [0, 1].map(|id| json!({"id": id, "totalBytes": total / 2}));
        let memory = encode(json!({"memory": {"totalBytes": total, "numaNodes": numa_nodes}}));
        [common.clone(), memory].concat()
    };
    (0..MEMORY_VARIANTS).map(with_memory).collect()
}

fn kernel(index: usize, rng: &mut Rng) -> Vec<Arc<Encoded>> {
    let mut word =
        |length| std::iter::repeat_with(|| rng.uppercase()).take(length).collect::<String>();
    let mut options: BTreeMap<_, _> = (0..2000).map(|_| (word(14), "m")).collect();
    options.extend([("NO_HZ".into(), "y"), ("NO_HZ_IDLE".into(), "y")]);
    let mut loaded: Vec<_> = (0..150).map(|_| word(9).to_lowercase()).collect();
    loaded.sort();
    encode(json!({
        "kernel": {"release": format!("6.{index}.0-13-amd64"), "kvm": true, "selinuxEnforcing": false},
        "kernelConfig": {"options": options},
        "modules": {"loaded": loaded},
    }))
}
