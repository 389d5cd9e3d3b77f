//! One search over names, serials, addresses, models, labels, rules, workloads and deleted nodes.

use axum::extract::State;
use axum::response::IntoResponse;
use maud::{Markup, html};
use muster_fleet::state::State as Fleet;
use muster_model::hints::KnownLabels;
use muster_model::text::{lookalike_hint, nearest, quoted};
use muster_model::{HOSTNAME_LABEL, Selector};
use muster_proto::v1::hardware_service_server::HardwareService;
use muster_proto::v1::{FindPartsRequest, FindPartsResponse};
use muster_tables::find::{HEADINGS, cells, moves};
use tonic::{Code, Request};

use super::nodes;
use super::rules::rule_address;
use crate::api::Backend;
use crate::questions::facets::{Facet, Having};
use crate::site::address::{Address, link};
use crate::site::download::{self, Command, Rows};
use crate::site::layout::Page;
use crate::site::roll::Roll;
use crate::site::table::{Room, heading};
use crate::site::widgets::{card, empty, node_link, notice};
use crate::site::words::{ago, count, number, text};
use crate::site::{Answer, Context, Site};

const SEARCHED: [Facet; 7] =
    [Facet::Gpu, Facet::Cpu, Facet::Model, Facet::Disk, Facet::Dimm, Facet::Os, Facet::Kernel];
const SHOWN: usize = 12;
const MOST_DELETED: usize = 50;
const LONGEST_TEXT: usize = 256;
/// Of each label, and of names for a near spelling.
const MOST_SEARCHED: usize = 20_000;

pub async fn page(State(site): Context, address: Address) -> Answer {
    let typed = address.get("q");
    let typed = &typed[..typed.floor_char_boundary(LONGEST_TEXT)];
    let frame = |body| {
        Page::new("Search", html! { h1 { "Search" } (body) }).searching(typed).into_response()
    };
    if typed.is_empty() {
        return Ok(frame(empty(
            "Type a name, a serial, a MAC or IP address, a model or a label in the box above.",
        )));
    }
    let find = site.api.find_parts(Request::new(FindPartsRequest { text: typed.into() }));
    if download::is_wanted(&address) {
        return download::whole(
            "parts",
            Rows::new(HEADINGS, find.await?.get_ref().stays.iter().map(cells), String::new()),
        )
        .await;
    }
    let (backend, wanted) = (site.backend.clone(), typed.to_owned());
    let present = site.with_roll(move |roll, state| {
        (named(&backend, roll, state, &wanted), described(roll, state, &wanted))
    });
    let (present, parts, deleted) = tokio::join!(present, find, deleted(&site, typed));
    let (named, described) = present?;
    let parts = match parts {
        Ok(answer) => found_parts(&address, answer.get_ref()),
        // Such as a text of separators alone.
        Err(status) if status.code() == Code::InvalidArgument => Markup::default(),
        Err(status) => {
            notice(&format!("Serials and addresses were not searched: {}", status.message()))
        }
    };
    let found = html! { (named) (deleted) (described) (parts) };
    Ok(frame(if found.0.is_empty() { nothing(&site.backend.view.read(), typed) } else { found }))
}

fn nothing(state: &Fleet, typed: &str) -> Markup {
    let names = state.nodes.keys().take(MOST_SEARCHED / 4).map(|name| name.as_str());
    html! {
        p.card.empty {
            "Nothing matches " (text(&quoted(typed))) (lookalike_hint(typed)) "."
            @if let Some(near) = nearest(typed, names) { " Did you mean " (node_link(near)) "?" }
        }
    }
}

/// The nodes whose name holds the text, or is the host in it.
fn named(backend: &Backend, roll: &Roll, state: &Fleet, typed: &str) -> Markup {
    let wanted = typed.to_lowercase();
    let mut names = roll.select(
        state,
        &Selector::default(),
        &Having { names: vec![wanted.clone()], ..Having::default() },
        None,
    );
    if let Some(place) = names.iter().position(|name| ***name == *wanted) {
        names[..=place].rotate_right(1);
    }
    let host = wanted
        .split_once('.')
        .filter(|_| names.is_empty())
        .and_then(|(host, _)| state.nodes.get(host));
    let nodes = names.iter().take(SHOWN).filter_map(|name| state.nodes.get(*name)).chain(host);
    card(
        "Nodes",
        html! {
            (nodes::table(backend, roll, state, nodes, &mut Room::shared()).markup)
            @if names.len() > SHOWN { p.rest { a href=(link("/nodes", "name", typed)) { "All " (count(names.len(), "node")) } } }
        },
    )
}

async fn deleted(site: &Site, typed: &str) -> Markup {
    let found = match site.backend.view.status().stale {
        true => None,
        false => site.backend.store.deletions(&typed.to_lowercase(), MOST_DELETED + 1).await.ok(),
    };
    let Some(found) = found else {
        return notice("Deleted nodes were not searched, since that needs the database.");
    };
    let rows = found
        .iter()
        .take(MOST_DELETED)
        .map(|it| vec![node_link(&it.node), ago(it.time), text(&it.actor), text(&it.reason)]);
    card(
        "Deleted nodes",
        html! {
            (Room::shared().table("Deleted nodes", &["Name", "Deleted", "By", "Reason"], rows))
            @if found.len() > MOST_DELETED { p.muted { "More match than are shown; type more of it." } }
        },
    )
}

fn more(left: usize) -> Markup {
    html! { @if left > 0 { p.muted { "and " (number(left)) " more; type more of it" } } }
}

/// Each hit is where it leads, its words, and a remark.
fn hits(title: &str, hits: impl Iterator<Item = (Address, String, String)>) -> Markup {
    let hits: Vec<_> = hits.take(MOST_SEARCHED).collect();
    card(
        title,
        html! {
            @if !hits.is_empty() {
                ul.hits { @for (address, words, remark) in hits.iter().take(SHOWN) { li { a href=(address) { (text(words)) } " " span.muted { (remark) } } } }
                (more(hits.len().saturating_sub(SHOWN)))
            }
        },
    )
}

/// People type `h100 80gb` for `NVIDIA-H100-80GB-HBM3`.
fn holds(text: &str, words: &[String]) -> bool {
    let has = |word: &String| {
        text.as_bytes().windows(word.len()).any(|run| run.eq_ignore_ascii_case(word.as_bytes()))
    };
    words.iter().all(has)
}

fn described(roll: &Roll, state: &Fleet, typed: &str) -> Markup {
    let words: &[String] = &Vec::from_iter(typed.split_whitespace().map(String::from));
    let models = SEARCHED.into_iter().flat_map(|facet| {
        roll.tallies(facet).into_iter().filter(|it| holds(&it.group.name, words)).map(move |it| {
            (
                link("/nodes", facet.field(), &it.group.name),
                it.group.name,
                format!("{} · {}", facet.title(), count(it.nodes, "node")),
            )
        })
    });
    let rules = state
        .rules
        .values()
        .map(|rule| (rule.object.kind().noun(), rule.object.name()))
        .filter(|(_, name)| holds(name, words));
    let rules = rules.map(|(noun, name)| (rule_address(noun, name), name.to_string(), noun.into()));
    let workloads = state
        .placement
        .bindings
        .values()
        .map(|binding| &binding.key)
        .filter(|key| holds(&key.name, words));
    let workloads = workloads.map(|key| {
        (
            link("/bindings", "name", &key.name),
            key.name.to_string(),
            format!("{} in {}", key.kind.as_str(), key.namespace),
        )
    });
    let awaited = state.awaited.by_key.keys().filter(|key| holds(key, words));
    let awaited =
        awaited.map(|key| (Address::new("/awaited"), key.to_string(), "has yet to report".into()));
    html! {
        (hits("Models", models))
        (hits("Labels", labels(state, typed, words).into_iter()))
        (hits("Rules and specs", rules))
        (hits("Workloads", workloads))
        (hits("Awaited machines", awaited))
    }
}

/// The text as a selector, if that finds any node, and then the keys and values that hold it.
fn labels(state: &Fleet, typed: &str, words: &[String]) -> Vec<(Address, String, String)> {
    let index = &state.placement.index;
    let mut terms = Vec::new();
    for key in index.keys().filter(|key| *key != HOSTNAME_LABEL) {
        let values = index.values(key).take(MOST_SEARCHED);
        match typed.split_once('=') {
            None if holds(key, words) => terms.push(key.to_owned()),
            None => terms.extend(
                values.filter(|value| holds(value, words)).map(|value| format!("{key}={value}")),
            ),
            Some((own, start)) if key.ends_with(own.trim()) => {
                terms.extend(
                    values
                        .filter(|value| value.starts_with(start.trim()))
                        .map(|value| format!("{key}={value}")),
                );
            }
            Some(_) => {}
        }
    }
    terms.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    let nodes = |term: &str| {
        term.parse()
            .ok()
            .and_then(|selector| index.few_matching(&selector, usize::MAX))
            .map_or(0, |names| names.len())
    };
    if !terms.iter().any(|term| term == typed) && nodes(typed) > 0 {
        terms.insert(0, typed.into());
    }
    let hit = |(place, term): (usize, String)| {
        let remark = if place < SHOWN { count(nodes(&term), "node") } else { String::new() };
        (link("/nodes", "selector", &term), term, remark)
    };
    terms.into_iter().enumerate().map(hit).collect()
}

fn found_parts(address: &Address, answer: &FindPartsResponse) -> Markup {
    let rows = answer.stays.iter().map(|stay| {
        let mut row: Vec<_> = cells(stay).iter().map(|cell| text(cell)).collect();
        row[2] = node_link(&stay.node);
        row
    });
    card(
        "Serials and addresses",
        html! {
            @if !answer.stays.is_empty() {
                @for sentence in moves(&answer.stays).take(SHOWN) { p { (text(&sentence)) } }
                (Room::shared().table("Serials and addresses", &HEADINGS.map(heading), rows))
                @if answer.truncated { p.muted { "More match than are shown; type more of it." } }
                (Command::new("find").word(address.get("q")).with_download(address))
            }
        },
    )
}
