//! `get capacity`.

use std::process::ExitCode;

use anyhow::Result;
use muster_fleet::placing::words::amount;
use muster_proto::v1::{Capacity, ListCapacityRequest};
use serde_json::json;

use super::Resource;
use crate::client::Client;
use crate::commands::get;
use crate::exit::usage;
use crate::output::{Item, Printer};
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

/// Whether some node has the key at `place`.
pub fn has_values(groups: &[Capacity], place: usize) -> bool {
    groups.iter().any(|group| group.values.get(place).is_some_and(|value| !value.is_empty()))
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

impl Item for Capacity {
    const PLURAL: &str = "groups";
    const COLUMNS: &[&str] = &[
        "GROUP",
        "NODES",
        "AVAILABLE",
        "GPUS",
        "FREE",
        "LARGEST-BLOCK",
        "FREE-CPU",
        "FREE-MEMORY",
    ];

    fn name(&self) -> String {
        Vec::from_iter(
            self.values.iter().map(|value| if value.is_empty() { "<none>" } else { value }),
        )
        .join(",")
    }

    fn cells(&self) -> Vec<String> {
        let counts = [self.node_count, self.available_node_count, self.gpus, self.free_gpus]
            .map(|it| it.to_string());
        let block = match self.largest_free_block {
            0 => "0".into(),
            size => format!("{size} (x{})", self.largest_free_block_count),
        };
        let amounts = ["cpu", "memory"].map(|resource| {
            let sides = [&self.free, &self.allocatable];
            sides
                .map(|side| side.get(resource).map_or("0".into(), |it| amount(resource, it)))
                .join("/")
        });
        [self.name()].into_iter().chain(counts).chain([block]).chain(amounts).collect()
    }
}
