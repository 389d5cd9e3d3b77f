//! One test of one value: `{op, value, type}`.

use std::fmt;
use std::ops::{Bound, RangeBounds};

use muster_model::Quantity;
use muster_model::text::{did_you_mean, lookalike, quoted};
use muster_model::yaml::{self, Field};
use serde::Serialize;

use super::reader::Reader;
use crate::budget::Failure;
use crate::facts::{Sketch, same};
use crate::pattern::Pattern;

const OPERATORS: [&str; 13] = [
    "In",
    "NotIn",
    "InRegexp",
    "Exists",
    "DoesNotExist",
    "Gt",
    "Ge",
    "Lt",
    "Le",
    "GtLt",
    "GeLe",
    "IsTrue",
    "IsFalse",
];

#[derive(Debug, Serialize)]
pub(crate) struct Expression {
    op: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    value: Vec<String>,
    #[serde(rename = "type", skip_serializing_if = "String::is_empty")]
    value_type: String,
    #[serde(skip)]
    test: Test,
    /// Set if only these values can pass.
    #[serde(skip)]
    pub needs_one_of: Option<Sketch>,
}

#[derive(Debug)]
enum Test {
    Exists(bool),
    /// Whether the value must be among the sorted texts, or must not.
    Among(bool, Vec<String>),
    Patterns(Vec<Pattern>),
    Within(Scale, (Bound<Magnitude>, Bound<Magnitude>)),
    Broken(Failure),
}

/// What a node has under the name that an expression asks about.
#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    Absent,
    Flag,
    Value(&'a str),
}

impl Expression {
    /// Reads the full form, or a shorthand for `In`: one value, or a list.
    pub(super) fn read(field: &Field, reader: &mut Reader) -> yaml::Result<Self> {
        if !field.is_map() {
            return Self::new("In", read_values(field)?, "", field, reader);
        }
        field.allow_only(&["op", "value", "type"])?;
        let op = field.require("op")?;
        let typed = op.text()?;
        let op = OPERATORS.into_iter().find(|known| *known == typed).ok_or_else(|| {
            let mut hint = did_you_mean(typed, OPERATORS);
            if hint.is_empty() {
                hint = format!("; use one of {}", OPERATORS.join(", "));
            }
            op.error(format!("unknown operator {}{hint}", quoted(typed)))
        })?;
        let value = field.get("value")?.map_or(Ok(Vec::new()), |value| read_values(&value))?;
        Self::new(op, value, field.text_of("type")?.unwrap_or_default(), field, reader)
    }

    pub(super) fn new(
        op: &'static str,
        value: Vec<String>,
        value_type: &str,
        at: &Field,
        reader: &mut Reader,
    ) -> yaml::Result<Self> {
        if let Some(cause) = value.iter().find_map(|text| lookalike(text)) {
            reader.suspect(at, format_args!("a value has {cause}"));
        }
        let test = match op {
            "Exists" | "DoesNotExist" => Ok(Test::Exists(op == "Exists")),
            "IsTrue" => Ok(Test::Among(true, vec!["true".into()])),
            "IsFalse" => Ok(Test::Among(true, vec!["false".into()])),
            "In" | "NotIn" => {
                let mut sorted = value.clone();
                sorted.sort();
                Ok(Test::Among(op == "In", sorted))
            }
            "InRegexp" => {
                let mut patterns = Vec::new();
                for text in &value {
                    let bad = |why| format!("invalid pattern {}: {why}", quoted(text));
                    patterns.push(reader.pattern(at, text)?.map_err(bad));
                }
                patterns.into_iter().collect::<Result<_, _>>().map(Test::Patterns)
            }
            _ => comparison(op, &value, value_type),
        };
        let test = check_count(op, value.len()).and(test).unwrap_or_else(|why| {
            reader.never_works(at, &why);
            Test::Broken(why)
        });
        let needs_one_of = match &test {
            Test::Among(true, texts) => Some(Sketch::of(texts.iter().map(String::as_str))),
            _ => None,
        };
        Ok(Self { op, value, value_type: value_type.into(), test, needs_one_of })
    }

    #[inline]
    pub fn passes(&self, input: Input) -> Result<bool, Failure> {
        Ok(match (&self.test, input) {
            (Test::Exists(wanted), _) => *wanted != matches!(input, Input::Absent),
            (Test::Among(wanted, texts), Input::Value(value)) => match texts.as_slice() {
                [only] => *wanted == same(only, value),
                _ => *wanted == texts.binary_search_by(|text| text.as_str().cmp(value)).is_ok(),
            },
            (Test::Patterns(patterns), Input::Value(value)) => {
                patterns.iter().any(|pattern| pattern.is_match(value))
            }
            (Test::Within(scale, range), Input::Value(value)) => {
                range.contains(&scale.read(value)?)
            }
            (Test::Broken(why), Input::Value(_)) => return Err(why.clone()),
            (Test::Broken(why), _) if self.op.contains("Exist") => return Err(why.clone()),
            _ => false,
        })
    }

    pub fn wants_absence(&self) -> bool {
        self.op == "DoesNotExist"
    }

    pub fn can_fail(&self) -> bool {
        matches!(self.test, Test::Within(..) | Test::Broken(_))
    }

    /// The cost of one test, as a number of plain comparisons.
    pub fn weight(&self) -> usize {
        match &self.test {
            Test::Patterns(patterns) => patterns.iter().map(Pattern::weight).sum(),
            _ => 1,
        }
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_SHOWN: usize = 8;
        f.write_str(self.op)?;
        if !self.value.is_empty() {
            let shown: Vec<_> = self.value.iter().take(MOST_SHOWN).map(|v| quoted(v)).collect();
            let more = if self.value.len() > MOST_SHOWN { ", ..." } else { "" };
            write!(f, " [{}{more}]", shown.join(", "))?;
        }
        Ok(())
    }
}

fn read_values(field: &Field) -> yaml::Result<Vec<String>> {
    if field.is_list() {
        field.items()?.map(|item| item.text().map(String::from)).collect()
    } else {
        Ok(vec![field.text()?.into()])
    }
}

fn check_count(op: &str, count: usize) -> Result<(), Failure> {
    let (is_right, wanted) = match op {
        "In" | "NotIn" | "InRegexp" => (count > 0, "at least one value"),
        "Gt" | "Ge" | "Lt" | "Le" => (count == 1, "exactly one value"),
        "GtLt" | "GeLe" => (count == 2, "exactly two values"),
        _ => (count == 0, "no value"),
    };
    if is_right { Ok(()) } else { Err(format!("{op} takes {wanted}, and has {count}")) }
}

fn comparison(op: &str, values: &[String], value_type: &str) -> Result<Test, Failure> {
    let scale = match value_type {
        "" => Scale::Integer,
        "version" => Scale::Version,
        "quantity" => Scale::Quantity,
        _ => {
            let typed = quoted(value_type);
            return Err(format!(
                "unknown type {typed}; use version, quantity, or none for integers"
            ));
        }
    };
    let read = |text: &String| {
        scale.read(text).map_err(|why| match scale {
            Scale::Integer if version(text).is_some() => format!("{why}; add \"type: version\""),
            Scale::Integer if Scale::Quantity.read(text).is_ok() => {
                format!("{why}; add \"type: quantity\"")
            }
            _ => why,
        })
    };
    let bounds = values.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let edge = if op.contains('e') { Bound::Included } else { Bound::Excluded };
    let range = match bounds[..] {
        [low, high] if low >= high && scale != Scale::Version => {
            return Err(format!("the first value of {op} must be less than the second"));
        }
        [low, high] => (edge(low), edge(high)),
        [low] if op.starts_with('G') => (edge(low), Bound::Unbounded),
        [high] => (Bound::Unbounded, edge(high)),
        _ => return Err(format!("{op} has the wrong number of values")),
    };
    Ok(Test::Within(scale, range))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scale {
    Integer,
    Version,
    Quantity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Magnitude {
    Integer(i64),
    Version([u64; 3]),
    Quantity(Quantity),
}

impl Scale {
    fn read(self, text: &str) -> Result<Magnitude, Failure> {
        let (magnitude, what) = match self {
            Self::Integer => (text.parse().ok().map(Magnitude::Integer), "an integer"),
            Self::Version => (version(text).map(Magnitude::Version), "a version"),
            Self::Quantity => (text.parse().ok().map(Magnitude::Quantity), "a quantity like 40Gi"),
        };
        magnitude.ok_or_else(|| format!("{} is not {what}", quoted(text)))
    }
}

/// One to three numbers, and a suffix that is ignored. Unlike NFD's, the suffix may hold `_`, as in
/// `5.14.0-427.el9.x86_64`, and may start with it, as `kernel.version` spells `6.6.31+rpt`.
fn version(text: &str) -> Option<[u64; 3]> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (numbers, suffix) = text.split_at(text.find(['-', '+', '_']).unwrap_or(text.len()));
    let mut parts = numbers.split('.');
    let mut version = [0; 3];
    for (slot, part) in version.iter_mut().zip(&mut parts) {
        *slot = part.parse().ok()?;
    }
    let is_suffix = suffix.len() != 1
        && suffix.chars().all(|c| c.is_ascii_alphanumeric() || "-+_.".contains(c))
        && (!suffix.starts_with('_') || numbers.split('.').count() == 3);
    (parts.next().is_none() && is_suffix).then_some(version)
}
