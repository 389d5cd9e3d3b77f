//! Turns answers into text.

mod arrange;
mod description;
mod format;
mod jsonpath;
mod printer;
mod table;

use anyhow::Result;
pub use description::Description;
pub use format::{Format, Options};
pub use muster_tables::{Item, csv_row, units, words, yaml};
pub use printer::{Printer, print_named};
use serde::Serialize;
pub use table::Table;

/// Indented JSON, without a final newline.
pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)?)
}
