//! Reads a template.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::collections::BTreeSet;
use std::str::FromStr;

use anyhow::{Result, anyhow, bail};
use muster_model::text::quoted;

use super::{Part, Path, Step, Template};

const DEEPEST_NESTING: usize = 32;
const OPERATORS: [(&str, &[Ordering]); 6] = [
    ("==", &[Equal]),
    ("!=", &[Less, Greater]),
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("<", &[Less]),
    (">", &[Greater]),
];

impl FromStr for Template {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parser = Parser { rest: text, fields: BTreeSet::new() };
        let parts = parser.parts(0)?;
        Ok(Self { parts, fields: parser.fields })
    }
}

struct Parser<'a> {
    rest: &'a str,
    fields: BTreeSet<String>,
}

impl<'a> Parser<'a> {
    /// Reads to the end, or to the `{end}` of a range. kubectl lets the last one be left out.
    fn parts(&mut self, depth: usize) -> Result<Vec<Part>> {
        let mut parts = Vec::new();
        while !self.rest.is_empty() {
            if !self.eat("{") {
                parts.push(Part::Text(self.take_while(|c| c != '{').into()));
                continue;
            }
            self.skip_spaces();
            if self.eat("end") {
                self.expect("}")?;
                return if depth > 0 {
                    Ok(parts)
                } else {
                    Err(anyhow!("{{end}} has no {{range}}"))
                };
            }
            let (is_range, path) = (self.eat("range"), self.path(depth)?);
            self.expect("}")?;
            parts.push(match is_range {
                true => Part::Range(path, self.parts(depth + 1)?),
                false => Part::Print(path),
            });
        }
        Ok(parts)
    }

    fn path(&mut self, depth: usize) -> Result<Path> {
        if depth > DEEPEST_NESTING {
            bail!("it is nested more than {DEEPEST_NESTING} deep");
        }
        let mut path = Vec::new();
        loop {
            self.take_while(|c| matches!(c, ' ' | '@' | '$'));
            if self.rest.starts_with("..") {
                if path.iter().any(|step| matches!(step, Step::Descendants)) {
                    bail!("a path may use .. once");
                }
                self.eat(".");
                path.push(Step::Descendants);
            } else if self.eat(".") {
                path.extend(self.field());
            } else if self.eat("[?(") {
                path.push(self.filter(depth + 1)?);
            } else if self.eat("[") {
                path.push(self.brackets()?);
            } else if let Some(text) = self.string()? {
                path.push(Step::Literal(text.into()));
            } else {
                let word = self.take_while(|c| c.is_alphanumeric() || matches!(c, '-' | '+' | '.'));
                match word.parse() {
                    _ if word.is_empty() => return Ok(path),
                    Ok(literal) => path.push(Step::Literal(literal)),
                    Err(_) => bail!("unknown word {}; a field starts with a dot", quoted(word)),
                }
            }
        }
    }

    fn field(&mut self) -> Option<Step> {
        let mut escaped = false;
        let name = self.take_while(|c| {
            let goes_on = escaped || !(c.is_whitespace() || ".,[]{}$@()=!<>".contains(c));
            escaped = !escaped && c == '\\';
            goes_on
        });
        match name {
            "" => None,
            "*" => Some(Step::Children),
            _ => Some(self.named(&name.replace('\\', ""))),
        }
    }

    fn named(&mut self, name: &str) -> Step {
        self.fields.insert(name.into());
        Step::Field(name.into())
    }

    fn filter(&mut self, depth: usize) -> Result<Step> {
        let left = self.path(depth)?;
        let comparison = match OPERATORS.iter().find(|(operator, _)| self.eat(operator)) {
            Some((_, wanted)) => Some((*wanted, self.path(depth)?)),
            None => None,
        };
        self.expect(")]")?;
        Ok(Step::Filter(left, comparison))
    }

    fn brackets(&mut self) -> Result<Step> {
        let mut choices = vec![self.choice()?];
        while self.eat(",") {
            choices.push(self.choice()?);
        }
        self.expect("]")?;
        Ok(if choices.len() == 1 { choices.remove(0) } else { Step::Union(choices) })
    }

    fn choice(&mut self) -> Result<Step> {
        self.skip_spaces();
        if let Some(name) = self.string()? {
            self.skip_spaces();
            return Ok(self.named(&name));
        }
        let text = self.take_while(|c| !matches!(c, ',' | ']' | '}')).trim();
        let number = |text: &str| (!text.is_empty()).then(|| text.parse::<i64>()).transpose();
        let numbers: Result<Vec<_>, _> = text.split(':').map(number).collect();
        Ok(match numbers.as_deref() {
            _ if text == "*" => Step::Children,
            Ok(&[Some(index)]) => Step::Index(index),
            Ok(&[start, end] | &[start, end, None]) => Step::Slice { start, end, stride: 1 },
            Ok(&[start, end, Some(stride @ 1..)]) => {
                Step::Slice { start, end, stride: stride as usize }
            }
            _ => bail!("{} is no index, slice or quoted name", quoted(text)),
        })
    }

    fn string(&mut self) -> Result<Option<String>> {
        let Some(quote) = ['"', '\''].into_iter().find(|quote| self.rest.starts_with(*quote))
        else {
            return Ok(None);
        };
        let (mut text, mut chars) = (String::new(), self.rest[1..].chars());
        while let Some(c) = chars.next() {
            match c {
                '\\' => text.extend(chars.next().map(|escaped| match escaped {
                    'n' => '\n',
                    't' => '\t',
                    'r' => '\r',
                    other => other,
                })),
                _ if c == quote => {
                    self.rest = chars.as_str();
                    return Ok(Some(text));
                }
                _ => text.push(c),
            }
        }
        bail!("a quote is not closed")
    }

    fn take_while(&mut self, mut wanted: impl FnMut(char) -> bool) -> &'a str {
        let end = self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len());
        let taken;
        (taken, self.rest) = self.rest.split_at(end);
        taken
    }

    fn skip_spaces(&mut self) {
        self.rest = self.rest.trim_start();
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        self.skip_spaces();
        match self.eat(token) {
            true => Ok(()),
            false if self.rest.is_empty() => bail!("{token} is missing at the end"),
            false => bail!("expected {token} before {}", quoted(self.rest)),
        }
    }
}
