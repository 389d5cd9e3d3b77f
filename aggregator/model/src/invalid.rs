//! The error of every parser in this crate.

use crate::text::quoted;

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
        Self { what, text: text.to_owned(), why: why.into() }
    }
}
