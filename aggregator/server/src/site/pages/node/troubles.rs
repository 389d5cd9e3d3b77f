//! What is wrong with one node: since when, by whom and why.

use maud::{Markup, html};
use muster_proto::Timestamp;
use muster_proto::v1::{Node, NodeChange, NodeEvent};
use muster_tables::problem::{HOLD, Problem};
use tonic::Status;

use crate::site::pages::problems::entry;
use crate::site::table::{Room, left_out};
use crate::site::timeline::origin;
use crate::site::words::{moment, text};
use crate::site::{Site, surveys};

/// How far back the start of a problem is looked for.
const CHANGES_SEARCHED: u32 = 100;

pub async fn render(
    site: &Site,
    node: &Node,
    at_time: Option<Timestamp>,
    room: &mut Room,
) -> Result<Markup, Status> {
    let mut problems = Problem::of_node(node);
    if at_time.is_none() {
        problems.extend(surveys::violations(site.api.clone(), node.name.clone()).await?);
    }
    let mut changes = Vec::new();
    if !problems.is_empty() && !site.backend.view.status().stale {
        changes = super::history(site, &node.name, "", CHANGES_SEARCHED)
            .await
            .unwrap_or_default()
            .changes;
        changes.retain(|change| at_time.is_none() || change.time <= at_time);
    }
    let dated = problems.into_iter().map(|problem| {
        let start = start(&problem, &changes);
        (
            Problem { since_time: problem.since_time.or(start.and_then(|it| it.time)), ..problem },
            start,
        )
    });
    let mut dated: Vec<_> = dated.collect();
    dated.sort_by(|a, b| a.0.cmp(&b.0));
    let entries = room.fill(dated.iter().map(|(problem, start)| {
        entry(
            problem,
            false,
            html! {
                @if let Some(time) = problem.since_time { ", at " (moment(time)) }
                @if let Some(change) = start {
                    " · " (origin(change))
                    @if !change.reason.is_empty() { ": " (text(&change.reason)) }
                }
            },
        )
    }));
    let unjudged = node.spec_mismatches.iter().filter(|it| it.unknown).map(|it| {
        html! { p.notice { "Not judged: " (text(&format!("{}/{}: wanted {}, found {}", it.spec, it.requirement, it.wanted, it.found))) } }
    });
    Ok(html! {
        @if !dated.is_empty() {
            section.card { h2 { "Needs attention" } ul.problems { (entries.markup) } (left_out(dated.len() - entries.shown, "problem")) }
        }
        (room.fill(unjudged).markup)
    })
}

/// The change that brought it. `changes` are newest first.
fn start<'a>(problem: &Problem, changes: &'a [NodeChange]) -> Option<&'a NodeChange> {
    let telling = |test: &dyn Fn(&NodeEvent) -> bool| {
        changes.iter().find(|change| change.events.iter().any(test))
    };
    let touching = |section: &str| {
        changes.iter().find(|change| change.sections.iter().any(|it| it == section))
    };
    let cause = problem.message.split_once(": ").map_or(&*problem.message, |(_, cause)| cause);
    let raising = || {
        telling(&|it| {
            !matches!(&*it.action, "ended" | "accepted") && it.description.contains(cause)
        })
    };
    match problem.kind.as_str() {
        // A hold says all this itself, unless release 0.1.0 stored it.
        HOLD if problem.since_time.is_some() => None,
        HOLD => telling(&|it| it.description == "cordoned"),
        "Unreachable" => telling(&|it| it.description == "unreachable"),
        "TaintHeld" => telling(&|it| it.description.starts_with("the breaker holds")),
        // A first report tells nothing of these.
        "GpuUnhealthy" => raising().or_else(|| touching("gpu")),
        "ProbeFailed" => raising().or_else(|| touching("probes")),
        "CheckUnknown" => raising().or_else(|| touching("health")),
        _ => raising(),
    }
}
