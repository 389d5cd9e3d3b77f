//! The one reader of the YAML and JSON that people write.
//!
//! [`parse`] gives a tree in which every scalar is the text as typed (`true`, `0300`, `1.10`) and
//! every value knows its line. [`Field`] walks it, so that an error found at any stage, however
//! late, names the line and the field. Serde cannot do that once a value is deserialised.

mod field;
mod paste;
mod tree;

use std::fmt;

pub use field::{Field, Notes, boolean};
pub use tree::{Document, parse};

/// Bad input, and where it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// From 1.
    pub line: u32,
    /// From 1.
    pub column: u32,
    /// Such as `spec.containers[0].name`; empty for a syntax error or a whole document.
    pub field: String,
    pub message: String,
}

impl Error {
    /// An error about a file as a whole.
    pub fn of_file(message: &str) -> Self {
        Self { line: 1, column: 1, field: String::new(), message: message.into() }
    }

    /// `FILE:LINE:COLUMN: FIELD: MESSAGE`.
    pub fn in_file(&self, file: &str) -> String {
        format!("{file}:{self}")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: ", self.line, self.column)?;
        if !self.field.is_empty() {
            write!(f, "{}: ", self.field)?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

pub type Result<T> = std::result::Result<T, Error>;
