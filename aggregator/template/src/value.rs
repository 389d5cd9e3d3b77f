//! The values that a template works with.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use arcstr::ArcStr;

use super::lexer::go_integer;
use super::syntax::Literal;
use crate::Record;
use crate::budget::{Budget, Failure};

/// Keeps printing, comparing and freeing values within the stack.
const DEEPEST_VALUE: usize = 32;

pub(crate) type Map = BTreeMap<ArcStr, Value>;
pub(crate) type Dict = Rc<RefCell<Map>>;

#[derive(Clone, Debug, Default)]
pub(crate) enum Value {
    #[default]
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(ArcStr),
    /// The items, and how deep lists nest in them.
    List(Rc<[Value]>, u8),
    /// A map of strings.
    Record(Record),
    /// The template's data, or one domain of it.
    Data(Rc<Map>),
    /// Sprig's mutable map.
    Dict(Dict),
}

impl Value {
    /// For items that are not lists.
    pub fn flat_list(items: impl IntoIterator<Item = Value>) -> Self {
        Self::List(items.into_iter().collect(), 0)
    }

    pub fn list(items: impl IntoIterator<Item = Value>) -> Result<Self, Failure> {
        let items: Rc<[Value]> = items.into_iter().collect();
        let depth_of = |item: &Value| if let Self::List(_, depth) = item { depth + 1 } else { 0 };
        let depth = items.iter().map(depth_of).max().unwrap_or(0);
        deeper(depth.into()).map(|_| Self::List(items, depth))
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "nothing",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a fraction",
            Self::Text(_) => "a string",
            Self::List(..) => "a list",
            Self::Record(_) => "a matched element",
            Self::Data(_) => "the matched features",
            Self::Dict(_) => "a dict",
        }
    }

    pub fn len(&self) -> Option<usize> {
        match self {
            Self::Text(text) => Some(text.len()),
            Self::List(items, _) => Some(items.len()),
            Self::Record(fields) => Some(fields.len()),
            Self::Data(map) => Some(map.len()),
            Self::Dict(dict) => Some(dict.borrow().len()),
            _ => None,
        }
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::Bool(value) => *value,
            Self::Int(value) => *value != 0,
            Self::Float(value) => *value != 0.0,
            _ => self.len().is_some_and(|length| length > 0),
        }
    }

    /// Sprig's lenient conversion: what is no number is 0.
    pub fn to_int(&self) -> i64 {
        match self {
            Self::Bool(value) => (*value).into(),
            Self::Int(value) => *value,
            Self::Float(value) => *value as i64,
            Self::Text(text) => {
                let is_zeros = |tail: &str| !tail.is_empty() && tail.bytes().all(|b| b == b'0');
                let whole = text.split_once('.').filter(|(_, tail)| is_zeros(tail));
                go_integer(whole.map_or(text, |(whole, _)| whole)).unwrap_or(0)
            }
            _ => 0,
        }
    }

    pub fn to_float(&self) -> f64 {
        match self {
            Self::Float(value) => *value,
            Self::Text(text) => text.parse().unwrap_or(0.0),
            other => other.to_int() as f64,
        }
    }

    /// The entry of a map; `None` if it is missing or this is no map.
    pub fn get(&self, key: &str) -> Option<Value> {
        match self {
            Self::Record(fields) => fields
                .iter()
                .find(|(name, _)| name == key)
                .map(|(_, text)| Self::Text(text.clone())),
            Self::Data(map) => map.get(key).cloned(),
            Self::Dict(dict) => dict.borrow().get(key).cloned(),
            _ => None,
        }
    }

    /// The entries of a map, by key.
    pub fn entries(&self) -> Option<Vec<(ArcStr, Value)>> {
        let copy =
            |map: &Map| map.iter().map(|(key, value)| (key.clone(), value.clone())).collect();
        match self {
            Self::Record(fields) => {
                Some(fields.iter().map(|(k, v)| (k.clone(), Self::Text(v.clone()))).collect())
            }
            Self::Data(map) => Some(copy(map)),
            Self::Dict(dict) => Some(copy(&dict.borrow())),
            _ => None,
        }
    }

    /// Go's `reflect.DeepEqual`.
    pub fn equals(
        &self,
        other: &Value,
        budget: &mut Budget,
        depth: usize,
    ) -> Result<bool, Failure> {
        budget.spend(1)?;
        let pairs: Vec<(Value, Value)> = match (self, other) {
            (Self::Nil, Self::Nil) => return Ok(true),
            (Self::Bool(a), Self::Bool(b)) => return Ok(a == b),
            (Self::Int(a), Self::Int(b)) => return Ok(a == b),
            (Self::Float(a), Self::Float(b)) => return Ok(a == b),
            (Self::Text(a), Self::Text(b)) => return budget.spend_bytes(a.len()).map(|()| a == b),
            (Self::Record(a), Self::Record(b)) => return Ok(a == b),
            _ if self.kind() != other.kind() || self.len() != other.len() => return Ok(false),
            (Self::List(a, _), Self::List(b, _)) => {
                a.iter().cloned().zip(b.iter().cloned()).collect()
            }
            _ => {
                let flat = |map: &Value| {
                    let entries = map.entries().into_iter().flatten();
                    entries.flat_map(|(key, value)| [Self::Text(key), value])
                };
                flat(self).zip(flat(other)).collect()
            }
        };
        budget.spend_items(pairs.len())?;
        for (one, other) in pairs {
            if !one.equals(&other, budget, deeper(depth)?)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

pub(super) fn deeper(depth: usize) -> Result<usize, Failure> {
    match depth {
        ..DEEPEST_VALUE => Ok(depth + 1),
        _ => Err(format!("a value nests more than {DEEPEST_VALUE} levels deep")),
    }
}

impl From<&Literal> for Value {
    fn from(literal: &Literal) -> Self {
        match literal {
            Literal::Nil => Self::Nil,
            Literal::Bool(value) => Self::Bool(*value),
            Literal::Int(value) => Self::Int(*value),
            Literal::Float(value) => Self::Float(*value),
            Literal::Text(text) => Self::Text(text.clone()),
        }
    }
}

macro_rules! value_from {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(bool => Bool, i64 => Int, f64 => Float, ArcStr => Text, String => Text, &str => Text);
