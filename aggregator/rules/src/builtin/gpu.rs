//! GPU labels, spelled as each vendor's own labeller spells them.

use std::collections::BTreeMap;

use muster_parts::gpu::{AMD, INTEL, NVIDIA, is_usable, labeller};
use muster_proto::v1::{Gpu, GpuDevice};

use super::{Label, LabelList};

/// Intel's names for its data centre cards, by PCI device id: product, then family.
const INTEL_NAMES: [(&str, &str, &str); 4] = [
    ("56c0", "Flex_170", "Flex_Series"),
    ("56c1", "Flex_140", "Flex_Series"),
    ("0bd5", "Max_1550", "Max_Series"),
    ("0bda", "Max_1100", "Max_Series"),
];

pub(super) fn labels(gpu: &Gpu) -> Vec<Label> {
    let mut labels = LabelList::default();
    for (vendor, prefix, count_name) in [
        (NVIDIA, "nvidia.com/gpu.", "count"),
        (AMD, "amd.com/gpu.", "count"),
        (INTEL, "gpu.intel.com/", "device.count"),
    ] {
        let present: Vec<_> =
            gpu.devices.iter().filter(|it| labeller(it) == Some(vendor)).collect();
        let usable: Vec<_> = present.iter().copied().filter(|card| is_usable(card)).collect();
        // Work that selects a model must get it, so the others count only while none is usable.
        let cards = if usable.is_empty() { &present } else { &usable };
        let Some(card) = typical(cards) else { continue };
        let key = |name: &str| format!("{prefix}{name}");
        labels.flag(&key("present"), true);
        labels.set(&key(count_name), usable.len());
        let renamed = INTEL_NAMES.iter().find(|(id, ..)| vendor == INTEL && *id == card.device_id);
        labels.text(&key("product"), renamed.map_or(&card.product, |names| names.1));
        labels.text(&key("family"), renamed.map_or(&card.family, |names| names.2));
        labels.known(&key("memory"), card.memory_bytes.map(|bytes| bytes >> 20));
        labels.flag(&key("mixed"), cards.iter().any(|other| other.device_id != card.device_id));
        match vendor {
            NVIDIA => nvidia(&mut labels, card, cards),
            AMD => amd(&mut labels, card, cards),
            _ => intel(&mut labels, &present),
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

fn nvidia(labels: &mut LabelList, card: &GpuDevice, cards: &[&GpuDevice]) {
    if cards.iter().all(|other| other.nvlink_clique == card.nvlink_clique) {
        labels.text("nvidia.com/gpu.clique", &card.nvlink_clique);
    }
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

fn amd(labels: &mut LabelList, card: &GpuDevice, cards: &[&GpuDevice]) {
    labels.text("amd.com/gpu.device-id", &card.device_id);
    labels.text("amd.com/gpu.product-name", &card.product.replace(' ', "_"));
    let gibibytes = card.memory_bytes.map(|bytes| bytes.saturating_add(1 << 29) >> 30);
    labels.known("amd.com/gpu.vram", gibibytes.map(|size| format!("{size}G")));
    let modes = |card: &GpuDevice| format!("{}_{}", card.compute_partition, card.memory_partition);
    let is_stated = !card.compute_partition.is_empty() && !card.memory_partition.is_empty();
    if is_stated && cards.iter().all(|other| modes(other) == modes(card)) {
        labels.set("amd.com/gpu.compute-memory-partition", modes(card).to_lowercase());
    }
}

fn intel(labels: &mut LabelList, cards: &[&GpuDevice]) {
    let mut counts = BTreeMap::<_, usize>::new();
    for card in cards {
        *counts.entry((&card.class_id, &card.device_id)).or_default() +=
            usize::from(is_usable(card));
    }
    for ((class, device), count) in counts {
        labels.flag(&format!("gpu.intel.com/device-id.{class}-{device}.present"), true);
        labels.set(&format!("gpu.intel.com/device-id.{class}-{device}.count"), count);
    }
}
