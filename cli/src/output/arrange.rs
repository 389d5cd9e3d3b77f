//! `--field-selector` and `--sort-by`, which read an item as a JSONPath does.

use std::str::FromStr;

use anyhow::{Result, bail};
use muster_model::Quantity;
use serde_json::Value;

use super::Item;
use super::jsonpath::Template;
use crate::exit::usage;

/// As in Kubernetes the list is closed, so that a misspelt field cannot silently match nothing.
const FIELDS: [&str; 8] = [
    "metadata.name",
    "metadata.namespace",
    "spec.nodeName",
    "spec.unschedulable",
    "driver",
    "state",
    "kind",
    "severity",
];

/// `FIELD=VALUE`, `FIELD==VALUE` or `FIELD!=VALUE`.
#[derive(Clone)]
pub struct FieldTest {
    field: String,
    path: Template,
    value: String,
    wants_equal: bool,
}

impl FromStr for FieldTest {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some((left, value)) = text.split_once('=') else {
            bail!("write FIELD=VALUE or FIELD!=VALUE")
        };
        let field = left.trim_end_matches('!').trim();
        if !FIELDS.contains(&field) {
            bail!("use one of {}; -l selects by label", FIELDS.join(", "));
        }
        let value = match (field, value.trim_start_matches('=').trim()) {
            // It is left out unless it is true.
            ("spec.unschedulable", "false") => "",
            (_, value) => value,
        };
        let (path, wants_equal) = (Template::relaxed(field)?, !left.ends_with('!'));
        Ok(Self { field: field.into(), path, value: value.into(), wants_equal })
    }
}

impl FieldTest {
    /// `item` is a `T`, as a JSONPath sees it.
    pub fn passes<T: Item>(&self, item: &Value) -> Result<bool> {
        if !T::FIELDS.contains(&self.field.as_str()) {
            let (field, known) = (&self.field, T::FIELDS.join(", "));
            return Err(usage(format!("{} have no {field}; select by {known}", T::PLURAL)));
        }
        Ok((self.path.render_cell(item)? == self.value) == self.wants_equal)
    }
}

/// Missing values come first, and numbers and quantities go by their size.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum SortKey {
    Missing,
    Amount(Quantity),
    Text(String),
}

impl SortKey {
    pub fn of(item: &Value, path: &Template) -> Result<Self> {
        let text = path.render_cell(item)?;
        Ok(match text.parse() {
            Ok(amount) => Self::Amount(amount),
            Err(_) if text.is_empty() => Self::Missing,
            Err(_) => Self::Text(text),
        })
    }
}
