//! The functions of Kubernetes' libraries: strings, lists, sets, quantities, versions and addresses.

use std::cmp::Ordering;
use std::sync::Arc;

use muster_model::Quantity as Amount;
use regex::{Regex, RegexBuilder};

use super::value::Value::{self, *};
use super::value::{Outcome, fail, no_overload, version};
use super::{Failure, operators};

const LARGEST_PATTERN: usize = 1 << 18;
const BAD_QUANTITY: &str =
    "quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'";
const COMPARISON: &str = "quantity,quantity>bool semver,semver>bool";
const SEARCH: &str = "string,string>int string,string,int>int [T],T>int";

type Run = for<'a> fn(&[Value<'a>]) -> Outcome<'a>;

pub struct Function {
    /// A method's starts with a dot, and its receiver is its first argument.
    name: &'static str,
    /// See [`super::types::result`]. It is run with as many arguments as one of them has.
    pub signatures: &'static str,
    pub run: Run,
    /// Whether it costs the product of its arguments' weights, and not their sum.
    pub is_quadratic: bool,
}

pub const fn function(name: &'static str, signatures: &'static str, run: Run) -> Function {
    Function { name, signatures, run, is_quadratic: false }
}

pub const fn quadratic(name: &'static str, signatures: &'static str, run: Run) -> Function {
    Function { is_quadratic: true, ..function(name, signatures, run) }
}

pub fn find(name: &str) -> Option<&'static Function> {
    operators::ALL.iter().chain(ALL).find(|function| function.name == name)
}

impl Function {
    pub fn takes_pattern(&self) -> bool {
        ["matches", ".matches", ".find", ".findAll"].contains(&self.name)
    }
}

/// A function of the arguments that fit a pattern, which fails on any others.
macro_rules! of {
    ($($pattern:pat => $result:expr),+) => {
        |arguments| match arguments {
            $($pattern => Ok($result),)+
            _ => no_overload(),
        }
    };
}

const ALL: &[Function] = &[
    function(".contains", "string,string>bool", of!([Text(a), Text(b)] => Bool(a.contains(&**b)))),
    function(
        ".startsWith",
        "string,string>bool",
        of!([Text(a), Text(b)] => Bool(a.starts_with(&**b))),
    ),
    function(".endsWith", "string,string>bool", of!([Text(a), Text(b)] => Bool(a.ends_with(&**b)))),
    function(".lowerAscii", "string>string", of!([Text(it)] => text(&it.to_ascii_lowercase()))),
    function(".upperAscii", "string>string", of!([Text(it)] => text(&it.to_ascii_uppercase()))),
    function(".trim", "string>string", of!([Text(it)] => text(it.trim()))),
    function(
        ".charAt",
        "string,int>string",
        of!([Text(it), Int(at)] => {
            text(&it[offset(it, *at)?..].chars().take(1).collect::<String>())
        }),
    ),
    function(
        ".substring",
        "string,int>string string,int,int>string",
        of!(
            [Text(it), Int(start)] => text(&it[offset(it, *start)?..]),
            [Text(it), Int(start), Int(end)] => match it.get(offset(it, *start)?..offset(it, *end)?) {
                Some(part) => text(part),
                None => return fail(format!("invalid substring range. start: {start}, end: {end}")),
            }
        ),
    ),
    function(
        ".indexOf",
        SEARCH,
        of!(
            [Text(it), Text(part)] => place(it, it.find(&**part)),
            [Text(it), Text(part), Int(from)] => {
                let from = offset(it, *from)?;
                place(it, it[from..].find(&**part).map(|at| from + at))
            },
            [List(items), value] => Int(items.iter().position(|it| it.is(value)).map_or(-1, |at| at as i64))
        ),
    ),
    function(
        ".lastIndexOf",
        SEARCH,
        of!(
            [Text(it), Text(part)] => place(it, it.rfind(&**part)),
            [Text(it), Text(part), Int(last)] => {
                let end = it.floor_char_boundary(offset(it, *last)? + part.len());
                place(it, it[..end].rfind(&**part))
            },
            [List(items), value] => Int(items.iter().rposition(|it| it.is(value)).map_or(-1, |at| at as i64))
        ),
    ),
    quadratic(
        ".replace",
        "string,string,string>string string,string,string,int>string",
        of!(
            [Text(it), Text(old), Text(new), most @ ..] => text(&it.replacen(&**old, new, limit(most)?))
        ),
    ),
    function(
        ".split",
        "string,string>[string] string,string,int>[string]",
        of!(
            [Text(it), Text(gap), most @ ..] => split(it, gap, limit(most)?)
        ),
    ),
    quadratic(
        ".join",
        "[string]>string [string],string>string",
        of!(
            [List(items)] => join(items, "")?,
            [List(items), Text(gap)] => join(items, gap)?
        ),
    ),
    quadratic("matches", "string,string>bool", of!([Text(a), b] => Bool(pattern(b)?.is_match(a)))),
    quadratic(".matches", "string,string>bool", of!([Text(a), b] => Bool(pattern(b)?.is_match(a)))),
    quadratic(
        ".find",
        "string,string>string",
        of!(
            [Text(a), b] => text(pattern(b)?.find(a).map_or("", |found| found.as_str()))
        ),
    ),
    quadratic(
        ".findAll",
        "string,string>[string] string,string,int>[string]",
        of!(
            [Text(a), b, most @ ..] => List(pattern(b)?.find_iter(a).take(limit(most)?).map(|it| text(it.as_str())).collect())
        ),
    ),
    function(
        ".isSorted",
        "[T]>bool",
        of!(
            [List(items)] => Bool(items.windows(2).all(|pair| pair[0].order(&pair[1]).is_some_and(Ordering::is_le)))
        ),
    ),
    function(
        ".sum",
        "[int]>int [uint]>uint [double]>double",
        of!([List(items)] => match &items[..] {
            [first, rest @ ..] => rest.iter().try_fold(first.clone(), |sum, it| operators::add(&[sum, it.clone()]))?,
            [] => Int(0),
        }),
    ),
    function(".min", "[T]>T", of!([List(items)] => extreme(items, Ordering::Less)?)),
    function(".max", "[T]>T", of!([List(items)] => extreme(items, Ordering::Greater)?)),
    quadratic("sets.contains", "[T],[T]>bool", of!([List(a), List(b)] => Bool(includes(a, b)))),
    quadratic(
        "sets.equivalent",
        "[T],[T]>bool",
        of!([List(a), List(b)] => Bool(includes(a, b) && includes(b, a))),
    ),
    quadratic(
        "sets.intersects",
        "[T],[T]>bool",
        of!([List(a), List(b)] => Bool(a.chunks(1).any(|it| includes(b, it)))),
    ),
    function(
        "quantity",
        "string>quantity",
        of!([Text(it)] => Quantity(it.parse().or_else(|_| fail(BAD_QUANTITY))?)),
    ),
    function("isQuantity", "string>bool", of!([Text(it)] => Bool(it.parse::<Amount>().is_ok()))),
    function("sign", "quantity>int", of!([Quantity(it)] => Int(it.cmp(&Amount::ZERO) as i64))),
    function(".sign", "quantity>int", of!([Quantity(it)] => Int(it.cmp(&Amount::ZERO) as i64))),
    function(".isInteger", "quantity>bool", of!([Quantity(it)] => Bool(it.is_whole()))),
    function(
        ".asInteger",
        "quantity>int",
        of!([Quantity(it)] => match it.is_whole() {
            true => Int(it.units()),
            false => return fail("cannot convert value to integer"),
        }),
    ),
    function(
        ".asApproximateFloat",
        "quantity>double",
        of!(
            [Quantity(it)] => Double(if it.is_whole() { it.units() as f64 } else { it.millis() as f64 / 1e3 })
        ),
    ),
    function(
        ".add",
        "quantity,quantity>quantity quantity,int>quantity",
        of!([Quantity(a), b] => Quantity(a.saturating_add(amount(b)?))),
    ),
    function(
        ".sub",
        "quantity,quantity>quantity quantity,int>quantity",
        of!([Quantity(a), b] => Quantity(a.saturating_sub(amount(b)?))),
    ),
    function(".compareTo", "quantity,quantity>int semver,semver>int", |it| {
        Ok(Int(compare(it)? as i64))
    }),
    function(".isGreaterThan", COMPARISON, |it| Ok(Bool(compare(it)?.is_gt()))),
    function(".isLessThan", COMPARISON, |it| Ok(Bool(compare(it)?.is_lt()))),
    function("semver", "string>semver string,bool>semver", semver),
    function(
        "isSemver",
        "string>bool string,bool>bool",
        of!(all @ [Text(_), ..] => Bool(semver(all).is_ok())),
    ),
    function(".major", "semver>int", of!([Version(it)] => Int(it.major as i64))),
    function(".minor", "semver>int", of!([Version(it)] => Int(it.minor as i64))),
    function(".patch", "semver>int", of!([Version(it)] => Int(it.patch as i64))),
    function("ip", "string>ip", of!([Text(it)] => Address(it.parse().or_else(fail)?))),
    function(
        "isIP",
        "string>bool",
        of!([Text(it)] => Bool(it.parse::<std::net::IpAddr>().is_ok())),
    ),
    function(".family", "ip>int", of!([Address(it)] => Int(if it.is_ipv4() { 4 } else { 6 }))),
    function("cidr", "string>cidr", of!([Text(it)] => Network(it.parse().or_else(fail)?))),
    function("isCIDR", "string>bool", of!([Text(it)] => Bool(it.parse::<ipnet::IpNet>().is_ok()))),
    function(".ip", "cidr>ip", of!([Network(it)] => Address(it.addr()))),
    function(".prefixLength", "cidr>int", of!([Network(it)] => Int(it.prefix_len().into()))),
    function(
        ".containsIP",
        "cidr,ip>bool cidr,string>bool",
        of!(
            [Network(it), Address(address)] => Bool(it.contains(address)),
            [Network(it), Text(text)] => Bool(it.contains(&text.parse::<std::net::IpAddr>().or_else(fail)?))
        ),
    ),
    function(
        ".containsCIDR",
        "cidr,cidr>bool cidr,string>bool",
        of!(
            [Network(it), Network(inner)] => Bool(it.contains(inner)),
            [Network(it), Text(text)] => Bool(it.contains(&text.parse::<ipnet::IpNet>().or_else(fail)?))
        ),
    ),
    function("optional.of", "T>?T", |it| Ok(Optional(Some(it[0].clone().into())))),
    function("optional.none", ">?dyn", |_| Ok(Optional(None))),
    function(".hasValue", "?T>bool", of!([Optional(it)] => Bool(it.is_some()))),
    function(
        ".value",
        "?T>T",
        of!([Optional(it)] => match it {
            Some(value) => Value::clone(value),
            None => return fail("optional.none() dereference"),
        }),
    ),
];

fn text(text: &str) -> Value<'static> {
    Text(text.into())
}

/// The byte at which a character starts, or the end.
fn offset(text: &str, character: i64) -> Result<usize, Failure> {
    let mut starts = text.char_indices().map(|(at, _)| at).chain([text.len()]);
    let start = usize::try_from(character).ok().and_then(|character| starts.nth(character));
    start.map_or_else(|| fail(format!("index out of range: {character}")), Ok)
}

fn place(text: &str, offset: Option<usize>) -> Value<'static> {
    Int(offset.map_or(-1, |offset| text[..offset].chars().count() as i64))
}

/// A last argument that says how many at most. One below zero sets no limit.
fn limit(rest: &[Value]) -> Result<usize, Failure> {
    match rest {
        [] => Ok(usize::MAX),
        [Int(most)] => Ok(usize::try_from(*most).unwrap_or(usize::MAX)),
        _ => no_overload(),
    }
}

fn split(whole: &str, gap: &str, most: usize) -> Value<'static> {
    match gap {
        "" => List(whole.split_inclusive(|_| true).map(text).collect()),
        _ => List(whole.splitn(most, gap).map(text).collect()),
    }
}

fn join(items: &[Value], gap: &str) -> Outcome<'static> {
    let parts = items.iter().map(|it| if let Text(it) = it { Ok(&**it) } else { no_overload() });
    Ok(text(&parts.collect::<Result<Vec<_>, _>>()?.join(gap)))
}

pub fn pattern(value: &Value) -> Result<Arc<Regex>, Failure> {
    match value {
        Pattern(pattern) => Ok(pattern.clone()),
        Text(text) => match RegexBuilder::new(text).size_limit(LARGEST_PATTERN).build() {
            Ok(pattern) => Ok(pattern.into()),
            Err(error) => fail(error.to_string().lines().last().unwrap_or_default()),
        },
        _ => no_overload(),
    }
}

fn extreme<'a>(items: &[Value<'a>], side: Ordering) -> Outcome<'a> {
    let Some(first) = items.first() else { return fail("the list is empty") };
    let further = |best: &Value<'a>, item: &Value<'a>| match item.order(best) {
        Some(order) => Ok(if order == side { item } else { best }.clone()),
        None => no_overload(),
    };
    items.iter().try_fold(first.clone(), |best, item| further(&best, item))
}

fn includes(all: &[Value], some: &[Value]) -> bool {
    some.iter().all(|wanted| all.iter().any(|it| it.is(wanted)))
}

fn amount(value: &Value) -> Result<Amount, Failure> {
    match value {
        Quantity(amount) => Ok(*amount),
        Int(units) => Ok(Amount::from_units(*units)),
        _ => no_overload(),
    }
}

fn compare(both: &[Value]) -> Result<Ordering, Failure> {
    match both {
        [Quantity(a), Quantity(b)] => Ok(a.cmp(b)),
        [Version(a), Version(b)] => Ok(a.cmp_precedence(b)),
        _ => no_overload(),
    }
}

/// With `true`, it takes a leading `v`, leading zeros and missing parts.
fn semver<'a>(arguments: &[Value<'a>]) -> Outcome<'a> {
    match arguments {
        [Text(text)] | [Text(text), Bool(false)] => version(text),
        [Text(text), Bool(true)] => {
            let parts = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').chain(["0", "0"]);
            let plain = |part: &str| match part.trim_start_matches('0') {
                rest if rest.starts_with(|c: char| c.is_ascii_digit()) || rest == part => {
                    rest.into()
                }
                rest => format!("0{rest}"),
            };
            version(&parts.take(3).map(plain).collect::<Vec<_>>().join("."))
        }
        _ => no_overload(),
    }
}
