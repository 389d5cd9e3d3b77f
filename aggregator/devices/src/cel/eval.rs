//! Runs an expression on one device, and counts what that costs.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::Failure;
use super::functions::Function;
use super::lower::{Access, Node, Program};
use super::value::{Outcome, Value, fail, no_overload};
use crate::Traits;

/// Kubernetes' limit on a selector's cost, which it estimates in about the same steps.
const MOST_STEPS: usize = 1_000_000;
const STEPS_TO_COMPILE_A_PATTERN: usize = 50_000;

struct Machine<'a> {
    device: &'a Traits,
    /// An error is a value like any other until it is used.
    variables: Vec<Outcome<'a>>,
    steps_left: usize,
}

pub fn run(program: &Program, device: &Traits, work: &mut usize) -> Result<bool, Failure> {
    let steps = MOST_STEPS.min(*work);
    let variables = vec![Ok(Value::Null); program.variable_count];
    let mut machine = Machine { device, variables, steps_left: steps };
    let result = machine.eval(&program.root);
    *work -= steps - machine.steps_left;
    match result? {
        Value::Bool(answer) => Ok(answer),
        other => fail(format!(
            "CEL result of type {0} could not be converted to bool: unsupported native conversion from {0} to 'bool'",
            other.type_name()
        )),
    }
}

impl<'a> Machine<'a> {
    fn spend(&mut self, steps: usize) -> Result<(), Failure> {
        self.steps_left = self.steps_left.saturating_sub(steps);
        if self.steps_left == 0 { Err(Failure::TooCostly) } else { Ok(()) }
    }

    /// For where an error may yet be passed over.
    fn attempt(&mut self, node: &Node) -> Result<Outcome<'a>, Failure> {
        match self.eval(node) {
            outcome @ (Ok(_) | Err(Failure::Error(_))) => Ok(outcome),
            Err(failure) => Err(failure),
        }
    }

    fn eval(&mut self, node: &Node) -> Outcome<'a> {
        self.spend(1)?;
        match node {
            Node::Constant(value) => Ok(value.clone()),
            Node::Variable(number) => self.variables[*number].clone(),
            Node::Field(of, name, access) => {
                let (of, device) = (self.eval(of)?, self.device);
                let look_up = |of: &Value<'a>| match (of, name.as_str()) {
                    (Value::Device, "driver") => Ok(Some(Value::Text(device.driver.clone()))),
                    (Value::Device, "attributes") => Ok(Some(Value::Domains(&device.attributes))),
                    (Value::Device, "capacity") => Ok(Some(Value::Domains(&device.capacity))),
                    _ => of.field(name),
                };
                self.select(of, *access, look_up, || name.to_string())
            }
            Node::Item(both, access) => {
                let (of, key) = (self.eval(&both[0])?, self.eval(&both[1])?);
                self.select(of, *access, |of| of.item(&key), || key.spelled().unwrap_or_default())
            }
            Node::Call(function, arguments) => self.call(function, arguments),
            Node::Logic(decisive, both) => self.logic(*decisive, both),
            Node::Choice(all) => match self.eval(&all[0])? {
                Value::Bool(holds) => self.eval(&all[if holds { 1 } else { 2 }]),
                _ => no_overload(),
            },
            Node::Fallback(unwraps, both) => match self.eval(&both[0])? {
                Value::Optional(None) => self.eval(&both[1]),
                Value::Optional(Some(value)) if *unwraps => Ok(Value::clone(&value)),
                value @ Value::Optional(_) => Ok(value),
                _ => no_overload(),
            },
            Node::NotFalse(it) => {
                Ok(Value::Bool(!matches!(self.attempt(it)?, Ok(Value::Bool(false)))))
            }
            Node::List(items) => {
                let items = items.iter().map(|item| self.eval(item)).collect::<Result<_, _>>()?;
                self.paid_for(Value::List(items))
            }
            Node::Map(entries) => {
                let entries = entries.iter().map(|[key, it]| Ok((self.eval(key)?, self.eval(it)?)));
                let entries = entries.collect::<Result<_, _>>()?;
                self.paid_for(Value::Map(entries))
            }
            Node::Bind(variable, both) => {
                self.variables[*variable] = self.attempt(&both[0])?;
                self.eval(&both[1])
            }
            Node::Loop(variables, parts) => self.repeat(*variables, parts),
        }
    }

    /// So that no value is ever larger than the budget.
    fn paid_for(&mut self, value: Value<'a>) -> Outcome<'a> {
        self.spend(value.weight()).map(|()| value)
    }

    fn select(
        &mut self,
        of: Value<'a>,
        access: Access,
        look_up: impl Fn(&Value<'a>) -> Result<Option<Value<'a>>, Failure>,
        key: impl Fn() -> String,
    ) -> Outcome<'a> {
        static NO_ATTRIBUTES: BTreeMap<muster_model::ArcStr, crate::Attribute> = BTreeMap::new();
        let (of, access) = match (of, access) {
            (Value::Optional(None), Access::Test) => return Ok(Value::Bool(false)),
            (Value::Optional(None), _) => return Ok(Value::Optional(None)),
            (Value::Optional(Some(of)), Access::Plain) => (Value::clone(&of), Access::Optional),
            (Value::Optional(Some(of)), _) => (Value::clone(&of), access),
            both => both,
        };
        if matches!(of, Value::List(_) | Value::Map(_)) {
            self.spend(of.weight())?;
        }
        let empty = || matches!(of, Value::Domains(_)).then_some(Value::Domain(&NO_ATTRIBUTES));
        match (look_up(&of)?.or_else(empty), access) {
            (found, Access::Test) => Ok(Value::Bool(found.is_some())),
            (found, Access::Optional) => Ok(Value::Optional(found.map(Into::into))),
            (Some(found), _) => Ok(found),
            (None, _) if matches!(of, Value::List(_)) => {
                fail(format!("index out of bounds: {}", key()))
            }
            (None, _) => fail(format!("no such key: {}", key())),
        }
    }

    fn call(&mut self, function: &Function, arguments: &[Node]) -> Outcome<'a> {
        let mut values = SmallVec::<[_; 2]>::new();
        for argument in arguments {
            values.push(self.eval(argument)?);
        }
        let weights = values.iter().map(Value::weight);
        let has_maps = matches!(values[..], [Value::Map(_), Value::Map(_)]);
        self.spend(match function.is_quadratic || has_maps {
            true => weights.fold(1, usize::saturating_mul),
            false => weights.sum(),
        })?;
        if function.is_quadratic && function.takes_pattern() && matches!(values[1], Value::Text(_))
        {
            self.spend(STEPS_TO_COMPILE_A_PATTERN)?;
        }
        let result = (function.run)(&values)?;
        self.paid_for(result)
    }

    /// An operand that decides it does so whatever the other is, even an error.
    fn logic(&mut self, decisive: bool, both: &[Node; 2]) -> Outcome<'a> {
        let mut outcome = Ok(Value::Bool(!decisive));
        for operand in both {
            match self.attempt(operand)? {
                Ok(Value::Bool(it)) if it == decisive => return Ok(Value::Bool(it)),
                Ok(Value::Bool(_)) => {}
                other => outcome = outcome.and(other).and_then(|_| no_overload()),
            }
        }
        outcome
    }

    fn repeat(&mut self, [item, sum]: [usize; 2], parts: &[Node; 5]) -> Outcome<'a> {
        let [range, start, condition, step, result] = parts;
        let range = self.eval(range)?;
        self.spend(range.weight())?;
        self.variables[sum] = self.attempt(start)?;
        for (key, value) in range.entries()? {
            self.variables[item] = Ok(if matches!(range, Value::List(_)) { value } else { key });
            if matches!(self.attempt(condition)?, Ok(Value::Bool(false))) {
                break;
            }
            self.variables[sum] = self.attempt(step)?;
        }
        self.eval(result)
    }
}
