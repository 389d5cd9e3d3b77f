//! `describe node`.

use std::collections::BTreeSet;

use anyhow::Result;
use muster_hardware::finding_in_words;
use muster_proto::v1::{ListNodeChangesRequest, Node, NodeChange};
use muster_tables::health::hold_cells;
use muster_tables::node::{label_source, status, taint_source};

use super::hardware;
use crate::client::Client;
use crate::output::words::{difference, taint, taint_difference};
use crate::output::{Description, units};
use crate::resources::binding;

const CHANGES_SHOWN: u32 = 10;
const DETAILS_OF_A_CHANGE: usize = 6;

pub fn run(client: &Client, node: &Node) -> Result<String> {
    let mut page = Description::default();
    page.field("Name", &node.name);
    page.field("Status", status(node));
    page.field("Created", units::moment(node.create_time));
    page.field("Last seen", units::moment(node.last_seen_time));
    page.field("Agent", &node.agent_version);
    if node.report_due_time.is_some() {
        page.field("Report due", node.report_due_time.map(|it| it.to_string()).unwrap_or_default());
    }
    for (title, names) in [("Declared by", &node.declared_by), ("Specs", &node.specs)] {
        if !names.is_empty() {
            page.field(title, names.join(", "));
        }
    }
    page.field("Groups", node.groups.join(", "));

    let conditions = node.conditions.iter().map(|it| [it.r#type.clone(), it.message.clone()]);
    page.table("Conditions", ["TYPE", "MESSAGE"], conditions);
    if !node.findings.is_empty() {
        let findings = node.findings.iter().map(|finding| {
            [finding.severity.clone(), units::age(finding.since_time), finding_in_words(finding)]
        });
        page.table("Findings", ["SEVERITY", "AGE", "FINDING"], findings);
    }
    for it in node.spec_mismatches.iter().filter(|it| it.unknown) {
        page.field(
            "Not judged",
            format!("{}/{}: wanted {}, found {}", it.spec, it.requirement, it.wanted, it.found),
        );
    }
    if !node.holds.is_empty() {
        page.table(
            "Holds",
            ["HOLD", "BY", "AGE", "UNTIL", "REASON"],
            node.holds.iter().map(hold_cells),
        );
    }
    if !node.problems.is_empty() {
        let problems = node.problems.iter().map(|it| [it.source.clone(), it.message.clone()]);
        page.table("Problems", ["SOURCE", "MESSAGE"], problems);
    }
    let taints = node.taints.iter().map(|it| [taint(it), taint_source(node, it)]);
    page.table("Taints", ["TAINT", "SOURCE"], taints);
    if let Some(inventory) = muster_parts::as_judged(node) {
        hardware::describe(&inventory, &mut page);
    }
    resources(node, &mut page);
    binding::describe_on_node(client, &node.name, &mut page)?;

    let labels =
        node.labels.iter().map(|(key, value)| [format!("{key}={value}"), label_source(node, key)]);
    page.table("Labels", ["LABEL", "SOURCE"], labels);
    if !node.annotations.is_empty() {
        let annotations = node.annotations.iter().map(|(key, value)| [key.clone(), value.clone()]);
        page.table("Annotations", ["KEY", "VALUE"], annotations);
    }
    recent_changes(client, node, &mut page);
    Ok(page.into_text())
}

fn resources(node: &Node, page: &mut Description) {
    let columns = [&node.capacity, &node.reserved, &node.allocatable, &node.requested];
    let names: BTreeSet<_> = columns.iter().flat_map(|amounts| amounts.keys()).collect();
    let rows = names.into_iter().map(|name| {
        let [capacity, reserved, allocatable, requested] =
            columns.map(|amounts| amounts.get(name).map_or("0", String::as_str).to_owned());
        let [capacity, reserved, allocatable, requested] =
            [capacity, reserved, allocatable, requested]
                .map(|it| muster_fleet::placing::words::amount(name, &it));
        [name.clone(), capacity, reserved, allocatable, requested]
    });
    page.table("Resources", ["RESOURCE", "CAPACITY", "RESERVED", "ALLOCATABLE", "REQUESTED"], rows);
}

/// History needs the database, and the rest is worth showing without it.
fn recent_changes(client: &Client, node: &Node, page: &mut Description) {
    let name = node.name.clone();
    let request = ListNodeChangesRequest { name, page_size: CHANGES_SHOWN, ..Default::default() };
    match client.call(async |to| to.nodes().list_node_changes(request.clone()).await) {
        Ok(answer) => {
            let rows = answer.changes.iter().map(|change| {
                [units::age(change.time), change.cause.clone(), change.actor.clone(), what(change)]
            });
            page.table("Recent changes", ["AGE", "CAUSE", "BY", "CHANGE"], rows);
        }
        Err(error) => {
            let message = error.to_string();
            page.field("Recent changes", message.lines().next().unwrap_or_default());
        }
    }
}

fn what(change: &NodeChange) -> String {
    let mut details: Vec<_> = match change.events.split_at_checked(DETAILS_OF_A_CHANGE) {
        Some((_, [_, ..])) => vec![format!("inventory: {}", change.sections.join(" "))],
        _ => change.events.iter().map(|event| event.description.clone()).collect(),
    };
    details.extend(change.taints.iter().map(|it| taint_difference("taint ", it)));
    match change.labels.len() {
        0..=DETAILS_OF_A_CHANGE => {
            details.extend(change.labels.iter().map(|it| difference("", it)))
        }
        many => details.push(format!("{many} labels")),
    }
    let details = details.join(", ");
    match change.reason.as_str() {
        "" => details,
        reason => format!("{details} ({reason})").trim_start().to_owned(),
    }
}
