//! Phrases that several commands share.

use std::collections::BTreeMap;

use muster_proto::v1::{Taint, ValueChange};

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
pub fn wrap(items: &[String], separator: &str, width: usize) -> Vec<String> {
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

/// `KEY=VALUE:EFFECT` or `KEY:EFFECT`, as it is typed.
pub fn taint(Taint { key, value, effect, .. }: &Taint) -> String {
    format!("{key}{}{value}:{effect}", if value.is_empty() { "" } else { "=" })
}

/// The same, from the `KEY:EFFECT` by which a change knows it.
pub fn taint_in_slot(slot: &str, value: &str) -> String {
    let (key, effect) = slot.rsplit_once(':').unwrap_or((slot, ""));
    taint(&Taint {
        key: key.into(),
        value: value.into(),
        effect: effect.into(),
        ..Taint::default()
    })
}

/// As [`difference`], for a taint.
pub fn taint_difference(prefix: &str, change: &ValueChange) -> String {
    let typed = |value: &String| taint_in_slot(&change.key, value);
    match [&change.old_value, &change.new_value].map(|side| side.as_ref().map(typed)) {
        [Some(old), Some(new)] => format!("{prefix}{old} -> {new}"),
        [None, Some(new)] => format!("+{prefix}{new}"),
        [old, None] => format!("-{prefix}{}", old.unwrap_or_default()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_taint_reads_as_it_is_typed() {
        let words = |old: Option<&str>, new: Option<&str>| {
            let [old_value, new_value] = [old, new].map(|side| side.map(String::from));
            taint_difference(
                "",
                &ValueChange { key: "maint:NoExecute".into(), old_value, new_value },
            )
        };
        assert_eq!(words(None, Some("fan")), "+maint=fan:NoExecute");
        assert_eq!(words(Some(""), None), "-maint:NoExecute");
        assert_eq!(words(Some("a"), Some("b")), "maint=a:NoExecute -> maint=b:NoExecute");
    }
}
