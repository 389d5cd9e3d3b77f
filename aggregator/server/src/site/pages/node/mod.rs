//! One node, as it is or as it was.

mod entries;
pub mod hardware;
mod inside;
mod troubles;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use maud::{Markup, html};
use muster_fleet::placing::words::amount;
use muster_proto::Timestamp;
use muster_proto::v1::node_service_server::NodeService;
use muster_proto::v1::placement_service_server::PlacementService;
use muster_proto::v1::{
    BindingFilter, GetNodeRequest, ListBindingsRequest, ListNodeChangesRequest,
    ListNodeChangesResponse, Node,
};
use muster_tables::binding::{devices_in_words, requests, workload};
use muster_tables::history::tells;
use muster_tables::moment::parse_past;
use tonic::{Code, Request, Status};

use super::capacity::units;
use super::rules::rule_address;
use super::{changes, nodes};
use crate::site::address::{Address, link};
use crate::site::download::Command;
use crate::site::layout::{Page, http_status};
use crate::site::table::Room;
use crate::site::timeline::{self, Scope, just_before};
use crate::site::widgets::{alert, bar, card, field, filters, node_address, preview};
use crate::site::words::{ago, moment, read_time, text};
use crate::site::{Answer, Context, Site};

const CHANGES_SHOWN: u32 = 20;
const BINDINGS_SHOWN: u32 = 120;
const MOST_NAMED: usize = 20;

type History = Result<ListNodeChangesResponse, Status>;

async fn history(site: &Site, name: &str, before: &str, page_size: u32) -> History {
    let request = ListNodeChangesRequest {
        name: name.into(),
        page_size,
        page_token: before.into(),
        ..Default::default()
    };
    Ok(site.api.list_node_changes(Request::new(request)).await?.into_inner())
}

pub async fn page(State(site): Context, Path(name): Path<String>, address: Address) -> Answer {
    let asked = read_time(&address, "at", parse_past).map_err(Status::from);
    let at_time = asked.clone().unwrap_or_default();
    let request = GetNodeRequest { name: name.clone(), at_time, ..Default::default() };
    let (node, past) = tokio::join!(
        site.api.get_node(Request::new(request)),
        history(&site, &name, address.get("before"), CHANGES_SHOWN)
    );
    // An age becomes a time, so that every link leads to the same past.
    let pinned = address.with("at", at_time.map(|it| it.to_string()).unwrap_or_default());
    let mut room = Room::shared();
    let timeline = timeline(&name, &address, &pinned, at_time, &past, &mut room);
    let node = match asked.and(node) {
        Ok(answer) => answer.into_inner().node.unwrap_or_default(),
        Err(status) => return Err(absent(&site, &name, &address, status, timeline).await),
    };
    let inventory = muster_parts::as_judged(&node).unwrap_or_default();
    let troubles = troubles::render(&site, &node, at_time, &mut room).await?;
    let (inside, work) = match at_time {
        None => (
            inside::render(&site, &node, &inventory, &mut room).await?,
            work(&site, &node, &mut room).await?,
        ),
        Some(_) => Default::default(),
    };
    let (entries, parts) =
        (entries::render(&node, &pinned, &mut room), hardware::parts(&inventory, &mut room));
    let sections = [
        ("timeline", "Timeline", &timeline),
        ("inside", "Inside", &inside),
        ("parts", "Parts", &parts),
        ("work", "Work", &work),
        ("labels", "Labels", &entries),
    ];
    let body = html! {
        (heading(&node))
        @if let Some(time) = at_time {
            p.notice { "This is how it was at " (moment(time)) ". " a href=(node_address(&name)) { "See it now" } }
        }
        (troubles)
        nav.pills aria-label="On this page" {
            @for (id, words, _) in sections.iter().filter(|it| !it.2.0.is_empty()) { a href={ "#" (id) } { (words) } }
            a href=(link("/compare", "first", &name)) { "Compare with…" }
        }
        div.node {
            div { (card("Hardware", html! { (hardware::summary(&inventory)) (hardware::details(&inventory, &mut room)) })) }
            div #timeline { (timeline) }
            div { div #inside { (inside) } div #parts { (parts) } div #work { (work) } div #labels { (entries) } }
        }
        @match at_time {
            None => (Command::new("describe node").word(&name).alone()),
            Some(time) => (Command::new("get node").word(&name).flag("--at", &time.to_string()).flag("-o", "yaml").alone()),
        }
    };
    Ok(Page::new(&name, body).under("/nodes").into_response())
}

fn timeline(
    name: &str,
    typed: &Address,
    pinned: &Address,
    at_time: Option<Timestamp>,
    past: &History,
    room: &mut Room,
) -> Markup {
    let body = match past {
        Ok(page) => {
            let entries = timeline::render(&page.changes, Scope::Node(at_time), room);
            html! { (entries.markup) (changes::links(pinned, page, entries.shown, "Older", "#timeline")) }
        }
        // History needs the database, and the rest is worth showing without it.
        Err(status) => alert(status.message()),
    };
    let form = filters(
        typed,
        "Show",
        field(typed, "at", "See it as it was at", "12h or 2026-03-01 09:30"),
    );
    preview(
        "Timeline",
        "Filter or download",
        link("/changes", "node", name),
        html! { (form) (body) },
    )
}

/// For a node that was deleted, is awaited, did not exist then, or never did.
async fn absent(
    site: &Site,
    name: &str,
    address: &Address,
    status: Status,
    timeline: Markup,
) -> Page {
    let last = history(site, name, "", 1).await.ok().and_then(|mut page| page.changes.pop());
    let state = site.backend.view.read();
    let is_awaited = state.awaited.by_key.contains_key(name);
    if last.is_none() && !is_awaited && !state.nodes.contains_key(name) {
        return status.into();
    }
    let deletion = last.as_ref().filter(|change| tells(change, "deleted"));
    let is_explained =
        status.code() == Code::NotFound && !address.has("at") && (deletion.is_some() || is_awaited);
    let body = html! {
        h1 { (name) }
        @if !is_explained { (alert(status.message())) }
        @if let Some(change) = deletion {
            @let time = change.time.unwrap_or_default();
            p.notice {
                "It was deleted by " strong { (text(&change.actor)) } " at " (moment(time)) ", " (ago(time))
                @if !change.reason.is_empty() { ": " q { (text(&change.reason)) } } ". "
                a href=(node_address(name).with("at", just_before(time))) { "See it as it last was" }
            }
        }
        @if is_awaited { p.notice { "It has been declared, and has yet to report. " a href="/awaited" { "See the awaited machines" } } }
        @if state.nodes.contains_key(name) { p.pills { a href=(node_address(name)) { "See it now" } } }
        @if last.is_some() { div #timeline { (timeline) } }
    };
    Page::new(name, body).under("/nodes").with_status(if is_explained {
        StatusCode::NOT_FOUND
    } else {
        http_status(&status)
    })
}

fn heading(node: &Node) -> Markup {
    let objects =
        [("group", "in the group", &node.groups), ("spec", "under the spec", &node.specs)];
    html! {
        div.heading { h1 { (node.name) } span { (nodes::status(node)) } }
        p.muted.byline {
            @if let Some(time) = node.create_time { "Joined " (ago(time)) }
            @if let Some(time) = node.last_seen_time { " · seen " (ago(time)) }
            @if !node.agent_version.is_empty() { " · agent " (text(&node.agent_version)) }
            @if !node.declared_by.is_empty() { " · declared by " (text(&node.declared_by.join(", "))) }
            @for (noun, words, names) in objects {
                @for name in names.iter().take(MOST_NAMED) { " · " (words) " " a href=(rule_address(noun, name)) { (name) } }
            }
        }
    }
}

async fn work(site: &Site, node: &Node, room: &mut Room) -> Result<Markup, Status> {
    let filter = Some(BindingFilter { node: node.name.clone(), ..Default::default() });
    let request = Request::new(ListBindingsRequest {
        filter,
        page_size: BINDINGS_SHOWN,
        ..Default::default()
    });
    let page = site.api.list_bindings(request).await?.into_inner();
    let bindings = page.bindings.iter().map(|it| {
        [
            format!("{}/{}", it.namespace, it.name),
            workload(it),
            requests(it).replace(',', ", "),
            devices_in_words(&it.devices),
        ]
    });
    let requested = room.fill(node.allocatable.iter().map(|(resource, allocatable)| {
        let requested = node.requested.get(resource).map_or("0", String::as_str);
        let (part, whole) = (units(requested), units(allocatable));
        html! {
            li.bad[part > whole] { div {
                span { (resource) } " " span { strong { (amount(resource, requested)) } " of " (amount(resource, allocatable)) }
                (bar(part, whole))
            } }
        }
    }));
    Ok(html! {
        @if requested.shown > 0 { (card("Requested", html! { ul.chart { (requested.markup) } })) }
        (card("Bound here", html! {
            (room.text_table("Bound here", ["Replica", "Workload", "Requests", "Devices"], bindings))
            @if !page.next_page_token.is_empty() { p.rest { a href=(link("/bindings", "node", &node.name)) { "All that is bound here" } } }
        }))
    })
}
