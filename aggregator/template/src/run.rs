//! Runs a parsed template.

use muster_model::text::{did_you_mean, quoted};

use super::format::write_value;
use super::functions::Context;
use super::syntax::{Base, Body, Keyword, Node, Operand, Pipeline, Program};
use super::value::Value;
use crate::budget::{Budget, Failure};

const LARGEST_OUTPUT: usize = 256 << 10;
/// Counts blocks, parentheses and calls of named templates together.
const DEEPEST_NESTING: usize = 120;

pub(super) fn run(program: &Program, data: &Value, budget: &mut Budget) -> Result<String, Failure> {
    let (output, slots) = Default::default();
    let mut run = Run { program, context: Context::new(budget), output, slots, depth: 0, line: 1 };
    run.body(&program.main, data).map_err(|why| format!("line {}: {why}", run.line))?;
    Ok(run.output)
}

#[derive(PartialEq, Eq)]
enum Flow {
    Next,
    Break,
    Continue,
}

struct Run<'a> {
    program: &'a Program,
    context: Context<'a>,
    output: String,
    slots: Vec<Value>,
    depth: usize,
    line: usize,
}

impl Run<'_> {
    fn nested<T>(
        &mut self,
        run: impl FnOnce(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        if self.depth == DEEPEST_NESTING {
            return Err(format!("nested more than {DEEPEST_NESTING} levels deep"));
        }
        self.context.budget.spend(1)?;
        self.depth += 1;
        let result = run(self);
        self.depth -= 1;
        result
    }

    fn body(&mut self, body: &Body, dot: &Value) -> Result<(), Failure> {
        self.context.budget.spend_items(body.slots)?;
        let outer = std::mem::replace(&mut self.slots, vec![Value::Nil; body.slots]);
        self.slots[0] = dot.clone();
        self.nodes(&body.nodes, dot)?;
        self.slots = outer;
        Ok(())
    }

    fn nodes(&mut self, nodes: &[Node], dot: &Value) -> Result<Flow, Failure> {
        self.nested(|run| {
            for node in nodes {
                let flow = run.node(node, dot)?;
                if run.output.len() > LARGEST_OUTPUT {
                    return Err(format!("the output may have at most {LARGEST_OUTPUT} bytes"));
                } else if flow != Flow::Next {
                    return Ok(flow);
                }
            }
            Ok(Flow::Next)
        })
    }

    fn node(&mut self, node: &Node, dot: &Value) -> Result<Flow, Failure> {
        match node {
            Node::Text(text) => {
                self.context.budget.spend_bytes(text.len())?;
                self.output.push_str(text);
            }
            Node::Action(pipeline) => match self.pipeline(pipeline, dot)? {
                _ if !pipeline.targets.is_empty() => {}
                Value::Nil => self.output.push_str("<no value>"),
                value => write_value(&mut self.output, &value, self.context.budget, 0)?,
            },
            Node::Block { keyword, pipeline, body, otherwise } => {
                let value = self.pipeline(pipeline, dot)?;
                return match keyword {
                    Keyword::Range if self.range(pipeline, &value, body)? => Ok(Flow::Next),
                    Keyword::If if value.is_true() => self.nodes(body, dot),
                    Keyword::With if value.is_true() => self.nodes(body, &value),
                    _ => self.nodes(otherwise, dot),
                };
            }
            Node::Call { name, data, line } => {
                self.line = *line;
                let undefined = || format!("no template is named {}", quoted(name));
                let body = self.program.named.get(name).ok_or_else(undefined)?;
                let data = data.as_ref().map(|data| self.pipeline(data, dot)).transpose()?;
                self.body(body, &data.unwrap_or_default())?;
            }
            Node::Break => return Ok(Flow::Break),
            Node::Continue => return Ok(Flow::Continue),
        }
        Ok(Flow::Next)
    }

    /// Whether there was anything to range over.
    fn range(&mut self, pipeline: &Pipeline, over: &Value, body: &[Node]) -> Result<bool, Failure> {
        let pairs: Box<dyn Iterator<Item = (Value, Value)>> = match over {
            Value::Nil => return Ok(false),
            Value::List(items, _) => Box::new((0..).map(Value::Int).zip(items.iter().cloned())),
            Value::Int(end) if pipeline.targets.len() < 2 => {
                Box::new((0..*end).map(|index| (Value::Nil, Value::Int(index))))
            }
            _ => {
                let entries =
                    over.entries().ok_or_else(|| format!("cannot range over {}", over.kind()))?;
                self.context.budget.spend_items(entries.len())?;
                Box::new(entries.into_iter().map(|(key, value)| (key.into(), value)))
            }
        };
        let mut has_run = false;
        for (key, item) in pairs {
            has_run = true;
            for (slot, value) in pipeline.targets.iter().rev().zip([item.clone(), key]) {
                self.slots[*slot] = value;
            }
            if self.nodes(body, &item)? == Flow::Break {
                break;
            }
        }
        Ok(has_run)
    }

    fn pipeline(&mut self, pipeline: &Pipeline, dot: &Value) -> Result<Value, Failure> {
        self.line = pipeline.line;
        let mut piped = None;
        for command in &pipeline.commands {
            piped = Some(self.command(&command[0], &command[1..], piped, dot)?);
        }
        let value = piped.unwrap_or_default();
        pipeline.targets.iter().for_each(|slot| self.slots[*slot] = value.clone());
        Ok(value)
    }

    fn command(
        &mut self,
        operand: &Operand,
        arguments: &[Operand],
        piped: Option<Value>,
        dot: &Value,
    ) -> Result<Value, Failure> {
        self.context.budget.spend(1 + operand.fields.len())?;
        let mut value = match &operand.base {
            Base::Function(function) => {
                let mut values = Vec::with_capacity(arguments.len() + 1);
                for argument in arguments {
                    let value = self.command(argument, &[], None, dot)?;
                    if function.stops_at(&value) {
                        return Ok(value);
                    }
                    values.push(value);
                }
                values.extend(piped);
                function.call(&values, &mut self.context)?
            }
            _ if piped.is_some() || !arguments.is_empty() => {
                return Err("only a function takes arguments".into());
            }
            Base::Dot => dot.clone(),
            Base::Variable(slot) => self.slots[*slot].clone(),
            Base::Literal(literal) => literal.into(),
            Base::Group(pipeline) => self.nested(|run| run.pipeline(pipeline, dot))?,
        };
        for name in &operand.fields {
            value = value.get(name).ok_or_else(|| missing_field(&value, name))?;
        }
        Ok(value)
    }
}

fn missing_field(value: &Value, name: &str) -> Failure {
    let entries = value.entries().unwrap_or_default();
    let mut hint = did_you_mean(name, entries.iter().map(|(key, _)| key.as_str()));
    if hint.is_empty() {
        hint = match value {
            Value::Data(_) => "; a template sees only the features that its terms name".into(),
            Value::Record(_) => format!("; where it may be absent, use: index . {}", quoted(name)),
            _ => hint,
        };
    }
    format!("no field {} in {}{hint}", quoted(name), value.kind())
}
