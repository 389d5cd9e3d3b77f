//! What has changed across the fleet.

use std::time::{Duration, Instant};

use axum::extract::State;
use axum::response::IntoResponse;
use maud::{Markup, html};
use muster_proto::v1::node_service_server::NodeService;
use muster_proto::v1::{ListNodeChangesRequest, ListNodeChangesResponse};
use muster_tables::history::{ABOUT, HEADINGS, rows};
use muster_tables::moment::parse;
use tonic::{Request, Status};

use crate::site::address::Address;
use crate::site::download::{self, Command, Rows};
use crate::site::layout::Page;
use crate::site::table::{PAGE_ROWS, Room};
use crate::site::timeline::{self, Scope};
use crate::site::widgets::{choice, empty, field, filters, notice, selector_field, selector_hints};
use crate::site::words::{moment, number, read_time};
use crate::site::{Answer, Context, Site};

/// How long a page looks for changes that match, at first and when it is asked to look further.
const GLANCE: Duration = Duration::from_millis(15);
const SEARCH: Duration = Duration::from_secs(5);
/// A glance reads at least so many changes' worth of pages, however slowly.
const LEAST_READ: u64 = 5000;
/// A download is oldest first, so it is held whole.
const MOST_DOWNLOADED: usize = 10_000;

pub async fn page(State(site): Context, address: Address) -> Answer {
    if download::is_wanted(&address) {
        let answer = read(&site, &address.first_page(), MOST_DOWNLOADED, Duration::MAX).await?;
        return download::whole(
            "changes",
            Rows::new(HEADINGS, answer.changes.iter().rev().flat_map(rows), String::new()),
        )
        .await;
    }
    let form = html! {
        (filters(&address, "Filter", html! {
            (selector_field(&address))
            (field(&address, "node", "Or one node", ""))
            (choice(&address, "about", "About", [("", "Anything")].into_iter().chain(ABOUT.map(|it| (it, it)))))
            (field(&address, "text", "Mentions", "BIOS"))
            (field(&address, "by", "Made by", ""))
            (field(&address, "since", "Since", "12h"))
            (field(&address, "until", "Until", "2026-03-01"))
        }))
        (selector_hints(&site.backend.view.read(), address.get("selector")))
    };
    let answer =
        read(&site, &address, PAGE_ROWS, if address.has("before") { SEARCH } else { GLANCE }).await;
    let answer = answer
        .map(|answer| html! { (node_hint(&site, &address, &answer)) (list(&address, answer)) });
    Ok(Page::asked(&address, "Changes", form, answer).into_response())
}

async fn read(
    site: &Site,
    address: &Address,
    wanted: usize,
    patience: Duration,
) -> Result<ListNodeChangesResponse, Status> {
    let [name, selector, about, actor, text, page_token] =
        ["node", "selector", "about", "by", "text", "before"].map(|it| address.get(it).to_owned());
    let (since_time, until_time) =
        (read_time(address, "since", parse)?, read_time(address, "until", parse)?);
    let request = ListNodeChangesRequest {
        name,
        selector,
        about,
        actor,
        text,
        since_time,
        until_time,
        ..Default::default()
    };
    let (start, mut all) = (
        Instant::now(),
        ListNodeChangesResponse { next_page_token: page_token, ..Default::default() },
    );
    let is_log_short = site.backend.view.status().revision < LEAST_READ;
    loop {
        let page_size = (wanted - all.changes.len()).max(PAGE_ROWS) as u32;
        let request = ListNodeChangesRequest {
            page_size,
            page_token: all.next_page_token,
            ..request.clone()
        };
        let page = site.api.list_node_changes(Request::new(request)).await?.into_inner();
        all.changes.extend(page.changes);
        (all.next_page_token, all.horizon_time) = (page.next_page_token, page.horizon_time);
        if all.changes.len() > wanted {
            all.changes.truncate(wanted);
            all.next_page_token =
                all.changes.last().map(|last| last.revision.to_string()).unwrap_or_default();
        }
        if all.next_page_token.is_empty()
            || all.changes.len() == wanted
            || !is_log_short && start.elapsed() > patience
        {
            return Ok(all);
        }
    }
}

fn node_hint(site: &Site, address: &Address, answer: &ListNodeChangesResponse) -> Markup {
    let is_in_doubt = address.has("node") && answer.changes.is_empty();
    let missing =
        is_in_doubt.then(|| site.backend.view.read().node(address.get("node")).err()).flatten();
    missing.map(|error| notice(&error.to_string())).unwrap_or_default()
}

fn list(address: &Address, answer: ListNodeChangesResponse) -> Markup {
    let entries = timeline::render(&answer.changes, Scope::Fleet, &mut Room::whole());
    let flags = [
        ("-l", "selector"),
        ("--about", "about"),
        ("--text", "text"),
        ("--by", "by"),
        ("--since", "since"),
        ("--until", "until"),
    ];
    let command = Command::new("history").word(address.get("node"));
    let command = flags
        .into_iter()
        .fold(command, |command, (flag, field)| command.flag(flag, address.get(field)));
    let is_cut_short = answer.changes.len() < PAGE_ROWS && !answer.next_page_token.is_empty();
    html! {
        @if !entries.markup.0.is_empty() { div.card { (entries.markup) } }
        @else if is_cut_short { (empty("None of the latest changes matches. Older ones have yet to be searched.")) }
        @else { (empty("No changes found.")) }
        (links(address, &answer, entries.shown, if is_cut_short { "Search older changes" } else { "Older" }, ""))
        (command.flag("--limit", &MOST_DOWNLOADED.to_string()).with_download(address))
        p.muted.small { "A download has the last " (number(MOST_DOWNLOADED)) " changes that match, oldest first." }
    }
}

/// Leads to the changes before the `shown` first ones, and back.
pub fn links(
    address: &Address,
    page: &ListNodeChangesResponse,
    shown: usize,
    older: &str,
    fragment: &str,
) -> Markup {
    let before = match page.changes.get(shown.max(1) - 1).filter(|_| shown < page.changes.len()) {
        Some(last) => last.revision.to_string(),
        None => page.next_page_token.clone(),
    };
    html! {
        nav.pages aria-label="Changes" {
            span.muted {
                @if let Some(horizon) = page.horizon_time.filter(|_| before.is_empty()) { "Changes up to " (moment(horizon)) " are no longer kept." }
            }
            @if address.has("before") { a href={ (address.first_page()) (fragment) } { "Newest" } }
            @if !before.is_empty() { a rel="next" href={ (address.with("before", before)) (fragment) } { (older) } }
        }
    }
}
