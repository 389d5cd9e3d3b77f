//! The list of nodes, filtered by selector, name and facets.

use std::sync::Arc;

use axum::extract::State;
use axum::response::IntoResponse;
use maud::{Markup, html};
use muster_fleet::state::{Node, State as Fleet};
use muster_proto::v1;
use muster_tables::node::status_words;
use muster_tables::problem::Problem;
use muster_units::binary;
use tonic::Status;

use super::lists::{self, NODES};
use crate::api::{self, Backend};
use crate::questions::facets::{Facet, Having, STATUSES};
use crate::site::address::{Address, link};
use crate::site::layout::Page;
use crate::site::roll::Roll;
use crate::site::table::Room;
use crate::site::widgets::{
    Paging, badge, choice, empty, field, filters, node_link, selector_field, selector_hints, tone,
};
use crate::site::words::{count, text};
use crate::site::{Answer, Context, Site, download};

const HEADINGS: [&str; 7] = ["Name", "Status", "Machine", "CPU", "Memory", "GPUs", "Link"];

pub async fn page(State(site): Context, address: Address) -> Answer {
    if download::is_wanted(&address) {
        return NODES.download(&site.api, &address).await;
    }
    let answer = match address.has("at") {
        true => NODES.render(&site, &address).await,
        false => present(&site, address.clone()).await,
    };
    let form = html! { (form(&address)) (selector_hints(&site.backend.view.read(), address.get("selector"))) };
    Ok(Page::asked(&address, "Nodes", form, answer).into_response())
}

fn form(address: &Address) -> Markup {
    let chosen: Vec<_> = Facet::ALL
        .into_iter()
        .filter(|it| *it != Facet::Status && address.has(it.field()))
        .collect();
    html! {
        (filters(address, "Filter", html! {
            (selector_field(address))
            (field(address, "name", "Name contains", ""))
            (choice(address, "status", "Status", [("", "Any")].into_iter().chain(STATUSES.map(|it| (it, it)))))
            (field(address, "at", "As it was at", "12h or 2026-03-01"))
            (address.hidden(&Vec::from_iter(chosen.iter().map(|facet| facet.field()))))
        }))
        @if !chosen.is_empty() {
            p.pills {
                @for facet in chosen {
                    a href=(address.first_page().with(facet.field(), "")) title="Remove this filter" {
                        (facet.title()) ": " (text(facet.caption(address.get(facet.field())))) " ×"
                    }
                }
            }
        }
    }
}

async fn present(site: &Arc<Site>, address: Address) -> Result<Markup, Status> {
    let (selector, having) =
        (api::selector(address.get("selector"))?, Having::read(&lists::having(&address))?);
    let backend = site.backend.clone();
    site.with_roll(move |roll, state| {
        let found = roll.select(state, &selector, &having, None);
        let paging = Paging::new(&address, found.len());
        let nodes = found[paging.range()].iter().filter_map(|name| state.nodes.get(*name));
        let rows = table(&backend, roll, state, nodes, &mut Room::whole());
        html! {
            @if roll.node_count() == 0 {
                (empty("No nodes yet. Start `muster-agent run` on a machine, and it will appear here."))
            } @else if found.is_empty() {
                p.card.empty {
                    "No node matches, of " (count(roll.node_count(), "node")) "."
                    @if address.has("name") { " " a href=(link("/search", "q", address.get("name"))) { "Search the fleet for " (text(address.get("name"))) } }
                }
            } @else {
                div.card.flush { (rows.markup) }
                (paging.links(&address, rows.shown, "node"))
            }
            (NODES.export(&address))
        }
    })
    .await
}

pub fn table<'a>(
    backend: &Backend,
    roll: &Roll,
    state: &Fleet,
    nodes: impl Iterator<Item = &'a Arc<Node>>,
    room: &mut Room,
) -> crate::site::table::Filled {
    room.rows("Nodes", &HEADINGS, nodes.map(|node| row(backend, roll, state, node)))
}

fn row(backend: &Backend, roll: &Roll, state: &Fleet, node: &Node) -> Vec<Markup> {
    let groups = |facet| roll.groups(&node.name, facet).iter().take(8);
    let memory = node.machine().joint_memory().and_then(muster_parts::memory::own_bytes);
    let standing = api::standing(node, state, backend);
    vec![
        node_link(&node.name),
        html! { (status(&standing)) @if !node.derived.taints.is_empty() { (badge("Tainted", "")) } },
        html! { @for group in groups(Facet::Model) { (text(&group.name)) } },
        html! {
            @for group in groups(Facet::Cpu) {
                (text(&group.name))
                @if group.amount > 0 { " " span.muted.n { (count(group.amount as usize, "core")) } }
            }
        },
        html! { (memory.map(binary).unwrap_or_default()) },
        html! { @for (place, group) in groups(Facet::Gpu).enumerate() { @if place > 0 { ", " } (group.amount) " × " (text(&group.name)) } },
        html! { @for group in groups(Facet::Link) { (group.name) } },
    ]
}

/// The words of the command line's STATUS, two of them in plainer ones.
pub fn status(node: &v1::Node) -> Markup {
    let problems = Problem::of_node(node);
    let worst = |kind: &str| {
        problems.iter().filter(|it| it.kind == kind).min().map_or("", |it| tone(it.severity))
    };
    html! {
        @for word in status_words(node) {
            @match word.as_str() {
                "Ready" => (badge("Ready", "good")),
                "NotReady" => (badge("Unreachable", "bad")),
                "SchedulingDisabled" => (badge("Cordoned", "info")),
                other => (badge(other, worst(other))),
            }
        }
    }
}
