//! GPU labels, spelled as each vendor's own labeller spells them.

use std::collections::BTreeMap;

use muster_proto::v1::{Gpu, GpuDevice};

use super::{Label, LabelList};

/// Intel's names for its data centre cards, by PCI device id: product, then family.
const INTEL_NAMES: [(&str, &str, &str); 4] = [
    ("56c0", "Flex_170", "Flex_Series"),
    ("56c1", "Flex_140", "Flex_Series"),
    ("0bd5", "Max_1550", "Max_Series"),
    ("0bda", "Max_1100", "Max_Series"),
];

/// The cards that can take work.
pub(crate) fn usable_gpus(gpu: &Gpu) -> impl Iterator<Item = &GpuDevice> {
    gpu.devices.iter().filter(|card| card.error.is_empty())
}

pub(super) fn labels(gpu: &Gpu) -> Vec<Label> {
    let mut labels = LabelList::default();
    for (vendor, prefix, count_name) in [
        ("10de", "nvidia.com/gpu.", "count"),
        ("1002", "amd.com/gpu.", "count"),
        ("8086", "gpu.intel.com/", "device.count"),
    ] {
        if !gpu.devices.iter().any(|card| card.vendor_id == vendor) {
            continue;
        }
        let key = |name: &str| format!("{prefix}{name}");
        let cards: Vec<_> = usable_gpus(gpu).filter(|card| card.vendor_id == vendor).collect();
        labels.flag(&key("present"), true);
        labels.set(&key(count_name), cards.len());
        let Some(card) = typical(&cards) else { continue };
        let renamed = INTEL_NAMES.iter().find(|(id, ..)| vendor == "8086" && *id == card.device_id);
        labels.text(&key("product"), renamed.map_or(&card.product, |names| names.1));
        labels.text(&key("family"), renamed.map_or(&card.family, |names| names.2));
        labels.known(&key("memory"), card.memory_bytes.map(|bytes| bytes >> 20));
        labels.flag(&key("mixed"), cards.iter().any(|other| other.device_id != card.device_id));
        match vendor {
            "10de" => nvidia(&mut labels, card),
            "1002" => amd(&mut labels, card),
            _ => intel(&mut labels, &cards),
        }
    }
    labels.0
}

/// A card of the commonest model or, among equals, of the one with most memory. It is chosen by
/// all that labels show of it, so the order of the cards cannot matter.
fn typical<'a>(cards: &[&'a GpuDevice]) -> Option<&'a GpuDevice> {
    let mut counts = BTreeMap::<_, usize>::new();
    cards.iter().for_each(|card| *counts.entry(&card.device_id).or_default() += 1);
    cards.iter().copied().max_by_key(|card| {
        let details = (&card.product, &card.family, &card.compute_capability);
        let model = (counts[&card.device_id], card.memory_bytes, &card.device_id);
        (model, &card.driver_version, details)
    })
}

fn nvidia(labels: &mut LabelList, card: &GpuDevice) {
    if let Some((major, minor)) = card.compute_capability.split_once('.') {
        labels.text("nvidia.com/gpu.compute.major", major);
        labels.text("nvidia.com/gpu.compute.minor", minor);
    }
    if card.driver == "nvidia" {
        labels.text("nvidia.com/cuda.driver-version.full", &card.driver_version);
        for (name, part) in
            ["major", "minor", "revision"].iter().zip(card.driver_version.split('.'))
        {
            labels.text(&format!("nvidia.com/cuda.driver-version.{name}"), part);
        }
    }
}

fn amd(labels: &mut LabelList, card: &GpuDevice) {
    labels.text("amd.com/gpu.device-id", &card.device_id);
    labels.text("amd.com/gpu.product-name", &card.product.replace(' ', "_"));
    let gibibytes = card.memory_bytes.map(|bytes| bytes.saturating_add(1 << 29) >> 30);
    labels.known("amd.com/gpu.vram", gibibytes.map(|size| format!("{size}G")));
}

fn intel(labels: &mut LabelList, cards: &[&GpuDevice]) {
    let mut counts = BTreeMap::<_, usize>::new();
    cards
        .iter()
        .for_each(|card| *counts.entry((&card.class_id, &card.device_id)).or_default() += 1);
    for ((class, device), count) in counts {
        labels.flag(&format!("gpu.intel.com/device-id.{class}-{device}.present"), true);
        labels.set(&format!("gpu.intel.com/device-id.{class}-{device}.count"), count);
    }
}
