//! Sprig's string functions. Positions count bytes, as in Go.

use muster_model::label_value;

use super::{Call, Function, MANY, Outcome, function, ok};
use crate::budget::Failure;
use crate::format::quote;
use crate::value::Value;

pub(super) const ALL: &[Function] = &[
    // Muster's addition.
    function("labelValue", 1..=1, |c| ok(label_value(&c.show(&c.values[0])?).as_str())),
    function("toString", 1..=1, |c| ok(c.show(&c.values[0])?)),
    function("toStrings", 1..=1, |c| c.texts(&c.values[0]).and_then(|all| c.new_list(all))),
    function("upper", 1..=1, |c| ok(c.text(0)?.to_uppercase())),
    function("lower", 1..=1, |c| ok(c.text(0)?.to_lowercase())),
    function("title", 1..=1, |c| {
        let ends_word = |c: char| !c.is_alphanumeric() && c != '_';
        ok(with_initials(c.text(0)?, ends_word, str::to_uppercase))
    }),
    function("untitle", 1..=1, |c| {
        ok(with_initials(c.text(0)?, char::is_whitespace, str::to_lowercase))
    }),
    function("swapcase", 1..=1, |c| {
        let swap = |c: char| match c.is_uppercase() {
            true => c.to_lowercase().to_string(),
            false => c.to_uppercase().to_string(),
        };
        ok(c.text(0)?.chars().map(swap).collect::<String>())
    }),
    function("snakecase", 1..=1, |c| ok(words(c.text(0)?).join("_"))),
    function("kebabcase", 1..=1, |c| ok(words(c.text(0)?).join("-"))),
    function("camelcase", 1..=1, |c| {
        let spaced = words(c.text(0)?).join(" ");
        ok(with_initials(&spaced, char::is_whitespace, str::to_uppercase).replace(' ', ""))
    }),
    function("initials", 1..=1, |c| {
        ok(c.text(0)?.split_whitespace().filter_map(|word| word.chars().next()).collect::<String>())
    }),
    function("trim", 1..=1, |c| ok(c.text(0)?.trim())),
    function("trimAll trimall", 2..=2, |c| {
        let cut: std::collections::BTreeSet<char> = c.text(0)?.chars().collect();
        ok(c.text(1)?.trim_matches(|c| cut.contains(&c)))
    }),
    function("trimPrefix", 2..=2, |c| {
        ok(c.text(1)?.strip_prefix(&**c.text(0)?).unwrap_or(c.text(1)?))
    }),
    function("trimSuffix", 2..=2, |c| {
        ok(c.text(1)?.strip_suffix(&**c.text(0)?).unwrap_or(c.text(1)?))
    }),
    function("nospace", 1..=1, |c| ok(c.text(0)?.replace(char::is_whitespace, ""))),
    function("contains", 2..=2, |c| ok(c.text(1)?.contains(&**c.text(0)?))),
    function("hasPrefix", 2..=2, |c| ok(c.text(1)?.starts_with(&**c.text(0)?))),
    function("hasSuffix", 2..=2, |c| ok(c.text(1)?.ends_with(&**c.text(0)?))),
    function("substr", 3..=3, |c| {
        let text = c.text(2)?;
        let end = c.count(1).ok().filter(|end| *end <= text.len());
        c.int(1).and(bytes(text, c.int(0)?.max(0) as usize, end.unwrap_or(text.len())))
    }),
    function("trunc", 2..=2, |c| {
        let (text, count) = (c.text(1)?, c.int(0)?);
        let kept = text.len().min(count.unsigned_abs() as usize);
        if count < 0 { bytes(text, text.len() - kept, text.len()) } else { bytes(text, 0, kept) }
    }),
    function("abbrev", 2..=2, |c| match (c.int(0)?, c.text(1)?) {
        (width @ 4.., text) if text.len() as i64 > width => {
            ok(format!("{}...", &text[..text.floor_char_boundary(width as usize - 3)]))
        }
        (_, text) => ok(text.clone()),
    }),
    function("repeat", 2..=2, |c| {
        let (count, text) = (c.count(0)?, c.text(1)?);
        c.budget().spend_bytes(text.len().saturating_mul(count))?;
        ok(text.repeat(count))
    }),
    function("replace", 3..=3, |c| ok(replace(c, c.text(2)?, c.text(0)?, c.text(1)?)?)),
    function("indent", 2..=2, |c| indent(c, "")),
    function("nindent", 2..=2, |c| indent(c, "\n")),
    function("plural", 3..=3, |c| ok(c.text(usize::from(c.int(2)? != 1))?.clone())),
    function("cat", 0..=MANY, |c| spaced(c, |text| text)),
    function("quote", 0..=MANY, |c| spaced(c, |text| quote(&text))),
    function("squote", 0..=MANY, |c| spaced(c, |text| format!("'{text}'"))),
    function("join", 2..=2, |c| {
        let (separator, texts) = (c.text(0)?, c.texts(&c.values[1])?);
        c.budget().spend_bytes(separator.len().saturating_mul(texts.len()))?;
        ok(texts.join(separator))
    }),
    function("splitList", 2..=2, |c| c.new_list(split(c.text(1)?, c.text(0)?, usize::MAX))),
    function("split", 2..=2, |c| numbered(c, split(c.text(1)?, c.text(0)?, usize::MAX))),
    function("splitn", 3..=3, |c| {
        let most = usize::try_from(c.int(1)?).unwrap_or(usize::MAX);
        numbered(c, split(c.text(2)?, c.text(0)?, most))
    }),
    function("base osBase", 1..=1, |c| {
        let path = c.text(0)?;
        let root = if path.is_empty() { "." } else { "/" };
        ok(path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(root))
    }),
    function("dir osDir", 1..=1, |c| {
        let parent = c.text(0)?.rsplit_once('/').map_or(".", |parts| parts.0.trim_end_matches('/'));
        ok(if parent.is_empty() { "/" } else { parent })
    }),
    function("ext osExt", 1..=1, |c| {
        let name = c.text(0)?.rsplit('/').next().unwrap_or_default();
        ok(name.rfind('.').map_or("", |dot| &name[dot..]))
    }),
];

fn bytes(text: &str, start: usize, end: usize) -> Outcome {
    let part = text.as_bytes().get(start..end).ok_or("the positions are out of range")?;
    ok(&*String::from_utf8_lossy(part))
}

fn replace(call: &mut Call, text: &str, old: &str, new: &str) -> Result<String, Failure> {
    call.budget().spend_bytes(text.matches(old).count().saturating_mul(new.len()))?;
    Ok(text.replace(old, new))
}

fn indent(call: &mut Call, lead: &str) -> Outcome {
    let width = call.count(0)?;
    call.budget().spend_bytes(width)?;
    let padding = " ".repeat(width);
    let rest = replace(call, call.text(1)?, "\n", &format!("\n{padding}"))?;
    ok([lead, &padding, &rest].concat())
}

fn spaced(call: &mut Call, wrap: fn(String) -> String) -> Outcome {
    let present = call.values.iter().filter(|value| !matches!(value, Value::Nil));
    ok(present.map(|value| call.show(value).map(wrap)).collect::<Result<Vec<_>, _>>()?.join(" "))
}

/// Go's `strings.SplitN`, where an empty separator splits into characters.
fn split<'a>(
    text: &'a str,
    separator: &'a str,
    most: usize,
) -> Box<dyn Iterator<Item = &'a str> + 'a> {
    match separator {
        "" => Box::new(text.split_inclusive(|_| true).take(most)),
        _ => Box::new(text.splitn(most, separator)),
    }
}

fn numbered<'a>(call: &mut Call, parts: impl Iterator<Item = &'a str>) -> Outcome {
    call.new_dict(parts.enumerate().map(|(index, part)| (arcstr::format!("_{index}"), part.into())))
}

fn with_initials(text: &str, ends_word: fn(char) -> bool, change: fn(&str) -> String) -> String {
    let change_first = |word: &str| {
        let (first, rest) = word.split_at(word.ceil_char_boundary(1));
        change(first) + rest
    };
    text.split_inclusive(ends_word).map(change_first).collect()
}

/// Lower-case words, split at spaces, `-`, `_` and changes of case: `HTTPServer` has two.
fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for part in text.split([' ', '-', '_']) {
        let chars: Vec<char> = part.chars().collect();
        let mut word = String::new();
        for (at, c) in chars.iter().enumerate() {
            let next_is_lower = chars.get(at + 1).is_some_and(|next| next.is_lowercase());
            if at > 0 && c.is_uppercase() && (chars[at - 1].is_lowercase() || next_is_lower) {
                words.push(std::mem::take(&mut word));
            }
            word.extend(c.to_lowercase());
        }
        words.push(word);
    }
    words
}
