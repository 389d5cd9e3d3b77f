//! One test of one value: `{op, value, type}`.

use std::fmt;
use std::ops::{Bound, RangeBounds};

use muster_model::text::{lookalike, quoted};
use muster_model::yaml::{self, Field};
use muster_template::{Failure, Pattern};
use serde::Serialize;

use super::operator::Operator::{self, *};
use super::reader::Reader;
use super::scale::{Magnitude, Scale};
use crate::facts::{Sketch, same};

#[derive(Debug, Serialize)]
pub(crate) struct Expression {
    op: Operator,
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
            return Self::new(In, read_values(field)?, "", field, reader);
        }
        field.allow_only(&["op", "value", "type"])?;
        let op = Operator::read(&field.require("op")?)?;
        let value = field.get("value")?.map_or(Ok(Vec::new()), |value| read_values(&value))?;
        Self::new(op, value, field.text_of("type")?.unwrap_or_default(), field, reader)
    }

    pub(super) fn new(
        op: Operator,
        value: Vec<String>,
        value_type: &str,
        at: &Field,
        reader: &mut Reader,
    ) -> yaml::Result<Self> {
        if let Some(cause) = value.iter().find_map(|text| lookalike(text)) {
            reader.suspect(at, format_args!("a value has {cause}"));
        }
        let test = match op {
            Exists | DoesNotExist => Ok(Test::Exists(op == Exists)),
            IsTrue => Ok(Test::Among(true, vec!["true".into()])),
            IsFalse => Ok(Test::Among(true, vec!["false".into()])),
            In | NotIn => {
                let mut sorted = value.clone();
                sorted.sort();
                Ok(Test::Among(op == In, sorted))
            }
            InRegexp => {
                let mut patterns = Vec::new();
                for text in &value {
                    let bad = |why| format!("invalid pattern {}: {why}", quoted(text));
                    patterns.push(reader.pattern(at, text)?.map_err(bad));
                }
                patterns.into_iter().collect::<Result<_, _>>().map(Test::Patterns)
            }
            Gt | Ge | Lt | Le | GtLt | GeLe => comparison(op, &value, value_type),
        };
        let test = op.check_count(value.len()).and(test).unwrap_or_else(|why| {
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
            (Test::Broken(why), _) if matches!(self.op, Exists | DoesNotExist) => {
                return Err(why.clone());
            }
            _ => false,
        })
    }

    /// Such as `at least 8`, for a spec's report.
    pub fn in_words(&self) -> String {
        let value = |separator| {
            self.value.iter().take(8).map(String::as_str).collect::<Vec<_>>().join(separator)
        };
        match self.op {
            In => value(" or "),
            NotIn => format!("not {}", value(" or ")),
            InRegexp => format!("like {}", value(" or ")),
            Exists => "present".into(),
            DoesNotExist => "absent".into(),
            IsTrue => "true".into(),
            IsFalse => "false".into(),
            Gt => format!("over {}", value("")),
            Ge => format!("at least {}", value("")),
            Lt => format!("under {}", value("")),
            Le => format!("at most {}", value("")),
            GtLt => format!("between {}", value(" and ")),
            GeLe => format!("from {}", value(" to ")),
        }
    }

    pub fn wants_absence(&self) -> bool {
        self.op == DoesNotExist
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
        write!(f, "{}", self.op)?;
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

fn comparison(op: Operator, values: &[String], value_type: &str) -> Result<Test, Failure> {
    let scale = match value_type {
        "" => Scale::Integer,
        "version" => Scale::Version,
        "quantity" => Scale::Quantity,
        "firmware" => Scale::Firmware,
        _ => {
            let typed = quoted(value_type);
            return Err(format!(
                "unknown type {typed}; use version, firmware, quantity, or none for integers"
            ));
        }
    };
    let read = |text: &String| {
        scale.read(text).map_err(|why| match scale {
            Scale::Integer if Scale::Version.read(text).is_ok() => {
                format!("{why}; add \"type: version\"")
            }
            Scale::Integer if Scale::Quantity.read(text).is_ok() => {
                format!("{why}; add \"type: quantity\"")
            }
            _ => why,
        })
    };
    let bounds = values.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let edge = if matches!(op, Ge | Le | GeLe) { Bound::Included } else { Bound::Excluded };
    let range = match &bounds[..] {
        [low, high] if low >= high && scale != Scale::Version => {
            return Err(format!("the first value of {op} must be less than the second"));
        }
        [low, high] => (edge(low.clone()), edge(high.clone())),
        [low] if matches!(op, Gt | Ge) => (edge(low.clone()), Bound::Unbounded),
        [high] => (Bound::Unbounded, edge(high.clone())),
        _ => return Err(format!("{op} has the wrong number of values")),
    };
    Ok(Test::Within(scale, range))
}
