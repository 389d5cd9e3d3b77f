//! `get capacity`.

use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::{Capacity, ListCapacityRequest};
pub use muster_tables::capacity::has_values;
use serde_json::json;

use super::Resource;
use crate::client::Client;
use crate::commands::get;
use crate::exit::usage;
use crate::output::Printer;
use crate::{console, pages};

pub struct Capacities;

impl Resource for Capacities {
    fn spellings(&self) -> &'static [&'static str] {
        &["capacity", "capacity", "capacities"]
    }

    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode> {
        if args.watch || !names.is_empty() {
            return Err(usage(
                "capacity has no names and cannot be watched; choose nodes with -l, and groups with --by KEY",
            ));
        }
        let mut printer = Printer::new(&args.output);
        let groups = list(client, args.selector.as_deref().unwrap_or_default(), args.by.clone())?;
        warn_of_unknown_keys(&groups, &args.by);
        groups.iter().try_for_each(|group| printer.add(group))?;
        printer.finish(&json!({})).map(|()| ExitCode::SUCCESS)
    }
}

pub fn warn_of_unknown_keys(groups: &[Capacity], keys: &[String]) {
    let unknown = keys.iter().enumerate().filter(|(place, _)| !has_values(groups, *place));
    unknown.for_each(|(_, key)| {
        console::warn(format_args!("none of these nodes has the label {key}"))
    });
}

pub fn list(client: &Client, selector: &str, group_by: Vec<String>) -> Result<Vec<Capacity>> {
    let mut groups = Vec::new();
    pages::each(|page_token| {
        let request = ListCapacityRequest {
            selector: selector.into(),
            group_by: group_by.clone(),
            page_token,
        };
        let page = client.call(async |to| to.placement().list_capacity(request.clone()).await)?;
        groups.extend(page.groups);
        Ok(page.next_page_token)
    })?;
    Ok(groups)
}
