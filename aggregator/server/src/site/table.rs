//! Tables and lists that stop before a page grows too large.

use maud::{Markup, PreEscaped, html};

use super::words::{count, text};

/// What the lists of one page may take together, in bytes. A page stays under 300 kB.
pub const PAGE_BYTES: usize = 230_000;
/// A cell that is no longer stays on one line.
const SHORT_CELL: usize = 22;
pub const PAGE_ROWS: usize = 50;

pub struct Room {
    left: usize,
    most_for_one: usize,
}

/// As many items as there was room for.
pub struct Filled {
    pub markup: Markup,
    pub shown: usize,
}

impl Room {
    /// For a page with one long list.
    pub fn whole() -> Self {
        Self { left: PAGE_BYTES, most_for_one: PAGE_BYTES }
    }

    /// For a page with several, none of which may crowd out the rest.
    pub fn shared() -> Self {
        Self { left: PAGE_BYTES, most_for_one: PAGE_BYTES / 3 }
    }

    /// For a page that has spent some bytes already.
    pub fn less(spent: usize) -> Self {
        Self { left: PAGE_BYTES.saturating_sub(spent), ..Self::whole() }
    }

    pub fn fill(&mut self, items: impl IntoIterator<Item = Markup>) -> Filled {
        let (mut markup, mut shown) = (String::new(), 0);
        for PreEscaped(item) in items {
            if markup.len() + item.len() > self.left.min(self.most_for_one) {
                break;
            }
            markup += &item;
            shown += 1;
        }
        self.left -= markup.len();
        Filled { markup: PreEscaped(markup), shown }
    }

    /// The first cell names its row. On a narrow screen the others follow it, each with its heading.
    pub fn rows(
        &mut self,
        name: &str,
        headings: &[impl AsRef<str>],
        rows: impl IntoIterator<Item = Vec<Markup>>,
    ) -> Filled {
        let row = |cells: Vec<Markup>| {
            html! {
                tr {
                    @for (place, (cell, heading)) in cells.iter().zip(headings).enumerate() {
                        @if place == 0 {
                            th scope="row" { @if cell.0.is_empty() { "–" } @else { (cell) } }
                        } @else if cell.0.is_empty() {
                            td {}
                        } @else {
                            td class=[(cell.0.len() <= SHORT_CELL).then_some("n")] data-h=(heading.as_ref()) { (cell) }
                        }
                    }
                }
            }
        };
        let Filled { markup, shown } = self.fill(rows.into_iter().map(row));
        // It can take the focus, so that a keyboard can scroll it sideways.
        let markup = html! {
            @if shown > 0 {
                div.scroll role="group" aria-label=(name) tabindex="0" {
                    table {
                        thead { tr { @for heading in headings { th scope="col" { (heading.as_ref()) } } } }
                        tbody { (markup) }
                    }
                }
            }
        };
        Filled { markup, shown }
    }

    /// As [`Room::rows`], and says how many are left out.
    pub fn table(
        &mut self,
        name: &str,
        headings: &[impl AsRef<str>],
        rows: impl IntoIterator<Item = Vec<Markup>>,
    ) -> Markup {
        let rows = Vec::from_iter(rows);
        let total = rows.len();
        let Filled { markup, shown } = self.rows(name, headings, rows);
        html! { (markup) (left_out(total - shown, "row")) }
    }

    pub fn text_table<const N: usize>(
        &mut self,
        name: &str,
        headings: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Markup {
        self.table(
            name,
            &headings,
            rows.into_iter().map(|row| row.iter().map(|cell| text(cell)).collect()),
        )
    }
}

pub fn left_out(number: usize, noun: &str) -> Markup {
    html! { @if number > 0 { p.muted { "This page has no room for " (count(number, &format!("more {noun}"))) "; the command has all." } } }
}

/// `Largest block` for the command line's `LARGEST-BLOCK`.
pub fn heading(column: &str) -> String {
    let word = |(place, word): (usize, &str)| match word {
        "GPUS" | "CPUS" | "NICS" => format!("{}s", &word[..3]),
        "CPU" | "MAC" | "UUID" | "VBIOS" | "NUMA" | "MT/S" | "ID" => word.into(),
        _ if place > 0 => word.to_lowercase(),
        _ => {
            word.chars().take(1).chain(word.chars().skip(1).flat_map(char::to_lowercase)).collect()
        }
    };
    column.split('-').enumerate().map(word).collect::<Vec<_>>().join(" ")
}
