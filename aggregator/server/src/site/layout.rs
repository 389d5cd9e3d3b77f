//! The frame around each page.

use axum::Extension;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use muster_model::text::printable;
use tonic::{Code, Status};

use super::Site;
use super::address::Address;
use super::session::SignedIn;
use super::widgets::alert;
use super::words::{count, prose, text};
use muster_fleet::error::Error;

const ALARMS_SHOWN: usize = 2;

/// Each tab's pages. The first is where the tab leads.
const TABS: [(&str, &[(&str, &str)]); 8] = [
    ("Fleet", &[("/", "Fleet")]),
    (
        "Problems",
        &[
            ("/problems", "All"),
            ("/findings", "Findings"),
            ("/drift", "Drift"),
            ("/lemons", "Lemons"),
        ],
    ),
    (
        "Nodes",
        &[
            ("/nodes", "All"),
            ("/classes", "Classes"),
            ("/outliers", "Outliers"),
            ("/compare", "Compare"),
            ("/awaited", "Awaited"),
            ("/gpus", "GPUs"),
            ("/disks", "Disks"),
            ("/nics", "NICs"),
            ("/dimms", "DIMMs"),
        ],
    ),
    ("Map", &[("/map", "Map")]),
    ("Capacity", &[("/capacity", "Free"), ("/bindings", "Bound work")]),
    ("Changes", &[("/changes", "Changes")]),
    ("Rules", &[("/rules", "Rules")]),
    ("Placement", &[("/place", "Placement")]),
];

#[derive(Clone)]
pub struct Page {
    status: StatusCode,
    title: String,
    /// The path of the page in [`TABS`] that it is, or lies under.
    tab: String,
    lists_alarms: bool,
    searched: String,
    body: Markup,
}

impl Page {
    pub fn new(title: &str, body: Markup) -> Self {
        Self {
            status: StatusCode::OK,
            title: title.into(),
            tab: String::new(),
            lists_alarms: false,
            searched: String::new(),
            body,
        }
    }

    /// One of those in [`TABS`], with links to the others of its tab.
    pub fn listed(address: &Address, title: &str, body: Markup) -> Self {
        let path = address.path.trim_end_matches('/');
        let siblings =
            TABS.iter().map(|(_, pages)| *pages).find(|pages| pages.iter().any(|it| it.0 == path));
        let body = html! {
            div.title {
                h1 { (title) }
                @if let Some(pages @ [_, _, ..]) = siblings {
                    nav.siblings aria-label="Related pages" {
                        @for (other, name) in pages {
                            a href=(address.to(other, &["selector"])) aria-current=[(*other == path).then_some("page")] { (name) }
                        }
                    }
                }
            }
            (body)
        };
        Self::new(title, body).under(path)
    }

    /// The same, with its form, which stays if what was typed there is refused.
    pub fn asked(
        address: &Address,
        title: &str,
        form: Markup,
        answer: Result<Markup, Status>,
    ) -> Self {
        let (status, answer) = match answer {
            Ok(answer) => (StatusCode::OK, answer),
            Err(refusal) => (http_status(&refusal), alert(refusal.message())),
        };
        Self::listed(address, title, html! { (form) (answer) }).with_status(status)
    }

    pub fn under(self, tab: &str) -> Self {
        Self { tab: tab.into(), ..self }
    }

    /// It needs no banner for them.
    pub fn listing_alarms(self) -> Self {
        Self { lists_alarms: true, ..self }
    }

    pub fn searching(self, text: &str) -> Self {
        Self { searched: text.into(), ..self }
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub fn refusal(status: StatusCode, message: &str) -> Self {
        let title = status.canonical_reason().unwrap_or("Error");
        Self::new(
            title,
            html! { h1 { (title) } (alert(message)) p { a href="/" { "Go to the fleet" } } },
        )
        .with_status(status)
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
    let may_see_fleet = viewer.is_some() || site.is_open();
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (text(&page.title)) " · Muster" }
                link rel="stylesheet" href="/style.css";
                link rel="icon" href="/icon.svg";
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                (masthead(site, &page, viewer, may_see_fleet))
                main #main tabindex="-1" {
                    @if may_see_fleet { (alarms(site, &page)) }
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

fn masthead(site: &Site, page: &Page, viewer: Option<SignedIn>, may_see_fleet: bool) -> Markup {
    html! {
        header.masthead {
            span.brand { img src="/icon.svg" alt="" width="24" height="24"; "Muster" }
            @if may_see_fleet {
                nav aria-label="Site" {
                    @for (name, pages) in TABS {
                        @let is_current = pages.iter().any(|(path, _)| *path == page.tab);
                        a href=(pages[0].0) aria-current=[is_current.then_some("true")] { (name) }
                    }
                }
                form.search role="search" action="/search" {
                    input type="search" name="q" value=(printable(&page.searched)) aria-label="Search the fleet"
                        placeholder="Name, serial, address, model, label" spellcheck="false" autocapitalize="off";
                }
            }
            @if let Some(SignedIn(name)) = viewer {
                form method="post" action="/sign-out" { button.quiet { "Sign out " (name) } }
            }
            @if site.backend.is_demo { p.demo { "Demo: every machine is simulated" } }
        }
    }
}

fn alarms(site: &Site, page: &Page) -> Markup {
    let alarms = if page.lists_alarms {
        Vec::new()
    } else {
        site.backend.alarms.list(&site.backend.view.read())
    };
    html! {
        @if site.backend.view.status().stale {
            (alert("The database is out of reach, so this may be out of date."))
        }
        @for alarm in alarms.iter().take(ALARMS_SHOWN) {
            p.alert { a href="/problems" { strong { "Alarm" } } " " (prose(&alarm.message)) }
        }
        @if alarms.len() > ALARMS_SHOWN {
            p.alert { a href="/problems?kind=Alarm" { (count(alarms.len() - ALARMS_SHOWN, "more alarm")) } }
        }
    }
}
