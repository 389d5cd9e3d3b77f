//! Which GPUs and accelerators can take work, and as what.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use muster_proto::v1::{Gpu, GpuDevice, Pci};

use crate::pci::is_lending;

pub const NVIDIA: &str = "10de";
pub const AMD: &str = "1002";
pub const INTEL: &str = "8086";
const ACCELERATOR: &str = "1200";

/// Drivers that run a display, but that their vendor's device plugin cannot use.
const DISPLAY_DRIVERS: &[&str] = &["nouveau", "nova", "nova_core", "NovaCore", "radeon"];

/// Vendors number their chips in blocks, so these cover cards that have no name yet.
const FAMILIES: &[(&str, RangeInclusive<u16>, &str)] = &[
    (NVIDIA, 0x2300..=0x237f, "hopper"),
    (NVIDIA, 0x2680..=0x28ff, "ada-lovelace"),
    (NVIDIA, 0x2900..=0x2fff, "blackwell"),
    (NVIDIA, 0x3000..=0x30ff, "rubin"),
    (NVIDIA, 0x3180..=0x337f, "blackwell"),
    (AMD, 0x7440..=0x749f, "GC_11_0_0"),
    (AMD, 0x74a0..=0x74bf, "AI"),
    (AMD, 0x7550..=0x759f, "GC_12_0_0"),
    (AMD, 0x75a0..=0x75bf, "AI"),
    (INTEL, 0xe200..=0xe2ff, "B_Series"),
];

pub(crate) fn lacks_word_of_driver(card: &GpuDevice) -> bool {
    card.driver.is_empty() && !card.driverless
}

/// A report that lists a card's PCI function, and states functions' drivers, has stated the card's.
pub(crate) fn state_drivers(gpu: &mut Gpu, pci: &Pci) {
    if !gpu.devices.iter().any(lacks_word_of_driver) {
        return;
    }
    let drivers: HashMap<_, _> = pci.devices.iter().map(|it| (&it.address, &it.driver)).collect();
    let states_drivers = drivers.values().any(|driver| !driver.is_empty());
    for card in gpu.devices.iter_mut().filter(|card| states_drivers && lacks_word_of_driver(card)) {
        if let Some(driver) = drivers.get(&card.address) {
            (card.driver, card.driverless) = ((*driver).clone(), driver.is_empty());
        }
    }
}

pub(crate) fn complete(card: &mut GpuDevice) {
    if card.family.is_empty() {
        let by_id = || {
            let id = u16::from_str_radix(&card.device_id, 16).ok()?;
            let mut blocks = FAMILIES.iter().filter(|(vendor, ..)| *vendor == card.vendor_id);
            blocks.find(|(_, ids, _)| ids.contains(&id)).map(|(.., family)| *family)
        };
        let family = cuda_family(&card.compute_capability).or_else(by_id);
        card.family = family.unwrap_or_default().into();
    }
    // The PCI database names the vendor in some models, and not in others.
    if let Some((first, rest)) = card.product.split_once(' ')
        && first == card.vendor
        && rest.split(' ').next() == Some(first)
    {
        card.product = rest.into();
    }
}

/// The family of a CUDA compute capability, as GPU Feature Discovery spells it.
pub fn cuda_family(compute_capability: &str) -> Option<&'static str> {
    Some(match compute_capability.split_once('.')? {
        ("3", _) => "kepler",
        ("5", _) => "maxwell",
        ("6", _) => "pascal",
        ("7", "5") => "turing",
        ("7", _) => "volta",
        ("8", "9") => "ada-lovelace",
        ("8", _) => "ampere",
        ("9", _) => "hopper",
        ("10", "7") | ("13", _) => "rubin",
        ("10" | "11" | "12", _) => "blackwell",
        _ => return None,
    })
}

/// Why a card needs attention. One that has been handed to a guest needs none.
pub fn fault(card: &GpuDevice) -> Option<String> {
    if is_lending(&card.driver) {
        None
    } else if card.excluded {
        Some("its driver has excluded it".into())
    } else if card.driverless {
        Some("it has no driver".into())
    } else if DISPLAY_DRIVERS.contains(&&*card.driver) {
        Some(format!("its driver is {}, which cannot run its vendor's workloads", card.driver))
    } else {
        Some(card.error.clone()).filter(|error| !error.is_empty())
    }
}

/// Whether work on this machine can use it now. A driver that is not stated may well be there.
pub fn is_usable(card: &GpuDevice) -> bool {
    !is_lending(&card.driver) && fault(card).is_none()
}

/// The cards that can take work.
pub fn usable(gpu: &Gpu) -> impl Iterator<Item = &GpuDevice> {
    gpu.devices.iter().filter(|card| is_usable(card))
}

/// `usable`, `handed over`, or what is wrong with it.
pub fn state(card: &GpuDevice) -> String {
    fault(card).unwrap_or_else(|| if is_usable(card) { "usable" } else { "handed over" }.into())
}

/// The PCI id of the vendor whose GPU labels describe this card. An NPU has none.
pub fn labeller(card: &GpuDevice) -> Option<&'static str> {
    match &*card.vendor_id {
        "" if card.integrated && card.vendor == "NVIDIA" => Some(NVIDIA),
        INTEL if card.class_id == ACCELERATOR => None,
        vendor => [NVIDIA, AMD, INTEL].into_iter().find(|known| *known == vendor),
    }
}

/// All that [`resource`] gives.
pub const RESOURCES: [&str; 12] = [
    "nvidia.com/gpu",
    "amd.com/gpu",
    "gpu.intel.com/i915",
    "gpu.intel.com/xe",
    "npu.intel.com/accel",
    "habana.ai/gaudi",
    "habana.ai/goya",
    "habana.ai/greco",
    "qualcomm.com/qaic",
    "huawei.com/Ascend310",
    "huawei.com/Ascend310P",
    "huawei.com/Ascend910",
];

/// The resource as which its vendor's device plugin offers a card, and how many of it.
pub fn resource(card: &GpuDevice) -> Option<(&'static str, u64)> {
    let is_xe = card.driver == "xe" || card.driver.is_empty() && card.family == "B_Series";
    let name = match (labeller(card).unwrap_or(&card.vendor_id), &*card.device_id) {
        (NVIDIA, _) => "nvidia.com/gpu",
        (AMD, _) => return Some(("amd.com/gpu", partitions(card))),
        (INTEL, _) if card.class_id == ACCELERATOR => "npu.intel.com/accel",
        (INTEL, _) if is_xe => "gpu.intel.com/xe",
        (INTEL, _) => "gpu.intel.com/i915",
        ("1da3", "0001") => "habana.ai/goya",
        ("1da3", "0030") => "habana.ai/greco",
        ("1da3", _) => "habana.ai/gaudi",
        ("17cb", "a080" | "a100") => "qualcomm.com/qaic",
        ("19e5", "d100") => "huawei.com/Ascend310",
        ("19e5", "d500") => "huawei.com/Ascend310P",
        ("19e5", "d801" | "d802" | "d803") => "huawei.com/Ascend910",
        _ => return None,
    };
    Some((name, 1))
}

/// Each partition of an AMD card is a GPU to its users. CPX gives one for each compute die.
fn partitions(card: &GpuDevice) -> u64 {
    match (&*card.compute_partition.to_ascii_uppercase(), &*card.device_id) {
        ("DPX", _) => 2,
        ("TPX", _) => 3,
        ("QPX", _) | ("CPX", "74a2" | "74a8" | "74b6" | "74bc") => 4,
        ("CPX", "74a0") => 6,
        ("CPX", _) => 8,
        _ => 1,
    }
}
