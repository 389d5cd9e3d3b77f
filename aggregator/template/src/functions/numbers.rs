//! Sprig's arithmetic. Integers wrap, and text that is no number counts as 0.

use super::{Call, Function, MANY, Outcome, function, ok};
use crate::value::Value;

pub(super) const ALL: &[Function] = &[
    function("int int64", 1..=1, |c| ok(c.values[0].to_int())),
    function("atoi", 1..=1, |c| ok(c.text(0)?.parse::<i64>().unwrap_or(0))),
    function("float64", 1..=1, |c| ok(c.values[0].to_float())),
    function("toDecimal", 1..=1, |c| {
        ok(i64::from_str_radix(&c.show(&c.values[0])?, 8).unwrap_or(0))
    }),
    function("add", 0..=MANY, |c| integers(c, i64::wrapping_add)),
    function("add1", 1..=1, |c| ok(c.values[0].to_int().wrapping_add(1))),
    function("sub", 2..=2, |c| integers(c, i64::wrapping_sub)),
    function("mul", 1..=MANY, |c| integers(c, i64::wrapping_mul)),
    function("div", 2..=2, |c| divide(c, i64::wrapping_div)),
    function("mod", 2..=2, |c| divide(c, i64::wrapping_rem)),
    function("max biggest", 1..=MANY, |c| integers(c, i64::max)),
    function("min", 1..=MANY, |c| integers(c, i64::min)),
    function("addf", 0..=MANY, |c| fractions(c, |a, b| as_decimal(a + b))),
    function("add1f", 1..=1, |c| ok(as_decimal(c.values[0].to_float() + 1.0))),
    function("subf", 1..=MANY, |c| fractions(c, |a, b| as_decimal(a - b))),
    function("mulf", 1..=MANY, |c| fractions(c, |a, b| as_decimal(a * b))),
    function("divf", 1..=MANY, |c| match c.values[1..].iter().any(|v| v.to_float() == 0.0) {
        true => Err("division by zero".into()),
        false => fractions(c, |a, b| a / b),
    }),
    function("maxf", 1..=MANY, |c| fractions(c, f64::max)),
    function("minf", 1..=MANY, |c| fractions(c, f64::min)),
    function("floor", 1..=1, |c| ok(c.values[0].to_float().floor())),
    function("ceil", 1..=1, |c| ok(c.values[0].to_float().ceil())),
    function("round", 2..=3, |c| {
        let scale = 10f64.powf(c.int(1)? as f64);
        let scaled = c.values[0].to_float() * scale;
        let rounds_up = scaled.fract() >= c.values.get(2).map_or(0.5, Value::to_float);
        ok(if rounds_up { scaled.ceil() } else { scaled.floor() } / scale)
    }),
    function("until", 1..=1, |c| c.new_list(steps(0, c.int(0)?, c.int(0)?.signum()))),
    function("untilStep", 3..=3, |c| c.new_list(steps(c.int(0)?, c.int(1)?, c.int(2)?))),
    function("seq", 1..=3, |c| {
        let start = if c.values.len() > 1 { c.int(0)? } else { 1 };
        let end = c.int(c.values.len() - 1)?;
        let direction = if end < start { -1 } else { 1 };
        let step = if c.values.len() == 3 { c.int(1)? } else { direction };
        let list = c.new_list(steps(start, end.saturating_add(direction), step))?;
        ok(c.texts(&list)?.join(" "))
    }),
];

fn integers(call: &Call, combine: fn(i64, i64) -> i64) -> Outcome {
    ok(call.values.iter().map(Value::to_int).reduce(combine).unwrap_or(0))
}

fn divide(call: &Call, divide: fn(i64, i64) -> i64) -> Outcome {
    if call.values[1].to_int() == 0 {
        Err("division by zero".into())
    } else {
        integers(call, divide)
    }
}

fn fractions(call: &Call, combine: fn(f64, f64) -> f64) -> Outcome {
    ok(call.values.iter().map(Value::to_float).reduce(combine).unwrap_or(0.0))
}

/// Sprig computes in decimal, where 0.1 + 0.2 is 0.3.
fn as_decimal(value: f64) -> f64 {
    if value.fract() == 0.0 { value } else { format!("{value:.14e}").parse().unwrap_or(value) }
}

fn steps(start: i64, end: i64, step: i64) -> impl Iterator<Item = i64> {
    std::iter::successors(Some(start), move |number| number.checked_add(step))
        .take_while(move |number| step != 0 && end.cmp(number) == step.cmp(&0))
}
