//! Explains where a pasted manifest fits. Nothing is bound.

use std::collections::{BTreeMap, BTreeSet};

use axum::body::Bytes;
use axum::extract::State;
use axum::extract::rejection::BytesRejection;
use maud::{Markup, html};
use muster_fleet::placing::words;
use muster_model::text::printable;
use muster_proto::v1::placement_service_server::PlacementService;
use muster_proto::v1::{BatchPlaceRequest, BatchPlaceResponse, PlaceResponse, Rejection};
use tonic::Request;

use super::form::Form;
use super::layout::{Page, alert, http_status, node_link, table};
use super::words::{count, number};
use super::{Answer, Context, LARGEST_FORM};

const NAMES_SHOWN: usize = 8;
const EXAMPLE: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector:
        kubernetes.io/arch: amd64
      containers:
        - name: web
          image: nginx
          resources:
            requests: {cpu: 500m, memory: 1Gi}
";

pub async fn blank() -> Page {
    let hint = "Paste Pods, Deployments, Jobs or the like, to see where they fit and why the \
        other nodes refuse them. Nothing is bound.";
    page(EXAMPLE, html! { p.card.muted { (hint) } })
}

pub async fn explained(State(site): Context, body: Result<Bytes, BytesRejection>) -> Answer {
    let body = body.map_err(|rejection| {
        let message = format!("the form was cut short, or is over {} MiB", LARGEST_FORM >> 20);
        Page::refusal(rejection.status(), &message)
    })?;
    let manifest = Form::read(&body).get("manifest").to_owned();
    if manifest.is_empty() {
        return Ok(page("", results(&BatchPlaceResponse::default())));
    }
    let request =
        BatchPlaceRequest { manifest: manifest.clone(), explain: true, ..Default::default() };
    Ok(match site.api.batch_place(Request::new(request)).await {
        Ok(answers) => page(&manifest, results(answers.get_ref())),
        Err(status) => page(&manifest, alert(status.message())).with_status(http_status(&status)),
    })
}

fn page(manifest: &str, results: Markup) -> Page {
    let body = html! {
        h1 { "Placement" }
        div.columns.editor {
            form.card method="post" action="/place" {
                label for="manifest" { "Manifest, in YAML or JSON" }
                // A browser drops the first line break, which would shift the lines that errors name.
                textarea #manifest name="manifest" rows="22" required spellcheck="false" wrap="off" {
                    "\n" (manifest)
                }
                button { "Explain" }
            }
            div { (results) }
        }
    };
    Page::new("Placement", body).under("/place")
}

fn results(batch: &BatchPlaceResponse) -> Markup {
    html! {
        @for answer in &batch.responses { section.card { (workload(answer)) } }
        @if batch.responses.is_empty() { p.notice { "The manifest holds no workload." } }
        @if !batch.skipped.is_empty() {
            p.notice { "Skipped: " (printable(&batch.skipped.join(", "))) }
        }
        @if !batch.next_page_token.is_empty() {
            p.notice { "These are the first workloads. " code { "muster place -f" } " answers them all." }
        }
    }
}

fn workload(answer: &PlaceResponse) -> Markup {
    let title = html! { h2 { (answer.kind) " " (printable(&answer.workload)) } };
    if let Some(error) = &answer.error {
        return html! { @if !answer.workload.is_empty() { (title) } (alert(error)) };
    }
    let (wanted, placed) = (answer.requested_replicas, answer.placed_replicas);
    html! {
        div.heading {
            (title)
            span.badge.good[placed == wanted].bad[placed < wanted] {
                @match (wanted, placed) {
                    (1, 0) => "Fits nowhere",
                    (1, _) => { "Fits " (count(answer.feasible_count as usize, "node")) },
                    _ => { (number(placed)) " of " (number(wanted)) " replicas fit" },
                }
            }
        }
        @for warning in &answer.warnings { p.notice { (printable(warning)) } }
        @if !answer.message.is_empty() { (alert(&answer.message)) }
        @if let Some(relief) = &answer.relief {
            p.notice {
                "It would fit " (count(relief.node_count as usize, "node")) " "
                strong { (printable(&words::relief(&relief.constraint))) }
            }
        }
        @for domain in &answer.domains {
            p {
                strong { (printable(&domain.key)) "=" (printable(&domain.value)) } " has room for "
                (number(domain.placed_replicas)) " of " (number(domain.requested_replicas)) ": "
                span.muted { (printable(&domain.message)) }
            }
        }
        @if let Some(preemption) = &answer.preemption {
            @let names = preemption.victims.iter().map(|it| html! { (printable(&it.name)) });
            p.notice { "It would fit by preempting " (some_of(names, preemption.victims.len())) "." }
        }
        @if wanted > 1 && placed > 0 { (destinations(answer)) }
        @if !answer.candidates.is_empty() { (candidates(answer)) }
        (rejections("Nearest nodes", &answer.nearest))
        (rejections("Nodes that refuse it", &answer.rejections))
    }
}

fn destinations(answer: &PlaceResponse) -> Markup {
    let mut replicas = BTreeMap::<_, usize>::new();
    answer.assignments.iter().for_each(|it| *replicas.entry(&it.node).or_default() += 1);
    let names = replicas.iter().map(|(node, replicas)| {
        html! { (node_link(node)) @if *replicas > 1 { " (" (replicas) ")" } }
    });
    html! { p { "Replicas go to " (some_of(names, replicas.len())) "." } }
}

fn candidates(answer: &PlaceResponse) -> Markup {
    let plugins: BTreeSet<_> = answer.candidates.iter().flat_map(|it| it.scores.keys()).collect();
    let short_names = plugins.iter().map(|name| name.trim_start_matches("NodeResources"));
    let headings: Vec<_> = ["Node", "Score"].into_iter().chain(short_names).collect();
    let rows = html! {
        @for candidate in &answer.candidates {
            tr {
                th scope="row" { (node_link(&candidate.node)) }
                td { strong { (candidate.score) } }
                @for plugin in &plugins { td.muted { (candidate.scores.get(*plugin).unwrap_or(&0)) } }
            }
        }
    };
    html! {
        h3 { "Best of " (count(answer.feasible_count as usize, "node")) }
        (table("Best nodes", &headings, rows))
    }
}

fn rejections(title: &str, groups: &[Rejection]) -> Markup {
    let rows = html! {
        @for group in groups {
            tr {
                td { (some_of(group.nodes.iter().map(|name| node_link(name)), group.node_count as usize)) }
                td {
                    @for [wanted, actual] in group.failures.iter().map(words::failure) {
                        p {
                            "Wanted: " strong { (printable(&wanted)) } br;
                            span.muted { "Found: " (printable(&actual)) }
                        }
                    }
                }
            }
        }
    };
    html! { @if !groups.is_empty() { h3 { (title) } (table(title, &["Nodes", "Why"], rows)) } }
}

fn some_of(names: impl Iterator<Item = Markup>, total: usize) -> Markup {
    let names: Vec<_> = names.take(NAMES_SHOWN).collect();
    html! {
        @for (index, name) in names.iter().enumerate() { @if index > 0 { ", " } (name) }
        @if total > names.len() { " and " (number(total - names.len())) " more" }
    }
}
