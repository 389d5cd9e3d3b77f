//! A parsed template.

use std::collections::BTreeMap;

use arcstr::ArcStr;

use super::functions::Function;

#[derive(Debug, Default)]
pub(super) struct Program {
    pub main: Body,
    pub named: BTreeMap<ArcStr, Body>,
}

#[derive(Debug, Default)]
pub(super) struct Body {
    pub nodes: Vec<Node>,
    /// Each declaration has a slot of its own; `$` is the first.
    pub slots: usize,
}

#[derive(Debug)]
pub(super) enum Node {
    Text(String),
    Action(Pipeline),
    Block { keyword: Keyword, pipeline: Pipeline, body: Vec<Node>, otherwise: Vec<Node> },
    Call { name: ArcStr, data: Option<Pipeline>, line: usize },
    Break,
    Continue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Keyword {
    If,
    With,
    Range,
}

#[derive(Debug)]
pub(super) struct Pipeline {
    pub line: usize,
    /// The slots that it declares or assigns.
    pub targets: Vec<usize>,
    /// Each is an operand followed by its arguments.
    pub commands: Vec<Vec<Operand>>,
}

/// A value, and the fields that are looked up in it.
#[derive(Debug)]
pub(super) struct Operand {
    pub base: Base,
    pub fields: Vec<ArcStr>,
}

#[derive(Debug)]
pub(super) enum Base {
    Dot,
    Variable(usize),
    Function(&'static Function),
    Group(Pipeline),
    Literal(Literal),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Literal {
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(ArcStr),
}

/// In a sketch of the output, any text.
const ANY: char = '\0';

impl Program {
    pub fn could_give(&self, key: &str) -> bool {
        let mut sketch = String::new();
        for body in self.named.values().chain([&self.main]) {
            draw(&body.nodes, &mut sketch);
            sketch.push('\n');
        }
        sketch.lines().map(str::trim).any(|line| match line.split_once('=') {
            Some((pattern, _)) => fits(pattern, key),
            None => line.contains(ANY) && fits(line, key),
        })
    }
}

fn draw(nodes: &[Node], sketch: &mut String) {
    for node in nodes {
        match node {
            Node::Text(text) => sketch.push_str(text),
            Node::Action(pipeline) if !pipeline.targets.is_empty() => {}
            Node::Action(_) | Node::Call { .. } => sketch.push(ANY),
            Node::Block { body, otherwise, .. } => {
                let line = sketch.rsplit('\n').next().unwrap_or_default();
                if line.trim().is_empty() {
                    // Each branch starts a line of its own.
                    for branch in [body, otherwise] {
                        draw(branch, sketch);
                        sketch.push('\n');
                    }
                } else {
                    // The line may go on in any way, and the branches may start further lines.
                    sketch.push(ANY);
                    for branch in [body, otherwise] {
                        let mut inner = String::new();
                        draw(branch, &mut inner);
                        sketch.push_str(inner.find('\n').map_or("", |end| &inner[end..]));
                    }
                }
            }
            Node::Break | Node::Continue => {}
        }
    }
}

fn fits(pattern: &str, key: &str) -> bool {
    let Some((start, tail)) = pattern.split_once(ANY) else { return pattern == key };
    let (middle, end) = tail.rsplit_once(ANY).unwrap_or(("", tail));
    let inner = key.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    let after = |rest: &'_ str, part| rest.find(part).map(|at| at + str::len(part));
    inner
        .and_then(|inner| {
            middle.split(ANY).try_fold(inner, |rest, p| Some(&rest[after(rest, p)?..]))
        })
        .is_some()
}
