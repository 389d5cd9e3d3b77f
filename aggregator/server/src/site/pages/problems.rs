//! All that is wrong now, the worst and newest first.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use axum::response::IntoResponse;
use maud::{Markup, html};
use muster_fleet::error::Error;
use muster_model::Name;
use muster_tables::problem::{Problem, SEVERITIES};
use rustc_hash::FxHashSet;
use tonic::Status;

use crate::api;
use crate::site::address::Address;
use crate::site::download::{self, Command, Rows};
use crate::site::layout::Page;
use crate::site::table::Room;
use crate::site::widgets::{
    Paging, age_note, badge, choice, empty, filters, node_link, pills, selector_field,
    selector_hints, tone,
};
use crate::site::words::{ago, number, prose};
use crate::site::{Answer, Context, Site, roll};

/// The problems that an address asks for.
pub struct Found {
    /// Those of one page, or all for a download.
    pub problems: Vec<Problem>,
    pub paging: Paging,
    /// Whichever kind was asked for.
    pub kinds: BTreeMap<String, usize>,
    /// As in [`SEVERITIES`].
    pub severities: [usize; 3],
    /// The nodes with more than a notice.
    pub troubled: usize,
    pub age_note: Markup,
}

pub async fn find(site: &Arc<Site>, address: &Address) -> Result<Found, Status> {
    let (selector, address) = (api::selector(address.get("selector"))?, address.clone());
    if address.has("severity") && !SEVERITIES.contains(&address.get("severity")) {
        return Err(Error::invalid(
            "severity",
            format!("a severity is one of {}", SEVERITIES.join(", ")),
        )
        .into());
    }
    let (violations, backend) = (site.violations().await?, site.backend.clone());
    site.with_roll(move |roll, state| {
        let alarms = Vec::from_iter(backend.alarms.list(state).into_iter().map(Problem::of_alarm));
        let selected = roll::selected(state, &selector);
        let is_selected = |name: &Name| selected.as_ref().is_none_or(|names| names.contains(name));
        let of_nodes = roll
            .problems
            .iter()
            .filter(|(name, _)| is_selected(name))
            .map(|(_, problems)| problems);
        let violated = violations.value.iter().filter(|it| {
            selected.is_none() || it.node.parse().is_ok_and(|name| is_selected(&name))
        });
        let is_troubled =
            |problems: &Vec<Problem>| problems.first().is_some_and(|worst| worst.rank() < 2);
        let otherwise_well =
            violated.clone().filter(|it| !roll.problems.get(&*it.node).is_some_and(is_troubled));
        let troubled = of_nodes.clone().filter(|it| is_troubled(it)).count()
            + FxHashSet::from_iter(otherwise_well.map(|it| &it.node)).len();

        let [kind, severity] = ["kind", "severity"].map(|field| address.get(field));
        let (mut found, mut kinds, mut severities) =
            (Vec::new(), BTreeMap::<&str, usize>::new(), [0; 3]);
        let all =
            of_nodes.flatten().chain(violated).chain(alarms.iter().filter(|_| selected.is_none()));
        for problem in all.filter(|it| severity.is_empty() || it.severity == severity) {
            *kinds.entry(&problem.kind).or_default() += 1;
            severities[problem.rank()] += 1;
            found.extend((kind.is_empty() || problem.kind == kind).then_some(problem));
        }
        let paging = Paging::new(&address, found.len());
        let range = if download::is_wanted(&address) { 0..found.len() } else { paging.range() };
        Found {
            problems: in_order(&mut found, range).iter().map(|it| (*it).clone()).collect(),
            paging,
            kinds: kinds.into_iter().map(|(kind, count)| (kind.into(), count)).collect(),
            severities,
            troubled,
            age_note: age_note(&violations),
        }
    })
    .await
}

/// What would lie in `range` if all were sorted.
fn in_order<T: Ord>(items: &mut [T], range: std::ops::Range<usize>) -> &[T] {
    if range.end < items.len() {
        items.select_nth_unstable(range.end);
    }
    if (1..range.end).contains(&range.start) {
        items[..range.end].select_nth_unstable(range.start);
    }
    items[range.clone()].sort_unstable();
    &items[range]
}

pub async fn page(State(site): Context, address: Address) -> Answer {
    let found = find(&site, &address).await;
    if download::is_wanted(&address) {
        return download::whole("problems", Rows::of(found?.problems, String::new())).await;
    }
    let severities = [("", "Any")].into_iter().chain(SEVERITIES.map(|it| (it, it)));
    let form = html! {
        (filters(&address, "Filter", html! {
            (selector_field(&address)) (choice(&address, "severity", "Severity", severities)) (address.hidden(&["kind"]))
        }))
        (selector_hints(&site.backend.view.read(), address.get("selector")))
    };
    let page = Page::asked(&address, "Problems", form, found.map(|found| list(&address, &found)));
    let is_filtered =
        ["selector", "severity", "kind", "page"].iter().any(|field| address.has(field));
    Ok(if is_filtered && address.get("kind") != "Alarm" { page } else { page.listing_alarms() }
        .into_response())
}

fn list(address: &Address, found: &Found) -> Markup {
    let entries =
        Room::whole().fill(found.problems.iter().map(|it| entry(it, true, Markup::default())));
    let tests = ["kind", "severity"]
        .into_iter()
        .filter(|it| address.has(it))
        .map(|it| format!("{it}={}", address.get(it)));
    let command = Command::new("get problems")
        .flag("-l", address.get("selector"))
        .flag("--field-selector", &Vec::from_iter(tests).join(","));
    let is_filtered = ["selector", "severity", "kind"].iter().any(|field| address.has(field));
    html! {
        (kinds(address, found, true))
        @if found.problems.is_empty() {
            (empty(if is_filtered { "No problem matches." } else { "Nothing is wrong." }))
        } @else {
            div.card { ul.problems { (entries.markup) } }
            (found.paging.links(address, entries.shown, "problem"))
        }
        (found.age_note)
        (command.with_download(address))
    }
}

/// Each kind with its count, as a link to its list.
pub fn kinds(address: &Address, found: &Found, offers_all: bool) -> Markup {
    let all = offers_all.then(|| ("", found.kinds.values().sum()));
    let links = all.into_iter().chain(found.kinds.iter().map(|(kind, count)| (&**kind, *count))).map(|(kind, count)| {
        let words = html! { (if kind.is_empty() { "All" } else { kind }) " " strong { (number(count)) } };
        (address.first_page().with("kind", kind), words, offers_all && kind == address.get("kind"))
    });
    html! { @if !found.kinds.is_empty() { (pills("Kinds of problem", links)) } }
}

/// `more` goes beside its time.
pub fn entry(problem: &Problem, names_node: bool, more: Markup) -> Markup {
    html! {
        li.(tone(problem.severity)) {
            p {
                @if names_node && !problem.node.is_empty() { strong { (node_link(&problem.node)) } " " }
                (badge(&problem.kind, ""))
                span.muted { (problem.severity) @if let Some(time) = problem.since_time { " · " (ago(time)) } (more) }
            }
            p { (prose(&problem.message)) }
        }
    }
}
