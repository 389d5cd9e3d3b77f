//! The error of every parser in this crate.

use crate::text::{lookalike_hint, quoted};

/// Text that is not what it should be, with the reason.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid {what} {}: {why}", quoted(.text))]
pub struct Invalid {
    pub what: &'static str,
    pub text: String,
    pub why: String,
}

impl Invalid {
    pub fn new(what: &'static str, text: &str, why: impl Into<String>) -> Self {
        let (mut why, hint) = (why.into(), lookalike_hint(text));
        // `why` may be the refusal of a part of `text`.
        if !why.ends_with(&hint) {
            why += &hint;
        }
        Self { what, text: text.to_owned(), why }
    }
}
