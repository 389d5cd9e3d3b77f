//! `get problems`.

use std::process::ExitCode;

use anyhow::Result;
use muster_proto::FieldMask;
use muster_proto::v1::{BindingFilter, ListAlarmsRequest, ListNodesRequest};
use muster_tables::problem::{NODE_FIELDS, Problem};
use serde_json::json;

use super::{Resource, node, violation};
use crate::client::Client;
use crate::commands::get;
use crate::exit;
use crate::output::Printer;

pub struct Problems;

impl Resource for Problems {
    fn spellings(&self) -> &'static [&'static str] {
        &["problem", "problems"]
    }

    /// Names are those of nodes.
    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode> {
        if args.watch {
            return Err(exit::usage(
                "problems cannot be watched; `muster history -w` tells of new ones",
            ));
        }
        let (selector, mut problems) = (args.selector.clone().unwrap_or_default(), Vec::new());
        let is_whole_fleet = names.is_empty() && selector.trim().is_empty();
        let mut chosen = std::collections::BTreeSet::new();
        let mut add = |node| {
            problems.extend(Problem::of_node(&node));
            chosen.insert(node.name);
            Ok(())
        };
        let code = exit::for_each(names, |name| add(node::fetch(client, name)?))?;
        if names.is_empty() {
            let read_mask = FieldMask::of(NODE_FIELDS);
            node::list(
                client,
                ListNodesRequest { selector, read_mask, ..Default::default() },
                add,
            )?;
        }
        violation::each(client, BindingFilter::default(), |violation| {
            let problem = Problem::of_violation(violation);
            problems.extend((is_whole_fleet || chosen.contains(&problem.node)).then_some(problem));
            Ok(())
        })?;
        if is_whole_fleet {
            let answer =
                client.call(async |to| to.health().list_alarms(ListAlarmsRequest {}).await)?;
            problems.extend(answer.alarms.into_iter().map(Problem::of_alarm));
        }
        problems.sort();
        let mut printer = Printer::new(&args.output);
        problems.iter().try_for_each(|problem| printer.add(problem))?;
        printer.finish(&json!({})).map(|()| code)
    }
}
