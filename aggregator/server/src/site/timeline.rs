//! A node's changes, newest first.

use maud::{Markup, html};
use muster_model::text::printable;
use muster_proto::v1::{ListNodeChangesResponse, NodeChange, ValueChange};

use super::form::link;
use super::words::{ago, count, moment};

/// More changed labels than this are folded away.
const LABELS_SHOWN: usize = 4;

pub fn render(name: &str, page: &ListNodeChangesResponse, is_later_page: bool) -> Markup {
    let path = format!("/nodes/{name}");
    let has_news = |it: &&NodeChange| it.events.len() + it.labels.len() + it.taints.len() > 0;
    html! {
        ol.timeline { @for change in page.changes.iter().filter(has_news) { (entry(&path, change)) } }
        nav.pages aria-label="Timeline" {
            @if is_later_page { a href={ (path) "#timeline" } { "Newest" } }
            @if !page.next_page_token.is_empty() {
                a href={ (link(&path, [("before", &*page.next_page_token)])) "#timeline" } { "Older" }
            } @else if let Some(horizon) = page.horizon_time {
                span.muted { "Changes up to " (moment(horizon)) " are no longer kept." }
            }
        }
    }
}

fn entry(path: &str, change: &NodeChange) -> Markup {
    let time = change.time.unwrap_or_default();
    let is_loss = change.events.iter().any(|event| event.description.starts_with("drift: "));
    let labels = html! { @for label in &change.labels { (difference("", label)) } };
    html! {
        li.bad[is_loss] {
            p.muted {
                a href=(link(path, [("at", &*time.to_string())])) { (ago(time)) }
                " · " (change.cause) " by " (printable(&change.actor))
            }
            @for event in &change.events { p { (printable(&event.description)) } }
            @if !change.reason.is_empty() { p { q { (printable(&change.reason)) } } }
            @for taint in &change.taints { div.taint { (difference("taint ", taint)) } }
            @if change.labels.len() > LABELS_SHOWN {
                details { summary { (count(change.labels.len(), "label")) } (labels) }
            } @else {
                (labels)
            }
        }
    }
}

fn difference(noun: &str, ValueChange { key, old_value, new_value }: &ValueChange) -> Markup {
    html! {
        @match (old_value, new_value) {
            (Some(old), Some(new)) => p.diff { (noun) (key) ": " (old) " → " (new) },
            (None, Some(new)) => p.diff.good { "+ " (noun) (key) "=" (new) },
            (_, None) => p.diff.bad { "− " (noun) (key) },
        }
    }
}
