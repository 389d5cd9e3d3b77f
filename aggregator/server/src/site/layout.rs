//! The frame around each page, and the pieces that pages share.

use axum::Extension;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use muster_model::text::printable;
use tonic::{Code, Status};

use super::Site;
use super::session::SignedIn;
use muster_fleet::error::Error;

const TABS: [(&str, &str); 3] = [("/", "Fleet"), ("/nodes", "Nodes"), ("/place", "Placement")];

#[derive(Clone)]
pub struct Page {
    status: StatusCode,
    title: String,
    /// The path of the tab that it belongs to.
    tab: &'static str,
    body: Markup,
}

impl Page {
    pub fn new(title: &str, body: Markup) -> Self {
        Self { status: StatusCode::OK, title: title.into(), tab: "", body }
    }

    pub fn under(self, tab: &'static str) -> Self {
        Self { tab, ..self }
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub fn refusal(status: StatusCode, message: &str) -> Self {
        let title = status.canonical_reason().unwrap_or("Error");
        Self::new(title, html! { h1 { (title) } (alert(message)) }).with_status(status)
    }
}

impl From<Status> for Page {
    fn from(status: Status) -> Self {
        Self::refusal(http_status(&status), status.message())
    }
}

pub fn http_status(status: &Status) -> StatusCode {
    match status.code() {
        Code::InvalidArgument | Code::FailedPrecondition => StatusCode::BAD_REQUEST,
        Code::NotFound | Code::OutOfRange => StatusCode::NOT_FOUND,
        Code::Unavailable | Code::ResourceExhausted => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

impl From<Error> for Page {
    fn from(error: Error) -> Self {
        Status::from(error).into()
    }
}

/// It travels as an extension until [`frame`], by when it is known who has signed in.
impl IntoResponse for Page {
    fn into_response(self) -> Response {
        (self.status, Extension(self)).into_response()
    }
}

/// Gives a response that carries a [`Page`] its body.
pub fn frame(site: &Site, mut response: Response) -> Response {
    let Some(page) = response.extensions_mut().remove::<Page>() else { return response };
    let viewer = response.extensions_mut().remove::<SignedIn>();
    let may_see_alarms = viewer.is_some() || site.is_open();
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (page.title) " · Muster" }
                link rel="stylesheet" href="/style.css";
                link rel="icon" href="/icon.svg";
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                (masthead(site, page.tab, viewer))
                main #main tabindex="-1" {
                    @if may_see_alarms { (alarms(site)) }
                    (page.body)
                }
            }
        }
    };
    response.headers_mut().remove(CONTENT_LENGTH);
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/html; charset=utf-8"));
    response.map(|_| document.into_string().into())
}

fn masthead(site: &Site, tab: &str, viewer: Option<SignedIn>) -> Markup {
    html! {
        header.masthead {
            span.brand { img src="/icon.svg" alt="" width="24" height="24"; "Muster" }
            nav aria-label="Site" {
                @for (path, name) in TABS {
                    a href=(path) aria-current=[(path == tab).then_some("page")] { (name) }
                }
            }
            @if site.backend.is_demo { span.badge.warn { "Demo: every machine is simulated" } }
            @if let Some(SignedIn(name)) = viewer {
                form method="post" action="/sign-out" { button.quiet { "Sign out " (name) } }
            }
        }
    }
}

fn alarms(site: &Site) -> Markup {
    html! {
        @if site.backend.view.status().stale {
            (alert("The database is out of reach, so this may be out of date."))
        }
        @for alarm in site.backend.alarms.list(&site.backend.view.read()) { (alert(&alarm.message)) }
    }
}

pub fn alert(message: &str) -> Markup {
    html! { p.alert role="alert" { @for line in message.lines() { (printable(line)) "\n" } } }
}

pub fn card(title: &str, body: Markup) -> Markup {
    html! { section.card { h2 { (title) } (body) } }
}

/// It can take the focus, so that a keyboard can scroll it sideways.
pub fn table(name: &str, headings: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll role="region" aria-label=(name) tabindex="0" {
            table {
                thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
                tbody { (rows) }
            }
        }
    }
}

/// A card that holds a table of text, or nothing if there are no rows.
pub fn text_table<const N: usize>(
    title: &str,
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Markup {
    let rows = html! { @for row in rows { tr { @for cell in row { td { (printable(&cell)) } } } } };
    html! { @if !rows.0.is_empty() { (card(title, table(title, &headings, rows))) } }
}

/// A bar that is `part / whole` full. It is SVG because the pages allow no inline style.
pub fn bar(part: f64, whole: f64) -> Markup {
    let percent = if part > 0.0 { (100.0 * part / whole).clamp(1.0, 100.0) } else { 0.0 };
    html! {
        svg.bar aria-hidden="true" {
            rect.track width="100%" height="100%" rx="3" {}
            rect width=(format!("{percent:.1}%")) height="100%" rx="3" {}
        }
    }
}

pub fn node_link(name: &str) -> Markup {
    html! { a href={ "/nodes/" (name) } { (name) } }
}

pub fn badge(status: &str) -> Markup {
    let tone = match status {
        "Ready" => "good",
        "Unreachable" | "Drift" | "Fault" | "Mismatch" => "bad",
        "Cordoned" | "Unmonitored" => "warn",
        _ => "",
    };
    html! { span.badge.(tone) { (status) } " " }
}
