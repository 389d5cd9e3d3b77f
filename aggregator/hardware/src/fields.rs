//! The difference between two versions of a section, field by field, for what has no better words.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::Machine;
use crate::words::{clean, joined, listed};

/// Sizes that differ a little at each boot, and how a driver spells "no speed". A change that
/// matters has its own words.
const UNTOLD: &[&str] = &["totalBytes", "speedUnknown"];
/// These follow from a device's name or address, or from the board.
const IMPLIED: &[&str] = &["deviceFile", "integrated", "pcieRoot", "pciePath", "socket"];
/// The fields that name an item of a list.
const NAMES: &[&str] =
    &["name", "address", "locator", "device", "port", "id", "pageBytes", "level"];

pub fn changes(old: &Machine, new: &Machine, section: &str) -> Vec<String> {
    let [before, after] = [old, new].map(|machine| {
        let inventory =
            serde_json::to_value(machine.section_inventory(section)).unwrap_or_default();
        inventory.as_object().and_then(|it| it.values().next().cloned()).unwrap_or_default()
    });
    let subject = match section {
        "cpu" | "gpu" | "pci" | "usb" => section.to_uppercase(),
        _ => section.replace('_', " "),
    };
    let mut sentences = Vec::new();
    compare(&subject, &before, &after, &mut sentences);
    sentences
}

fn compare(subject: &str, was: &Value, is: &Value, sentences: &mut Vec<String>) {
    match (was, is) {
        _ if was == is => {}
        (Value::Object(before), Value::Object(after)) => {
            let keys: BTreeSet<_> = before.keys().chain(after.keys()).collect();
            for key in
                keys.into_iter().filter(|key| UNTOLD.iter().chain(IMPLIED).all(|it| it != key))
            {
                let (was, is) = (&was[key], &is[key]);
                // A newer agent reads more, on every machine at once.
                if !is_key_of_a_map(key) && is_first_reading(was, is) {
                    continue;
                }
                // A device's name says enough without that of its list.
                let is_plain =
                    matches!(&**key, "devices" | "interfaces" | "disks" | "otherDevices");
                let field = if is_plain { String::new() } else { spaced(key) };
                compare(&joined([subject, &field], " "), was, is, sentences);
            }
        }
        (Value::Array(before), Value::Array(after)) => {
            compare_lists(subject, before, after, sentences);
        }
        _ => sentences.push(format!("{subject} {} -> {}", text(was), text(is))),
    }
}

/// Whether a field had no value before. A list of devices that was empty did have one.
fn is_first_reading(was: &Value, is: &Value) -> bool {
    match was {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty() && !is[0].is_object(),
        _ => false,
    }
}

fn compare_lists(subject: &str, before: &[Value], after: &[Value], sentences: &mut Vec<String>) {
    let [before, after] = [before, after]
        .map(|items| items.iter().map(|item| (name(item), item)).collect::<BTreeMap<_, _>>());
    for (verb, these, others) in [("lost", &before, &after), ("gained", &after, &before)] {
        let only: Vec<_> = these.keys().filter(|it| !others.contains_key(*it)).cloned().collect();
        sentences
            .extend((!only.is_empty()).then(|| format!("{subject} {verb}: {}", listed(&only))));
    }
    for (name, was) in &before {
        if let Some(is) = after.get(name) {
            compare(&format!("{subject} {name}"), was, is, sentences);
        }
    }
}

fn name(item: &Value) -> String {
    let names: Vec<_> = NAMES.iter().filter_map(|key| item.get(key)).map(text).collect();
    match item.get("level") {
        Some(level) => format!("L{level} {}", text(&item["type"])),
        None if names.is_empty() => text(item),
        None => names.join("/"),
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => "none".into(),
        Value::String(text) if text.is_empty() => "none".into(),
        Value::String(text) => clean(text),
        other => clean(&other.to_string()),
    }
}

fn is_key_of_a_map(key: &str) -> bool {
    !key.starts_with(|c: char| c.is_ascii_lowercase()) || key.contains(['_', '.'])
}

/// `max speed mbps` for `maxSpeedMbps`. A map's own keys, such as `NO_HZ`, stay as they are.
fn spaced(key: &str) -> String {
    if is_key_of_a_map(key) {
        return clean(key);
    }
    let letters = key.chars().flat_map(|c| {
        c.is_ascii_uppercase().then_some(' ').into_iter().chain([c.to_ascii_lowercase()])
    });
    clean(&letters.collect::<String>())
}
