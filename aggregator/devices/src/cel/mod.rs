//! Device selectors in CEL, with Kubernetes' libraries.
//!
//! The `cel` crate parses. It checks no types and counts no cost, and the API server does both, so
//! those are done here.

mod eval;
mod functions;
mod lower;
mod operators;
mod reads;
mod types;
mod value;

use std::fmt;
use std::sync::{Arc, OnceLock};

use muster_model::ArcStr;
use serde::{Deserialize, Serialize};

use crate::Traits;

/// As in Kubernetes.
const LONGEST: usize = 10 * 1024;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Failure {
    Error(String),
    /// It has read what differs between like devices, and must be run on each with its marks.
    NeedsMarks,
    TooCostly,
}

/// Its serde form is its text, which is compiled again when it is first run.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Expression {
    text: ArcStr,
    #[serde(skip)]
    program: Arc<OnceLock<Result<lower::Program, String>>>,
}

impl Expression {
    /// Refuses what the API server refuses, but for its cost, which is counted as it runs.
    pub fn compile(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST {
            return Err(format!("may not be more than {LONGEST} bytes"));
        }
        let expression = Self { text: text.into(), program: Arc::default() };
        expression.program().map_err(String::clone)?;
        Ok(expression)
    }

    fn program(&self) -> Result<&lower::Program, &String> {
        self.program.get_or_init(|| lower::compile(&self.text)).as_ref()
    }

    /// If so, it has the same answer for both.
    pub(crate) fn cannot_tell_apart(&self, a: &Traits, b: &Traits) -> bool {
        self.program().is_ok_and(|program| program.reads.are_equal_in(a, b))
    }

    /// Takes its cost from `work`.
    pub(crate) fn test(&self, device: &Traits, work: &mut usize) -> Result<bool, Failure> {
        eval::run(self.program().map_err(|why| Failure::Error(why.clone()))?, device, work)
    }
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Expression {}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

#[cfg(test)]
mod tests;
