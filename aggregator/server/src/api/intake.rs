//! Checks the sections that a machine sends, and shares those that are already known.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_model::text::quoted;
use muster_parts::health::{CRITICAL, WARNING};
use muster_proto::v1::{self, Inventory};
use serde_json::Value;

use muster_fleet::commands::report::MOST_SECTIONS;
use muster_fleet::error::{Error, Result};
use muster_fleet::state::{Digest, Section, SectionCache, SectionId};

// Each is well above what the largest real server needs.
const LARGEST_SECTION: usize = 2 << 20;
const LONGEST_LIST: usize = 16_384;
const LARGEST_MAP: usize = 65_536;
const LONGEST_TEXT: usize = 65_536;

pub fn accept(sections: Vec<v1::Section>, cache: &SectionCache) -> Result<Vec<Arc<Section>>> {
    if sections.len() > MOST_SECTIONS {
        return Err(Error::invalid("sections", format!("at most {MOST_SECTIONS} sections")));
    }
    let accept = |section: v1::Section| {
        let kind = quoted(&section.kind);
        accept_one(section, cache)
            .map_err(|why| Error::invalid("sections", format!("section {kind}: {why}")))
    };
    sections.into_iter().map(accept).collect()
}

/// The offered sections that are known, and the kinds of those that are not.
pub fn look_up(
    offers: BTreeMap<String, Vec<u8>>,
    cache: &SectionCache,
) -> Result<(Vec<Arc<Section>>, Vec<String>)> {
    if offers.len() > MOST_SECTIONS {
        return Err(Error::invalid("offers", format!("at most {MOST_SECTIONS} offers")));
    }
    let (mut known, mut unknown_kinds) = (Vec::new(), Vec::new());
    for (kind, digest) in offers {
        let digest =
            digest.try_into().map_err(|_| Error::invalid("offers", "a digest is 32 bytes"))?;
        match cache.get(&SectionId { kind: kind.as_str().into(), digest: Digest(digest) }) {
            Some(section) => known.push(section),
            None => unknown_kinds.push(kind),
        }
    }
    Ok((known, unknown_kinds))
}

fn accept_one(section: v1::Section, cache: &SectionCache) -> Result<Arc<Section>, String> {
    let v1::Section { kind, data } = section;
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
    if !(1..=64).contains(&kind.len()) || !kind.bytes().all(is_allowed) {
        return Err("a kind is 1 to 64 lower-case letters, digits and '_'".into());
    }
    if data.len() > LARGEST_SECTION {
        return Err("it is larger than 2 MiB".into());
    }
    let id = SectionId { kind: kind.into(), digest: Digest::of(&data) };
    if let Some(known) = cache.get(&id) {
        return Ok(known);
    }
    let inventory = Inventory::from_section(&id.kind, &data).map_err(|error| error.to_string())?;
    check_device_counts(&inventory)?;
    check_findings(&inventory)?;
    // Fewer bytes cannot break any limit.
    if data.len() > LONGEST_LIST {
        check_sizes(&serde_json::to_value(&inventory).map_err(|error| error.to_string())?)?;
    }
    Ok(cache.insert(id, data, Some(&inventory)))
}

/// Comes first because a device of two bytes takes a kilobyte as JSON.
fn check_device_counts(inventory: &Inventory) -> Result<(), String> {
    let counts = [
        inventory.cpu.as_ref().map(|cpu| cpu.caches.len()),
        inventory.pci.as_ref().map(|pci| pci.devices.len()),
        inventory.gpu.as_ref().map(|gpu| gpu.devices.len()),
        inventory.health.as_ref().map(|health| health.findings.len()),
        inventory.usb.as_ref().map(|usb| usb.devices.len()),
        inventory.network.as_ref().map(|n| n.interfaces.len() + n.infiniband_ports.len()),
        inventory.storage.as_ref().map(|s| s.disks.len() + s.other_devices.len()),
        inventory.memory.as_ref().map(|m| {
            m.numa_nodes.len() + m.huge_pages.len() + m.nvdimm_devices.len() + m.modules.len()
        }),
    ];
    if counts.into_iter().flatten().any(|count| count > LONGEST_LIST) {
        return Err(format!("it has more than {LONGEST_LIST} devices"));
    }
    Ok(())
}

/// A misspelt severity must not pass for a warning.
fn check_findings(inventory: &Inventory) -> Result<(), String> {
    let mut findings = inventory.health.iter().flat_map(|health| &health.findings);
    match findings
        .position(|it| it.check.trim().is_empty() || ![WARNING, CRITICAL].contains(&&*it.severity))
    {
        Some(index) => Err(format!(
            "findings[{index}] needs a check, and the severity {WARNING} or {CRITICAL}"
        )),
        None => Ok(()),
    }
}

fn check_sizes(value: &Value) -> Result<(), String> {
    let check_text = |text: &String| match text.len() {
        0..=LONGEST_TEXT => Ok(()),
        _ => Err(format!("it has a string of more than {LONGEST_TEXT} bytes")),
    };
    match value {
        Value::String(text) => check_text(text),
        Value::Array(items) if items.len() > LONGEST_LIST => {
            Err(format!("it has a list of more than {LONGEST_LIST} entries"))
        }
        Value::Object(map) if map.len() > LARGEST_MAP => {
            Err(format!("it has a map of more than {LARGEST_MAP} entries"))
        }
        Value::Array(items) => items.iter().try_for_each(check_sizes),
        Value::Object(map) => map.iter().try_for_each(|(k, v)| check_text(k).and(check_sizes(v))),
        _ => Ok(()),
    }
}
