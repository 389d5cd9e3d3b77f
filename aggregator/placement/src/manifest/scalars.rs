//! Reads numbers and flags from an object's JSON, in which every scalar is text.

use muster_model::text::quoted;
use muster_model::yaml;
use serde_json::Value;

pub(super) fn count(parent: &Value, key: &str) -> Result<Option<u16>, String> {
    let read =
        |text: &str| text.parse().map_err(|_| format!("{key}: {} is no count", quoted(text)));
    parent[key].as_str().map(read).transpose()
}

pub(super) fn is_set(flag: &Value) -> bool {
    flag.as_str().and_then(yaml::boolean) == Some(true)
}
