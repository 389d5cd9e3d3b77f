//! What AMD's driver tells of a card, and the names under which AMD sells them.

use muster_proto::v1::GpuDevice;

use crate::host::{Dir, line};
use crate::probes::word;

/// Lines such as `744C,<tab>C8,<tab>AMD Radeon RX 7900 XTX`. AMD's labeller reads the same list.
static NAMES: &str = include_str!("../../../data/amdgpu.ids");

/// Adds what the driver shows, and returns the card's UUID.
pub fn add_driver_facts(card: &Dir, device: &mut GpuDevice) -> String {
    device.product = card.parsed("product_name", line).unwrap_or_default();
    device.vbios = card.detail("vbios_version");
    device.memory_bytes = card.number("mem_info_vram_total");
    if device.integrated {
        device.shared_memory_bytes = card.number("mem_info_gtt_total");
    }
    let mode = |file| card.parsed(file, word).filter(|mode| mode != "UNKNOWN").unwrap_or_default();
    device.compute_partition = mode("current_compute_partition");
    if !device.compute_partition.is_empty() {
        device.memory_partition = mode("current_memory_partition");
    }
    card.detail("unique_id")
}

/// One chip is sold under several names, which only its revision tells apart.
pub fn name(card: &Dir, device_id: &str) -> Option<&'static str> {
    let rows = NAMES.lines().filter_map(|row| {
        let (id, rest) = row.split_once(",\t")?;
        id.eq_ignore_ascii_case(device_id).then(|| rest.split_once(",\t"))?
    });
    let rows: Vec<_> = rows.collect();
    let (_, first) = *rows.first()?;
    if rows.iter().all(|(_, name)| *name == first) {
        return Some(first);
    }
    let revision = card.detail("revision");
    let revision = revision.trim_start_matches("0x");
    rows.iter().find(|(listed, _)| listed.eq_ignore_ascii_case(revision)).map(|(_, name)| *name)
}
