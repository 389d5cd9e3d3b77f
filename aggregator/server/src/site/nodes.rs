//! The list of nodes, filtered by selector, name and facets.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use maud::{Markup, html};
use muster_model::Selector;
use muster_model::hints::KnownLabels;
use muster_model::text::printable;
use muster_units::binary;

use super::facet::{Facet, Sorter, statuses};
use super::form::{Form, link};
use super::layout::{Page, alert, badge, node_link, table};
use super::words::{ago, count, number};
use super::{Answer, Context};
use crate::api::{self, Backend};
use muster_fleet::state::Node;

const PAGE_SIZE: usize = 50;
const HEADINGS: [&str; 7] = ["Name", "Status", "Machine", "CPU", "Memory", "GPUs", "Link"];

#[derive(Clone)]
struct Filter {
    selector: String,
    name: String,
    facets: Vec<(Facet, String)>,
}

impl Filter {
    fn read(fields: &Form) -> Self {
        let facets = Facet::ALL.map(|facet| (facet, fields.get(facet.field()).to_owned()));
        Self {
            selector: fields.get("selector").trim().into(),
            name: fields.get("name").trim().to_lowercase(),
            facets: facets.into_iter().filter(|(_, group)| !group.is_empty()).collect(),
        }
    }

    fn link(&self, page: usize, without: Option<Facet>) -> String {
        let page = if page > 1 { page.to_string() } else { String::new() };
        let facets = self.facets.iter().filter(|(facet, _)| Some(*facet) != without);
        let facets = facets.map(|(facet, group)| (facet.field(), &**group));
        let typed = [("selector", &*self.selector), ("name", &self.name), ("page", &page)];
        link("/nodes", facets.chain(typed))
    }

    fn admits(&self, node: &Node, selector: &Selector, sorter: &mut Sorter) -> bool {
        let is_in = |(facet, wanted): &(Facet, String)| {
            sorter.groups(node, *facet).iter().any(|group| group.name == *wanted)
        };
        node.name.contains(&self.name) && self.facets.iter().all(is_in) && node.matches(selector)
    }
}

pub async fn page(State(site): Context, uri: Uri) -> Answer {
    let fields = Form::of_query(&uri);
    let (filter, page) = (Filter::read(&fields), fields.get("page").parse().unwrap_or(1));
    let search = search(&filter);
    let (status, result) = match api::selector(&filter.selector) {
        Ok(selector) => {
            let (backend, hints) =
                (site.backend.clone(), site.backend.view.read().placement.index.hints(&selector));
            let list =
                site.survey(move |nodes| list(&backend, &nodes, &filter, &selector, page)).await?;
            (StatusCode::OK, html! { @for hint in hints { p.notice { (hint) } } (list) })
        }
        Err(error) => (StatusCode::BAD_REQUEST, alert(&error.to_string())),
    };
    let body = html! { h1 { "Nodes" } (search) (result) };
    Ok(Page::new("Nodes", body).under("/nodes").with_status(status))
}

fn search(filter: &Filter) -> Markup {
    html! {
        form.search role="search" action="/nodes" {
            label.wide {
                "Label selector"
                input name="selector" value=(filter.selector) spellcheck="false" autocapitalize="off"
                    placeholder="muster/gpu-count>0,rack in (r1,r2)";
            }
            label {
                "Name contains"
                input name="name" value=(filter.name) spellcheck="false" autocapitalize="off";
            }
            @for (facet, group) in &filter.facets {
                input type="hidden" name=(facet.field()) value=(group);
            }
            button { "Filter" }
        }
        @if !filter.facets.is_empty() {
            p.chips {
                @for (facet, group) in &filter.facets {
                    a.badge href=(filter.link(1, Some(*facet))) title="Remove this filter" {
                        (facet.title()) ": " (printable(facet.caption(group))) " ×"
                    }
                }
            }
        }
    }
}

fn list(
    backend: &Backend,
    nodes: &[Arc<Node>],
    filter: &Filter,
    selector: &Selector,
    page: usize,
) -> Markup {
    let mut sorter = Sorter::default();
    let found: Vec<_> =
        nodes.iter().filter(|it| filter.admits(it, selector, &mut sorter)).collect();
    let last_page = found.len().div_ceil(PAGE_SIZE).max(1);
    let page = page.clamp(1, last_page);
    let Some(shown) = found.chunks(PAGE_SIZE).nth(page - 1) else {
        return html! { p.card.muted { "No node matches, of " (count(nodes.len(), "node")) "." } };
    };
    let before = (page - 1) * PAGE_SIZE;
    html! {
        div.card.flush {
            (table("Nodes", &HEADINGS, html! { @for node in shown { (row(backend, node, &mut sorter)) } }))
        }
        nav.pages aria-label="Pages" {
            span.muted {
                (number(before + 1)) "–" (number(before + shown.len())) " of " (count(found.len(), "node"))
            }
            @if page > 1 { a rel="prev" href=(filter.link(page - 1, None)) { "Previous" } }
            @if page < last_page { a rel="next" href=(filter.link(page + 1, None)) { "Next" } }
        }
    }
}

fn row(backend: &Backend, node: &Node, sorter: &mut Sorter) -> Markup {
    let mut groups = |facet| sorter.groups(node, facet).into_owned();
    let memory = node.machine().joint_memory().and_then(muster_parts::memory::own_bytes);
    html! {
        tr {
            th scope="row" { (node_link(&node.name)) }
            td.nowrap {
                @for status in statuses(node) { (badge(status)) }
                @if backend.is_unmonitored(&backend.view.read(), &node.name) {
                    (badge("Unmonitored"))
                    @if let Some(time) = backend.liveness.last_seen.of(node) { span.muted { "reported " (ago(time)) } }
                }
            }
            td { @for group in groups(Facet::Model) { (group.name) } }
            td {
                @for group in groups(Facet::Cpu) {
                    (group.name)
                    @if group.amount > 0 { " " span.muted.nowrap { (count(group.amount as usize, "core")) } }
                }
            }
            td.nowrap { (memory.map(binary).unwrap_or_default()) }
            td { @for group in groups(Facet::Gpu) { div { (group.amount) " × " (group.name) } } }
            td.nowrap { @for group in groups(Facet::Link) { (group.name) } }
        }
    }
}
