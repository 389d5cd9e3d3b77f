//! The fleet at a glance.

use std::cmp::Reverse;

use axum::extract::State;
use maud::{Markup, html};
use muster_hardware::finding_in_words;
use muster_model::text::printable;

use super::counts::{FleetCounts, Tally};
use super::facet::Facet;
use super::form::link;
use super::layout::{Page, bar, card, node_link};
use super::words::{ago, count, number};
use super::{Answer, Context};

const BARS: usize = 8;
const LOSSES_SHOWN: usize = 8;

pub async fn page(State(site): Context) -> Answer {
    let counts = FleetCounts::current(&site).await?;
    let body = html! {
        h1 { "Fleet" }
        @if counts.node_count == 0 {
            (card("No nodes yet", html! {
                p { "Start " code { "muster-agent run" } " on a machine, and it will appear here." }
            }))
        } @else {
            (tiles(&counts))
            div.charts {
                (chart(&counts, Facet::Cpu, "Nodes by CPU", ""))
                (chart(&counts, Facet::Gpu, "GPUs by model", "No node has a GPU."))
                (chart(&counts, Facet::Link, "Nodes by fastest link", ""))
                (chart(&counts, Facet::Drift, "Nodes by drift", "No node has lost hardware."))
                div.double { (card("Needs attention", troubles(&counts))) }
                (chart(&counts, Facet::Model, "Nodes by machine", ""))
                (chart(&counts, Facet::Os, "Nodes by OS", ""))
                (chart(&counts, Facet::Kernel, "Nodes by kernel", ""))
            }
        }
    };
    Ok(Page::new("Fleet", body).under("/"))
}

fn tiles(counts: &FleetCounts) -> Markup {
    let total = |facet| number(counts.tallies(facet).map(|it| it.group.amount).sum::<u64>());
    let statuses = [
        ("Unreachable", "Unreachable", "bad"),
        ("Drift", "With drift", "bad"),
        ("Cordoned", "Cordoned", "warn"),
    ];
    html! {
        div.tiles {
            a.tile href="/nodes" { span { "Nodes" } strong { (number(counts.node_count)) } }
            div.tile { span { "CPU cores" } strong { (total(Facet::Cpu)) } }
            div.tile { span { "GPUs" } strong { (total(Facet::Gpu)) } }
            @for (status, caption, tone) in statuses {
                @let nodes = counts.nodes_that_are(status);
                a.tile.(tone)[nodes > 0] href=(link("/nodes", [("status", status)])) {
                    span { (caption) } strong { (number(nodes)) }
                }
            }
        }
    }
}

/// Each bar leads to the list of its nodes.
fn chart(counts: &FleetCounts, facet: Facet, title: &str, if_empty: &str) -> Markup {
    let size = |it: &Tally| if facet == Facet::Gpu { it.group.amount } else { it.nodes as u64 };
    let mut bars: Vec<_> = counts.tallies(facet).map(|it| (&it.group, size(it))).collect();
    bars.sort_by_key(|(group, size)| (Reverse(*size), &group.name));
    let longest = bars.first().map_or(0, |(_, size)| *size);
    let rest = bars.split_off(BARS.min(bars.len()));
    bars.sort_by_key(|(group, _)| Reverse(group.rank));
    let field = facet.field();
    let body = html! {
        @if bars.is_empty() { p.muted { (if_empty) } }
        ul.chart.(field) {
            @for (group, size) in bars {
                li {
                    a href=(link("/nodes", [(field, &*group.name)])) {
                        span { (facet.caption(&group.name)) }
                        " " strong { (number(size)) }
                        (bar(size as f64, longest as f64))
                    }
                }
            }
        }
        @if !rest.is_empty() {
            p.muted {
                (number(rest.iter().map(|(_, size)| size).sum::<u64>()))
                " more, in " (count(rest.len(), "smaller group"))
            }
        }
    };
    card(title, body)
}

fn troubles(counts: &FleetCounts) -> Markup {
    html! {
        @if counts.troubled.is_empty() { p.muted { "Every node is reachable and whole." } }
        ul.troubles {
            @for node in &counts.troubled {
                li {
                    (node_link(&node.name))
                    div {
                        @if node.unreachable { p { "Its agent has gone silent" } }
                        @for finding in node.findings.standing().take(LOSSES_SHOWN) {
                            p {
                                (finding.severity) ": " (finding_in_words(&finding))
                                @if let Some(since) = finding.since_time { " " span.muted { (ago(since)) } }
                            }
                        }
                        @for loss in node.baseline.losses().take(LOSSES_SHOWN) {
                            p {
                                (printable(&loss.message))
                                @if let Some(since) = loss.since_time { " " span.muted { (ago(since)) } }
                            }
                        }
                        @if node.baseline.loss_kinds().count() > LOSSES_SHOWN { p.muted { "and more" } }
                    }
                }
            }
        }
        @if counts.troubled_count > counts.troubled.len() {
            p.muted { "and " (count(counts.troubled_count - counts.troubled.len(), "other node")) }
        }
    }
}
