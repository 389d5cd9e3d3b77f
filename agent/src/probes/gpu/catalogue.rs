//! What a card's PCI ids tell: whether it is a GPU at all, its product and its family.

use muster_parts::gpu::cuda_family;
use muster_proto::v1::GpuDevice;

use crate::pci_names;
use crate::probes::pci::Ids;

pub const NVIDIA: u16 = 0x10de;
pub const AMD: u16 = 0x1002;
pub const INTEL: u16 = 0x8086;
const ACCELERATOR: u16 = 0x1200;

/// Vendors whose display controllers are all in BMCs or emulated.
const CONSOLE_VENDORS: &[u16] = &[
    0x1013, // Cirrus Logic
    0x102b, // Matrox
    0x103c, // HP
    0x1050, // Nuvoton
    0x1234, // QEMU
    0x126f, // Silicon Motion
    0x1414, // Hyper-V
    0x1590, // HPE
    0x15ad, // VMware
    0x18ca, // XGI
    0x19a2, // Emulex
    0x19e5, // Huawei
    0x1a03, // ASPEED
    0x1ab8, // Parallels
    0x1ae0, // Google
    0x1af4, // virtio
    0x1b36, // QXL
    0x1bd4, // Inspur
    0x1d0f, // Amazon
    0x5333, // S3
    0x5853, // Xen
    0x80ee, // VirtualBox
    0xfb5d, // bhyve
];
/// ATI's server consoles: Rage XL, Radeon 7000 and ES1000.
const ATI_CONSOLES: &[u16] = &[0x4752, 0x5159, 0x515e, 0x515f, 0x5969];

/// Families by the start of the chip's name in the PCI database, spelled as each vendor's
/// Kubernetes labeller does. The first match counts.
const FAMILIES: &[(u16, &str, &[&str])] = &[
    (NVIDIA, "blackwell", &["GB"]),
    (NVIDIA, "hopper", &["GH"]),
    (NVIDIA, "ada-lovelace", &["AD"]),
    (NVIDIA, "ampere", &["GA"]),
    (NVIDIA, "turing", &["TU"]),
    (NVIDIA, "volta", &["GV"]),
    (NVIDIA, "pascal", &["GP"]),
    (NVIDIA, "maxwell", &["GM"]),
    (NVIDIA, "kepler", &["GK"]),
    (NVIDIA, "fermi", &["GF"]),
    (NVIDIA, "tesla", &["GT2", "G8", "G9"]),
    (AMD, "GC_12_0_0", &["Navi 4"]),
    (AMD, "GC_11_5_0", &["Strix", "Krackan"]),
    (AMD, "GC_11_0_1", &["Phoenix", "HawkPoint"]),
    (AMD, "GC_11_0_0", &["Navi 3", "Navi3"]),
    (AMD, "GC_10_3_7", &["Mendocino"]),
    (AMD, "GC_10_3_6", &["Raphael", "Granite Ridge"]),
    (AMD, "YC", &["Rembrandt"]),
    (AMD, "VGH", &["VanGogh", "Sephiroth"]),
    (AMD, "NV", &["Navi 1", "Navi 2"]),
    (AMD, "RV", &["Raven", "Picasso", "Renoir", "Cezanne", "Lucienne", "Barcelo"]),
    (AMD, "AI", &["Vega", "Arcturus", "Aldebaran", "Aqua Vanjaram"]),
    (AMD, "CZ", &["Wani", "Stoney"]),
    (AMD, "VI", &["Topaz", "Tonga", "Fiji", "Ellesmere", "Baffin", "Lexa", "Polaris"]),
    (AMD, "KV", &["Kaveri", "Kabini", "Mullins"]),
    (AMD, "CI", &["Bonaire", "Hawaii"]),
    (AMD, "SI", &["Tahiti", "Pitcairn", "Cape Verde", "Oland", "Hainan"]),
    (INTEL, "Max_Series", &["Ponte Vecchio"]),
    (INTEL, "Flex_Series", &["ATS-M"]),
    (INTEL, "A_Series", &["DG2"]),
    (INTEL, "B_Series", &["Battlemage"]),
];

pub fn is_gpu(class: u16, ids: Ids) -> bool {
    let is_console = match (ids.vendor, ids.device) {
        (Some(AMD), Some(device)) => ATI_CONSOLES.contains(&device),
        (vendor, _) => vendor.is_some_and(|vendor| CONSOLE_VENDORS.contains(&vendor)),
    };
    class == ACCELERATOR || class >> 8 == 0x03 && !is_console
}

/// Whether it is part of the processor. Intel's is always at one address, and AMD and NVIDIA number
/// theirs apart from their cards.
pub fn is_integrated(address: &str, ids: Ids) -> bool {
    match ids.vendor.zip(ids.device) {
        Some((INTEL, _)) => address == "0000:00:02.0" || ids.class == Some(ACCELERATOR),
        Some((AMD, device)) => matches!(device, 0x1100..=0x1aff | 0x74a0 | 0x9800..=0x98ff),
        Some((NVIDIA, device)) => matches!(device, 0x2b00..=0x2b3f | 0x2e00..=0x2e7f),
        _ => false,
    }
}

/// Fills in the vendor and family, and the product if no driver has told it.
pub fn complete(device: &mut GpuDevice, ids: Ids) {
    let Some(vendor) = ids.vendor else { return };
    device.vendor = match vendor {
        NVIDIA => "NVIDIA",
        AMD => "AMD",
        INTEL => "Intel",
        _ => pci_names::vendor(vendor).unwrap_or(&device.vendor_id),
    }
    .into();
    // Such as "GH100 [H100 SXM5 80GB]": the chip, and the name under which it is sold.
    let name = ids.device.and_then(|device| pci_names::device(vendor, device));
    if device.product.is_empty() && ids.device.is_some() {
        let sold_as = name.and_then(|name| name.split_once('[')?.1.rsplit_once(']'));
        device.product = match sold_as.map(|(sold_as, _)| sold_as).or(name) {
            Some(model) => format!("{} {model}", device.vendor),
            None => format!("{} Device {}", device.vendor, device.device_id),
        };
    }
    let by_chip = FAMILIES.iter().find(|(maker, _, chips)| {
        *maker == vendor && chips.iter().any(|chip| name.is_some_and(|name| name.starts_with(chip)))
    });
    let family = cuda_family(&device.compute_capability).or(by_chip.map(|(_, family, _)| *family));
    device.family = family.unwrap_or_default().into();
}
