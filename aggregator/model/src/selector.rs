//! Label selectors: kubectl's, plus integer comparisons.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Invalid, LabelKey, LabelValue};

/// What a label must be. Comparisons read it as a decimal integer, and fail if it is none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Test {
    In(Vec<LabelValue>),
    /// Also passes where the label is missing.
    NotIn(Vec<LabelValue>),
    Exists,
    DoesNotExist,
    Gt(i64),
    Ge(i64),
    Lt(i64),
    Le(i64),
}

impl Test {
    pub fn passes(&self, value: Option<&str>) -> bool {
        let is_among = |values: &[LabelValue]| values.iter().any(|v| Some(v.as_str()) == value);
        let number = || value.and_then(|text| text.parse::<i64>().ok());
        match self {
            Self::In(values) => is_among(values),
            Self::NotIn(values) => !is_among(values),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::Gt(bound) => number().is_some_and(|n| n > *bound),
            Self::Ge(bound) => number().is_some_and(|n| n >= *bound),
            Self::Lt(bound) => number().is_some_and(|n| n < *bound),
            Self::Le(bound) => number().is_some_and(|n| n <= *bound),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Requirement {
    pub key: LabelKey,
    pub test: Test,
}

/// Requirements that must all hold. An empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    /// Whether the labels that `label` looks up satisfy every requirement.
    pub fn matches<'a>(&self, label: impl Fn(&LabelKey) -> Option<&'a LabelValue>) -> bool {
        self.0.iter().all(|Requirement { key, test }| test.passes(label(key).map(|v| v.as_str())))
    }
}

impl FromStr for Selector {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_parentheses = false;
        let ends_requirement = |c: char| {
            in_parentheses = (in_parentheses || c == '(') && c != ')';
            c == ',' && !in_parentheses
        };
        let requirements: Result<_, Invalid> =
            text.split(ends_requirement).map(str::parse).collect();
        requirements.map(Self).map_err(|error| Invalid::new("selector", text, error.to_string()))
    }
}

impl FromStr for Requirement {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        if let Some(key) = text.strip_prefix('!') {
            return Ok(Self { key: key.trim().parse()?, test: Test::DoesNotExist });
        }
        let key_end = text.find(|c: char| c.is_whitespace() || "=!<>(".contains(c));
        let (key, test) = text.split_at(key_end.unwrap_or(text.len()));
        Ok(Self { key: key.parse()?, test: parse_test(test.trim())? })
    }
}

fn parse_test(text: &str) -> Result<Test, Invalid> {
    let integer = |rest: &str| {
        rest.parse().map_err(|_| Invalid::new("bound", rest, "comparisons take an integer"))
    };
    let list = |rest: &str| -> Result<Vec<LabelValue>, Invalid> {
        let inner = rest.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let inner = inner.ok_or_else(|| Invalid::new("list", rest, "write (a, b)"))?;
        inner.split(',').map(|value| value.trim().parse()).collect()
    };
    let operators = ["==", "!=", ">=", "<=", "=", ">", "<", "notin", "in"];
    match operators.iter().find_map(|op| Some((*op, text.strip_prefix(op)?.trim()))) {
        Some(("=" | "==", rest)) => Ok(Test::In(vec![rest.parse()?])),
        Some(("!=", rest)) => Ok(Test::NotIn(vec![rest.parse()?])),
        Some((">", rest)) => integer(rest).map(Test::Gt),
        Some((">=", rest)) => integer(rest).map(Test::Ge),
        Some(("<", rest)) => integer(rest).map(Test::Lt),
        Some(("<=", rest)) => integer(rest).map(Test::Le),
        Some(("in", rest)) => list(rest).map(Test::In),
        Some(("notin", rest)) => list(rest).map(Test::NotIn),
        _ if text.is_empty() => Ok(Test::Exists),
        _ => Err(Invalid::new("operator in", text, "use =, !=, in, notin, >, >=, < or <=")),
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match &self.test {
            Test::In(values) if values.len() == 1 => write!(f, "{key}={}", values[0]),
            Test::NotIn(values) if values.len() == 1 => write!(f, "{key}!={}", values[0]),
            Test::In(values) => write!(f, "{key} in ({})", values.join(",")),
            Test::NotIn(values) => write!(f, "{key} notin ({})", values.join(",")),
            Test::Exists => write!(f, "{key}"),
            Test::DoesNotExist => write!(f, "!{key}"),
            Test::Gt(bound) => write!(f, "{key}>{bound}"),
            Test::Ge(bound) => write!(f, "{key}>={bound}"),
            Test::Lt(bound) => write!(f, "{key}<{bound}"),
            Test::Le(bound) => write!(f, "{key}<={bound}"),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Requirement::to_string).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Labels;

    #[test]
    fn selects_as_kubectl_does() {
        let labels: Labels =
            serde_json::from_str(r#"{"size":"Large","gpus":"04","e":""}"#).unwrap();
        let selects = |text: &str| text.parse::<Selector>().unwrap().matches(|key| labels.get(key));
        for text in ["", "size", "size == Large", "size in (a, Large),gpus>=4", "x!=y", "e=", "!x"]
        {
            assert!(selects(text), "{text}");
        }
        for text in ["x", "size notin(Large)", "gpus>4", "size>1", "x<9", "x=", "size,!e"] {
            assert!(!selects(text), "{text}");
        }
    }

    #[test]
    fn refuses_what_is_malformed() {
        for text in ["a,", "a in (b", "a in b", "a>x", "a b", "=b", "a=b c", "!a=b", "a=(b)"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
