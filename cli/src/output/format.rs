//! The flags that choose how `get` prints.

use std::cell::Cell;
use std::str::FromStr;

use anyhow::{Result, bail};
use tonic::Code;

use super::Item;
use super::arrange::FieldTest;
use super::jsonpath::Template;
use crate::client::refusal;
use crate::console;

#[derive(Clone)]
pub enum Format {
    Table,
    Wide,
    Name,
    Env,
    Csv,
    Json,
    Yaml,
    JsonPath(Template),
    /// Each column's heading and path.
    Columns(Vec<(String, Template)>),
}

impl FromStr for Format {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let column = |column: &str| match column.split_once(':') {
            Some((heading, path)) => Ok((heading.to_owned(), Template::relaxed(path)?)),
            None => bail!("write each column as HEADING:PATH, such as NAME:.metadata.name"),
        };
        Ok(match text.split_once('=').unwrap_or((text, "")) {
            ("wide", "") => Self::Wide,
            ("name", "") => Self::Name,
            ("csv", "") => Self::Csv,
            ("env", "") => Self::Env,
            ("json", "") => Self::Json,
            ("yaml", "") => Self::Yaml,
            ("jsonpath", "") => bail!("give a template, such as jsonpath='{{.metadata.labels}}'"),
            ("jsonpath", template) => Self::JsonPath(template.parse()?),
            ("custom-columns", columns) => {
                Self::Columns(columns.split(',').map(column).collect::<Result<_>>()?)
            }
            _ => bail!(
                "use wide, name, json, yaml, csv, env, jsonpath=TEMPLATE or custom-columns=COLUMNS"
            ),
        })
    }
}

#[derive(clap::Args)]
#[group(id = "output-options")]
pub struct Options {
    /// wide, name, json, yaml, csv, env (for pods), jsonpath=TEMPLATE or custom-columns=HEADING:PATH,...
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// Add a column with all labels
    #[arg(long)]
    pub show_labels: bool,
    /// Add a column for each of these labels
    #[arg(short = 'L', long, value_name = "KEY", value_delimiter = ',')]
    pub label_columns: Vec<String>,
    /// Leave out the line of headings
    #[arg(long)]
    pub no_headers: bool,
    /// Order a list by this JSONPath, such as .status.capacity.memory
    #[arg(long, value_name = "PATH", value_parser = Template::relaxed)]
    pub(super) sort_by: Option<Template>,
    /// Only those whose fields match, such as spec.unschedulable=true or spec.nodeName!=a
    #[arg(long, value_name = "SELECTOR", value_delimiter = ',')]
    pub(super) field_selector: Vec<FieldTest>,
    /// Pass over a name that does not exist
    #[arg(long)]
    ignore_not_found: bool,
    /// What was asked for, since several types share one kind of item.
    #[arg(skip)]
    pub plural: Cell<Option<&'static str>>,
}

impl Options {
    pub(super) fn note_none<T: Item>(&self) {
        console::note(format_args!("No {} found.", self.plural.get().unwrap_or(T::PLURAL)));
    }

    pub fn format(&self) -> &Format {
        self.output.as_ref().unwrap_or(&Format::Table)
    }

    /// Whether one of the JSONPaths could read something under `field`.
    pub fn may_read(&self, field: &str) -> bool {
        self.sort_by.iter().any(|path| path.may_read(field))
            || match self.format() {
                Format::JsonPath(template) => template.may_read(field),
                Format::Columns(columns) => columns.iter().any(|(_, path)| path.may_read(field)),
                _ => false,
            }
    }

    /// Applies `--ignore-not-found` to a look-up.
    pub fn unless_ignored<T>(&self, found: Result<T>) -> Result<Option<T>> {
        match found {
            Err(error) if self.ignore_not_found && refusal(&error) == Some(Code::NotFound) => {
                Ok(None)
            }
            found => found.map(Some),
        }
    }
}
