//! Rules, groups and specs, with their nodes, problems and versions.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use maud::{Markup, html};
use muster_fleet::state::{Rule as Stored, State as Fleet};
use muster_model::text::printable;
use muster_model::{Selector, Source};
use muster_proto::v1::{GetRuleResponse, NodeSample, Rule};
use muster_rules::Kind;
use muster_tables::rule::{Shown, noun};
use muster_tables::{Item, yaml};

use crate::questions::facets::{Facet, Having};
use crate::site::address::{Address, link};
use crate::site::download::{self, Command, Rows};
use crate::site::layout::Page;
use crate::site::roll::Roll;
use crate::site::table::{PAGE_ROWS, Room};
use crate::site::widgets::{Paging, age_note, badge, card, empty, node_link, notice};
use crate::site::words::{ago, count, number, text};
use crate::site::{Answer, Context};

const LONGEST_TEXT: usize = 40_000;

pub fn rule_address(noun: &str, name: &str) -> Address {
    Address::new(format!("/rules/{noun}/{name}"))
}

/// A source such as `rule:OBJECT/RULE`, which leads to its rule if it is one.
pub fn source_link(source: &str) -> Markup {
    match source.parse::<Source>().ok().as_ref().and_then(Source::rule_names) {
        Some((object, _)) => html! { a href=(rule_address("rule", object)) { (text(source)) } },
        None => text(source),
    }
}

/// A count that leads to the nodes.
fn nodes_link(facet: Facet, noun: &str, name: &str, nodes: u32) -> Markup {
    html! {
        @if nodes == 0 { "0" } @else { a href=(link("/nodes", facet.field(), format!("{noun}/{name}"))) { (number(nodes)) } }
    }
}

pub async fn list(State(site): Context, address: Address) -> Answer {
    let counted = site.rules().await?;
    if download::is_wanted(&address) {
        return download::whole(
            "rules",
            Rows::of(counted.value.iter().cloned().map(Shown), String::new()),
        )
        .await;
    }
    let row = |rule: &Rule| {
        let (name, noun, status) =
            (Shown(rule.clone()).name(), noun(&rule.kind), rule.status.clone().unwrap_or_default());
        vec![
            html! { a href=(rule_address(noun, &name)) { (name) } },
            html! { (noun) },
            html! { (status.rule_count) },
            nodes_link(Facet::Rule, noun, &name, status.node_count),
            nodes_link(Facet::Failing, noun, &name, status.problem_node_count),
            html! { (status.version) },
            html! { (ago(status.update_time.unwrap_or_default())) " by " (text(&status.author)) },
            text(&status.source),
        ]
    };
    let paging = Paging::new(&address, counted.value.len());
    let headings =
        ["Name", "Kind", "Rules", "Nodes", "With problems", "Version", "Changed", "Source"];
    let rows =
        Room::whole().rows("Rules", &headings, counted.value[paging.range()].iter().map(row));
    let body = html! {
        @if rows.shown == 0 {
            (empty("No rule or spec is stored. `muster apply -f FILE` stores one."))
        } @else {
            div.card.flush { (rows.markup) }
            (paging.links(&address, rows.shown, "object"))
        }
        (age_note(&counted))
        (Command::new("get rules").with_download(&address))
    };
    Ok(Page::listed(&address, "Rules and specs", body).into_response())
}

pub async fn one(
    State(site): Context,
    Path((noun, name)): Path<(String, String)>,
    address: Address,
) -> Answer {
    let kind = Kind::ALL.into_iter().find(|kind| kind.noun() == noun);
    let kind = kind.ok_or_else(|| Page::refusal(StatusCode::NOT_FOUND, "there is no such page"))?;
    let counted = site.rule(kind.as_str(), &name).await?;
    let answer = &*counted.value;
    let status = answer.rule.as_ref().and_then(|rule| rule.status.clone()).unwrap_or_default();
    let spec = name.clone();
    let shortfalls =
        site.with_roll(move |roll, state| {
            if kind == Kind::Spec { shortfalls(roll, state, &spec) } else { Vec::new() }
        })
        .await?;
    let mut room = Room::shared();
    let uses = answer
        .uses
        .iter()
        .filter(|_| kind == Kind::Rule)
        .map(|it| vec![text(&it.name), sample(&it.nodes)]);
    let problems = answer
        .problems
        .iter()
        .map(|it| vec![text(&it.source), sample(&it.nodes), text(&it.message)]);
    let body = html! {
        div.heading { h1 { (name) } (badge(kind.as_str(), "")) }
        @for warning in answer.warnings.iter().take(20) { (notice(warning)) }
        div.columns.even {
            div {
                (card("Effect", html! {
                    dl {
                        dt { @if kind == Kind::Rule { "Nodes it acts on" } @else { "Nodes it selects" } }
                        dd { (nodes_link(Facet::Rule, &noun, &name, status.node_count)) }
                        dt { @if kind == Kind::Spec { "Not known to meet it" } @else { "Nodes with problems" } }
                        dd { (nodes_link(Facet::Failing, &noun, &name, status.problem_node_count)) }
                        @if !status.source.is_empty() { dt { "Source" } dd { (status.source) } }
                    }
                    (age_note(&counted))
                }))
                (card("Wanted and found", html! {
                    (room.table("Mismatches", &["Node", "Requirement", "Wanted", "Found"], shortfalls))
                    @if kind == Kind::Spec && status.problem_node_count as usize > PAGE_ROWS { p.muted { "These are the first " (PAGE_ROWS) " nodes." } }
                }))
                (card("Problems", room.table("Problems", &["Rule", "On", "Message"], problems)))
                (card("Rules", room.table("Rules", &["Name", "In effect on"], uses)))
                (card("Versions", versions(&address, answer, &mut room)))
            }
            div { (definition(&site.backend.view.read(), kind, &name, address.get("version").parse().unwrap_or(status.version))) }
        }
        (Command::new("describe").word(&noun).word(&name).alone())
        @if kind == Kind::Spec { (Command::new("spec report").word(&name).alone()) }
    };
    Ok(Page::new(&name, body).under("/rules").into_response())
}

fn sample(sample: &Option<NodeSample>) -> Markup {
    let NodeSample { count: total, names } = sample.clone().unwrap_or_default();
    html! {
        (count(total as usize, "node"))
        @for (place, name) in names.iter().enumerate() { (if place == 0 { ": " } else { ", " }) (node_link(name)) }
        @if total as usize > names.len() { ", …" }
    }
}

fn shortfalls(roll: &Roll, state: &Fleet, spec: &str) -> Vec<Vec<Markup>> {
    let failing = Having {
        groups: vec![(Facet::Failing, format!("{}/{spec}", Kind::Spec.noun()))],
        ..Having::default()
    };
    let names = roll.select(state, &Selector::default(), &failing, None);
    let nodes = names.into_iter().take(PAGE_ROWS).filter_map(|name| state.nodes.get(name));
    let rows = nodes.flat_map(|node| {
        node.derived.mismatches.iter().filter(|it| *it.spec == *spec).map(|it| {
            let found = html! { @if it.unknown { (badge("unknown", "")) } (text(&it.found)) };
            vec![node_link(&node.name), text(&it.requirement), text(&it.wanted), found]
        })
    });
    rows.collect()
}

fn versions(address: &Address, answer: &GetRuleResponse, room: &mut Room) -> Markup {
    let rows = answer.versions.iter().map(|it| {
        let number = html! {
            @if it.deleted { (it.version) " (deleted)" } @else { a href={ (address.with("version", it.version)) "#text" } { "Version " (it.version) } }
        };
        vec![number, ago(it.time.unwrap_or_default()), text(&it.author), text(&it.reason)]
    });
    room.table("Versions", &["Version", "When", "By", "Reason"], rows)
}

fn definition(state: &Fleet, kind: Kind, name: &str, version: u32) -> Markup {
    let history =
        name.parse().ok().and_then(|name| state.rule_histories.get(&Stored::key(kind, &name)));
    let stored = history.and_then(|it| {
        it.versions.iter().find(|it| it.stamp.version == version)?.manifest.as_ref()
    });
    let object = stored.and_then(|json| serde_json::from_str::<serde_json::Value>(json).ok());
    let whole = object.and_then(|object| yaml(&object).ok());
    html! {
        section.card #text {
            h2 { "Version " (version) }
            @match whole {
                None => p.muted { "This version is not kept." },
                Some(whole) => {
                    @let shown = &whole[..whole.floor_char_boundary(LONGEST_TEXT)];
                    pre { @for line in shown.lines() { (printable(line)) "\n" } }
                    @if shown.len() < whole.len() { p.muted { "This is the start of it; the command has all." } }
                }
            }
        }
    }
}
