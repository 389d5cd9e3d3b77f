//! CEL's operators and conversions.

use std::cmp::Ordering;

use super::functions::{Function, function, quadratic};
use super::value::Value::{self, *};
use super::value::{Outcome, fail, no_overload};

const ORDERED: &str = "int,int>bool int,uint>bool int,double>bool uint,int>bool uint,uint>bool \
    uint,double>bool double,int>bool double,uint>bool double,double>bool string,string>bool bool,bool>bool";
const NUMBERS: &str = "int,int>int uint,uint>uint double,double>double";
const SIZED: &str = "string>int [T]>int {T}>int";

pub const ALL: &[Function] = &[
    function("_==_", "T,T>bool", |it| it[0].equals(&it[1]).map(Bool)),
    function("_!=_", "T,T>bool", |it| match it[0].equals(&it[1]) {
        Err(super::Failure::Error(_)) => Ok(Bool(true)),
        answer => Ok(Bool(!answer?)),
    }),
    function("_<_", ORDERED, |it| compare(it, "_<_", Ordering::is_lt)),
    function("_<=_", ORDERED, |it| compare(it, "_<=_", Ordering::is_le)),
    function("_>_", ORDERED, |it| compare(it, "_>_", Ordering::is_gt)),
    function("_>=_", ORDERED, |it| compare(it, "_>=_", Ordering::is_ge)),
    function(
        "!_",
        "bool>bool",
        |it| if let [Bool(it)] = it { Ok(Bool(!it)) } else { no_overload() },
    ),
    function("-_", "int>int double>double", |it| match it {
        [Double(number)] => Ok(Double(-number)),
        [number] => arithmetic(&[Int(0), number.clone()], i128::checked_sub, |a, b| a - b),
        _ => no_overload(),
    }),
    function(
        "_+_",
        "int,int>int uint,uint>uint double,double>double string,string>string [T],[T]>[T]",
        add,
    ),
    function("_-_", NUMBERS, |it| arithmetic(it, i128::checked_sub, |a, b| a - b)),
    function("_*_", NUMBERS, |it| arithmetic(it, i128::checked_mul, |a, b| a * b)),
    function("_/_", NUMBERS, |it| match it {
        [Int(_), Int(0)] | [Uint(_), Uint(0)] => fail("division by zero"),
        _ => arithmetic(it, i128::checked_div, |a, b| a / b),
    }),
    function("_%_", "int,int>int uint,uint>uint", |it| match it {
        [Int(_), Int(0)] | [Uint(_), Uint(0)] => fail("modulus by zero"),
        [Double(_), _] => no_overload(),
        _ => arithmetic(it, i128::checked_rem, |a, b| a % b),
    }),
    quadratic("@in", "T,[T]>bool T,{T}>bool", |it| match it {
        [value, List(items)] => Ok(Bool(items.iter().any(|item| value.is(item)))),
        [key, map] => Ok(Bool(map.item(key)?.is_some())),
        _ => no_overload(),
    }),
    function("size", SIZED, size),
    function(".size", SIZED, size),
    function("dyn", "T>dyn", |it| Ok(it[0].clone())),
    function("type", "T>type", |it| Ok(Type(it[0].type_name()))),
    function("int", "int>int uint>int double>int string>int", |it| convert(&it[0], "int").map(Int)),
    function("uint", "int>uint uint>uint double>uint string>uint", |it| {
        convert(&it[0], "uint").map(Uint)
    }),
    function("double", "int>double uint>double double>double string>double", |it| match &it[0] {
        Int(number) => Ok(Double(*number as f64)),
        Uint(number) => Ok(Double(*number as f64)),
        Double(number) => Ok(Double(*number)),
        Text(text) => text.parse().map(Double).or_else(|_| unconvertible("double")),
        _ => no_overload(),
    }),
    function("bool", "bool>bool string>bool", |it| match &it[0] {
        Bool(flag) => Ok(Bool(*flag)),
        Text(text) if ["1", "t", "T", "true", "TRUE", "True"].contains(&&**text) => Ok(Bool(true)),
        Text(text) if ["0", "f", "F", "false", "FALSE", "False"].contains(&&**text) => {
            Ok(Bool(false))
        }
        Text(_) => unconvertible("bool"),
        _ => no_overload(),
    }),
    function(
        "string",
        "int>string uint>string double>string bool>string string>string ip>string cidr>string",
        |it| it[0].spelled().map_or_else(no_overload, |text| Ok(Text(text.into()))),
    ),
];

impl Value<'_> {
    pub fn spelled(&self) -> Option<String> {
        Some(match self {
            Bool(it) => it.to_string(),
            Int(it) => it.to_string(),
            Uint(it) => it.to_string(),
            Double(it) => it.to_string(),
            Text(it) => it.to_string(),
            Address(it) => it.to_string(),
            Network(it) => it.to_string(),
            _ => return None,
        })
    }
}

fn compare<'a>(both: &[Value], operator: &str, holds: fn(Ordering) -> bool) -> Outcome<'a> {
    match (both[0].order(&both[1]), &both[0]) {
        (Some(order), _) => Ok(Bool(holds(order))),
        (None, Bool(_) | Int(_) | Uint(_) | Double(_) | Text(_)) => no_overload(),
        (None, _) => fail(format!("no such overload: {operator}")),
    }
}

pub fn add<'a>(both: &[Value<'a>]) -> Outcome<'a> {
    match both {
        [Text(a), Text(b)] => Ok(Text([&**a, b].concat().into())),
        [List(a), List(b)] => Ok(List([&**a, b].concat().into())),
        _ => arithmetic(both, i128::checked_add, |a, b| a + b),
    }
}

fn arithmetic<'a>(
    both: &[Value],
    whole: fn(i128, i128) -> Option<i128>,
    real: fn(f64, f64) -> f64,
) -> Outcome<'a> {
    let result = match *both {
        [Double(a), Double(b)] => Some(Double(real(a, b))),
        [Int(a), Int(b)] => whole(a.into(), b.into()).and_then(|it| it.try_into().ok()).map(Int),
        [Uint(a), Uint(b)] => whole(a.into(), b.into()).and_then(|it| it.try_into().ok()).map(Uint),
        _ => return no_overload(),
    };
    result.map_or_else(|| fail("integer overflow"), Ok)
}

fn size<'a>(value: &[Value]) -> Outcome<'a> {
    let size = match &value[0] {
        Text(text) => text.chars().count(),
        other => other.entries()?.len(),
    };
    Ok(Int(size as i64))
}

fn convert<T: TryFrom<i128>>(value: &Value, name: &str) -> Result<T, super::Failure> {
    let number = match value {
        Int(number) => i128::from(*number),
        Uint(number) => i128::from(*number),
        Double(number) if number.is_nan() => i128::MAX,
        Double(number) => *number as i128,
        Text(text) => text.parse().or_else(|_| unconvertible(name))?,
        _ => return no_overload(),
    };
    number.try_into().or_else(|_| fail("integer overflow"))
}

fn unconvertible<T>(name: &str) -> Result<T, super::Failure> {
    fail(format!("type conversion error from 'string' to '{name}'"))
}
