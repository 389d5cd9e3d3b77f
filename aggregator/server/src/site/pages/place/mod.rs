//! Explains where a pasted manifest fits. Nothing is bound.

mod answer;
pub mod verdicts;

use axum::body::Bytes;
use axum::extract::State;
use axum::extract::rejection::BytesRejection;
use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};
use muster_proto::v1::placement_service_server::PlacementService;
use muster_proto::v1::{BatchPlaceRequest, BatchPlaceResponse};
use tonic::{Request, Status};

use crate::site::address::Address;
use crate::site::download::Command;
use crate::site::layout::{Page, http_status};
use crate::site::table::Room;
use crate::site::widgets::{alert, empty, notice};
use crate::site::{Answer, Context, LARGEST_FORM, parcel};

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

/// Sends the browser to an address that holds or names the manifest.
pub async fn posted(State(site): Context, body: Result<Bytes, BytesRejection>) -> Answer {
    let body = body.map_err(|rejection| {
        let message = format!("the form was cut short, or is over {} MiB", LARGEST_FORM >> 20);
        Page::refusal(rejection.status(), &message)
    })?;
    let address = site.shelf.put(Address::read("", &body).exactly("manifest"));
    Ok(Redirect::to(&address.to_string()).into_response())
}

pub async fn page(State(site): Context, address: Address) -> Answer {
    let refusal = |manifest: &str, status: Status| {
        frame(manifest, alert(status.message()), true).with_status(http_status(&status))
    };
    let Some(manifest) = site.shelf.take(&address).map_err(|error| refusal("", error.into()))?
    else {
        let hint = "Paste Pods, Deployments, Jobs or the like, to see where they fit and why the \
            other nodes refuse them. Nothing is bound.";
        return Ok(frame(EXAMPLE, empty(hint), false).into_response());
    };
    let first = address.get("skip").parse().unwrap_or(0);
    let request = BatchPlaceRequest {
        manifest: manifest.to_string(),
        explain: true,
        page_token: first.to_string(),
        ..Default::default()
    };
    let batch = match manifest.is_empty() {
        true => BatchPlaceResponse::default(),
        false => site
            .api
            .batch_place(Request::new(request))
            .await
            .map_err(|it| refusal(&manifest, it))?
            .into_inner(),
    };
    Ok(frame(&manifest, results(&address, first, &batch, manifest.len()), true).into_response())
}

/// On a narrow screen an answer comes before the form, so that it is seen to have come.
fn frame(manifest: &str, results: Markup, is_answer: bool) -> Page {
    let form = html! {
        form.card method="post" action="/place" {
            label for="manifest" { "Manifest, in YAML or JSON" }
            // A browser drops the first line break, which would shift the lines that errors name.
            textarea #manifest name="manifest" rows="22" required spellcheck="false" wrap="off" {
                "\n" (manifest)
            }
            button { "Explain" }
        }
    };
    let body = html! {
        h1 { "Placement" }
        div.columns.editor { @if is_answer { div { (results) } (form) } @else { (form) div { (results) } } }
    };
    Page::new(if is_answer { "Placement, explained" } else { "Placement" }, body).under("/place")
}

fn results(
    address: &Address,
    first: usize,
    batch: &BatchPlaceResponse,
    manifest_bytes: usize,
) -> Markup {
    let nodes = address.to("/place/nodes", &parcel::FIELDS);
    let card = |(place, answer)| html! { section.card { (answer::render(answer, &nodes.with("workload", first + place))) } };
    let mut cards = batch.responses.iter().enumerate().map(card);
    let opening = cards.next().unwrap_or_default();
    let others = Room::less(opening.0.len() + manifest_bytes).fill(cards);
    let shown = batch.responses.len().min(1 + others.shown);
    let has_more = shown < batch.responses.len() || !batch.next_page_token.is_empty();
    html! {
        (opening) (others.markup)
        @if batch.responses.is_empty() { (notice("The manifest holds no workload.")) }
        @if !batch.skipped.is_empty() { (notice(&format!("Skipped: {}", batch.skipped.join(", ")))) }
        @if has_more || first > 0 {
            nav.pages aria-label="Workloads" {
                span {}
                @if first > 0 { a href=(address.first_page()) { "First workloads" } }
                @if has_more { a rel="next" href=(address.with("skip", first + shown)) { "Further workloads" } }
            }
        }
        @if address.has("kept") {
            p.muted.small { "This manifest is long or may hold a secret, so the address leaves it out and works only on this aggregator, and for a while." }
        } @else {
            p.muted.small { "This page's address holds the manifest, and can be shared." }
        }
        (Command::new("place -f FILE --explain").alone())
    }
}
