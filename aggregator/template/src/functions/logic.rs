//! Go's own functions, and Sprig's for defaults and types.

use std::cmp::Ordering;

use super::{Call, Function, MANY, Outcome, function, ok};
use crate::budget::Failure;
use crate::format::{printf, type_name};
use crate::value::Value;

pub(super) const ALL: &[Function] = &[
    // The caller stops at the argument that settles these two.
    function("and", 1..=MANY, |c| ok(c.values[c.values.len() - 1].clone())),
    function("or", 1..=MANY, |c| ok(c.values[c.values.len() - 1].clone())),
    function("not empty", 1..=1, |c| ok(!c.values[0].is_true())),
    function("eq", 2..=MANY, |c| {
        let mut others = c.values[1..].iter();
        ok(others
            .try_fold(false, |any, other| Ok::<_, Failure>(any || equal(&c.values[0], other)?))?)
    }),
    function("ne", 2..=2, |c| ok(!equal(&c.values[0], &c.values[1])?)),
    function("lt", 2..=2, |c| compare(c, Ordering::is_lt)),
    function("le", 2..=2, |c| compare(c, Ordering::is_le)),
    function("gt", 2..=2, |c| compare(c, Ordering::is_gt)),
    function("ge", 2..=2, |c| compare(c, Ordering::is_ge)),
    function("len", 1..=1, |c| {
        ok(c.values[0].len().ok_or_else(|| c.wrong(0, "a list, a map or a string"))? as i64)
    }),
    function("index", 1..=MANY, |c| c.values[1..].iter().try_fold(c.values[0].clone(), index)),
    function("print", 0..=MANY, |c| {
        let is_text = |value: &Value| matches!(value, Value::Text(_));
        let mut out = String::new();
        for (at, value) in c.values.iter().enumerate() {
            let is_apart = at > 0 && !is_text(value) && !is_text(&c.values[at - 1]);
            out = out + if is_apart { " " } else { "" } + &c.show(value)?;
        }
        ok(out)
    }),
    function("println", 0..=MANY, |c| {
        let texts = c.values.iter().map(|value| c.show(value));
        ok(texts.collect::<Result<Vec<_>, _>>()?.join(" ") + "\n")
    }),
    function("printf", 1..=MANY, |c| ok(printf(c.text(0)?, &c.values[1..], c.context.budget)?)),
    function("default", 1..=MANY, |c| {
        ok(c.values.get(1).filter(|given| given.is_true()).unwrap_or(&c.values[0]).clone())
    }),
    function("coalesce", 0..=MANY, |c| {
        ok(c.values.iter().find(|value| value.is_true()).cloned().unwrap_or_default())
    }),
    function("all", 0..=MANY, |c| ok(c.values.iter().all(Value::is_true))),
    function("any", 0..=MANY, |c| ok(c.values.iter().any(Value::is_true))),
    function("ternary", 3..=3, |c| match c.values[2] {
        Value::Bool(is_true) => ok(c.values[usize::from(!is_true)].clone()),
        _ => Err(c.wrong(2, "a boolean")),
    }),
    function("fail", 1..=1, |c| Err(c.text(0)?.to_string())),
    function("deepEqual", 2..=2, |c| ok(c.values[0].equals(&c.values[1], c.context.budget, 0)?)),
    function("typeOf", 1..=1, |c| ok(type_name(&c.values[0]))),
    function("typeIs typeIsLike", 2..=2, |c| ok(c.text(0)? == type_name(&c.values[1]))),
    function("kindOf", 1..=1, |c| ok(go_kind(&c.values[0]))),
    function("kindIs", 2..=2, |c| ok(c.text(0)? == go_kind(&c.values[1]))),
];

fn go_kind(value: &Value) -> &'static str {
    match value {
        Value::Nil => "invalid",
        Value::List(..) => "slice",
        Value::Record(_) | Value::Data(_) | Value::Dict(_) => "map",
        other => type_name(other),
    }
}

fn equal(one: &Value, other: &Value) -> Result<bool, Failure> {
    match (one, other) {
        (Value::Nil, Value::Nil) => Ok(true),
        (Value::Nil, _) | (_, Value::Nil) => Ok(false),
        (Value::Bool(one), Value::Bool(other)) => Ok(one == other),
        _ => Ok(order(one, other)?.is_some_and(Ordering::is_eq)),
    }
}

fn order(one: &Value, other: &Value) -> Result<Option<Ordering>, Failure> {
    match (one, other) {
        (Value::Int(one), Value::Int(other)) => Ok(one.partial_cmp(other)),
        (Value::Float(one), Value::Float(other)) => Ok(one.partial_cmp(other)),
        (Value::Text(one), Value::Text(other)) => Ok(one.partial_cmp(other)),
        (Value::Text(_), Value::Int(_)) | (Value::Int(_), Value::Text(_)) => {
            Err("cannot compare a string with an integer; convert it with atoi".into())
        }
        _ => Err(format!("cannot compare {} with {}", one.kind(), other.kind())),
    }
}

fn compare(call: &Call, test: fn(Ordering) -> bool) -> Outcome {
    ok(order(&call.values[0], &call.values[1])?.is_some_and(test))
}

/// A missing key gives the empty value of the map's type.
fn index(container: Value, key: &Value) -> Outcome {
    let at = usize::try_from(key.to_int()).unwrap_or(usize::MAX);
    let past_end = || format!("{} is out of range", key.to_int());
    match (&container, key) {
        (Value::List(items, _), Value::Int(_)) => items.get(at).cloned().ok_or_else(past_end),
        (Value::Text(text), Value::Int(_)) => {
            ok(i64::from(*text.as_bytes().get(at).ok_or_else(past_end)?))
        }
        (Value::Record(_), Value::Text(key)) => ok(container.get(key).unwrap_or("".into())),
        (Value::Dict(_), Value::Text(key)) => ok(container.get(key).unwrap_or_default()),
        (Value::Data(map), Value::Text(key)) => {
            ok(container.get(key).unwrap_or_else(|| match map.values().next() {
                Some(Value::List(..)) => Value::flat_list([]),
                _ => Value::Data(Default::default()),
            }))
        }
        _ => Err(format!("cannot index {} with {}", container.kind(), key.kind())),
    }
}
