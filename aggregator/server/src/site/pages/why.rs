//! Why a node has a label, taint or resource, or lacks it.

use axum::extract::{Path, State};
use axum::response::IntoResponse;
use maud::{Markup, html};
use muster_proto::v1::node_service_server::NodeService;
use muster_proto::v1::rule_service_server::RuleService;
use muster_proto::v1::{ExplainKeyRequest, ExplainKeyResponse, GetNodeRequest, Node, RuleReport};
use muster_tables::why;
use tonic::Request;

use super::rules::source_link;
use crate::site::address::Address;
use crate::site::download::Command;
use crate::site::layout::{Page, http_status};
use crate::site::table::{Room, left_out};
use crate::site::widgets::{alert, badge, empty, field, filters, node_link};
use crate::site::words::{prose, text};
use crate::site::{Answer, Context};

pub async fn page(State(site): Context, Path(name): Path<String>, address: Address) -> Answer {
    let request = GetNodeRequest { name: name.clone(), ..Default::default() };
    let node =
        site.api.get_node(Request::new(request)).await?.into_inner().node.unwrap_or_default();
    let key = why::key_in(address.get("key"));
    let request = ExplainKeyRequest { node: name.clone(), key: key.into(), min_revision: 0 };
    let (answer, refusal) = match site.api.explain_key(Request::new(request)).await {
        Ok(answer) => (
            html! { (explanation(&node, answer.get_ref())) (Command::new("why").word(&name).word(key).alone()) },
            None,
        ),
        Err(_) if key.is_empty() => {
            (empty("Give the key of a label, taint or resource that it has, or should have."), None)
        }
        Err(status) => (alert(status.message()), Some(http_status(&status))),
    };
    let body = html! {
        h1 { "Why, on " (node_link(&name)) }
        (filters(&address, "Ask", field(&address, "key", "Key", "nvidia.com/gpu")))
        (answer)
    };
    Ok(Page::new(&format!("Why, on {name}"), body)
        .under("/nodes")
        .with_status(refusal.unwrap_or_default())
        .into_response())
}

fn explanation(node: &Node, answer: &ExplainKeyResponse) -> Markup {
    let rules = Room::whole().fill(answer.rules.iter().map(|rule| report(rule, answer)));
    html! {
        div.card {
            @for sentence in why::holdings(node, answer) { p { strong { (text(&sentence)) } } }
            @for note in answer.notes.iter().take(20) { p.muted { (prose(note)) } }
        }
        (rules.markup)
        (left_out(answer.rules.len() - rules.shown, "rule"))
    }
}

fn report(rule: &RuleReport, answer: &ExplainKeyResponse) -> Markup {
    let tone = |matched| if matched { "good" } else { "warn" };
    html! {
        section.card {
            div.heading { h2 { (source_link(&rule.source)) } (badge(&why::verdict(rule, answer), tone(rule.matched))) }
            @if !rule.terms.is_empty() {
                ul.problems {
                    @for term in &rule.terms {
                        li.(tone(term.matched)) {
                            p { (text(&why::term(term))) }
                            @for line in why::evidence(term) { p.diff { (text(&line)) } }
                        }
                    }
                }
            }
        }
    }
}
