//! ARM processors, which tell only the numbers of their makers and cores.

use muster_proto::v1::Cpu;

use super::hwcap;
use crate::host::Look;
use crate::probes::field;

const IMPLEMENTERS: &[(u32, &str)] = &[
    (0x41, "ARM"),
    (0x42, "Broadcom"),
    (0x43, "Cavium"),
    (0x44, "DEC"),
    (0x46, "Fujitsu"),
    (0x48, "HiSilicon"),
    (0x49, "Infineon"),
    (0x4d, "Motorola"),
    (0x4e, "NVIDIA"),
    (0x50, "AMCC"),
    (0x51, "Qualcomm"),
    (0x56, "Marvell"),
    (0x61, "Apple"),
    (0x69, "Intel"),
    (0xc0, "Ampere"),
];

/// Each implementer's cores, as `PART:NAME`.
#[rustfmt::skip]
const CORES: &[(u32, &str)] = &[
    (0x41, "c07:Cortex-A7 c09:Cortex-A9 c0f:Cortex-A15 d03:Cortex-A53 d04:Cortex-A35 d05:Cortex-A55 \
        d07:Cortex-A57 d08:Cortex-A72 d09:Cortex-A73 d0a:Cortex-A75 d0b:Cortex-A76 d0c:Neoverse-N1 \
        d0d:Cortex-A77 d0e:Cortex-A76AE d40:Neoverse-V1 d41:Cortex-A78 d42:Cortex-A78AE \
        d44:Cortex-X1 d46:Cortex-A510 d47:Cortex-A710 d48:Cortex-X2 d49:Neoverse-N2 d4a:Neoverse-E1 \
        d4b:Cortex-A78C d4c:Cortex-X1C d4d:Cortex-A715 d4e:Cortex-X3 d4f:Neoverse-V2 \
        d80:Cortex-A520 d81:Cortex-A720 d82:Cortex-X4 d83:Neoverse-V3AE d84:Neoverse-V3 \
        d85:Cortex-X925 d87:Cortex-A725 d88:Cortex-A520AE d89:Cortex-A720AE d8e:Neoverse-N3"),
    (0x43, "0a1:ThunderX 0af:ThunderX2"),
    (0x46, "001:A64FX 003:MONAKA"),
    (0x48, "d01:Kunpeng-920"),
    (0x4e, "003:Denver-2 004:Carmel 010:Olympus"),
    (0x51, "001:Oryon"),
    (0xc0, "ac3:AmpereOne ac4:AmpereOne"),
];

/// Describes the first core, and names every kind.
pub fn describe(info: &str, cpu: &mut Cpu) {
    let implementer = field(info, "CPU implementer").and_then(hex);
    let vendor = IMPLEMENTERS.iter().find(|(id, _)| Some(*id) == implementer);
    cpu.vendor = vendor.map_or("VendorUnknown", |(_, name)| name).into();
    cpu.family = field(info, "CPU architecture").and_then(|version| version.parse().ok());
    cpu.model = field(info, "CPU part").and_then(hex);
    cpu.variant = field(info, "CPU variant").map_or(Some(0), hex);
    cpu.stepping = field(info, "CPU revision").and_then(|revision| revision.parse().ok());
    cpu.flags = hwcap::listed_flags(&cpu.architecture, field(info, "Features").unwrap_or_default());

    let kinds = kinds_of_core(info);
    let names = kinds.iter().map(|kind| match name(*kind) {
        Some(name) => name.into(),
        None if kinds.len() > 1 => format!("part {:#05x}", kind.1),
        None => String::new(),
    });
    cpu.model_name = names.collect::<Vec<String>>().join(" + ");
}

fn hex(text: &str) -> Option<u32> {
    u32::from_str_radix(text.trim().strip_prefix("0x")?, 16).ok()
}

/// Implementers and parts, in the order of their first cores.
fn kinds_of_core(info: &str) -> Vec<(u32, u32)> {
    const MOST_KINDS: usize = 8;
    let (mut kinds, mut implementer) = (Vec::new(), None);
    // The text may end in the middle of a line.
    let whole_lines = info.rsplit_once('\n').map_or(info, |(lines, _)| lines);
    for (key, value) in whole_lines.lines().filter_map(|line| line.split_once(':')) {
        match key.trim() {
            "CPU implementer" => implementer = hex(value),
            "CPU part" if kinds.len() < MOST_KINDS => {
                let kind = implementer.zip(hex(value)).filter(|kind| !kinds.contains(kind));
                kinds.extend(kind);
            }
            _ => {}
        }
    }
    kinds
}

fn name((implementer, part): (u32, u32)) -> Option<&'static str> {
    let (_, cores) = CORES.iter().find(|(maker, _)| *maker == implementer)?;
    let mut cores = cores.split(' ').filter_map(|core| core.split_once(':'));
    cores.find(|(id, _)| u32::from_str_radix(id, 16) == Ok(part)).map(|(_, name)| name)
}

/// Whether all cores are on one chip. Older kernels give each of its clusters a package id.
pub fn is_one_chip(look: &Look, info: &str) -> bool {
    let root = look.root();
    kinds_of_core(info).len() > 1
        || root.has("sys/firmware/devicetree/base/model")
            && !root.has("sys/devices/system/node/node1")
}
