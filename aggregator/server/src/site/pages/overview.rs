//! The fleet at a glance: what is wrong, what is free, what has changed, and what there is.

use std::cmp::Reverse;
use std::time::Duration;

use axum::extract::State;
use axum::response::IntoResponse;
use maud::{Markup, html};
use muster_proto::v1::ListNodeChangesRequest;
use muster_proto::v1::node_service_server::NodeService;
use tonic::Request;

use super::capacity;
use super::problems::{self, Found};
use crate::questions::facets::Facet;
use crate::site::address::{Address, link};
use crate::site::layout::Page;
use crate::site::roll::{Roll, Tally};
use crate::site::table::Room;
use crate::site::timeline::{self, Scope};
use crate::site::widgets::{age_note, bar, card, folded, preview};
use crate::site::words::{count, number, text};
use crate::site::{Answer, Context, Site};

const BARS: usize = 6;
const MOST_BARS: usize = 40;
const PROBLEMS_SHOWN: usize = 10;
const CHANGES_SHOWN: u32 = 4;
/// The rest of the page needs no database, and should not wait long for one.
const CHANGES_DEADLINE: Duration = Duration::from_secs(2);

pub async fn page(State(site): Context) -> Answer {
    let all = Address::new("/problems");
    let (found, free, changes) =
        tokio::join!(problems::find(&site, &all), site.capacity("", &[]), latest_changes(&site));
    let (found, free) = (found?, free?);
    let (node_count, tiles, charts) =
        site.with_roll(|roll, _| (roll.node_count(), tiles(roll), charts(roll))).await?;
    let awaited = site.backend.view.read().awaited.by_key.len();
    let body = html! {
        div.title {
            h1 { "Fleet" }
            @if node_count > 0 { (verdict(&found)) }
            @if awaited > 0 { a href="/awaited" { (count(awaited, "machine")) " awaited" } }
        }
        @if node_count == 0 {
            (card("No nodes yet", html! {
                p { "Start " code { "muster-agent run" } " on a machine, and it will appear here." }
            }))
            @if !found.problems.is_empty() { (attention(&all, &found)) }
        } @else {
            (tiles)
            div.columns {
                div { (attention(&all, &found)) }
                div {
                    (preview("Free now", "Capacity", "/capacity", html! { (capacity::glance(&free.value)) (age_note(&free)) }))
                    (preview("Latest changes", "All changes", "/changes", changes))
                }
            }
            (charts)
        }
    };
    Ok(Page::new("Fleet", body).under("/").listing_alarms().into_response())
}

fn verdict(found: &Found) -> Markup {
    let [critical, warnings, _] = found.severities;
    let counts = [(critical, "critical problem"), (warnings, "warning")];
    let counts: Vec<_> = counts
        .into_iter()
        .filter(|it| it.0 > 0)
        .map(|(number, noun)| count(number, noun))
        .collect();
    html! {
        @if counts.is_empty() {
            p.verdict.good { "Nothing is wrong" }
        } @else {
            p.verdict.(if critical > 0 { "bad" } else { "warn" }) {
                (counts.join(" and ")) @if found.troubled > 0 { " on " (count(found.troubled, "node")) }
            }
        }
    }
}

fn attention(all: &Address, found: &Found) -> Markup {
    let total: usize = found.severities.iter().sum();
    let body = html! {
        @if total == 0 { p.muted { "Every node is reachable and whole, and no alarm is raised." } }
        @else {
            (problems::kinds(all, found, false))
            ul.problems { @for problem in found.problems.iter().take(PROBLEMS_SHOWN) { (problems::entry(problem, true, Markup::default())) } }
        }
        @if total > PROBLEMS_SHOWN { p.rest { a href=(all) { "and " (count(total - PROBLEMS_SHOWN, "other problem")) } } }
        (found.age_note)
    };
    preview("Needs attention", "All problems", all, body)
}

async fn latest_changes(site: &Site) -> Markup {
    let request =
        Request::new(ListNodeChangesRequest { page_size: CHANGES_SHOWN, ..Default::default() });
    let answer = match site.backend.view.status().stale {
        true => None,
        false => {
            tokio::time::timeout(CHANGES_DEADLINE, site.api.list_node_changes(request)).await.ok()
        }
    };
    match answer {
        Some(Ok(answer)) if answer.get_ref().changes.is_empty() => {
            html! { p.muted { "No change is on record." } }
        }
        Some(Ok(answer)) => {
            timeline::render(&answer.get_ref().changes, Scope::Glance, &mut Room::shared()).markup
        }
        _ => html! { p.muted { "These need the database, which has not answered." } },
    }
}

fn tiles(roll: &Roll) -> Markup {
    let total = |facet| number(roll.tallies(facet).iter().map(|it| it.group.amount).sum::<u64>());
    let statuses = roll.tallies(Facet::Status);
    let troubles = [
        ("Unreachable", "Unreachable", "bad"),
        ("Drift", "With drift", "bad"),
        ("Cordoned", "Cordoned", "info"),
    ];
    html! {
        div.tiles {
            a.tile href="/nodes" { span { "Nodes" } strong { (number(roll.node_count())) } }
            a.tile href="/classes" { span { "CPU cores" } strong { (total(Facet::Cpu)) } }
            a.tile href="/gpus" { span { "GPUs" } strong { (total(Facet::Gpu)) } }
            @for (status, caption, tone) in troubles {
                @let nodes = statuses.iter().find(|it| it.group.name == status).map_or(0, |it| it.nodes);
                a.tile.(tone)[nodes > 0] href=(link("/nodes", "status", status)) {
                    span { (caption) } strong { (number(nodes)) }
                }
            }
        }
    }
}

fn charts(roll: &Roll) -> Markup {
    let charts = [
        (Facet::Cpu, "Nodes by CPU"),
        (Facet::Gpu, "GPUs by model"),
        (Facet::Link, "Nodes by fastest link"),
        (Facet::Drift, "Nodes by drift"),
        (Facet::Model, "Nodes by machine"),
        (Facet::Os, "Nodes by OS"),
        (Facet::Kernel, "Nodes by kernel"),
    ];
    html! { div.charts { @for (facet, title) in charts { (card(title, chart(roll.tallies(facet), facet))) } } }
}

/// Each bar leads to the list of its nodes.
fn chart(mut tallies: Vec<Tally>, facet: Facet) -> Markup {
    let size = |it: &Tally| if facet == Facet::Gpu { it.group.amount } else { it.nodes as u64 };
    tallies.sort_by_key(|it| Reverse(size(it)));
    let Some(longest) = tallies.first().map(size) else { return Markup::default() };
    let rest = tallies.split_off(BARS.min(tallies.len()));
    tallies.sort_by_key(|it| Reverse(it.group.rank));
    let bars = |tallies: &[Tally]| {
        html! {
            ul.chart.(facet.field()) {
                @for tally in tallies.iter().take(MOST_BARS) {
                    li {
                        a href=(link("/nodes", facet.field(), &tally.group.name)) {
                            span { (text(facet.caption(&tally.group.name))) }
                            " " strong { (number(size(tally))) }
                            (bar(size(tally) as f64, longest as f64))
                        }
                    }
                }
            }
            @if tallies.len() > MOST_BARS { p.muted { "and " (count(tallies.len() - MOST_BARS, "smaller group")) } }
        }
    };
    html! { (bars(&tallies)) @if !rest.is_empty() { (folded(&count(rest.len(), "smaller group"), bars(&rest))) } }
}
