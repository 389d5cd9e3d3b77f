//! Go's `text/template` with the Sprig functions, as NFD runs it: a missing field is an error.
//!
//! No crate both follows Go's semantics and counts its work, which lets a rule be stopped.
//! This crate does no I/O and reads no clock.

mod budget;
mod format;
mod functions;
mod lexer;
mod parser;
mod pattern;
mod run;
mod syntax;
mod value;

use std::rc::Rc;
use std::sync::Arc;

use arcstr::ArcStr;
use muster_model::text::quoted;
use serde::Serialize;

pub use budget::{Budget, Failure};
pub use pattern::Pattern;
use syntax::Program;
use value::Value;

const LARGEST_TEMPLATE: usize = 64 << 10;

#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct Template {
    source: String,
    #[serde(skip)]
    program: Result<Program, String>,
}

impl Template {
    pub fn new(source: &str) -> Self {
        let program = match source.len() {
            ..=LARGEST_TEMPLATE => parser::parse(source),
            _ => Err(format!("a template may have at most {LARGEST_TEMPLATE} bytes")),
        };
        Self { source: source.into(), program }
    }

    /// Why it does not parse.
    pub fn error(&self) -> Option<&String> {
        self.program.as_ref().err()
    }

    /// Runs the template, and appends a pair for each `key=value` line of its output.
    pub fn expand(
        &self,
        data: &Data,
        pairs: &mut Vec<(ArcStr, ArcStr)>,
        budget: &mut Budget,
    ) -> Result<(), Failure> {
        const STEPS_PER_LINE: usize = 8;
        let output = run::run(self.program.as_ref().map_err(Clone::clone)?, &data.0, budget)?;
        for line in output.split('\n').map(str::trim).filter(|line| !line.is_empty()) {
            budget.spend(STEPS_PER_LINE)?;
            let malformed = || format!("the output line {} must be key=value", quoted(line));
            let (key, value) = line.split_once('=').ok_or_else(malformed)?;
            pairs.push((key.into(), value.into()));
        }
        Ok(())
    }

    /// Whether some output line could have this key, going by the template's fixed text.
    pub fn could_give(&self, key: &str) -> bool {
        self.program.as_ref().map_or(self.source.contains(key), |program| program.could_give(key))
    }
}

/// A map of strings, in the order of its keys.
pub type Record = Arc<[(ArcStr, ArcStr)]>;

/// What a template reads.
pub struct Data(Value);

impl Data {
    pub fn records(records: impl IntoIterator<Item = Record>) -> Self {
        Self(Value::flat_list(records.into_iter().map(Value::Record)))
    }

    pub fn fields(fields: impl IntoIterator<Item = (ArcStr, Self)>) -> Self {
        Self(Value::Data(Rc::new(fields.into_iter().map(|(name, data)| (name, data.0)).collect())))
    }
}
