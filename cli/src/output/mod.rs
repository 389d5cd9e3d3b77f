//! Turns answers into text.

mod arrange;
mod csv;
mod description;
mod format;
mod item;
mod jsonpath;
mod printer;
mod table;
pub mod units;
pub mod words;

pub use self::csv::csv_row;
use anyhow::Result;
pub use description::Description;
pub use format::{Format, Options};
pub use item::Item;
pub use printer::{Printer, print_named};
use serde::Serialize;
pub use table::Table;

/// Indented JSON, without a final newline.
pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)?)
}

/// One YAML document, with a final newline.
pub fn yaml(value: &impl Serialize) -> Result<String> {
    Ok(serde_saphyr::to_string(value)?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_that_looks_like_another_type_is_quoted_in_yaml() {
        for text in ["true", "no", "y", "0300", "1.10", "1e3", "0x10de", "null", "~", ""] {
            let yaml = super::yaml(&[text]).unwrap();
            assert!(yaml.contains(['"', '\'']), "{yaml}");
        }
    }
}
