//! Splits a template into text and the tokens of its actions.

use muster_model::text::quoted;

use super::syntax::Literal;

const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Text(&'a str),
    Open,
    Close,
    Space,
    Word(&'a str),
    /// With its `$`.
    Variable(&'a str),
    /// Without its dot.
    Field(&'a str),
    Dot,
    Literal(Literal),
    Symbol(&'a str),
    End,
}

/// Each token with its line.
pub(super) fn tokens(source: &str) -> Result<Vec<(Token<'_>, usize)>, String> {
    let mut lexer = Lexer { rest: source, line: 1, tokens: Vec::new() };
    lexer.run().map_err(|why| format!("line {}: {why}", lexer.line))?;
    Ok(lexer.tokens)
}

struct Lexer<'a> {
    rest: &'a str,
    line: usize,
    tokens: Vec<(Token<'a>, usize)>,
}

impl<'a> Lexer<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.line += taken.matches('\n').count();
        self.rest = rest;
        taken
    }

    fn take_while(&mut self, skip: usize, test: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest[skip..].find(|c| !test(c)).map_or(self.rest.len(), |end| skip + end))
    }

    fn push(&mut self, token: Token<'a>) {
        self.tokens.push((token, self.line));
    }

    fn run(&mut self) -> Result<(), String> {
        loop {
            let text = self.take(self.rest.find("{{").unwrap_or(self.rest.len()));
            let trims = self.rest.strip_prefix("{{-").is_some_and(|rest| rest.starts_with(SPACE));
            let text = if trims { text.trim_end_matches(SPACE) } else { text };
            if !text.is_empty() {
                self.push(Token::Text(text));
            }
            if self.rest.is_empty() {
                self.push(Token::End);
                return Ok(());
            }
            self.take(if trims { 4 } else { 2 });
            if self.rest.starts_with("/*") {
                self.take(self.rest[2..].find("*/").ok_or("a comment is never closed")? + 4);
                if !self.close() {
                    return Err("a comment must end at the closing }}".into());
                }
                continue;
            }
            self.push(Token::Open);
            while !self.close() {
                let token = self.token()?;
                if token != Token::Space || self.tokens.last().is_some_and(|last| last.0 != token) {
                    self.push(token);
                }
            }
            self.push(Token::Close);
        }
    }

    /// Takes the end of an action, if it is next.
    fn close(&mut self) -> bool {
        if self.rest.starts_with("}}") {
            self.take(2);
        } else if self.rest.strip_prefix(SPACE).is_some_and(|rest| rest.starts_with("-}}")) {
            self.take_while(4, |c| SPACE.contains(&c));
        } else {
            return false;
        }
        true
    }

    fn token(&mut self) -> Result<Token<'a>, String> {
        let is_name = |c: char| c.is_alphanumeric() || c == '_';
        let mut chars = self.rest.chars();
        let first = chars.next().ok_or("a {{ is never closed")?;
        let second = chars.next().unwrap_or(' ');
        Ok(match first {
            _ if SPACE.contains(&first) => {
                self.take(1);
                Token::Space
            }
            '|' | '(' | ')' | ',' | '=' => Token::Symbol(self.take(1)),
            ':' if second == '=' => Token::Symbol(self.take(2)),
            '$' => Token::Variable(self.take_while(1, is_name)),
            '.' if !second.is_ascii_digit() => match &self.take_while(1, is_name)[1..] {
                "" => Token::Dot,
                name => Token::Field(name),
            },
            '`' => {
                let end = self.rest[1..].find('`').ok_or("a ` is never closed")?;
                Token::Literal(Literal::Text(self.take(end + 2)[1..=end].replace('\r', "").into()))
            }
            '"' => Token::Literal(Literal::Text(self.quoted('"')?.into())),
            '\'' => match self.quoted('\'')?.chars().collect::<Vec<_>>()[..] {
                [only] => Token::Literal(Literal::Int(u32::from(only).into())),
                _ => return Err("single quotes hold one character; for text, use \"".into()),
            },
            '.' | '+' | '-' | '0'..='9' => {
                let text = self.take_while(1, |c| is_name(c) || ".+-".contains(c));
                let invalid = || format!("{} is not a number", quoted(text));
                let float = || text.replace('_', "").parse().ok().filter(|n: &f64| n.is_finite());
                let is_float = text.contains(['.', 'e', 'E']);
                let number = go_integer(text).map(Literal::Int);
                let number = number.or_else(|| float().filter(|_| is_float).map(Literal::Float));
                Token::Literal(number.ok_or_else(invalid)?)
            }
            _ if is_name(first) => match self.take_while(0, is_name) {
                "nil" => Token::Literal(Literal::Nil),
                word @ ("true" | "false") => Token::Literal(Literal::Bool(word == "true")),
                word => Token::Word(word),
            },
            _ => return Err(format!("unexpected {first:?}")),
        })
    }

    fn quoted(&mut self, quote: char) -> Result<String, String> {
        let unclosed = || format!("a {quote} is never closed");
        let (mut chars, mut bytes) = (self.rest[1..].chars(), Vec::new());
        loop {
            let c = match chars.next().filter(|c| *c != '\n').ok_or_else(unclosed)? {
                c if c == quote => break,
                '\\' => {
                    let rest = chars.as_str();
                    let escape = chars.next().ok_or_else(unclosed)?;
                    let invalid =
                        || format!("invalid escape \\{}; write \\\\", escape.escape_default());
                    let mut code = |digits: std::ops::Range<usize>, radix| {
                        let code = u32::from_str_radix(rest.get(digits.clone())?, radix).ok()?;
                        chars = rest[digits.end..].chars();
                        Some(code)
                    };
                    match escape {
                        'x' | '0'..='3' => {
                            let byte = if escape == 'x' { code(1..3, 16) } else { code(0..3, 8) };
                            bytes.push(byte.ok_or_else(invalid)? as u8);
                            continue;
                        }
                        'u' => code(1..5, 16).and_then(char::from_u32).ok_or_else(invalid)?,
                        'U' => code(1..9, 16).and_then(char::from_u32).ok_or_else(invalid)?,
                        _ if escape == quote => quote,
                        _ => {
                            let index = "abfnrtv\\".find(escape).ok_or_else(invalid)?;
                            char::from(b"\x07\x08\x0c\n\r\t\x0b\\"[index])
                        }
                    }
                }
                c => c,
            };
            bytes.extend(c.encode_utf8(&mut [0; 4]).bytes());
        }
        self.take(self.rest.len() - chars.as_str().len());
        Ok(String::from_utf8_lossy(&bytes).into())
    }
}

/// An integer as Go spells it: `0x1f`, `0b1`, and octal after a leading zero.
pub(super) fn go_integer(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit()) || unsigned.contains(['+', '-']) {
        return None;
    }
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = i128::from_str_radix(&digits.replace('_', ""), radix).ok()?;
    i64::try_from(if text.starts_with('-') { -magnitude } else { magnitude }).ok()
}
