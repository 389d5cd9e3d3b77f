//! A list as CSV, and the command that gives the same.

use axum::body::Body;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use muster_model::text::printable;
use muster_tables::{Item, csv_row};
use tokio::sync::Semaphore;
use tonic::Status;

use super::address::Address;
use super::layout::Page;

/// One page of a list.
#[derive(Default)]
pub struct Rows {
    pub headings: Vec<String>,
    pub cells: Vec<Vec<String>>,
    /// Empty on the last page.
    pub next: String,
}

impl Rows {
    pub fn new<const N: usize>(
        headings: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
        next: String,
    ) -> Self {
        Self {
            headings: headings.map(String::from).into(),
            cells: rows.into_iter().map(Vec::from).collect(),
            next,
        }
    }

    /// The wide table.
    pub fn of<T: Item>(items: impl IntoIterator<Item = T>, next: String) -> Self {
        let headings = T::COLUMNS.iter().chain(T::WIDE_COLUMNS).map(ToString::to_string).collect();
        Self {
            headings,
            cells: items.into_iter().map(|it| [it.cells(), it.wide_cells()].concat()).collect(),
            next,
        }
    }
}

pub fn is_wanted(address: &Address) -> bool {
    address.get("format") == "csv"
}

/// Sends each page that `fetch` gives for a token. If a later one fails, the download breaks off, and is seen to.
pub async fn paged<F: Future<Output = Result<Rows, Status>> + Send>(
    name: &str,
    fetch: impl Fn(String) -> F + Send + Sync + 'static,
) -> Result<Response, Page> {
    /// A turn is for one page, so that a slow reader keeps nobody waiting.
    static TURNS: Semaphore = Semaphore::const_new(1);
    let mut rows = fetch(String::new()).await?;
    rows.cells.insert(0, std::mem::take(&mut rows.headings));
    let pieces = async_stream::try_stream! {
        loop {
            let cells = std::mem::take(&mut rows.cells);
            let write = move || cells.iter().map(csv_row).collect::<Result<String, _>>().map_err(std::io::Error::other);
            yield tokio::task::spawn_blocking(write).await??;
            if rows.next.is_empty() {
                break;
            }
            let _turn = TURNS.acquire().await;
            rows = fetch(rows.next).await.map_err(std::io::Error::other)?;
        }
    };
    let pieces = tokio_stream::StreamExt::map(pieces, |piece: std::io::Result<String>| piece);
    let disposition = format!("attachment; filename=\"muster-{name}.csv\"");
    let headers =
        [(CONTENT_TYPE, "text/csv; charset=utf-8".into()), (CONTENT_DISPOSITION, disposition)];
    Ok((headers, Body::from_stream(pieces)).into_response())
}

pub async fn whole(name: &str, rows: Rows) -> Result<Response, Page> {
    let rows = parking_lot::Mutex::new(rows);
    paged(name, move |_| std::future::ready(Ok(std::mem::take(&mut *rows.lock())))).await
}

/// A line for a shell.
#[derive(Clone)]
pub struct Command(String);

impl Command {
    pub fn new(words: &str) -> Self {
        Self(format!("muster {words}"))
    }

    /// Nothing, if it is empty.
    pub fn word(self, word: &str) -> Self {
        let word = printable(word);
        let quoted = shlex::try_quote(&word).unwrap_or_default();
        Self(if word.is_empty() { self.0 } else { format!("{} {quoted}", self.0) })
    }

    /// Nothing, if there is no value.
    pub fn flag(self, flag: &str, value: &str) -> Self {
        match value {
            "" => self,
            _ if value.starts_with('-') => self.word(&format!("{flag}={value}")),
            _ => self.word(flag).word(value),
        }
    }

    pub fn alone(&self) -> Markup {
        html! { p.export { code { (self.0) } } }
    }

    pub fn with_download(self, address: &Address) -> Markup {
        html! {
            p.export {
                a href=(address.first_page().with("format", "csv")) { "Download CSV" }
                " " code { (self.0) " -o csv" }
            }
        }
    }
}
