//! The pieces that pages share.

use maud::{Markup, html};
use muster_fleet::state::State;
use muster_model::Selector;
use muster_model::hints::KnownLabels;
use muster_model::text::printable;
use muster_parts::health::{CRITICAL, WARNING};

use super::address::{Address, link};
use super::kept::Counted;
use super::table::PAGE_ROWS;
use super::words::{ago, count, number, prose, text};

pub fn alert(message: &str) -> Markup {
    html! { p.alert role="alert" { @for line in message.lines().take(20) { (prose(line)) "\n" } } }
}

pub fn notice(message: &str) -> Markup {
    html! { p.notice { (prose(message)) } }
}

/// Nothing, if there is no body.
pub fn card(title: &str, body: Markup) -> Markup {
    html! { @if !body.0.is_empty() { section.card { h2 { (title) } (body) } } }
}

/// A card that shows the start of what another page has.
pub fn preview(title: &str, more: &str, address: impl maud::Render, body: Markup) -> Markup {
    html! { section.card { div.heading { h2 { (title) } a.more href=(address) { (more) } } (body) } }
}

pub fn empty(message: &str) -> Markup {
    html! { p.card.empty { (prose(message)) } }
}

pub fn folded(summary: &str, body: Markup) -> Markup {
    html! { @if !body.0.is_empty() { details { summary { (summary) } (body) } } }
}

/// A bar that is `part / whole` full. It is SVG because the pages allow no inline style.
pub fn bar(part: f64, whole: f64) -> Markup {
    let percent = if part > 0.0 { (100.0 * part / whole).clamp(1.0, 100.0) } else { 0.0 };
    html! { svg.bar aria-hidden="true" { rect width=(format!("{percent:.1}%")) height="100%" {} } }
}

pub fn node_address(name: &str) -> Address {
    Address::new(format!("/nodes/{name}"))
}

pub fn node_link(name: &str) -> Markup {
    html! { @if !name.is_empty() { a href=(node_address(name)) { (name) } } }
}

/// The class that colours a severity.
pub fn tone(severity: &str) -> &'static str {
    match severity {
        CRITICAL => "bad",
        WARNING => "warn",
        _ => "info",
    }
}

pub fn badge(words: &str, tone: &str) -> Markup {
    html! { span.badge.(tone) { (text(words)) } " " }
}

pub fn field(address: &Address, name: &str, label: &str, example: &str) -> Markup {
    html! {
        label.wide[name == "selector"] {
            (label)
            input name=(name) value=(printable(address.get(name))) placeholder=(example) spellcheck="false" autocapitalize="off";
        }
    }
}

pub fn selector_field(address: &Address) -> Markup {
    field(address, "selector", "Label selector", "rack=r1,muster/gpu-count>0")
}

/// Each option is a value and its name.
pub fn choice<'a>(
    address: &Address,
    name: &str,
    label: &str,
    options: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Markup {
    html! {
        label {
            (label)
            select name=(name) {
                @for (value, words) in options { option value=(value) selected[value == address.get(name)] { (words) } }
            }
        }
    }
}

pub fn filters(address: &Address, verb: &str, fields: Markup) -> Markup {
    html! { form.filters action=(address.path) { (fields) button { (verb) } } }
}

/// Points out what no node has. A bare word may be a model or a serial, which the search finds.
pub fn selector_hints(state: &State, typed: &str) -> Markup {
    let is_word = !typed.is_empty() && !typed.contains(['=', '!', '<', '>', '(']);
    let hints = match typed.parse::<Selector>() {
        Ok(selector) if !state.nodes.is_empty() => state.placement.index.hints(&selector),
        Ok(_) => Vec::new(),
        Err(_) if is_word => vec!["a selector names labels".into()],
        Err(_) => Vec::new(),
    };
    html! {
        @for hint in hints {
            p.notice {
                (text(&hint))
                @if is_word {
                    @if !hint.ends_with('?') { "." }
                    " " a href=(link("/search", "q", typed)) { "Search the fleet for " (text(typed)) }
                }
            }
        }
    }
}

/// A row of links, of which one may be the present page.
pub fn pills(label: &str, links: impl IntoIterator<Item = (Address, Markup, bool)>) -> Markup {
    html! {
        nav.pills aria-label=(label) {
            @for (address, words, is_current) in links {
                a href=(address) aria-current=[is_current.then_some("true")] { (words) }
            }
        }
    }
}

pub fn age_note<V>(counted: &Counted<V>) -> Markup {
    html! {
        @if let Some(time) = counted.as_of {
            p.muted.small { "Counted " (ago(time.into())) ". The fleet has changed since, and is being counted again." }
        }
    }
}

/// One page of a list whose length is known.
pub struct Paging {
    start: usize,
    total: usize,
}

impl Paging {
    pub fn new(address: &Address, total: usize) -> Self {
        let page =
            address.get("page").parse().unwrap_or(1).clamp(1, total.div_ceil(PAGE_ROWS).max(1));
        let skip = address.get("skip").parse::<usize>().unwrap_or(0);
        Self { start: ((page - 1) * PAGE_ROWS + skip % PAGE_ROWS).min(total), total }
    }

    pub fn range(&self) -> std::ops::Range<usize> {
        self.start..self.total.min(self.start + PAGE_ROWS)
    }

    /// `shown` is less than a page if its rows were very long.
    pub fn links(&self, address: &Address, shown: usize, noun: &str) -> Markup {
        let from = |start: usize| {
            let skip =
                Some(start % PAGE_ROWS).filter(|skip| *skip > 0).map(|skip| skip.to_string());
            address.with("page", start / PAGE_ROWS + 1).with("skip", skip.unwrap_or_default())
        };
        html! {
            nav.pages aria-label="Pages" {
                span.muted { (number(self.start + 1)) "–" (number(self.start + shown)) " of " (count(self.total, noun)) }
                @if self.start > 0 { a rel="prev" href=(from(self.start.saturating_sub(PAGE_ROWS))) { "Previous" } }
                @if self.start + shown < self.total { a rel="next" href=(from(self.start + shown.max(1))) { "Next" } }
            }
        }
    }
}
