//! The acceptance or compliance report.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use muster_proto::v1::{Node, SpecMismatch};
use serde::Serialize;
use serde_json::json;

use crate::client::Client;
use crate::flags::Rows;
use crate::output::words::join;
use crate::output::{Item, Table};
use crate::resources::{awaited, node, rule};

const HEADINGS: [&str; 7] = ["NODE", "SERIAL", "SPEC", "RESULT", "REQUIREMENT", "WANTED", "FOUND"];
const MET: &str = "met";
const NO_SPEC: &str = "no spec";
/// A machine that has all its parts is still not accepted with one of these conditions.
const UNWELL: [&str; 2] = ["HardwareFault", "HardwareDrift"];

/// Show wanted against found, and the machines that have yet to come
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster spec report
  muster spec report h100 -l delivery=2026-03 -o csv

The exit code is 3 unless every machine has come, is well, and is known to meet its specs.")]
pub struct Args {
    /// Only this spec, and the machines that it selects
    spec: Option<String>,
    /// Only the machines whose labels match
    #[arg(short = 'l', long, default_value = "", hide_default_value = true)]
    selector: String,
    #[command(flatten)]
    report: Rows,
}

#[derive(Clone, Default, Serialize)]
struct Row {
    node: String,
    serial: String,
    spec: String,
    /// `met`, `short`, `unwell`, `unknown`, `awaited` or `no spec`.
    result: &'static str,
    requirement: String,
    wanted: String,
    found: String,
}

impl Row {
    fn cells(&self) -> [String; 7] {
        let Self { node, serial, spec, result, requirement, wanted, found } = self.clone();
        [node, serial, spec, result.into(), requirement, wanted, found]
    }
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let spec = self
            .spec
            .as_deref()
            .map(|name| rule::SPECS.fetch(client, name))
            .transpose()?
            .and_then(|it| it.rule);
        let name = spec.as_ref().and_then(|spec| spec.metadata.as_ref()).map(|it| it.name.as_str());
        let (mut rows, mut counts) = (Vec::new(), BTreeMap::<_, usize>::new());
        node::each(
            client,
            &self.selector,
            "specs,spec_mismatches,conditions,inventory.identity",
            |node| {
                let own = rows_of(&node, name);
                let worst = ["short", "unwell", "unknown", MET, NO_SPEC]
                    .into_iter()
                    .find(|result| own.iter().any(|row| row.result == *result));
                worst.into_iter().for_each(|result| *counts.entry(result).or_default() += 1);
                rows.extend(own);
            },
        )?;
        let of_spec = serde_json::to_value(spec.as_ref().map(|spec| &spec.spec))?;
        for machine in awaited::list(
            client,
            &join(",", [self.selector.trim(), of_spec["selector"].as_str().unwrap_or_default()]),
        )? {
            *counts.entry("awaited").or_default() += 1;
            rows.push(Row {
                node: machine.name(),
                serial: machine.serial,
                result: "awaited",
                ..Row::default()
            });
        }
        if counts.keys().all(|result| *result == NO_SPEC) {
            crate::selector::check_on_nodes(
                client,
                of_spec["selector"].as_str().unwrap_or_default(),
            )?;
        }
        ensure!(
            counts.keys().any(|result| *result != NO_SPEC),
            "no spec selects any of these nodes; `muster spec from NODE` writes one"
        );
        let answer = json!({"results": rows, "nodeCounts": counts});
        self.report
            .print(&answer, HEADINGS, rows.iter().map(Row::cells), || print(&rows, &counts))?;
        Ok(ExitCode::from(if counts.keys().all(|result| [MET, NO_SPEC].contains(result)) {
            0
        } else {
            3
        }))
    }
}

fn rows_of(node: &Node, only: Option<&str>) -> Vec<Row> {
    let serial = node
        .inventory
        .iter()
        .flat_map(|it| &it.identity)
        .find_map(|it| it.dmi.get("product_serial"));
    let plain = Row {
        node: node.name.clone(),
        serial: serial.cloned().unwrap_or_default(),
        ..Row::default()
    };
    let mut rows = Vec::from_iter(
        (node.specs.is_empty() && only.is_none()).then(|| Row { result: NO_SPEC, ..plain.clone() }),
    );
    for spec in node.specs.iter().filter(|spec| only.is_none_or(|only| only == *spec)) {
        let before = rows.len();
        let own = node.spec_mismatches.iter().filter(|it| it.spec == *spec).cloned();
        rows.extend(own.map(|SpecMismatch { spec, requirement, wanted, found, unknown }| Row {
            spec,
            result: if unknown { "unknown" } else { "short" },
            requirement,
            wanted,
            found,
            ..plain.clone()
        }));
        if rows.len() == before {
            rows.push(Row { spec: spec.clone(), result: MET, ..plain.clone() });
        }
    }
    if rows.iter().any(|row| row.result != NO_SPEC) {
        let troubles = node.conditions.iter().filter(|it| UNWELL.contains(&&*it.r#type));
        rows.extend(troubles.map(|it| Row {
            result: "unwell",
            requirement: it.r#type.clone(),
            found: it.message.clone(),
            ..plain.clone()
        }));
    }
    rows
}

/// Only what needs looking at, and then the count of each result.
fn print(rows: &[Row], counts: &BTreeMap<&str, usize>) {
    let mut table = Table::default();
    let mut notable = rows.iter().filter(|row| ![MET, NO_SPEC].contains(&row.result)).peekable();
    notable.peek().iter().for_each(|_| table.row(HEADINGS));
    notable.for_each(|row| {
        table.row(row.cells().iter().map(|cell| if cell.is_empty() { "-" } else { cell }))
    });
    out!("{}", table.take_text(""));
    let total = crate::output::units::count(counts.values().sum(), "machine");
    outln!(
        "{total}: {}",
        join(", ", counts.iter().map(|(result, count)| format!("{count} {result}")))
    );
}
