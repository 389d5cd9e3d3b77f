//! The functions of templates: Go's own, and Sprig's pure ones.
//!
//! Every call pays for the size of its arguments and of its result. One whose result can be far
//! larger than its arguments pays before it allocates.

mod collections;
mod encodings;
mod logic;
mod numbers;
mod patterns;
mod strings;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use arcstr::ArcStr;
use muster_model::text::{did_you_mean, quoted};

use super::format::to_text;
use super::value::{Dict, Map, Value};
use crate::budget::{Budget, Failure};
use crate::pattern::Pattern;

const MANY: usize = usize::MAX;
/// Sprig has these, but a label must not depend on the time or on chance.
const IMPURE: &str = "ago date dateInZone dateModify now randAlpha randAlphaNum randAscii randBytes \
    randInt randNumeric shuffle unixEpoch uuidv4 env expandenv getHostByName";

type Outcome = Result<Value, Failure>;

#[derive(Debug)]
pub(super) struct Function {
    /// Its name, then any aliases, separated by spaces.
    names: &'static str,
    arguments: RangeInclusive<usize>,
    body: fn(&mut Call) -> Outcome,
}

const fn function(
    names: &'static str,
    arguments: RangeInclusive<usize>,
    body: fn(&mut Call) -> Outcome,
) -> Function {
    Function { names, arguments, body }
}

fn all() -> impl Iterator<Item = &'static Function> {
    use {collections as c, encodings as e, logic as l, numbers as n, patterns as p, strings as s};
    [l::ALL, s::ALL, n::ALL, c::LISTS, c::DICTS, p::ALL, e::ALL].into_iter().flatten()
}

/// Sprig's `mustFirst` and the like differ from the plain ones only in how they fail.
pub(super) fn find(name: &str) -> Result<&'static Function, String> {
    let plain = name.strip_prefix("must").filter(|rest| rest.starts_with(char::is_uppercase));
    let is_named =
        |known: &str| plain.map_or(known == name, |plain| known.eq_ignore_ascii_case(plain));
    all().find(|function| function.names.split(' ').any(is_named)).ok_or_else(|| {
        if IMPURE.split(' ').any(is_named) {
            return format!(
                "{name} is not offered, for a label may depend only on the node's features"
            );
        }
        let hint = did_you_mean(name, all().flat_map(|function| function.names.split(' ')));
        format!("unknown function {}{hint}", quoted(name))
    })
}

impl Function {
    /// Whether this argument of `and` or `or` settles the result.
    pub fn stops_at(&self, value: &Value) -> bool {
        self.names == if value.is_true() { "or" } else { "and" }
    }

    pub fn call(&self, values: &[Value], context: &mut Context) -> Outcome {
        let name = || self.names.split(' ').next().unwrap_or_default();
        if !self.arguments.contains(&values.len()) {
            let least = self.arguments.start();
            let more = if self.arguments.end() > least { " or more" } else { "" };
            return Err(format!("{} takes {least}{more} arguments, not {}", name(), values.len()));
        }
        let mut call = Call { values, context };
        let result = values
            .iter()
            .try_for_each(|value| call.pay_for_text(value))
            .and_then(|()| (self.body)(&mut call))
            .map_err(|why| format!("{}: {why}", name()))?;
        call.pay_for_text(&result).map(|()| result)
    }
}

/// What one run of a template keeps between calls.
pub(super) struct Context<'a> {
    pub budget: &'a mut Budget,
    dicts: Vec<Dict>,
    patterns: BTreeMap<ArcStr, Rc<Pattern>>,
}

impl<'a> Context<'a> {
    pub fn new(budget: &'a mut Budget) -> Self {
        Self { budget, dicts: Vec::new(), patterns: BTreeMap::new() }
    }
}

impl Drop for Context<'_> {
    /// Dicts can hold each other, in cycles that would leak or chains that would overflow the stack.
    fn drop(&mut self) {
        self.dicts.iter().for_each(|dict| drop(dict.take()));
    }
}

/// The arguments of one call.
struct Call<'a, 'b> {
    values: &'a [Value],
    context: &'a mut Context<'b>,
}

impl<'a> Call<'a, '_> {
    fn budget(&mut self) -> &mut Budget {
        self.context.budget
    }

    fn pay_for_text(&mut self, value: &Value) -> Result<(), Failure> {
        self.budget().spend_bytes(if let Value::Text(text) = value { text.len() } else { 0 })
    }

    fn wrong(&self, index: usize, wanted: &str) -> Failure {
        format!("argument {} must be {wanted}, not {}", index + 1, self.values[index].kind())
    }

    fn text(&self, index: usize) -> Result<&'a ArcStr, Failure> {
        match &self.values[index] {
            Value::Text(text) => Ok(text),
            _ => Err(self.wrong(index, "a string")),
        }
    }

    fn int(&self, index: usize) -> Result<i64, Failure> {
        match self.values[index] {
            Value::Int(number) => Ok(number),
            _ => Err(self.wrong(index, "an integer")),
        }
    }

    fn count(&self, index: usize) -> Result<usize, Failure> {
        usize::try_from(self.int(index)?).map_err(|_| "a count cannot be negative".into())
    }

    fn list(&self, index: usize) -> Result<&'a [Value], Failure> {
        match &self.values[index] {
            Value::List(items, _) => Ok(items),
            _ => Err(self.wrong(index, "a list")),
        }
    }

    fn dict(&self, index: usize) -> Result<&'a Dict, Failure> {
        match &self.values[index] {
            Value::Dict(dict) => Ok(dict),
            _ => Err(self.wrong(index, "a dict")),
        }
    }

    fn show(&mut self, value: &Value) -> Result<String, Failure> {
        to_text(value, self.budget())
    }

    /// The items of a list as text, or any other value as one; nils are left out.
    fn texts(&mut self, value: &Value) -> Result<Vec<String>, Failure> {
        let items =
            if let Value::List(items, _) = value { items } else { std::slice::from_ref(value) };
        self.budget().spend_items(items.len())?;
        items
            .iter()
            .filter(|item| !matches!(item, Value::Nil))
            .map(|item| self.show(item))
            .collect()
    }

    /// Pays for each item as it is made, so that an endless list is stopped.
    fn new_list<T: Into<Value>>(&mut self, items: impl IntoIterator<Item = T>) -> Outcome {
        let mut list = Vec::new();
        for item in items {
            self.budget().spend(usize::from(list.len() % 4 == 0))?;
            list.push(item.into());
        }
        Value::list(list)
    }

    fn new_dict(&mut self, entries: impl IntoIterator<Item = (ArcStr, Value)>) -> Outcome {
        const STEPS_PER_DICT: usize = 8;
        self.budget().spend(STEPS_PER_DICT)?;
        let mut map = Map::new();
        for (key, value) in entries {
            self.budget().spend(1 + key.len() / 16)?;
            map.insert(key, value);
        }
        let dict = Rc::new(map.into());
        self.context.dicts.push(Rc::clone(&dict));
        Ok(Value::Dict(dict))
    }
}

/// For bodies that cannot fail once they have their arguments.
fn ok(value: impl Into<Value>) -> Outcome {
    Ok(value.into())
}
