//! Phrases that several commands share.

use std::collections::BTreeMap;

use muster_proto::v1::ValueChange;

/// Joins the parts that are known.
pub fn join(separator: &str, parts: impl IntoIterator<Item = impl ToString>) -> String {
    let parts = parts.into_iter().map(|part| part.to_string());
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}

/// `a=1,b=2`.
pub fn pairs(map: &BTreeMap<String, String>) -> String {
    join(",", map.iter().map(|(key, value)| format!("{key}={value}")))
}

/// Joins `items` into lines. One is added to a line if the two are narrower than `width`.
pub(super) fn wrap(items: &[String], separator: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        match lines.last_mut() {
            Some(line) if line.len() + item.len() < width => line.extend([separator, item]),
            _ => lines.push(item.clone()),
        }
    }
    lines
}

/// `x86-64-v3`. Empty for another kind of CPU.
pub fn cpu_level(level: Option<u32>) -> String {
    level.filter(|level| *level > 0).map(|level| format!("x86-64-v{level}")).unwrap_or_default()
}

/// `+KEY=NEW`, `-KEY` or `KEY: OLD -> NEW`, with `prefix` before the key.
pub fn difference(prefix: &str, change: &ValueChange) -> String {
    let ValueChange { key, old_value, new_value } = change;
    match (old_value, new_value) {
        (Some(old), Some(new)) => format!("{prefix}{key}: {old} -> {new}"),
        (None, Some(new)) => format!("+{prefix}{key}={new}"),
        (_, None) => format!("-{prefix}{key}"),
    }
}
