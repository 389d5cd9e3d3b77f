//! Follows a path through JSON.

use std::cmp::Ordering;

use anyhow::{Result, bail};
use serde_json::Value;

use super::Step;

pub(super) fn all<'a>(path: &'a [Step], root: &'a Value) -> Result<Vec<&'a Value>> {
    path.iter().try_fold(vec![root], |values, step| apply(step, &values))
}

fn apply<'a>(step: &'a Step, values: &[&'a Value]) -> Result<Vec<&'a Value>> {
    let mut found = Vec::new();
    if let Step::Union(steps) = step {
        for step in steps {
            found.extend(apply(step, values)?);
        }
        return Ok(found);
    }
    for value in values {
        match step {
            Step::Field(name) => found.extend(value.get(name).filter(|it| !it.is_null())),
            Step::Children => found.extend(children(value)),
            Step::Descendants => descend(value, &mut found),
            Step::Literal(literal) => found.push(literal),
            Step::Index(index) => {
                let list = list(value)?;
                match usize::try_from(from_start(*index, list)).ok().and_then(|at| list.get(at)) {
                    Some(element) => found.push(element),
                    None => bail!("index {index} is outside a list of {}", list.len()),
                }
            }
            Step::Slice { start, end, stride } => {
                let list = list(value)?;
                let place = |index| from_start(index, list).max(0) as usize;
                let (start, end) = (start.map_or(0, place), end.map_or(list.len(), place));
                found.extend(list.iter().take(end).skip(start).step_by(*stride));
            }
            Step::Filter(left, comparison) => {
                for element in list(value)? {
                    let left = all(left, element)?;
                    let passes = match comparison {
                        None => !left.is_empty(),
                        Some((wanted, right)) => compare(&left, wanted, &all(right, element)?)?,
                    };
                    found.extend(passes.then_some(element));
                }
            }
            Step::Union(_) => {}
        }
    }
    Ok(found)
}

fn list(value: &Value) -> Result<&[Value]> {
    match value {
        Value::Array(list) => Ok(list),
        _ => bail!("the JSONPath uses [...] on something that is not a list"),
    }
}

fn from_start(index: i64, list: &[Value]) -> i64 {
    if index < 0 { index + list.len() as i64 } else { index }
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let fields = value.as_object().into_iter().flat_map(|object| object.values());
    value.as_array().into_iter().flatten().chain(fields)
}

fn descend<'a>(value: &'a Value, found: &mut Vec<&'a Value>) {
    if value.is_array() || value.is_object() {
        found.push(value);
        children(value).for_each(|child| descend(child, found));
    }
}

fn compare(left: &[&Value], wanted: &[Ordering], right: &[&Value]) -> Result<bool> {
    // Protobuf's JSON spells 64-bit numbers as strings.
    let number = |value: &Value| value.as_f64().or_else(|| value.as_str()?.parse().ok());
    let ordering = match (left, right) {
        ([], _) | (_, []) => return Ok(false),
        ([Value::String(left)], [Value::String(right)]) => Some(left.cmp(right)),
        ([Value::Bool(left)], [Value::Bool(right)]) => Some(left.cmp(right)),
        ([left], [right]) => number(left).zip(number(right)).and_then(|(l, r)| l.partial_cmp(&r)),
        _ => bail!("a JSONPath filter compares one value with one, but a side has several"),
    };
    match ordering {
        Some(ordering) => Ok(wanted.contains(&ordering)),
        None => bail!("a JSONPath filter cannot compare {} with {}", left[0], right[0]),
    }
}
