//! A node's taints, labels and annotations, each with where it comes from.

use maud::{Markup, html};
use muster_proto::v1::Node;
use muster_tables::node::{label_source, taint_source};
use muster_tables::words::taint;

use crate::site::address::{Address, link};
use crate::site::pages::rules::source_link;
use crate::site::table::Room;
use crate::site::widgets::{card, folded};
use crate::site::words::{count, text};

pub fn render(node: &Node, address: &Address, room: &mut Room) -> Markup {
    let asking = format!("/nodes/{}/why", node.name);
    // Only the present can be explained.
    let source = |source: &str, key: &str| {
        html! {
            (source_link(source)) @if !address.has("at") { " " a.why href=(link(&asking, "key", key)) { "why" } }
        }
    };
    let taints = node
        .taints
        .iter()
        .map(|it| vec![html! { code { (taint(it)) } }, source(&taint_source(node, it), &it.key)]);
    let mut labels: Vec<_> =
        node.labels.iter().map(|(key, value)| (label_source(node, key), key, value)).collect();
    labels.sort();
    let (built_in, given): (Vec<_>, Vec<_>) = labels.into_iter().partition(|it| it.0 == "built-in");
    let row = |(from, key, value): &(String, &String, &String)| {
        let label = format!("{key}={value}");
        vec![
            html! { a href=(address.to("/nodes", &["at"]).with("selector", &label)) { code { (label) } } },
            source(from, key),
        ]
    };
    let annotations =
        node.annotations.iter().map(|(key, value)| vec![html! { code { (key) } }, text(value)]);
    html! {
        div.entries {
            (card("Taints", room.table("Taints", &["Taint", "Source"], taints)))
            (card("Labels", html! {
                (room.table("Labels", &["Label", "Source"], given.iter().map(row)))
                (folded(&count(built_in.len(), "built-in label"), room.table("Built-in labels", &["Label", "Source"], built_in.iter().map(row))))
                @if !address.has("at") { p.rest { a href=(asking) { "Why does it lack a label?" } } }
            }))
            (card("Annotations", room.table("Annotations", &["Key", "Value"], annotations)))
        }
    }
}
