//! One node, as it is or as it was.

use std::collections::BTreeMap;

use axum::extract::{Path, State};
use axum::http::{StatusCode, Uri};
use maud::{Markup, html};
use muster_hardware::finding_in_words;
use muster_model::Quantity;
use muster_model::text::printable;
use muster_parts::health::is_critical;
use muster_proto::Timestamp;
use muster_proto::v1::node_service_server::NodeService;
use muster_proto::v1::placement_service_server::PlacementService;
use muster_proto::v1::{
    BindingFilter, GetNodeRequest, ListBindingsRequest, ListNodeChangesRequest, Node,
};
use muster_units::binary;
use tonic::{Code, Request};

use super::form::{Form, link};
use super::layout::{Page, alert, badge, bar, card, table, text_table};
use super::words::{ago, moment};
use super::{Answer, Context, Site, hardware, timeline};
use muster_fleet::error::Error;

const CHANGES_SHOWN: u32 = 20;

pub async fn page(State(site): Context, Path(name): Path<String>, uri: Uri) -> Answer {
    let fields = Form::of_query(&uri);
    let at_time = read_time(fields.get("at"))?;
    let node = site.api.get_node(Request::new(GetNodeRequest {
        name: name.clone(),
        at_time,
        ..Default::default()
    }));
    let changes = site.api.list_node_changes(Request::new(ListNodeChangesRequest {
        name: name.clone(),
        page_size: CHANGES_SHOWN,
        page_token: fields.get("before").into(),
        ..Default::default()
    }));
    let (node, changes) = tokio::join!(node, changes);
    let has_past = changes.as_ref().is_ok_and(|answer| !answer.get_ref().changes.is_empty());
    // History needs the database, and the rest is worth showing without it.
    let timeline = card(
        "Timeline",
        match changes {
            Ok(answer) => {
                timeline::render(&name, answer.get_ref(), !fields.get("before").is_empty())
            }
            Err(status) => alert(status.message()),
        },
    );
    let node = match node {
        Ok(answer) => answer.into_inner().node.unwrap_or_default(),
        Err(status) if status.code() == Code::NotFound && has_past => {
            let body = html! { h1 { (name) } (alert(status.message())) (timeline) };
            return Err(Page::new(&name, body).under("/nodes").with_status(StatusCode::NOT_FOUND));
        }
        Err(status) => return Err(status.into()),
    };
    let work = if at_time.is_none() { work(&site, &node).await? } else { Markup::default() };
    let taints = node
        .taints
        .iter()
        .map(|it| [&it.key, &it.value, &it.effect, &it.source].map(String::clone));
    let annotations = node.annotations.iter().map(|(key, value)| [key.clone(), value.clone()]);
    let body = html! {
        (heading(&node, at_time))
        div.columns {
            div {
                @if let Some(inventory) = muster_parts::as_judged(&node) { (hardware::render(&inventory)) }
                (text_table("Taints", ["Key", "Value", "Effect", "Source"], taints))
                (work)
                (labels(&node))
                (text_table("Annotations", ["Key", "Value"], annotations))
            }
            div #timeline { (timeline) }
        }
    };
    Ok(Page::new(&name, body).under("/nodes"))
}

fn read_time(text: &str) -> Result<Option<Timestamp>, Error> {
    let time = (!text.is_empty()).then(|| humantime::parse_rfc3339_weak(text)).transpose();
    let advice = |_| Error::invalid("at", "write the time as 2026-03-01T09:30:00Z");
    Ok(time.map_err(advice)?.map(Timestamp::from))
}

fn heading(node: &Node, at_time: Option<Timestamp>) -> Markup {
    html! {
        div.heading {
            h1 { (node.name) }
            (badge(if node.ready { "Ready" } else { "Unreachable" }))
            @if node.unschedulable { (badge("Cordoned")) }
            @if node.unmonitored { (badge("Unmonitored")) }
            span.muted {
                @if let Some(time) = node.create_time { "Joined " (ago(time)) }
                @if let Some(time) = node.last_seen_time { " · seen " (ago(time)) }
                @if !node.agent_version.is_empty() { " · agent " (printable(&node.agent_version)) }
                @if !node.groups.is_empty() { " · in " (node.groups.join(", ")) }
            }
        }
        @if let Some(time) = at_time {
            p.notice {
                "This is how it was at " (moment(time)) ". "
                a href={ "/nodes/" (node.name) } { "See it now" }
            }
        }
        @for condition in &node.conditions {
            p.alert { strong { (condition.r#type) } " " (printable(&condition.message)) }
        }
        @for finding in node.findings.iter().filter(|it| !is_critical(it)) {
            p.notice { strong { "Warning" } " " (finding_in_words(finding)) }
        }
        @for hold in &node.holds {
            p.notice {
                strong { "Hold " (hold.name) } " " (printable(&hold.reason))
                @if !hold.actor.is_empty() { " · by " (printable(&hold.actor)) }
                @if let Some(time) = hold.end_time { " · until " (moment(time)) }
            }
        }
        @for problem in &node.problems {
            p.notice { strong { (printable(&problem.source)) } " " (printable(&problem.message)) }
        }
    }
}

/// By source, with the many that are built in last. Each leads to the nodes that share it.
fn labels(node: &Node) -> Markup {
    let mut by_source = BTreeMap::<_, Vec<_>>::new();
    for (key, value) in &node.labels {
        let source = node.label_sources.get(key).map_or("", String::as_str);
        by_source.entry((source == "built-in", source)).or_default().push(format!("{key}={value}"));
    }
    let rows = html! {
        @for ((_, source), labels) in by_source {
            @for label in labels {
                tr {
                    td { a href=(link("/nodes", [("selector", &*label)])) { code { (label) } } }
                    td.muted { (printable(source)) }
                }
            }
        }
    };
    card("Labels", table("Labels", &["Label", "Source"], rows))
}

async fn work(site: &Site, node: &Node) -> Result<Markup, Page> {
    let filter = Some(BindingFilter { node: node.name.clone(), ..Default::default() });
    let request = Request::new(ListBindingsRequest { filter, ..Default::default() });
    let page = site.api.list_bindings(request).await?.into_inner();
    let bindings = page.bindings.into_iter().map(|it| [it.namespace, it.name, it.kind]);
    let requests = html! {
        ul.chart {
            @for (resource, allocatable) in &node.allocatable {
                @let requested = node.requested.get(resource).map_or("0", String::as_str);
                @let [(part, requested), (whole, allocatable)] =
                    [requested, allocatable].map(|text| amount(resource, text));
                li.bad[part > whole] { div {
                    span { (resource) } " " strong { (requested) " of " (allocatable) }
                    (bar(part, whole))
                } }
            }
        }
    };
    Ok(html! {
        (card("Requested", requests))
        (text_table("Bound here", ["Namespace", "Name", "Kind"], bindings))
        @if !page.next_page_token.is_empty() {
            p.notice { "These are the first. " code { "muster get bindings" } " lists them all." }
        }
    })
}

/// A quantity as a number, and for people.
fn amount(resource: &str, text: &str) -> (f64, String) {
    let units = text.parse::<Quantity>().map_or(0.0, |it| it.millis() as f64 / 1000.0);
    let is_bytes =
        matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages-");
    (units, if is_bytes { binary(units as u64) } else { units.to_string() })
}
