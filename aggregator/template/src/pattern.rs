//! Regular expressions in Go's dialect, which NFD uses.
//!
//! The two dialects are close, but not equal: Go's `\d`, `\w`, `\s` and `\b` are ASCII, it takes
//! stray braces literally and has `\Q...\E`, and it lacks nested classes and the `x` flag. So a
//! pattern is respelled first, and what Go refuses is refused.

use std::fmt::Write;

use regex_automata::meta::{Config, Regex};

const LONGEST_PATTERN: usize = 16 << 10;
const LARGEST_PROGRAM: usize = 256 << 10;
const MOST_REPEATS: u32 = 1000;
const POSIX_CLASSES: &str =
    "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";

#[derive(Clone, Debug)]
pub struct Pattern {
    pub(crate) regex: Regex,
    bytes: usize,
}

impl Pattern {
    pub fn new(go: &str) -> Result<Self, String> {
        if go.len() > LONGEST_PATTERN {
            return Err(format!("a pattern may have at most {LONGEST_PATTERN} bytes"));
        }
        let respelled = Respeller { rest: go, out: String::new() }.run()?;
        let config = Config::new()
            .nfa_size_limit(Some(LARGEST_PROGRAM))
            .hybrid_cache_capacity(LARGEST_PROGRAM);
        let built = Regex::builder().configure(config).build(&respelled);
        built.map(|regex| Self { bytes: regex.memory_usage(), regex }).map_err(|error| {
            match error.syntax_error().map(ToString::to_string) {
                // The lines before the last quote the respelled pattern, which nobody wrote.
                Some(text) => text.rsplit("error: ").next().unwrap_or_default().to_owned(),
                None => format!("it compiles to more than the limit of {LARGEST_PROGRAM} bytes"),
            }
        })
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// How much dearer than a comparison of strings one search can be.
    pub fn weight(&self) -> usize {
        1 + self.bytes() / 1024
    }
}

/// What a character or an escape stands for.
enum Atom {
    Literal(char),
    Class(String),
}

struct Respeller<'a> {
    rest: &'a str,
    out: String,
}

impl Respeller<'_> {
    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn push(&mut self, atom: Atom) {
        match atom {
            Atom::Literal(c) => drop(write!(self.out, "\\x{{{:x}}}", u32::from(c))),
            Atom::Class(class) => self.out.push_str(&class),
        }
    }

    fn run(mut self) -> Result<String, String> {
        let mut after_repeat = false;
        while let Some(c) = self.next() {
            let repeat = self.repeat(c)?;
            if let Some(repeat) = &repeat {
                if after_repeat {
                    return Err("one repetition follows another".into());
                } else if self.out.is_empty() {
                    return Err(format!("{repeat} has nothing to repeat; for any text, write .*"));
                }
                self.out.push_str(repeat);
            } else {
                self.item(c)?;
            }
            after_repeat = repeat.is_some();
        }
        Ok(self.out)
    }

    /// The repetition operator that starts with `first`, if it starts one.
    fn repeat(&mut self, first: char) -> Result<Option<String>, String> {
        let operator = match first {
            '*' | '+' | '?' => first.to_string(),
            '{' => {
                let Some((counts, rest)) = self.rest.split_once('}') else { return Ok(None) };
                let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
                let is_count = |text: &str| {
                    text.bytes().all(|byte| byte.is_ascii_digit())
                        && (text == "0" || !text.starts_with('0'))
                };
                if least.is_empty() || !is_count(least) || !is_count(most) {
                    return Ok(None);
                }
                let largest = if most.is_empty() { least } else { most };
                if !largest.parse().is_ok_and(|count: u32| count <= MOST_REPEATS) {
                    return Err(format!("a repeat count may be at most {MOST_REPEATS}"));
                }
                self.rest = rest;
                format!("{{{counts}}}")
            }
            _ => return Ok(None),
        };
        Ok(Some(if self.eat("?") { operator + "?" } else { operator }))
    }

    fn item(&mut self, first: char) -> Result<(), String> {
        match first {
            '.' | '^' | '$' | '|' | ')' => self.out.push(first),
            '(' => self.group()?,
            '[' => self.class()?,
            '\\' if self.eat("Q") => {
                let (quoted, rest) = self.rest.split_once("\\E").unwrap_or((self.rest, ""));
                self.rest = rest;
                quoted.chars().for_each(|c| self.push(Atom::Literal(c)));
            }
            '\\' if self.eat("A") => self.out.push_str("\\A"),
            '\\' if self.eat("z") => self.out.push_str("\\z"),
            '\\' if self.eat("b") => self.out.push_str("(?-u:\\b)"),
            '\\' if self.eat("B") => self.out.push_str("(?-u:\\B)"),
            _ => {
                let atom = self.atom(first)?;
                self.push(atom);
            }
        }
        Ok(())
    }

    fn group(&mut self) -> Result<(), String> {
        if ["?=", "?!", "?<=", "?<!"].iter().any(|start| self.rest.starts_with(start)) {
            return Err("Go's patterns have no look-ahead or look-behind".into());
        }
        if self.eat("?P<") || self.eat("?<") {
            let (name, rest) = self.rest.split_once('>').ok_or("a group's name has no end")?;
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                return Err("a group's name must be letters, digits and '_'".into());
            }
            self.rest = rest;
            // Go also allows a name to repeat or to start with a digit.
            let named = format!("(?P<{name}>");
            let is_usable = !name.starts_with(char::is_numeric) && !self.out.contains(&named);
            self.out.push_str(if is_usable { &named } else { "(" });
        } else if self.eat("?") {
            let end = self.rest.find(|c| !"imsU-".contains(c)).unwrap_or(self.rest.len());
            let (flags, rest) = self.rest.split_at(end);
            self.rest = rest;
            match self.next() {
                Some(')') if flags.is_empty() => {}
                Some(end @ (':' | ')')) => drop(write!(self.out, "(?{flags}{end}")),
                _ => return Err("after \"(?\" come the flags i, m, s or U, then ':' or ')'".into()),
            }
        } else {
            self.out.push('(');
        }
        Ok(())
    }

    fn class(&mut self) -> Result<(), String> {
        const UNCLOSED: &str = "a '[' is never closed";
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        let mut is_first = true;
        while is_first || !self.eat("]") {
            is_first = false;
            let posix = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]"));
            if let Some((name, rest)) = posix {
                let bare = name.strip_prefix('^').unwrap_or(name);
                if !POSIX_CLASSES.split(' ').any(|known| known == bare) {
                    return Err(format!("a named class must be one of: {POSIX_CLASSES}"));
                }
                self.rest = rest;
                self.push(Atom::Class(format!("[:{name}:]")));
                continue;
            }
            let first = self.next().ok_or(UNCLOSED)?;
            let low = self.atom(first)?;
            let may_start_range = matches!(low, Atom::Literal(_)) && !self.rest.starts_with("-]");
            self.push(low);
            if may_start_range && self.eat("-") {
                let first = self.next().ok_or(UNCLOSED)?;
                let high @ Atom::Literal(_) = self.atom(first)? else {
                    return Err("a range cannot end in a class".into());
                };
                self.out.push('-');
                self.push(high);
            }
        }
        self.out.push(']');
        Ok(())
    }

    fn atom(&mut self, first: char) -> Result<Atom, String> {
        if first != '\\' {
            return Ok(Atom::Literal(first));
        }
        let escape = self.next().ok_or("it ends in a backslash")?;
        let invalid = || format!("Go's patterns have no escape \\{}", escape.escape_default());
        let class = |members: &str| {
            Atom::Class(format!("[{}{members}]", if escape.is_uppercase() { "^" } else { "" }))
        };
        let by_code = |digits: &str, radix| {
            let code = u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
            code.and_then(char::from_u32).map(Atom::Literal).ok_or_else(invalid)
        };
        let is_octal = |c: char| c.is_digit(8);
        Ok(match escape {
            'd' | 'D' => class("0-9"),
            'w' | 'W' => class("0-9A-Za-z_"),
            's' | 'S' => class("\\t\\n\\f\\r\\x20"),
            'p' | 'P' => {
                let name = self.argument(1).ok_or_else(invalid)?;
                let bare = name.strip_prefix('^').unwrap_or(&name);
                let is_negated = (escape == 'P') != name.starts_with('^');
                Atom::Class(format!("\\{}{{{bare}}}", if is_negated { 'P' } else { 'p' }))
            }
            'x' => by_code(&self.argument(2).ok_or_else(invalid)?, 16)?,
            '0'..='7' if escape == '0' || self.rest.starts_with(is_octal) => {
                let more = self.rest.chars().take(2).take_while(|c| is_octal(*c)).count();
                let (digits, rest) = self.rest.split_at(more);
                self.rest = rest;
                by_code(&format!("{escape}{digits}"), 8)?
            }
            'a' => Atom::Literal('\x07'),
            'f' => Atom::Literal('\x0c'),
            'n' => Atom::Literal('\n'),
            'r' => Atom::Literal('\r'),
            't' => Atom::Literal('\t'),
            'v' => Atom::Literal('\x0b'),
            _ if escape.is_ascii() && !escape.is_ascii_alphanumeric() => Atom::Literal(escape),
            _ => return Err(invalid()),
        })
    }

    /// The text in braces that follows, or else the next `length` bytes.
    fn argument(&mut self, length: usize) -> Option<String> {
        let (argument, rest) = match self.rest.strip_prefix('{') {
            Some(rest) => rest.split_once('}')?,
            None => self.rest.split_at_checked(length)?,
        };
        self.rest = rest;
        Some(argument.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_as_go_does() {
        for (pattern, text, expected) in [
            (r"^\d+$", "٣", false),
            (r"^\w+$", "é", false),
            (r"\bx", "éx", true),
            (r"\s", "\x0b", false),
            (r"[^\D]", "7", true),
            (r"\Qa.b(\E$", "a.b(", true),
            ("a{,2}", "a{,2}", true),
            ("^a{2}}$", "aa}", true),
            ("^[[a]$", "[", true),
            ("[a&&b]", "&", true),
            ("[]a]", "]", true),
            (r"[\w-.]", "-", true),
            ("[[:^alpha:]]", "ab", false),
            (r"\<\101\x42\x{43}\>", "<ABC>", true),
            (r"(?i)^\p{Greek}a b#$", "αA B#", true),
            (r"\p{^L}", "ab", false),
            ("(?P<n>a)(?P<n>b)", "ab", true),
        ] {
            assert_eq!(Pattern::new(pattern).unwrap().is_match(text), expected, "{pattern}");
        }
    }

    #[test]
    fn refuses_what_go_refuses_and_what_is_too_large() {
        let refused = r"*a a** a++ (?x)a (?!a) \1 \e \Z a{1001} a{3,2} [a [z-a] [[:x:]] (a a) a\";
        for pattern in refused.split(' ').chain(["(a{1000}){1000}"]) {
            assert!(Pattern::new(pattern).is_err(), "{pattern}");
        }
    }
}
