//! Parses a template. As in Go, unknown functions and variables are refused even in dead branches.

use std::mem::{replace, take};

use arcstr::ArcStr;
use muster_model::text::quoted;

use super::functions;
use super::lexer::{Token, tokens};
use super::syntax::{Base, Body, Keyword, Literal, Node, Operand, Pipeline, Program};

const DEEPEST_NESTING: usize = 100;

type Parsed<T> = Result<T, String>;

pub(super) fn parse(source: &str) -> Parsed<Program> {
    let mut parser = Parser { tokens: tokens(source)?, ..Parser::default() };
    let main = parser.body(Stop::Input).map_err(|why| format!("line {}: {why}", parser.line()))?;
    Ok(Program { main, ..parser.program })
}

/// What ends a list of nodes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stop {
    Input,
    End,
    Else,
}

#[derive(Default)]
struct Parser<'a> {
    tokens: Vec<(Token<'a>, usize)>,
    position: usize,
    program: Program,
    /// The variables in scope, with their slots.
    scope: Vec<(&'a str, usize)>,
    slots: usize,
    depth: usize,
    loops: usize,
}

impl<'a> Parser<'a> {
    fn line(&self) -> usize {
        self.tokens.get(self.position).or(self.tokens.last()).map_or(1, |token| token.1)
    }

    fn peek(&self) -> &Token<'a> {
        self.tokens.get(self.position).map_or(&Token::End, |token| &token.0)
    }

    fn next(&mut self) -> Token<'a> {
        let token = self.peek().clone();
        self.position += 1;
        token
    }

    fn skip_space(&mut self) {
        self.position += usize::from(*self.peek() == Token::Space);
    }

    fn eat(&mut self, token: &Token) -> bool {
        self.skip_space();
        let is_next = self.peek() == token;
        self.position += usize::from(is_next);
        is_next
    }

    fn close(&mut self, keyword: &str) -> Parsed<()> {
        if self.eat(&Token::Close) { Ok(()) } else { Err(format!("expected }}}} after {keyword}")) }
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == DEEPEST_NESTING {
            return Err(format!("nested more than {DEEPEST_NESTING} levels deep"));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// The main template or a named one, which has variables of its own.
    fn body(&mut self, until: Stop) -> Parsed<Body> {
        let scope = replace(&mut self.scope, vec![("$", 0)]);
        let (slots, loops) = (replace(&mut self.slots, 1), take(&mut self.loops));
        let nodes = self.nodes_until(until)?;
        (self.scope, self.loops) = (scope, loops);
        Ok(Body { nodes, slots: replace(&mut self.slots, slots) })
    }

    fn nodes_until(&mut self, until: Stop) -> Parsed<Vec<Node>> {
        match self.nodes()? {
            (nodes, stop) if stop == until => Ok(nodes),
            (_, Stop::Input) => Err("an {{ end }} is missing".into()),
            (_, Stop::End) => Err("unexpected {{ end }}".into()),
            (_, Stop::Else) => Err("unexpected {{ else }}".into()),
        }
    }

    fn nodes(&mut self) -> Parsed<(Vec<Node>, Stop)> {
        let mut nodes = Vec::new();
        loop {
            match self.next() {
                Token::Text(text) => nodes.push(Node::Text(text.into())),
                Token::Open if self.eat(&Token::Word("else")) => return Ok((nodes, Stop::Else)),
                Token::Open if self.eat(&Token::Word("end")) => {
                    return self.close("end").map(|()| (nodes, Stop::End));
                }
                Token::Open => nodes.extend(self.nested(Self::action)?),
                _ => return Ok((nodes, Stop::Input)),
            }
        }
    }

    fn action(&mut self) -> Parsed<Option<Node>> {
        let line = self.line();
        Ok(Some(match self.next() {
            Token::Word("if") => self.block(Keyword::If)?,
            Token::Word("with") => self.block(Keyword::With)?,
            Token::Word("range") => self.block(Keyword::Range)?,
            Token::Word(word @ ("break" | "continue")) => {
                if self.loops == 0 {
                    return Err(format!("{word} is outside a range"));
                }
                self.close(word)?;
                if word == "break" { Node::Break } else { Node::Continue }
            }
            Token::Word("define") if self.depth == 1 => {
                let name = self.template_name()?;
                self.close("define")?;
                return self.define(name).map(|()| None);
            }
            Token::Word(word @ ("template" | "block")) => {
                let name = self.template_name()?;
                let has_data = word == "block" || !self.eat(&Token::Close);
                let data = has_data.then(|| self.pipeline(&Token::Close, 1)).transpose()?;
                if word == "block" {
                    self.define(name.clone())?;
                }
                Node::Call { name, data, line }
            }
            _ => {
                self.position -= 1;
                Node::Action(self.pipeline(&Token::Close, 1)?)
            }
        }))
    }

    fn template_name(&mut self) -> Parsed<ArcStr> {
        self.skip_space();
        match self.next() {
            Token::Literal(Literal::Text(name)) => Ok(name),
            _ => Err("expected a template's name in quotes".into()),
        }
    }

    fn define(&mut self, name: ArcStr) -> Parsed<()> {
        let body = self.body(Stop::End)?;
        let is_blank = |body: &Body| {
            body.nodes.iter().all(|node| matches!(node, Node::Text(text) if text.trim().is_empty()))
        };
        if self.program.named.get(&name).is_none_or(is_blank) {
            self.program.named.insert(name, body);
        } else if !is_blank(&body) {
            return Err(format!("the template {} is defined twice", quoted(&name)));
        }
        Ok(())
    }

    fn block(&mut self, keyword: Keyword) -> Parsed<Node> {
        let outer_scope = self.scope.len();
        let is_loop = usize::from(keyword == Keyword::Range);
        let pipeline = self.pipeline(&Token::Close, 1 + is_loop)?;
        self.loops += is_loop;
        let (body, stop) = self.nodes()?;
        self.loops -= is_loop;
        let chained = Token::Word(if keyword == Keyword::With { "with" } else { "if" });
        let otherwise = match stop {
            Stop::Input => return Err(format!("the block at line {} has no end", pipeline.line)),
            Stop::End => Vec::new(),
            Stop::Else if is_loop == 0 && self.eat(&chained) => {
                vec![self.nested(|parser| parser.block(keyword))?]
            }
            Stop::Else => self.close("else").and_then(|()| self.nodes_until(Stop::End))?,
        };
        self.scope.truncate(outer_scope);
        Ok(Node::Block { keyword, pipeline, body, otherwise })
    }

    fn pipeline(&mut self, end: &Token, most_targets: usize) -> Parsed<Pipeline> {
        let line = self.line();
        let (names, declares) = self.targets(most_targets);
        let mut commands = Vec::new();
        while !self.eat(end) {
            let command = self.command()?;
            match command[0].base {
                Base::Literal(Literal::Nil) => return Err("nil is not a command".into()),
                Base::Literal(_) if !commands.is_empty() => {
                    return Err("only a function can follow a |".into());
                }
                _ => commands.push(command),
            }
            if !self.eat(&Token::Symbol("|")) && self.peek() != end {
                return Err("the parentheses do not pair up".into());
            }
        }
        if commands.is_empty() {
            return Err("a value is missing".into());
        }
        let slot = |name| if declares { Ok(self.declare(name)) } else { self.slot_of(name) };
        Ok(Pipeline {
            line,
            targets: names.into_iter().map(slot).collect::<Parsed<_>>()?,
            commands,
        })
    }

    /// The variables before `:=` (true) or `=` (false), if the pipeline starts with any.
    fn targets(&mut self, most: usize) -> (Vec<&'a str>, bool) {
        let start = self.position;
        let mut names = Vec::new();
        while names.len() < most {
            self.skip_space();
            let Token::Variable(name) = self.next() else { break };
            names.push(name);
            self.skip_space();
            match self.next() {
                Token::Symbol(",") => {}
                Token::Symbol(symbol @ (":=" | "=")) => return (names, symbol == ":="),
                _ => break,
            }
        }
        self.position = start;
        (Vec::new(), false)
    }

    fn declare(&mut self, name: &'a str) -> usize {
        self.scope.push((name, self.slots));
        self.slots += 1;
        self.slots - 1
    }

    fn slot_of(&self, name: &str) -> Parsed<usize> {
        let found = self.scope.iter().rev().find(|(declared, _)| *declared == name);
        found.map(|(_, slot)| *slot).ok_or_else(|| format!("undefined variable {}", quoted(name)))
    }

    fn command(&mut self) -> Parsed<Vec<Operand>> {
        let mut operands = vec![self.operand()?];
        loop {
            let is_spaced = *self.peek() == Token::Space;
            self.skip_space();
            match self.peek() {
                Token::Close | Token::Symbol("|" | ")") => return Ok(operands),
                _ if is_spaced => operands.push(self.operand()?),
                _ => return Err("expected a space, a | or the end of the action".into()),
            }
        }
    }

    fn operand(&mut self) -> Parsed<Operand> {
        let mut fields = Vec::new();
        let base = match self.next() {
            Token::Dot => return Ok(Operand { base: Base::Dot, fields }),
            Token::Literal(literal) => return Ok(Operand { base: Base::Literal(literal), fields }),
            Token::Field(name) => {
                fields.push(name.into());
                Base::Dot
            }
            Token::Variable(name) => Base::Variable(self.slot_of(name)?),
            Token::Word(name) => Base::Function(functions::find(name)?),
            Token::Symbol("(") => {
                Base::Group(self.nested(|parser| parser.pipeline(&Token::Symbol(")"), 1))?)
            }
            Token::Symbol(symbol) => return Err(format!("unexpected {symbol:?}")),
            _ => return Err("the parentheses do not pair up".into()),
        };
        while let Token::Field(name) = *self.peek() {
            fields.push(name.into());
            self.position += 1;
        }
        Ok(Operand { base, fields })
    }
}
