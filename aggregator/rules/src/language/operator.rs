//! The `op` of an expression.

use std::fmt;

use muster_model::text::{did_you_mean, quoted};
use muster_model::yaml::{self, Field};
use muster_template::Failure;
use serde::Serialize;

use Operator::*;

/// Each is spelled as in rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(super) enum Operator {
    In,
    NotIn,
    InRegexp,
    Exists,
    DoesNotExist,
    Gt,
    Ge,
    Lt,
    Le,
    GtLt,
    GeLe,
    IsTrue,
    IsFalse,
}

const ALL: [Operator; 13] =
    [In, NotIn, InRegexp, Exists, DoesNotExist, Gt, Ge, Lt, Le, GtLt, GeLe, IsTrue, IsFalse];

impl Operator {
    pub fn read(field: &Field) -> yaml::Result<Self> {
        let typed = field.text()?;
        ALL.into_iter().find(|known| known.to_string() == typed).ok_or_else(|| {
            let names = ALL.map(|known| known.to_string());
            let mut hint = did_you_mean(typed, names.iter().map(String::as_str));
            if hint.is_empty() {
                hint = format!("; use one of {}", names.join(", "));
            }
            field.error(format!("unknown operator {}{hint}", quoted(typed)))
        })
    }

    pub fn check_count(self, count: usize) -> Result<(), Failure> {
        let (is_right, wanted) = match self {
            In | NotIn | InRegexp => (count > 0, "at least one value"),
            Gt | Ge | Lt | Le => (count == 1, "exactly one value"),
            GtLt | GeLe => (count == 2, "exactly two values"),
            Exists | DoesNotExist | IsTrue | IsFalse => (count == 0, "no value"),
        };
        if is_right { Ok(()) } else { Err(format!("{self} takes {wanted}, and has {count}")) }
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
