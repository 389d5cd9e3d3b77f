//! Go's `text/template` with the Sprig functions, as NFD runs it: a missing field is an error.
//!
//! No crate both follows Go's semantics and counts its work, which lets a rule be stopped.

mod format;
mod functions;
mod lexer;
mod parser;
mod run;
mod syntax;
mod value;

use std::collections::BTreeMap;
use std::rc::Rc;

use arcstr::ArcStr;
use muster_model::text::quoted;
use serde::Serialize;

use crate::budget::{Budget, Failure};
use crate::facts::Device;
use syntax::Program;
use value::Value;

const LARGEST_TEMPLATE: usize = 64 << 10;

#[derive(Debug, Serialize)]
#[serde(transparent)]
pub(crate) struct Template {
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
        data: &Value,
        pairs: &mut Vec<(ArcStr, ArcStr)>,
        budget: &mut Budget,
    ) -> Result<(), Failure> {
        const STEPS_PER_LINE: usize = 8;
        let output = run::run(self.program.as_ref().map_err(Clone::clone)?, data, budget)?;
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

/// What each term selected, by domain and feature: the data of a template.
#[derive(Default)]
pub(crate) struct Selections(BTreeMap<ArcStr, BTreeMap<ArcStr, Vec<Device>>>);

impl Selections {
    pub fn of(&mut self, feature: &str) -> &mut Vec<Device> {
        let (domain, name) = feature.split_once('.').unwrap_or((feature, ""));
        self.0.entry(domain.into()).or_default().entry(name.into()).or_default()
    }

    pub fn into_value(self) -> Value {
        let list = |hits: Vec<Device>| Value::flat_list(hits.into_iter().map(Value::Record));
        let domain = |features: BTreeMap<_, _>| {
            Value::Data(Rc::new(features.into_iter().map(|(k, hits)| (k, list(hits))).collect()))
        };
        Value::Data(Rc::new(self.0.into_iter().map(|(name, all)| (name, domain(all))).collect()))
    }
}
