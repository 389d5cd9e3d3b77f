//! Prints values as Go's `fmt` does.

use std::fmt::Write;

use super::value::{Value, deeper};
use crate::budget::{Budget, Failure};

/// Go's `%v`.
pub(super) fn write_value(
    out: &mut String,
    value: &Value,
    budget: &mut Budget,
    depth: usize,
) -> Result<(), Failure> {
    budget.spend(1)?;
    match value {
        Value::Nil => out.push_str("<nil>"),
        Value::Bool(value) => drop(write!(out, "{value}")),
        Value::Int(value) => drop(write!(out, "{value}")),
        Value::Float(value) => out.push_str(&shortest_float(*value)),
        Value::Text(text) => budget.spend_bytes(text.len()).map(|()| out.push_str(text))?,
        Value::List(items, _) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                out.push_str(if index > 0 { " " } else { "" });
                write_value(out, item, budget, deeper(depth)?)?;
            }
            out.push(']');
        }
        map => {
            out.push_str("map[");
            for (index, (key, item)) in map.entries().into_iter().flatten().enumerate() {
                out.push_str(if index > 0 { " " } else { "" });
                write_value(out, &key.into(), budget, depth)?;
                out.push(':');
                write_value(out, &item, budget, deeper(depth)?)?;
            }
            out.push(']');
        }
    }
    Ok(())
}

pub(super) fn to_text(value: &Value, budget: &mut Budget) -> Result<String, Failure> {
    let mut text = String::new();
    write_value(&mut text, value, budget, 0).map(|()| text)
}

/// `%v` and `%g`: plain from 0.0001 up to 21 digits, and otherwise with an exponent.
fn shortest_float(value: f64) -> String {
    match value.abs() {
        f64::INFINITY => format!("{}Inf", if value > 0.0 { '+' } else { '-' }),
        size if size != 0.0 && !(1e-4..1e21).contains(&size) => go_exponent(&format!("{value:e}")),
        _ => value.to_string(),
    }
}

/// Go gives an exponent a sign and two digits.
fn go_exponent(rust: &str) -> String {
    let parts = rust.split_once('e').and_then(|(digits, e)| Some((digits, e.parse::<i32>().ok()?)));
    parts.map_or_else(|| rust.into(), |(digits, exponent)| format!("{digits}e{exponent:+03}"))
}

/// Go's `%q`.
pub(super) fn quote(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => out.extend(c.escape_default()),
            _ if c.is_ascii_control() => drop(write!(out, "\\x{:02x}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out + "\""
}

/// What stands between `%` and the verb.
struct Spec<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
}

pub(super) fn printf(
    format: &str,
    values: &[Value],
    budget: &mut Budget,
) -> Result<String, Failure> {
    /// Rust's formatter panics on much more.
    const MOST_DIGITS: usize = 10_000;
    let (mut out, mut rest) = (String::new(), format);
    let (mut next, mut is_reordered) = (0, false);
    while let Some((before, after)) = rest.split_once('%') {
        out.push_str(before);
        rest = after.trim_start_matches(['+', '-', '#', ' ', '0']);
        let flags = &after[..after.len() - rest.len()];
        let mut number = |rest: &mut &str| {
            if let Some(after) = rest.strip_prefix('*') {
                (*rest, next) = (after, next + 1);
                return values.get(next - 1).map_or(0, |value| value.to_int().max(0) as usize);
            }
            let (digits, after) =
                rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
            *rest = after;
            if digits.is_empty() { 0 } else { digits.parse().unwrap_or(usize::MAX) }
        };
        let width = number(&mut rest);
        let precision = rest.strip_prefix('.').map(|after| {
            rest = after;
            number(&mut rest)
        });
        if width.max(precision.unwrap_or(0)) > MOST_DIGITS {
            return Err(format!("a width or precision may be at most {MOST_DIGITS}"));
        }
        budget.spend_bytes(16 + width + precision.unwrap_or(0))?;
        if let Some((index, after)) = rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            let index = index.parse::<u16>().ok().and_then(|index| index.checked_sub(1));
            (next, rest, is_reordered) = (index.ok_or("bad argument index")?.into(), after, true);
        }
        let Some(verb) = rest.chars().next() else {
            out.push_str("%!(NOVERB)");
            break;
        };
        rest = &rest[verb.len_utf8()..];
        match values.get(next) {
            _ if verb == '%' => out.push('%'),
            None => drop(write!(out, "%!{verb}(MISSING)")),
            Some(value) => {
                out.push_str(&Spec { flags, width, precision }.apply(verb, value, budget)?)
            }
        }
        next += usize::from(verb != '%');
    }
    out.push_str(rest);
    if next < values.len() && !is_reordered {
        let extras = values[next..].iter().map(|value| with_type(value, budget));
        out = format!("{out}%!(EXTRA {})", extras.collect::<Result<Vec<_>, _>>()?.join(", "));
    }
    Ok(out)
}

pub(super) fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Nil => "<nil>",
        Value::Bool(_) => "bool",
        Value::Int(_) => "int",
        Value::Float(_) => "float64",
        Value::Text(_) => "string",
        Value::List(..) => "[]interface {}",
        _ => "map[string]interface {}",
    }
}

fn with_type(value: &Value, budget: &mut Budget) -> Result<String, Failure> {
    Ok(format!("{}={}", type_name(value), to_text(value, budget)?))
}

impl Spec<'_> {
    fn apply(&self, verb: char, value: &Value, budget: &mut Budget) -> Result<String, Failure> {
        let precision = self.precision.unwrap_or(6);
        let (sign, digits) = match (verb, value) {
            ('T', _) => ("", type_name(value).into()),
            ('d' | 'v' | 'x' | 'X' | 'o' | 'b', Value::Int(number)) => {
                (self.sign(*number < 0), self.integer(verb, number.unsigned_abs()))
            }
            ('c', Value::Int(code)) => {
                let c = u32::try_from(*code).ok().and_then(char::from_u32);
                ("", c.unwrap_or(char::REPLACEMENT_CHARACTER).into())
            }
            ('f' | 'F' | 'e' | 'g' | 'v', Value::Float(number)) => {
                let size = number.abs();
                let digits = match (verb, self.precision) {
                    ('f' | 'F', _) => format!("{size:.precision$}"),
                    ('e', _) => go_exponent(&format!("{size:.precision$e}")),
                    (_, None) => shortest_float(size),
                    (_, Some(digits)) => {
                        let rounded = format!("{size:.*e}", digits.saturating_sub(1));
                        shortest_float(rounded.parse().unwrap_or(size))
                    }
                };
                (self.sign(*number < 0.0), digits)
            }
            ('s' | 'v' | 'q' | 'x' | 'X', Value::Text(text)) => {
                budget.spend_bytes(text.len())?;
                let text: String =
                    text.chars().take(self.precision.unwrap_or(usize::MAX)).collect();
                let hex = || text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>();
                match verb {
                    'q' => ("", quote(&text)),
                    'x' => ("", hex()),
                    'X' => ("", hex().to_uppercase()),
                    _ => ("", text),
                }
            }
            ('v', _) | ('t', Value::Bool(_)) => ("", to_text(value, budget)?),
            ('s' | 'd', _) if !matches!(value, Value::Text(_)) && value.len().is_some() => {
                ("", to_text(value, budget)?)
            }
            _ => return Ok(format!("%!{verb}({})", with_type(value, budget)?)),
        };
        let gap = self.width.saturating_sub(sign.len() + digits.chars().count());
        Ok(if self.flags.contains('-') {
            [sign, &digits, &" ".repeat(gap)].concat()
        } else if self.flags.contains('0') {
            [sign, &"0".repeat(gap), &digits].concat()
        } else {
            [&" ".repeat(gap), sign, &digits].concat()
        })
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        let asked = ["+", " "].into_iter().find(|flag| self.flags.contains(flag));
        if is_negative { "-" } else { asked.unwrap_or_default() }
    }

    fn integer(&self, verb: char, size: u64) -> String {
        let least = self.precision.unwrap_or(1);
        let (prefix, digits) = match verb {
            'x' => ("0x", format!("{size:0least$x}")),
            'X' => ("0X", format!("{size:0least$X}")),
            'o' => ("0", format!("{size:0least$o}")),
            'b' => ("0b", format!("{size:0least$b}")),
            _ => ("", format!("{size:0least$}")),
        };
        if self.flags.contains('#') { [prefix, &digits].concat() } else { digits }
    }
}
