//! The fleet at a glance.

use std::cmp::Reverse;

use axum::extract::State;
use maud::{Markup, html};
use muster_model::text::printable;

use super::census::{Census, Facet, Group};
use super::form::link;
use super::layout::{Page, bar, card, node_link};
use super::words::{ago, count, number};
use super::{Answer, Context};

const BARS: usize = 8;

pub async fn page(State(site): Context) -> Answer {
    let census = Census::current(&site).await?;
    let body = html! {
        h1 { "Fleet" }
        @if census.node_count == 0 {
            (card("No nodes yet", html! {
                p { "Start " code { "muster-agent run" } " on a machine, and it will appear here." }
            }))
        } @else {
            (tiles(&census))
            div.charts {
                (chart(&census, Facet::Cpu, "Nodes by CPU", ""))
                (chart(&census, Facet::Gpu, "GPUs by model", "No node has a GPU."))
                (chart(&census, Facet::Link, "Nodes by fastest link", ""))
                (chart(&census, Facet::Drift, "Nodes by drift", "No node has lost hardware."))
                div.double { (card("Needs attention", troubles(&census))) }
                (chart(&census, Facet::Model, "Nodes by machine", ""))
                (chart(&census, Facet::Os, "Nodes by OS", ""))
                (chart(&census, Facet::Kernel, "Nodes by kernel", ""))
            }
        }
    };
    Ok(Page::new("Fleet", body).under("/"))
}

fn tiles(census: &Census) -> Markup {
    let total = |facet| number(census.groups(facet).map(|group| group.amount).sum::<u64>());
    let statuses = [
        ("Unreachable", "Unreachable", "bad"),
        ("Drift", "With drift", "bad"),
        ("Cordoned", "Cordoned", "warn"),
    ];
    html! {
        div.tiles {
            a.tile href="/nodes" { span { "Nodes" } strong { (number(census.node_count)) } }
            div.tile { span { "CPU cores" } strong { (total(Facet::Cpu)) } }
            div.tile { span { "GPUs" } strong { (total(Facet::Gpu)) } }
            @for (status, caption, tone) in statuses {
                @let nodes = census.nodes_that_are(status);
                a.tile.(tone)[nodes > 0] href=(link("/nodes", [("status", status)])) {
                    span { (caption) } strong { (number(nodes)) }
                }
            }
        }
    }
}

/// Each bar leads to the list of its nodes.
fn chart(census: &Census, facet: Facet, title: &str, if_empty: &str) -> Markup {
    let size = |group: &Group| if facet == Facet::Gpu { group.amount } else { group.nodes as u64 };
    let mut groups: Vec<_> = census.groups(facet).collect();
    groups.sort_by_key(|group| (Reverse(size(group)), &group.name));
    let rest = groups.split_off(BARS.min(groups.len()));
    groups.sort_by_key(|group| Reverse(group.rank));
    let longest = groups.iter().map(|group| size(group)).max().unwrap_or(0);
    let field = facet.names().0;
    let body = html! {
        @if groups.is_empty() { p.muted { (if_empty) } }
        ul.chart.(field) {
            @for group in groups {
                li {
                    a href=(link("/nodes", [(field, &*group.name)])) {
                        span { (caption(facet, &group.name)) }
                        " " strong { (number(size(group))) }
                        (bar(size(group) as f64, longest as f64))
                    }
                }
            }
        }
        @if !rest.is_empty() {
            p.muted {
                (number(rest.iter().map(|group| size(group)).sum::<u64>()))
                " more, in " (count(rest.len(), "smaller group"))
            }
        }
    };
    card(title, body)
}

pub fn caption(facet: Facet, name: &str) -> &str {
    match name {
        _ if facet != Facet::Drift => name,
        "cpu" => "Fewer CPUs",
        "memory" => "Less memory",
        "gpu" => "Lost a GPU",
        "nic" => "Lost a NIC",
        "disk" => "Lost a disk",
        "link" => "Slower link",
        "pcie" => "Narrower PCIe link",
        _ => name,
    }
}

fn troubles(census: &Census) -> Markup {
    html! {
        @if census.troubled.is_empty() { p.muted { "Every node is reachable and whole." } }
        ul.troubles {
            @for node in &census.troubled {
                li {
                    (node_link(&node.name))
                    div {
                        @if node.unreachable { p { "Its agent has gone silent" } }
                        @for loss in node.baseline.losses().take(BARS) {
                            p {
                                (printable(&loss.message))
                                @if let Some(since) = loss.since_time { " " span.muted { (ago(since)) } }
                            }
                        }
                    }
                }
            }
        }
        @if census.troubled_count > census.troubled.len() {
            p.muted { "and " (count(census.troubled_count - census.troubled.len(), "other node")) }
        }
    }
}
