//! What an expression works with.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use muster_model::{ArcStr, Quantity};
use regex::Regex;
use semver::Version;

use super::Failure;
use crate::{Attribute, Domains};

pub type Outcome<'a> = Result<Value<'a>, Failure>;

#[derive(Clone)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Text(ArcStr),
    Quantity(Quantity),
    Version(Arc<Version>),
    Address(IpAddr),
    Network(IpNet),
    /// A literal that is compiled once.
    Pattern(Arc<Regex>),
    Type(&'static str),
    List(Arc<[Value<'a>]>),
    Map(Arc<[(Value<'a>, Value<'a>)]>),
    Optional(Option<Arc<Value<'a>>>),
    Device,
    /// A domain that it lacks reads as empty.
    Domains(&'a Domains),
    Domain(&'a BTreeMap<ArcStr, Attribute>),
}

use Value::*;

pub fn fail<T>(why: impl ToString) -> Result<T, Failure> {
    Err(Failure::Error(why.to_string()))
}

pub fn no_overload<T>() -> Result<T, Failure> {
    fail("no such overload")
}

pub fn version(text: &str) -> Outcome<'static> {
    match Version::parse(text) {
        Ok(version) => Ok(Version(version.into())),
        Err(_) if text.split('.').count() < 3 => fail("No Major.Minor.Patch elements found"),
        Err(error) => fail(error),
    }
}

impl<'a> Value<'a> {
    fn of(attribute: &Attribute) -> Outcome<'a> {
        Ok(match attribute {
            Attribute::Bool(flag) => Bool(*flag),
            Attribute::Int(number) => Int(*number),
            Attribute::Text(text) => Text(text.clone()),
            Attribute::Version(text) => version(text)?,
            Attribute::Amount(amount) => Quantity(*amount),
            Attribute::Mark => return Err(Failure::NeedsMarks),
        })
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Null => "null_type",
            Bool(_) => "bool",
            Int(_) => "int",
            Uint(_) => "uint",
            Double(_) => "double",
            Text(_) | Pattern(_) => "string",
            Quantity(_) => "quantity",
            Version(_) => "semver",
            Address(_) => "ip",
            Network(_) => "cidr",
            Type(_) => "type",
            List(_) => "list",
            Map(_) | Domains(_) | Domain(_) => "map",
            Optional(_) => "optional_type",
            Device => "device",
        }
    }

    /// About what it costs to go through all of it.
    pub fn weight(&self) -> usize {
        1 + match self {
            Text(text) => text.len() / 8,
            Pattern(pattern) => pattern.as_str().len() / 4,
            List(items) => items.iter().map(Self::weight).sum(),
            Map(entries) => entries.iter().map(|(key, value)| key.weight() + value.weight()).sum(),
            Optional(value) => value.as_deref().map_or(0, Self::weight),
            Domains(_) | Domain(_) => 32,
            _ => 0,
        }
    }

    /// What a map has under a key that is text.
    pub fn field(&self, name: &str) -> Result<Option<Self>, Failure> {
        match self {
            Domains(domains) => Ok(domains.get(name).map(Domain)),
            Domain(attributes) => attributes.get(name).map(Self::of).transpose(),
            _ => self.item(&Text(name.into())),
        }
    }

    pub fn item(&self, key: &Self) -> Result<Option<Self>, Failure> {
        match (self, key) {
            (Domains(_) | Domain(_), Text(name)) => self.field(name),
            (Domains(_) | Domain(_), _) => Ok(None),
            (Map(entries), _) => Ok(entries.iter().find(|it| it.0.is(key)).map(|it| it.1.clone())),
            (List(items), Int(_) | Uint(_) | Double(_)) => {
                Ok((0..).zip(items.iter()).find(|(it, _)| Int(*it).is(key)).map(|it| it.1.clone()))
            }
            _ => no_overload(),
        }
    }

    /// Its keys or places, each with what is there.
    pub fn entries(&self) -> Result<Vec<(Self, Self)>, Failure> {
        match self {
            List(items) => Ok((0..).map(Int).zip(items.iter().cloned()).collect()),
            Map(entries) => Ok(entries.to_vec()),
            Domains(all) => {
                Ok(all.iter().map(|(key, it)| (Text(key.clone()), Domain(it))).collect())
            }
            Domain(all) => {
                all.iter().map(|(key, it)| Ok((Text(key.clone()), Self::of(it)?))).collect()
            }
            _ => no_overload(),
        }
    }

    /// Quantities and versions refuse to be compared with anything else.
    pub fn equals(&self, other: &Self) -> Result<bool, Failure> {
        Ok(match (self, other) {
            (Text(a), Text(b)) => a == b,
            (Quantity(a), Quantity(b)) => a == b,
            (Version(a), Version(b)) => a.cmp_precedence(b).is_eq(),
            (Quantity(_) | Version(_), Null) => false,
            (Quantity(_) | Version(_), _) => return no_overload(),
            (Null, Null) | (Device, Device) | (Optional(None), Optional(None)) => true,
            (Address(a), Address(b)) => a == b,
            (Network(a), Network(b)) => a == b,
            (Type(a), Type(b)) => a == b,
            (Optional(Some(a)), Optional(Some(b))) => a.equals(b)?,
            (List(a), List(b)) => {
                a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.is(b))
            }
            (Map(_) | Domains(_) | Domain(_), Map(_) | Domains(_) | Domain(_)) => {
                let (own, others) = (self.entries()?, other.entries()?);
                let has = |(key, value): &(Self, Self)| {
                    others.iter().any(|it| it.0.is(key) && it.1.is(value))
                };
                own.len() == others.len() && own.iter().all(has)
            }
            _ => self.order(other).is_some_and(Ordering::is_eq),
        })
    }

    pub fn is(&self, other: &Self) -> bool {
        self.equals(other) == Ok(true)
    }

    /// For what `<` takes.
    pub fn order(&self, other: &Self) -> Option<Ordering> {
        let whole = |value: &Self| match value {
            Int(number) => Some(i128::from(*number)),
            Uint(number) => Some(i128::from(*number)),
            _ => None,
        };
        match (self, other) {
            (Text(a), Text(b)) => Some(a.cmp(b)),
            (Bool(a), Bool(b)) => Some(a.cmp(b)),
            (Double(a), Double(b)) => a.partial_cmp(b),
            (Double(a), _) => a.partial_cmp(&(whole(other)? as f64)),
            (_, Double(b)) => (whole(self)? as f64).partial_cmp(b),
            _ => Some(whole(self)?.cmp(&whole(other)?)),
        }
    }
}
