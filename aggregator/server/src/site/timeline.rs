//! Changes of nodes, newest first.

use std::time::{Duration, SystemTime};

use maud::{Markup, html};
use muster_proto::Timestamp;
use muster_proto::v1::{NodeChange, NodeEvent};
use muster_tables::history::{events, tells};

use super::table::{Filled, Room, left_out};
use super::widgets::{folded, node_address, node_link};
use super::words::{ago, count, text};

/// More events than this are folded away.
const EVENTS_SHOWN: usize = 5;
const MOST_EVENTS: usize = 60;

#[derive(Clone, Copy)]
pub enum Scope {
    Fleet,
    /// The fleet's, with one line of each.
    Glance,
    /// With the time at which it is shown, if that is not now.
    Node(Option<Timestamp>),
}

/// The log keeps microseconds.
pub fn just_before(time: Timestamp) -> Timestamp {
    (SystemTime::from(time) - Duration::from_micros(1)).into()
}

/// Those that tell nothing count as shown.
pub fn render(changes: &[NodeChange], scope: Scope, room: &mut Room) -> Filled {
    let Filled { markup, shown } = room.fill(changes.iter().map(|change| entry(change, scope)));
    Filled { markup: html! { @if !markup.0.is_empty() { ol.timeline { (markup) } } }, shown }
}

fn entry(change: &NodeChange, scope: Scope) -> Markup {
    let (time, events) = (change.time.unwrap_or_default(), events(change));
    let shown = if matches!(scope, Scope::Glance) { 1 } else { EVENTS_SHOWN };
    let (first, rest) =
        events.split_at(if events.len() > shown + 1 { shown } else { events.len() });
    let at = |time: Timestamp| node_address(&change.node).with("at", time);
    let is_later = matches!(scope, Scope::Node(Some(shown)) if time > shown);
    let tone = ["bad", "good"]
        .into_iter()
        .find(|wanted| events.iter().any(|event| tone(event) == *wanted));
    html! {
        @if !events.is_empty() {
            li class=[if is_later { Some("later") } else { tone }] {
                p.muted {
                    @if !matches!(scope, Scope::Node(_)) { strong { (node_link(&change.node)) } " " }
                    (ago(time)) " · " (origin(change))
                    @if is_later { " · after the time shown" }
                    " " span.sides {
                        @if !tells(change, "registered") { " " a href=(at(just_before(time))) { "before" } }
                        @if !tells(change, "deleted") { " " a href=(at(time)) { "after" } }
                    }
                }
                @for event in first { (line(event)) }
                (folded(&count(rest.len(), "more line"), html! {
                    @for event in rest.iter().take(MOST_EVENTS) { (line(event)) }
                    (left_out(rest.len().saturating_sub(MOST_EVENTS), "line"))
                }))
                @if !change.reason.is_empty() { p { q { (text(&change.reason)) } } }
            }
        }
    }
}

/// `operator by alice`. Of a node's own report, its name is said already.
pub fn origin(change: &NodeChange) -> Markup {
    html! { (text(&change.cause)) @if change.actor != change.node { " by " (text(&change.actor)) } }
}

fn line(event: &NodeEvent) -> Markup {
    let is_entry = matches!(&*event.subject, "label" | "taint" | "annotation");
    html! { p class=[is_entry.then_some("diff")] { (text(&event.description)) } }
}

fn tone(event: &NodeEvent) -> &'static str {
    match &*event.action {
        "raised" | "unreachable" | "deleted" => "bad",
        "ended" | "reachable" => "good",
        // Release 0.1.0 recorded only the words.
        _ if event.description.starts_with("drift: ") => "bad",
        _ => "",
    }
}
