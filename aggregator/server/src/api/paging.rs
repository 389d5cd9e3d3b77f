//! Cuts lists into pages.

use std::time::{Duration, Instant};

use prost::Message;

use muster_fleet::error::{Error, Result};
use muster_fleet::placing::message::USUAL_BYTES;

pub const PAGE_TIME: Duration = Duration::from_secs(1);

pub fn page_size(asked: u32, default: usize, most: usize) -> usize {
    if asked == 0 { default } else { most.min(asked as usize) }
}

pub fn bad_page_token() -> Error {
    Error::invalid("page_token", "this is not a token from an earlier page")
}

/// The name after which a page starts.
pub fn read_name_token(token: &str) -> Result<String> {
    hex::decode(token).ok().and_then(|name| String::from_utf8(name).ok()).ok_or_else(bad_page_token)
}

/// The position at which a page starts.
pub fn read_position_token(token: &str) -> Result<usize> {
    if token.is_empty() { Ok(0) } else { token.parse().map_err(|_| bad_page_token()) }
}

/// As many messages as fit in a page, and at least one.
pub fn fill_page<T: Message>(messages: impl Iterator<Item = T>) -> Vec<T> {
    let mut bytes = 0;
    let fits = |message: &T| {
        let is_first = bytes == 0;
        bytes += message.encoded_len();
        is_first || bytes <= USUAL_BYTES
    };
    messages.take_while(fits).collect()
}

/// A page of a list that is computed afresh for each call.
pub struct Page {
    start: usize,
    size: usize,
}

impl Page {
    pub fn new(token: &str, size: u32) -> Result<Self> {
        Ok(Self { start: read_position_token(token)?, size: page_size(size, 500, 5000) })
    }

    /// Its messages, and the token for the next.
    pub fn of<T, M: Message>(&self, items: Vec<T>, message: impl Fn(T) -> M) -> (Vec<M>, String) {
        let total = items.len();
        let page = fill_page(items.into_iter().skip(self.start).take(self.size).map(message));
        let end = self.start + page.len();
        (page, if end < total { end.to_string() } else { String::new() })
    }
}

/// Answers `items` from `token` on, each in at most half a page, until half a page is full or the
/// time is up. Also returns the next token.
pub fn answer_page<Item, T: Message>(
    items: &[Item],
    token: &str,
    mut answer: impl FnMut(&Item) -> Result<T>,
) -> Result<(Vec<T>, String)> {
    let first = read_position_token(token)?;
    let (start, mut bytes, mut answers) = (Instant::now(), 0, Vec::new());
    for item in items.get(first..).ok_or_else(bad_page_token)? {
        if bytes > USUAL_BYTES / 2 || start.elapsed() > PAGE_TIME {
            break;
        }
        match answer(item) {
            Err(Error::NeedsTime) if !answers.is_empty() => break,
            answer => answers.push(answer?),
        }
        bytes += answers.last().map_or(0, Message::encoded_len);
    }
    let next = Some(first + answers.len()).filter(|next| *next < items.len());
    Ok((answers, next.map(|next| next.to_string()).unwrap_or_default()))
}

/// Up to `size` of `items` as messages, and the last of those if any item is left over.
pub fn take_page<T, M: Message>(
    items: impl Iterator<Item = T>,
    size: usize,
    message: impl Fn(&T) -> M,
) -> (Vec<M>, Option<T>) {
    let items: Vec<_> = items.take(size + 1).collect();
    let page = fill_page(items.iter().take(size).map(message));
    let last = page.len().checked_sub(1).filter(|_| page.len() < items.len());
    (page, last.and_then(|place| items.into_iter().nth(place)))
}
