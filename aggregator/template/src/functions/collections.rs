//! Sprig's lists and dicts.

use super::{Call, Function, MANY, Outcome, function, ok};
use crate::budget::Failure;
use crate::value::{Dict, Value, deeper};

pub(super) const LISTS: &[Function] = &[
    function("list tuple", 0..=MANY, |c| c.new_list(c.values.iter().cloned())),
    function("first", 1..=1, |c| ok(c.list(0)?.first().cloned().unwrap_or_default())),
    function("last", 1..=1, |c| ok(c.list(0)?.last().cloned().unwrap_or_default())),
    function("rest", 1..=1, |c| c.new_list(c.list(0)?.iter().skip(1).cloned())),
    function("initial", 1..=1, |c| c.new_list(c.list(0)?.iter().rev().skip(1).rev().cloned())),
    function("append push", 2..=2, |c| {
        c.new_list(c.list(0)?.iter().chain(&c.values[1..]).cloned())
    }),
    function("prepend", 2..=2, |c| c.new_list(c.values[1..].iter().chain(c.list(0)?).cloned())),
    function("concat", 0..=MANY, |c| {
        let lists =
            (0..c.values.len()).map(|index| c.list(index)).collect::<Result<Vec<_>, _>>()?;
        c.new_list(lists.into_iter().flatten().cloned())
    }),
    function("reverse", 1..=1, |c| c.new_list(c.list(0)?.iter().rev().cloned())),
    function("compact", 1..=1, |c| keep(c, |_, item, _| Ok(item.is_true()))),
    function("uniq", 1..=1, |c| keep(c, |c, item, kept| Ok(!holds(c, kept, item)?))),
    function("without", 1..=MANY, |c| keep(c, |c, item, _| Ok(!holds(c, &c.values[1..], item)?))),
    function("has", 2..=2, |c| match c.values[1] {
        Value::Nil => ok(false),
        _ => ok(holds(c, c.list(1)?, &c.values[0])?),
    }),
    function("slice", 1..=3, |c| {
        let items = c.list(0)?;
        let bound =
            |index, absent| c.values.get(index).map_or(absent, |v: &Value| v.to_int() as usize);
        let part =
            items.get(bound(1, 0)..bound(2, items.len())).ok_or("the positions are out of range");
        if items.is_empty() { ok(Value::Nil) } else { c.new_list(part?.iter().cloned()) }
    }),
    function("chunk", 2..=2, |c| {
        let size = Some(c.count(0)?).filter(|size| *size > 0).ok_or("the size cannot be 0")?;
        let chunks = c.list(1)?.chunks(size).map(|chunk| c.new_list(chunk.iter().cloned()));
        chunks.collect::<Result<Vec<_>, _>>().and_then(|chunks| c.new_list(chunks))
    }),
    function("sortAlpha", 1..=1, |c| {
        let mut texts = c.texts(&c.values[0])?;
        texts.sort();
        c.new_list(texts)
    }),
];

pub(super) const DICTS: &[Function] = &[
    function("dict", 0..=MANY, |c| {
        let pairs = c.values.chunks(2);
        let entry = |pair: &[Value]| {
            Ok((c.show(&pair[0])?.into(), pair.get(1).cloned().unwrap_or("".into())))
        };
        let entries = pairs.map(entry).collect::<Result<Vec<_>, Failure>>()?;
        c.new_dict(entries)
    }),
    function("get", 2..=2, |c| {
        ok(c.dict(0)?.borrow().get(c.text(1)?).cloned().unwrap_or("".into()))
    }),
    function("hasKey", 2..=2, |c| ok(c.dict(0)?.borrow().contains_key(c.text(1)?))),
    function("set", 3..=3, |c| {
        c.dict(0)?.borrow_mut().insert(c.text(1)?.clone(), c.values[2].clone());
        ok(c.values[0].clone())
    }),
    function("unset", 2..=2, |c| {
        c.dict(0)?.borrow_mut().remove(c.text(1)?);
        ok(c.values[0].clone())
    }),
    function("keys", 0..=MANY, |c| {
        let mut keys = Vec::new();
        for index in 0..c.values.len() {
            let dict = c.dict(index)?.borrow();
            c.budget().spend_items(dict.len())?;
            keys.extend(dict.keys().cloned());
        }
        c.new_list(keys)
    }),
    function("values", 1..=1, |c| c.new_list(c.dict(0)?.borrow().values().cloned())),
    function("pluck", 1..=MANY, |c| {
        let key = c.text(0)?;
        c.new_list(c.values[1..].iter().filter_map(|dict| dict.get(key)))
    }),
    function("pick", 1..=MANY, |c| select(c, true)),
    function("omit", 1..=MANY, |c| select(c, false)),
    function("dig", 3..=MANY, |c| {
        let last = c.values.len() - 1;
        let keys = (0..last - 1).map(|index| c.text(index)).collect::<Result<Vec<_>, _>>()?;
        let found = keys.iter().try_fold(c.values[last].clone(), |dict, key| dict.get(key));
        ok(found.unwrap_or_else(|| c.values[last - 1].clone()))
    }),
    function("merge", 1..=MANY, |c| merge_all(c, false)),
    function("mergeOverwrite", 1..=MANY, |c| merge_all(c, true)),
    function("deepCopy", 1..=1, |c| copy(c, &c.values[0], 0)),
];

fn holds(call: &mut Call, items: &[Value], wanted: &Value) -> Result<bool, Failure> {
    for item in items {
        if item.equals(wanted, call.budget(), 0)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The items of the first argument that pass a test, which also sees those kept so far.
fn keep(
    call: &mut Call,
    test: fn(&mut Call, &Value, &[Value]) -> Result<bool, Failure>,
) -> Outcome {
    let (items, mut kept) = (call.list(0)?, Vec::new());
    call.budget().spend_items(items.len())?;
    for item in items {
        if test(call, item, &kept)? {
            kept.push(item.clone());
        }
    }
    call.new_list(kept)
}

fn select(call: &mut Call, named: bool) -> Outcome {
    let names = (1..call.values.len()).map(|index| call.text(index));
    let names = names.collect::<Result<std::collections::BTreeSet<_>, _>>()?;
    let mut map = call.dict(0)?.borrow().clone();
    call.budget().spend(map.len())?;
    map.retain(|key, _| names.contains(key) == named);
    call.new_dict(map)
}

fn merge_all(call: &mut Call, overwrites: bool) -> Outcome {
    for index in 1..call.values.len() {
        merge(call, call.dict(0)?, call.dict(index)?, overwrites, 0)?;
    }
    ok(call.values[0].clone())
}

fn merge(
    call: &mut Call,
    into: &Dict,
    from: &Dict,
    overwrites: bool,
    depth: usize,
) -> Result<(), Failure> {
    let entries = from.borrow().clone();
    call.budget().spend(1 + entries.len())?;
    for (key, new) in entries {
        let old = into.borrow().get(&key).cloned().unwrap_or_default();
        if let (Value::Dict(old), Value::Dict(new)) = (&old, &new) {
            merge(call, old, new, overwrites, deeper(depth)?)?;
        } else if overwrites || !old.is_true() {
            into.borrow_mut().insert(key, new);
        }
    }
    Ok(())
}

fn copy(call: &mut Call, value: &Value, depth: usize) -> Outcome {
    call.budget().spend(1)?;
    let mut inner = |item: &Value| copy(call, item, deeper(depth)?);
    match value {
        Value::List(items, _) => {
            Value::list(items.iter().map(inner).collect::<Result<Vec<_>, _>>()?)
        }
        Value::Dict(_) => {
            let entries = value.entries().into_iter().flatten().map(|(k, v)| Ok((k, inner(&v)?)));
            entries.collect::<Result<Vec<_>, Failure>>().and_then(|entries| call.new_dict(entries))
        }
        other => ok(other.clone()),
    }
}
