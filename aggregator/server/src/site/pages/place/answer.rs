//! Where one workload fits, and why the other nodes refuse it.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};
use muster_fleet::placing::words;
use muster_proto::v1::{FailedConstraint, PlaceResponse, Rejection};

use crate::site::address::Address;
use crate::site::parcel;
use crate::site::table::Room;
use crate::site::widgets::{alert, field, node_link, notice};
use crate::site::words::{count, number, text};

const NAMES_SHOWN: usize = 8;
const MOST_NAMES: usize = 100;

/// `nodes` is the address at which each node can be looked up.
pub fn render(answer: &PlaceResponse, nodes: &Address) -> Markup {
    let title = html! { h2 { (answer.kind) " " (text(&answer.workload)) } };
    if let Some(error) = &answer.error {
        return html! { @if !answer.workload.is_empty() { (title) } (alert(error)) };
    }
    let (wanted, placed) = (answer.requested_replicas, answer.placed_replicas);
    html! {
        div.heading {
            (title)
            span.badge.good[placed == wanted].bad[placed < wanted] {
                @match (wanted, placed) {
                    (1, 0) => "Fits nowhere",
                    (1, _) => { "Fits " (count(answer.feasible_count as usize, "node")) },
                    _ => { (number(placed)) " of " (number(wanted)) " replicas fit" },
                }
            }
        }
        @for warning in answer.warnings.iter().take(MOST_NAMES) { (notice(warning)) }
        @if !answer.message.is_empty() { (alert(&answer.message)) }
        @if let Some(relief) = &answer.relief {
            p.notice {
                "It would fit " (count(relief.node_count as usize, "node")) " "
                strong { (text(&words::relief(&relief.constraint))) }
            }
        }
        @for domain in &answer.domains {
            p {
                strong { (text(&domain.key)) "=" (text(&domain.value)) } " has room for "
                (number(domain.placed_replicas)) " of " (number(domain.requested_replicas)) ": "
                span.muted { (text(&domain.message)) }
            }
        }
        @if let Some(preemption) = &answer.preemption {
            @let names = preemption.victims.iter().map(|it| html! { (text(&it.name)) });
            div.notice.names { "It would fit by preempting " (some_of(names, preemption.victims.len(), None)) }
        }
        @if wanted > 1 && placed > 0 { (destinations(answer, nodes)) }
        @if !answer.candidates.is_empty() { (candidates(answer)) }
        (rejections("Nearest nodes", &answer.nearest, nodes))
        (rejections("Nodes that refuse it", &answer.rejections, nodes))
        form.filters.look-up action=(nodes.path) {
            (nodes.hidden(&parcel::FIELDS)) (nodes.hidden(&["workload"]))
            (field(nodes, "name", "What about a node?", "Part of a name, or nothing for all"))
            button.quiet { "Look up" }
        }
    }
}

/// How many replicas go to each node.
pub fn replicas(answer: &PlaceResponse) -> BTreeMap<&str, usize> {
    let mut replicas = BTreeMap::new();
    answer.assignments.iter().for_each(|it| *replicas.entry(&*it.node).or_default() += 1);
    replicas
}

fn destinations(answer: &PlaceResponse, nodes: &Address) -> Markup {
    let replicas = replicas(answer);
    let names = replicas.iter().map(|(node, replicas)| {
        html! { (node_link(node)) @if *replicas > 1 { " (" (replicas) ")" } }
    });
    html! { div.names { "Replicas go to " (some_of(names, replicas.len(), Some(nodes.with("only", "chosen")))) } }
}

fn candidates(answer: &PlaceResponse) -> Markup {
    let plugins: BTreeSet<_> = answer.candidates.iter().flat_map(|it| it.scores.keys()).collect();
    let short_names = plugins.iter().map(|name| name.trim_start_matches("NodeResources"));
    let headings: Vec<_> = ["Node", "Score"].into_iter().chain(short_names).collect();
    let rows = answer.candidates.iter().map(|candidate| {
        let scores =
            plugins.iter().map(|plugin| html! { (candidate.scores.get(*plugin).unwrap_or(&0)) });
        [node_link(&candidate.node), html! { strong { (candidate.score) } }]
            .into_iter()
            .chain(scores)
            .collect()
    });
    html! {
        h3 { "Best of " (count(answer.feasible_count as usize, "node")) }
        (Room::shared().table("Best nodes", &headings, rows))
    }
}

pub fn failures(failures: &[FailedConstraint]) -> Markup {
    html! {
        @for [wanted, actual] in failures.iter().take(NAMES_SHOWN).map(words::failure) {
            p { "Wanted: " strong { (text(&wanted)) } br; span.muted { "Found: " (text(&actual)) } }
        }
        @if failures.len() > NAMES_SHOWN { p.muted { "and " (count(failures.len() - NAMES_SHOWN, "more constraint")) } }
    }
}

fn rejections(title: &str, groups: &[Rejection], nodes: &Address) -> Markup {
    let items = Room::shared().fill(groups.iter().map(|group| {
        let rest = nodes.with("after", group.nodes.last().cloned().unwrap_or_default());
        let names = some_of(
            group.nodes.iter().map(|name| node_link(name)),
            group.node_count as usize,
            Some(rest),
        );
        html! { li { div.names { (names) } div { (failures(&group.failures)) } } }
    }));
    html! {
        @if !groups.is_empty() { h3 { (title) } ul.refusals { (items.markup) } }
        @if items.shown < groups.len() { p.rest { a href=(nodes) { "and " (count(groups.len() - items.shown, "more group")) } } }
    }
}

/// The first few, then others that unfold, and then a link to the `rest`.
fn some_of(names: impl Iterator<Item = Markup>, total: usize, rest: Option<Address>) -> Markup {
    let names: Vec<_> = names.take(MOST_NAMES).collect();
    let (first, folded) = names.split_at(NAMES_SHOWN.min(names.len()));
    let list = |names: &[Markup]| html! { @for (place, name) in names.iter().enumerate() { @if place > 0 { ", " } (name) } };
    let more = |more: usize| html! { "and " (number(more)) " more" };
    html! {
        (list(first))
        @if total > first.len() {
            " " details {
                summary { (more(total - first.len())) }
                (list(folded))
                @if total > names.len() {
                    " " @match rest { Some(rest) => a href=(rest) { (more(total - names.len())) }, None => (more(total - names.len())) }
                }
            }
        }
    }
}
