//! Sprig's regular expressions and version constraints.

use std::rc::Rc;

use muster_model::text::quoted;
use regex_automata::util::captures::Captures;

use super::{Call, Function, Outcome, function, ok};
use crate::budget::Failure;
use crate::pattern::Pattern;

pub(super) const ALL: &[Function] = &[
    function("regexMatch", 2..=2, |c| match matches(c, 1) {
        // Sprig takes a bad pattern for a miss.
        Err(why) if why.starts_with(INVALID) => ok(false),
        found => ok(!found?.is_empty()),
    }),
    function("regexFind", 2..=2, |c| ok(found_texts(c, 1)?.first().copied().unwrap_or_default())),
    function("regexFindAll", 3..=3, |c| found_texts(c, limit(c)?).and_then(|all| c.new_list(all))),
    function("regexReplaceAll", 3..=3, |c| replace(c, true)),
    function("regexReplaceAllLiteral", 3..=3, |c| replace(c, false)),
    function("regexSplit", 3..=3, |c| {
        let (text, most) = (c.text(1)?, limit(c)?);
        let spans = matches(c, usize::MAX)?.into_iter().filter_map(|found| found.get_match());
        let cuts = spans.filter(|span| span.end() > 0 && span.start() < text.len());
        let (mut parts, mut start) = (Vec::new(), 0);
        for cut in cuts.take(most.saturating_sub(1)) {
            parts.push(&text[start..cut.start()]);
            start = cut.end();
        }
        c.new_list(parts.into_iter().chain([&text[start..]]).take(most))
    }),
    function("regexQuoteMeta", 1..=1, |c| {
        let escape = |c: char| ["\\.+*?()|[]{}^$".contains(c).then_some('\\'), Some(c)];
        ok(c.text(0)?.chars().flat_map(escape).flatten().collect::<String>())
    }),
    function("semver", 1..=1, |c| {
        let version = Version::read(c.text(0)?)?;
        let numbers = ["Major", "Minor", "Patch"].into_iter().zip(version.numbers);
        let texts = [("Prerelease", version.prerelease), ("Original", c.text(0)?)];
        let numbers = numbers.map(|(name, number)| (name.into(), number.into()));
        c.new_dict(numbers.chain(texts.map(|(name, text)| (name.into(), text.into()))))
    }),
    function("semverCompare", 2..=2, |c| ok(satisfies(&Version::read(c.text(1)?)?, c.text(0)?)?)),
];

const INVALID: &str = "invalid pattern";

fn limit(call: &Call) -> Result<usize, Failure> {
    Ok(usize::try_from(call.int(2)?).unwrap_or(usize::MAX))
}

/// Up to `most` matches of the first argument in the second.
fn matches(call: &mut Call, most: usize) -> Result<Vec<Captures>, Failure> {
    const STEPS_PER_COMPILATION: usize = 500;
    let (source, text) = (call.text(0)?, call.text(1)?);
    let pattern = match call.context.patterns.get(source) {
        Some(pattern) => Rc::clone(pattern),
        None => {
            let compiled = Pattern::new(source);
            let size = compiled.as_ref().map_or(256 << 10, Pattern::bytes);
            call.budget().spend(STEPS_PER_COMPILATION + source.len() * 4 + size / 16)?;
            let pattern =
                Rc::new(compiled.map_err(|why| format!("{INVALID} {}: {why}", quoted(source)))?);
            call.context.patterns.insert(source.clone(), Rc::clone(&pattern));
            pattern
        }
    };
    let mut searches = pattern.regex.captures_iter(text.as_str());
    let mut found = Vec::new();
    while found.len() < most {
        // Each search may read to the end of the text.
        call.budget().spend_bytes(pattern.weight().saturating_mul(text.len() + 16))?;
        let Some(next) = searches.next() else { break };
        found.push(next);
    }
    Ok(found)
}

fn found_texts<'a>(call: &mut Call<'a, '_>, most: usize) -> Result<Vec<&'a str>, Failure> {
    let (text, found) = (call.text(1)?, matches(call, most)?);
    Ok(found.iter().filter_map(Captures::get_match).map(|span| &text[span.range()]).collect())
}

fn replace(call: &mut Call, expands: bool) -> Outcome {
    let (text, replacement) = (call.text(1)?, call.text(2)?);
    let references = if expands { replacement.matches('$').count() } else { 0 };
    let (mut out, mut start) = (String::new(), 0);
    for found in matches(call, usize::MAX)? {
        let Some(span) = found.get_match() else { continue };
        call.budget().spend_bytes(replacement.len() + references.saturating_mul(span.len()))?;
        out.push_str(&text[start..span.start()]);
        match references {
            0 => out.push_str(replacement),
            _ => found.interpolate_string_into(text, replacement, &mut out),
        }
        start = span.end();
    }
    ok(out + &text[start..])
}

struct Version<'a> {
    numbers: [i64; 3],
    /// How many numbers were given, before any `x` or `*`.
    given: usize,
    prerelease: &'a str,
}

impl<'a> Version<'a> {
    fn read(text: &'a str) -> Result<Self, Failure> {
        let invalid = || format!("{} is not a semantic version", quoted(text));
        let bare = text.strip_prefix('v').unwrap_or(text).split('+').next().unwrap_or_default();
        let (numbers, prerelease) = bare.split_once('-').unwrap_or((bare, ""));
        let mut version = Self { numbers: [0; 3], given: 0, prerelease };
        for part in numbers.split('.').take_while(|part| !["x", "X", "*"].contains(part)) {
            let number = part.parse::<u32>().map_err(|_| invalid())?;
            *version.numbers.get_mut(version.given).ok_or_else(invalid)? = number.into();
            version.given += 1;
        }
        Ok(version)
    }

    /// A prerelease comes before its release, and its numeric parts before its words.
    fn rank(&self, parts: usize) -> impl Ord + use<'a> {
        let stages = self.prerelease.split('.').map(|part| part.parse::<u64>().map_err(|_| part));
        (self.numbers[..parts].to_vec(), self.prerelease.is_empty(), stages.collect::<Vec<_>>())
    }

    fn meets(&self, operator: &str, bound: &Version<'a>) -> Result<bool, Failure> {
        let exact = self.rank(3).cmp(&bound.rank(3));
        let shares = |parts: usize| self.numbers[..parts] == bound.numbers[..parts];
        // `1.2` stands for all of 1.2.x.
        let loose = if bound.given < 3 && shares(bound.given) { 0.cmp(&0) } else { exact };
        let first_nonzero = bound.numbers.iter().position(|number| *number > 0).unwrap_or(2);
        let holds = match operator {
            "" | "=" => loose.is_eq(),
            "!=" => loose.is_ne(),
            ">" => loose.is_gt(),
            "<" => exact.is_lt(),
            ">=" | "=>" => exact.is_ge(),
            "<=" | "=<" => loose.is_le(),
            "~" | "~>" => exact.is_ge() && shares(bound.given.min(2)),
            "^" => exact.is_ge() && shares(bound.given.min(first_nonzero + 1)),
            _ => return Err(format!("unknown operator {}", quoted(operator))),
        };
        Ok(holds && (self.prerelease.is_empty() || !bound.prerelease.is_empty()))
    }
}

/// Alternatives are joined by `||`, and the conditions of one by commas or spaces.
fn satisfies<'a>(version: &Version<'a>, constraint: &'a str) -> Result<bool, Failure> {
    let mut any = false;
    for alternative in constraint.split("||") {
        let mut words = alternative.split([' ', ',']).filter(|word| !word.is_empty()).peekable();
        let mut all = words.peek().is_some();
        while let Some(word) = words.next() {
            let number = word.trim_start_matches(['<', '>', '=', '!', '~', '^']);
            let mut operator = &word[..word.len() - number.len()];
            let bound = if number.is_empty() { words.next().unwrap_or_default() } else { number };
            if words.next_if_eq(&"-").is_some() {
                all &= version.meets("<=", &Version::read(words.next().unwrap_or_default())?)?;
                operator = ">=";
            }
            all &= version.meets(operator, &Version::read(bound)?)?;
        }
        any |= all;
    }
    Ok(any)
}
