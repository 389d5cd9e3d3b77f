//! Prints any type of item in any format.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
use muster_model::text::printable;
use serde::Serialize;
use serde_json::{Value, json};

use super::arrange::SortKey;
use super::words::pairs;
use super::{Format, Item, Options, Table, csv_row, json, yaml};
use crate::workloads::devices::print_environment;
use crate::{console, exit};

/// Prints the items that `fetch` finds for `names`: one on its own, several as a list.
pub fn print_named<T: Item>(
    options: &Options,
    names: &[String],
    fetch: impl Fn(&str) -> Result<T>,
) -> Result<ExitCode> {
    let mut printer = Printer::new(options);
    let fetch = |name: &str| options.unless_ignored(fetch(name));
    if let [name] = names {
        printer.is_for_one = true;
        match fetch(name)? {
            Some(item) if printer.selects(&item)? => printer.add_alone(None, &item)?,
            Some(_) => options.note_none::<T>(),
            None => {}
        }
        printer.flush();
        return Ok(ExitCode::SUCCESS);
    }
    let code =
        exit::for_each(names, |name| fetch(name)?.iter().try_for_each(|it| printer.add(it)))?;
    if printer.taken > 0 || matches!(options.format(), Format::Json | Format::Yaml) {
        printer.finish(&json!({}))?;
    }
    Ok(code)
}

/// Takes items one at a time and keeps as little of each as the format allows, since a fleet's
/// inventories can run to gigabytes.
pub struct Printer<'a, T> {
    options: &'a Options,
    is_for_one: bool,
    taken: usize,
    /// How many have been printed, or are ready to be.
    count: usize,
    table: Table,
    /// For a JSONPath over the whole list.
    values: Vec<Value>,
    unsorted: Vec<(SortKey, T)>,
}

impl<'a, T: Item> Printer<'a, T> {
    pub fn new(options: &'a Options) -> Self {
        Self {
            options,
            count: 0,
            table: Table::default(),
            values: Vec::new(),
            unsorted: Vec::new(),
            taken: 0,
            is_for_one: false,
        }
    }

    /// Adds an item to a list, which [`Printer::finish`] ends.
    pub fn add(&mut self, item: &T) -> Result<()> {
        self.taken += 1;
        if self.taken.is_multiple_of(2000) {
            console::progress(format_args!("Read {} {}", self.taken, T::PLURAL));
        }
        match &self.options.sort_by {
            _ if !self.selects(item)? => {}
            Some(path) => self.unsorted.push((SortKey::of(&path_view(item)?, path)?, item.clone())),
            None => self.add_in_order(item)?,
        }
        Ok(())
    }

    /// Applies `--field-selector`.
    fn selects(&self, item: &T) -> Result<bool> {
        if self.options.field_selector.is_empty() {
            return Ok(true);
        }
        let view = path_view(item)?;
        self.options
            .field_selector
            .iter()
            .try_fold(true, |all, test| Ok(all && test.passes::<T>(&view)?))
    }

    fn add_in_order(&mut self, item: &T) -> Result<()> {
        let is_first = self.count == 0;
        match self.options.format() {
            Format::Json => {
                let before =
                    if is_first { format!("{{\n  \"{}\": [", T::PLURAL) } else { ",".into() };
                out!("{before}\n    {}", json(item)?.replace('\n', "\n    "));
            }
            Format::Yaml if is_first => out!("{}:\n{}", T::PLURAL, yaml(&[item])?),
            Format::Yaml => out!("{}", yaml(&[item])?),
            Format::JsonPath(template) => {
                let mut value = path_view(item)?;
                template.discard_unread(&mut value);
                self.values.push(value);
            }
            _ => return self.add_alone(None, item),
        }
        self.count += 1;
        Ok(())
    }

    /// Ends a list. `rest` is the API's list response, whose own items are ignored.
    pub fn finish(mut self, rest: &impl Serialize) -> Result<()> {
        let mut items = std::mem::take(&mut self.unsorted);
        items.sort_by(|(first, _), (second, _)| first.cmp(second));
        if items.last().is_some_and(|(key, _)| *key == SortKey::Missing) {
            console::warn("none has the field of --sort-by; `-o json` shows the fields");
        }
        items.iter().try_for_each(|(_, item)| self.add_in_order(item))?;
        let mut rest: BTreeMap<String, Value> =
            serde_json::from_value(serde_json::to_value(rest)?)?;
        rest.remove(T::PLURAL);
        if self.count == 0 {
            rest.insert(T::PLURAL.into(), json!([]));
        }
        match self.options.format() {
            Format::Json if self.count == 0 => outln!("{}", json(&rest)?),
            Format::Json if rest.is_empty() => outln!("\n  ]\n}}"),
            Format::Json => outln!("\n  ],{}", &json(&rest)?[1..]),
            Format::Yaml if rest.is_empty() => {}
            Format::Yaml => out!("{}", yaml(&rest)?),
            Format::JsonPath(template) => {
                if template.names(T::PLURAL) {
                    rest.insert(T::PLURAL.into(), self.values.clone().into());
                }
                rest.insert("items".into(), self.values.into());
                out!("{}", template.render(&rest.into_iter().collect())?);
            }
            Format::Csv => self.start_csv(None)?,
            _ if self.count == 0 => self.options.note_none::<T>(),
            _ => self.flush(),
        }
        Ok(())
    }

    pub fn flush(&mut self) {
        out!("{}", self.table.take_text(""));
        console::flush();
    }

    /// Adds what is no part of a list. A table's rows wait for [`Printer::flush`], to be aligned.
    pub fn add_alone(&mut self, event: Option<&str>, item: &T) -> Result<()> {
        let in_event = |object: Value| match event {
            Some(event) => json!({"type": event, "object": object}),
            None => object,
        };
        let separator = if self.count == 0 { "" } else { "---\n" };
        match (self.options.format(), event) {
            (Format::Json, None) => outln!("{}", json(item)?),
            (Format::Json, _) => outln!("{}", json(&in_event(serde_json::to_value(item)?))?),
            (Format::Yaml, None) => out!("{separator}{}", yaml(item)?),
            (Format::Yaml, _) => {
                out!("{separator}{}", yaml(&in_event(serde_json::to_value(item)?))?)
            }
            (Format::JsonPath(template), _) => {
                out!("{}", template.render(&in_event(path_view(item)?))?);
            }
            (Format::Csv, _) => {
                self.start_csv(event)?;
                out!("{}", csv_row(event.map(String::from).into_iter().chain(self.cells(item)?))?);
            }
            (Format::Env, _) => {
                let it = item.as_binding().ok_or_else(|| exit::usage("-o env is for pods"))?;
                print_environment(&it.name, &it.node, &it.devices, self.is_for_one);
            }
            (Format::Name, None) => outln!("{}", printable(&item.name())),
            (Format::Name, Some(event)) => outln!("{event} {}", printable(&item.name())),
            (Format::Table | Format::Wide | Format::Columns(_), _) => {
                if self.count == 0 && !self.options.no_headers {
                    self.table
                        .row(event.map(|_| "EVENT".into()).into_iter().chain(self.headings()));
                }
                self.table.row(event.map(String::from).into_iter().chain(self.cells(item)?));
            }
        }
        self.count += 1;
        Ok(())
    }

    fn start_csv(&self, event: Option<&str>) -> Result<()> {
        if self.count == 0 && !self.options.no_headers {
            out!("{}", csv_row(event.map(|_| "EVENT".into()).into_iter().chain(self.headings()))?);
        }
        Ok(())
    }

    fn headings(&self) -> Vec<String> {
        let fixed = match self.options.format() {
            Format::Columns(columns) => columns.iter().map(|(name, _)| name.as_str()).collect(),
            Format::Wide | Format::Csv => [T::COLUMNS, T::WIDE_COLUMNS].concat(),
            _ => T::COLUMNS.to_vec(),
        };
        let labels = self.options.label_columns.iter();
        let labels = labels.map(|key| key.rsplit('/').next().unwrap_or(key).to_uppercase());
        let all_labels = self.options.show_labels.then(|| "LABELS".into());
        fixed.into_iter().map(String::from).chain(labels).chain(all_labels).collect()
    }

    fn cells(&self, item: &T) -> Result<Vec<String>> {
        let is_csv = matches!(self.options.format(), Format::Csv);
        let or_none =
            |cell: String| if cell.is_empty() && !is_csv { "<none>".into() } else { cell };
        let fixed = match self.options.format() {
            Format::Columns(columns) => {
                let value = path_view(item)?;
                columns.iter().map(|(_, path)| path.render_cell(&value)).collect::<Result<_>>()?
            }
            Format::Wide | Format::Csv => [item.cells(), item.wide_cells()].concat(),
            _ => item.cells(),
        };
        let mut cells: Vec<_> = fixed.into_iter().map(or_none).collect();
        let label = |key| item.labels().and_then(|labels| labels.get(key)).cloned();
        cells.extend(self.options.label_columns.iter().map(|key| label(key).unwrap_or_default()));
        if self.options.show_labels {
            cells.push(or_none(item.labels().map(pairs).unwrap_or_default()));
        }
        Ok(cells)
    }
}

/// An item as a JSONPath sees it.
fn path_view(item: &impl Item) -> Result<Value> {
    let mut value = serde_json::to_value(item)?;
    if let (Value::Object(own), Value::Object(others)) = (&mut value, item.kubernetes_fields()) {
        for (key, field) in others {
            own.entry(key).or_insert(field);
        }
    }
    Ok(value)
}
