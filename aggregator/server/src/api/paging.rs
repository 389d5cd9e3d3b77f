//! Cuts lists into pages.

use prost::Message;

use muster_fleet::error::{Error, Result};
use muster_fleet::placing::message::USUAL_BYTES;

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
