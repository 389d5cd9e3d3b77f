//! What a type must tell to be printed in every format.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

/// Something that `get` prints. Its serde form is its JSON and YAML.
pub trait Item: Clone + Serialize {
    /// The field of the API's list response that holds these.
    const PLURAL: &str;
    const COLUMNS: &[&str];
    /// What `-o wide` adds.
    const WIDE_COLUMNS: &[&str] = &[];
    /// What `--field-selector` can choose by.
    const FIELDS: &[&str] = &["metadata.name"];

    fn name(&self) -> String;

    /// An empty cell is printed as `<none>`.
    fn cells(&self) -> Vec<String>;

    fn wide_cells(&self) -> Vec<String> {
        Vec::new()
    }

    fn labels(&self) -> Option<&BTreeMap<String, String>> {
        None
    }

    /// For `-o env`.
    fn print_environment(&self, _is_alone: bool) -> Result<()> {
        Err(crate::exit::usage("-o env is for pods"))
    }

    /// Fields that a JSONPath sees besides the item's own, so that those written for kubectl work.
    fn kubernetes_fields(&self) -> Value {
        json!({"metadata": {"name": self.name(), "labels": self.labels()}})
    }
}

/// An item as a JSONPath sees it.
pub(super) fn path_view(item: &impl Item) -> Result<Value> {
    let mut value = serde_json::to_value(item)?;
    if let (Value::Object(own), Value::Object(others)) = (&mut value, item.kubernetes_fields()) {
        for (key, field) in others {
            own.entry(key).or_insert(field);
        }
    }
    Ok(value)
}
