//! What is free, by GPU model or by labels.

use std::cmp::Reverse;

use axum::extract::State;
use axum::response::IntoResponse;
use maud::{Markup, html};
use muster_fleet::placing::words::amount;
use muster_hardware::CLASS_LABEL;
use muster_model::Quantity;
use muster_model::hints::KnownLabels;
use muster_proto::v1::placement_service_server::PlacementService;
use muster_proto::v1::{Capacity, ListCapacityRequest};
use muster_tables::words::join;
use tonic::Request;

use crate::site::address::{Address, link};
use crate::site::download::{self, Command, Rows};
use crate::site::layout::Page;
use crate::site::surveys::usual_keys;
use crate::site::table::Room;
use crate::site::widgets::{
    Paging, age_note, bar, empty, field, filters, notice, pills, selector_field, selector_hints,
};
use crate::site::words::{count, natural_order, number, text};
use crate::site::{Answer, Context};

const MODELS_AT_A_GLANCE: usize = 5;
const HEADINGS: [&str; 6] =
    ["Nodes", "Available", "Free GPUs", "Largest block", "Free CPUs", "Free memory"];

pub async fn page(State(site): Context, address: Address) -> Answer {
    let keys: Vec<_> =
        address.get("by").split(',').map(str::trim).filter(|key| !key.is_empty()).collect();
    let (selector, state) = (address.get("selector"), site.backend.view.read());
    if download::is_wanted(&address) {
        let (selector, group_by) =
            (selector.into(), keys.iter().map(ToString::to_string).collect());
        let (api, request) =
            (site.api.clone(), ListCapacityRequest { selector, group_by, ..Default::default() });
        let fetch = move |page_token| {
            let (api, request) =
                (api.clone(), ListCapacityRequest { page_token, ..request.clone() });
            async move {
                let page = api.list_capacity(Request::new(request)).await?.into_inner();
                Ok(Rows::of(page.groups, page.next_page_token))
            }
        };
        return download::paged("capacity", fetch).await;
    }
    let offered = [""].into_iter().chain(usual_keys(&state)).chain([CLASS_LABEL]);
    let offered = offered.map(|key| {
        (
            address.first_page().with("by", key),
            html! { "By " (key_name(key)) },
            key == address.get("by"),
        )
    });
    let form = html! {
        (filters(&address, "Count", html! { (selector_field(&address)) (field(&address, "by", "Group by labels", "zone,rack")) }))
        (pills("Groupings", offered))
        (selector_hints(&state, selector))
        @for hint in keys.iter().take(4).filter_map(|key| state.placement.index.key_hint(key)) { (notice(&hint)) }
    };
    let answer = site.capacity(selector, &keys).await.map(|counted| html! {
        (list(&address, &keys, &counted.value))
        (age_note(&counted))
        (Command::new("get capacity").flag("-l", selector).flag("--by", &keys.join(",")).with_download(&address))
    });
    Ok(Page::asked(&address, "Capacity", form, answer).into_response())
}

/// What people call a label that nodes are grouped by.
pub fn key_name(key: &str) -> String {
    match key.rsplit('/').next().unwrap_or_default() {
        "" => "GPU model".into(),
        name => name.replace('-', " "),
    }
}

/// The selector for one value of a key, which is empty for the nodes that lack it.
pub fn term(key: &str, value: &str) -> String {
    if value.is_empty() { format!("!{key}") } else { format!("{key}={value}") }
}

fn list(address: &Address, keys: &[&str], groups: &[Capacity]) -> Markup {
    if groups.is_empty() {
        return empty(if address.has("selector") { "No node matches." } else { "No nodes yet." });
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_cached_key(|group| {
        Vec::from_iter(group.values.iter().map(|it| natural_order(it)))
    });
    let paging = Paging::new(address, groups.len());
    let row = |group: &Capacity| {
        let terms = keys.iter().zip(&group.values).map(|(key, value)| term(key, value));
        let nodes = link(
            "/nodes",
            "selector",
            join(",", [address.get("selector").into()].into_iter().chain(terms)),
        );
        let name = join(
            " · ",
            group.values.iter().map(|value| if value.is_empty() { "None" } else { value }),
        );
        vec![
            html! { @if keys.is_empty() { (text(model(group))) } @else { a href=(nodes) { (text(&name)) } } },
            html! { (number(group.node_count)) },
            html! { (number(group.available_node_count)) },
            html! { @if group.gpus > 0 { (meter(&number(group.free_gpus), &number(group.gpus), [group.free_gpus.into(), group.gpus.into()], "gpu")) } },
            html! { @if group.largest_free_block > 0 { (group.largest_free_block) " on " (count(group.largest_free_block_count as usize, "node")) } },
            share(group, "cpu"),
            share(group, "memory"),
        ]
    };
    let first = if keys.is_empty() { "GPU model".into() } else { keys.join(" · ") };
    let headings: Vec<_> = [&*first].into_iter().chain(HEADINGS).collect();
    let rows =
        Room::whole().rows("Capacity", &headings, groups[paging.range()].iter().copied().map(row));
    html! {
        div.card.flush { (rows.markup) }
        (paging.links(address, rows.shown, "group"))
        p.muted.small { "Nothing is free on a node that is cordoned, unreachable or tainted for a fault. The largest block is the most free GPUs in one node." }
    }
}

fn model(group: &Capacity) -> &str {
    group.values.first().filter(|model| !model.is_empty()).map_or("No GPU", String::as_str)
}

/// What is free and what there is, in whole units.
pub fn sides(group: &Capacity, resource: &str) -> [f64; 2] {
    [&group.free, &group.allocatable].map(|side| side.get(resource).map_or(0.0, |it| units(it)))
}

pub fn units(quantity: &str) -> f64 {
    quantity.parse::<Quantity>().map_or(0.0, |it| it.millis() as f64 / 1000.0)
}

fn share(group: &Capacity, resource: &str) -> Markup {
    let [free, all] = [&group.free, &group.allocatable].map(|side| {
        let words = side.get(resource).map_or("0".into(), |it| amount(resource, it));
        words.parse::<u64>().map_or(words, number)
    });
    meter(&free, &all, sides(group, resource), "link")
}

fn meter(free: &str, all: &str, [part, whole]: [f64; 2], class: &str) -> Markup {
    html! { span.meter.(class) { span { strong { (free) } " of " (all) } (bar(part, whole)) } }
}

/// The commonest GPU models, and the whole fleet's CPUs and memory.
pub fn glance(groups: &[Capacity]) -> Markup {
    let mut models: Vec<_> = groups.iter().filter(|group| group.gpus > 0).collect();
    models.sort_by_key(|group| Reverse(group.gpus));
    let total = |resource| {
        groups
            .iter()
            .map(|it| sides(it, resource))
            .fold([0.0; 2], |sum, it| [sum[0] + it[0], sum[1] + it[1]])
    };
    let line = |name: &str, class: &str, [part, whole]: [f64; 2], words: fn(u64) -> String| {
        html! {
            li.(class) { div { span { (text(name)) } " " span { strong { (words(part as u64)) } " of " (words(whole as u64)) } (bar(part, whole)) } }
        }
    };
    html! {
        ul.chart {
            @for group in models.iter().take(MODELS_AT_A_GLANCE) {
                (line(model(group), "gpu", [group.free_gpus.into(), group.gpus.into()], number))
            }
            (line("CPUs", "link", total("cpu"), number))
            (line("Memory", "link", total("memory"), muster_units::short::binary))
        }
    }
}
