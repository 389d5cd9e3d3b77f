//! kubectl's JSONPath templates. They are a dialect of their own (`{range}`, escaped dots, text
//! between the paths), which no RFC 9535 library reads.

mod parse;
mod reach;
mod select;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use anyhow::Result;
use muster_model::text::printable;
use muster_terminal::IS_FOR_TERMINAL;
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Template {
    parts: Vec<Part>,
    /// Every field name in it.
    fields: BTreeSet<String>,
}

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Print(Path),
    Range(Path, Vec<Part>),
}

type Path = Vec<Step>;

#[derive(Clone, Debug)]
enum Step {
    Field(String),
    /// `.*` or `[*]`.
    Children,
    /// `..`: a value and everything under it.
    Descendants,
    Index(i64),
    Slice {
        start: Option<i64>,
        end: Option<i64>,
        stride: usize,
    },
    Union(Vec<Step>),
    /// `[?(PATH)]`, or `[?(PATH OPERATOR PATH)]` with the orderings that pass.
    Filter(Path, Option<(&'static [std::cmp::Ordering], Path)>),
    Literal(Value),
}

impl Template {
    /// Reads a column's path, whose braces and first dot may be left out.
    pub fn relaxed(path: &str) -> Result<Self> {
        let path = path.trim_start_matches('{').trim_end_matches('}');
        format!("{{{}{path}}}", if path.starts_with('.') { "" } else { "." }).parse()
    }

    pub fn names(&self, field: &str) -> bool {
        self.fields.contains(field)
    }

    pub fn may_read(&self, field: &str) -> bool {
        self.names(field) || reach::reads_unnamed(&self.parts, true)
    }

    /// Drops the fields of a list's item that cannot affect the output.
    pub fn discard_unread(&self, item: &mut Value) {
        if let Value::Object(fields) = item {
            fields.retain(|field, _| self.may_read(field));
        }
    }

    /// A missing field prints nothing, as in kubectl.
    pub fn render(&self, value: &Value) -> Result<String> {
        let mut text = String::new();
        render(&self.parts, value, (" ", *IS_FOR_TERMINAL), &mut text)?;
        Ok(text)
    }

    pub fn render_cell(&self, value: &Value) -> Result<String> {
        let mut text = String::new();
        render(&self.parts, value, (",", false), &mut text)?;
        Ok(text)
    }
}

/// A value's own line breaks and tabs are escaped too, so that it cannot pass for further rows.
fn render(
    parts: &[Part],
    value: &Value,
    (separator, escapes): (&str, bool),
    text: &mut String,
) -> Result<()> {
    for part in parts {
        match part {
            Part::Text(literal) => *text += literal,
            Part::Print(path) => {
                let words = select::all(path, value)?.into_iter().map(|found| match found {
                    Value::String(word) => word.clone(),
                    other => other.to_string(),
                });
                let words = words.collect::<Vec<_>>().join(separator);
                *text += &if escapes { printable(&words) } else { words.as_str().into() };
            }
            Part::Range(path, body) => {
                for found in select::all(path, value)? {
                    render(body, found, (separator, escapes), text)?;
                }
            }
        }
    }
    Ok(())
}
