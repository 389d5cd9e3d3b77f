//! What each node says to one workload.

use std::ops::Bound;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::response::IntoResponse;
use maud::{Markup, html};
use muster_fleet::error::Result;
use muster_fleet::state::State as Fleet;
use muster_proto::v1::PlaceResponse;

use super::answer::{failures, replicas};
use crate::background::Turns;
use crate::questions::verdicts;
use crate::site::address::Address;
use crate::site::download::Command;
use crate::site::layout::Page;
use crate::site::table::Room;
use crate::site::widgets::{badge, empty, field, filters, node_link};
use crate::site::words::{count, number, text};
use crate::site::{Answer, Context, parcel};

const NODES_SHOWN: usize = 20;
const DEADLINE: Duration = Duration::from_secs(2);

pub async fn page(State(site): Context, address: Address) -> Answer {
    static TURNS: Turns = Turns::new(1);
    let (manifest, state) =
        (site.shelf.take(&address)?.unwrap_or_default(), site.backend.view.read());
    let body = TURNS.run(move || render(&state, &manifest, &address)).await?;
    Ok(Page::new("Placement, node by node", body).under("/place").into_response())
}

fn render(state: &Fleet, manifest: &str, address: &Address) -> Result<Markup> {
    let (workload, start) = (address.get("workload").parse().unwrap_or(0), Instant::now());
    let ask = |names: &[String]| {
        verdicts::of(state, manifest, workload, names, || start.elapsed() > DEADLINE)
    };
    let chosen = address.has("only").then(|| ask(&[])).transpose()?.map(|(whole, _)| whole);
    let chosen = chosen.as_ref().map(replicas);
    let part = address.get("name").to_lowercase();
    let later =
        state.nodes.range::<_, str>((Bound::Excluded(address.get("after")), Bound::Unbounded));
    let names = later.map(|(name, _)| name.as_str()).filter(|name| {
        name.contains(&part) && chosen.as_ref().is_none_or(|it| it.contains_key(name))
    });
    let names: Vec<_> = names.take(NODES_SHOWN + 1).map(String::from).collect();
    let (whole, answers) = ask(&names[..names.len().min(NODES_SHOWN)])?;
    let given = replicas(&whole);
    let rows = names
        .iter()
        .zip(&answers)
        .map(|(name, answer)| row(name, given.get(&**name).copied().unwrap_or(0), answer));
    let rows = Room::whole().rows(
        "Nodes",
        &["Node", "Verdict", "Room, on its own", "What stops more"],
        rows,
    );
    let last = names[..rows.shown].last().filter(|_| rows.shown < names.len());
    Ok(html! {
        div.title {
            h1 { (whole.kind) " " (text(&whole.workload)) ", node by node" }
            a href=(address.to("/place", &parcel::FIELDS)) { "Back to the answer" }
        }
        (filters(address, "Look up", html! {
            (address.hidden(&parcel::FIELDS)) (address.hidden(&["workload"])) (field(address, "name", "Name contains", ""))
        }))
        @if names.is_empty() { (empty("No node has such a name.")) } @else { div.card.flush { (rows.markup) } }
        nav.pages aria-label="Pages" {
            span {}
            @if address.has("after") { a href=(address.first_page()) { "First" } }
            @if let Some(last) = last { a rel="next" href=(address.with("after", last)) { "Next" } }
        }
        (Command::new("place -f FILE --node NAME").alone())
    })
}

fn row(name: &str, given: usize, alone: &PlaceResponse) -> Vec<Markup> {
    let verdict = match (given, alone.placed_replicas) {
        (0, 0) => badge("Refuses it", "bad"),
        (0, _) => badge("Fits, and is not chosen", ""),
        _ => badge(&format!("Gets {}", count(given, "replica")), "good"),
    };
    let why = html! {
        // A node that is asked for by name is the only near one.
        @for rejection in &alone.nearest { (failures(&rejection.failures)) }
        @if alone.nearest.is_empty() { (text(&alone.message)) }
    };
    vec![
        node_link(name),
        verdict,
        html! { (number(alone.placed_replicas)) " of " (number(alone.requested_replicas)) },
        why,
    ]
}
