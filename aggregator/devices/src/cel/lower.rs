//! Checks a parsed expression's types, and turns it into a tree that is quick to run.

use cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators as op,
};
use cel::parser::PrattParser;
use muster_model::ArcStr;
use muster_model::text::printable;

use super::functions::{self, Function};
use super::reads::Reads;
use super::types::{self, BOOL, DEVICE, INT, QUANTITY, STRING, Type};
use super::value::Value;

const DEEPEST: u16 = 64;
const MOST_NODES: usize = 2000;
const TYPE_NAMES: [&str; 9] =
    ["bool", "int", "uint", "double", "string", "list", "map", "null_type", "type"];

pub struct Program {
    pub root: Node,
    pub reads: Reads,
    pub variable_count: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Plain,
    /// `has(a.b)`.
    Test,
    /// `a.?b` and `a[?b]`.
    Optional,
}

pub enum Node {
    Constant(Value<'static>),
    Variable(usize),
    Field(Box<Node>, ArcStr, Access),
    Item(Box<[Node; 2]>, Access),
    Call(&'static Function, Vec<Node>),
    /// `&&`, which `false` decides, or `||`, which `true` does.
    Logic(bool, Box<[Node; 2]>),
    Choice(Box<[Node; 3]>),
    /// `orValue` if true, and else `or`.
    Fallback(bool, Box<[Node; 2]>),
    /// Whether a loop should go on: anything but `false`.
    NotFalse(Box<Node>),
    List(Vec<Node>),
    Map(Vec<[Node; 2]>),
    Bind(usize, Box<[Node; 2]>),
    /// The variables of the item and of the sum; then the range, start, condition, step and result.
    Loop([usize; 2], Box<[Node; 5]>),
}

type Lowered = Result<(Node, Type), String>;

pub fn compile(text: &str) -> Result<Program, String> {
    let parser = PrattParser::new().enable_optional_syntax(true).max_recursion_depth(DEEPEST);
    let tree = parser.max_expression_node_count(MOST_NODES).parse(text).map_err(|all| {
        let first = all.errors.first().map(|it| format!("{} at {}:{}", it.msg, it.pos.0, it.pos.1));
        printable(&first.unwrap_or_default()).into_owned()
    })?;
    let mut scope = Scope::default();
    match scope.lower(&tree)? {
        (root, result) if [BOOL, Type::Any].contains(&result) => {
            Ok(Program { reads: Reads::of(&root), root, variable_count: scope.count })
        }
        (_, result) => Err(format!("must evaluate to bool, not {result}")),
    }
}

#[derive(Default)]
struct Scope<'a> {
    /// The innermost last, each with its number.
    variables: Vec<(&'a str, usize, Type)>,
    count: usize,
    depth: u16,
}

fn mismatch(name: &str, types: &[Type]) -> String {
    let hint = match types.iter().any(|it| [QUANTITY, Type::Named("semver")].contains(it)) {
        true => {
            "; compare as in a.compareTo(quantity('40Gi')) >= 0 or a.isLessThan(semver('9.0.0'))"
        }
        false => "",
    };
    let types: Vec<_> = types.iter().map(Type::to_string).collect();
    format!("found no matching overload for '{name}' applied to ({}){hint}", types.join(", "))
}

impl<'a> Scope<'a> {
    fn lower(&mut self, tree: &'a IdedExpr) -> Lowered {
        if self.depth == 2 * DEEPEST {
            return Err("it is nested too deeply".into());
        }
        self.depth += 1;
        let lowered = match &tree.expr {
            Expr::Literal(literal) => constant(literal),
            Expr::Ident(name) => self.identifier(name),
            Expr::Select(it) => self.field(
                &it.operand,
                &it.field,
                if it.test { Access::Test } else { Access::Plain },
            ),
            Expr::Call(call) => self.call(call),
            Expr::List(list) if list.optional_indices.is_empty() => {
                let items = self.alike(list.elements.iter());
                items.map(|(items, item)| (Node::List(items), Type::List(item.into())))
            }
            Expr::Map(map) => self.map(map.entries.iter().map(|entry| &entry.expr)),
            Expr::Comprehension(it) => self.comprehension(it),
            _ => Err("messages and optional elements are not supported".into()),
        };
        self.depth -= 1;
        lowered
    }

    fn identifier(&self, name: &str) -> Lowered {
        if let Some((_, number, kind)) = self.variables.iter().rfind(|it| it.0 == name) {
            return Ok((Node::Variable(*number), kind.clone()));
        }
        match TYPE_NAMES.into_iter().find(|own| *own == name) {
            Some(name) => Ok((Node::Constant(Value::Type(name)), Type::Named("type"))),
            None if name == "device" => Ok((Node::Constant(Value::Device), DEVICE)),
            None => Err(format!("undeclared reference to '{name}'; start from device")),
        }
    }

    fn field(&mut self, of: &'a IdedExpr, name: &str, access: Access) -> Lowered {
        let (of, kind) = self.lower(of)?;
        let (kind, wrap) = unwrapped(kind, access);
        let domains = |value| Type::map(STRING, Type::map(STRING, value));
        let kind = match (kind, name) {
            (kind, "driver") if kind == DEVICE => STRING,
            (kind, "attributes") if kind == DEVICE => domains(Type::Any),
            (kind, "capacity") if kind == DEVICE => domains(QUANTITY),
            (kind, _) if kind == DEVICE => {
                return Err(format!(
                    "undefined field '{name}'; a device has driver, attributes and capacity"
                ));
            }
            (Type::Map(_, value), _) => *value,
            (kind, _) if kind.is_open() => Type::Dyn,
            (kind, _) => return Err(format!("type '{kind}' does not support field selection")),
        };
        Ok((
            Node::Field(of.into(), name.into(), access),
            if access == Access::Test { BOOL } else { wrap(kind) },
        ))
    }

    fn item(&mut self, of: &'a IdedExpr, key: &'a IdedExpr, access: Access) -> Lowered {
        let ((of, kind), (key, key_kind)) = (self.lower(of)?, self.lower(key)?);
        let (kind, wrap) = unwrapped(kind, access);
        let kind = match kind {
            Type::Map(own, value) if own.admits(&key_kind) => *value,
            Type::List(item) if INT.admits(&key_kind) => *item,
            kind if kind.is_open() => Type::Dyn,
            kind => return Err(mismatch(op::INDEX, &[kind, key_kind])),
        };
        let node = match key {
            Node::Constant(Value::Text(name)) => Node::Field(of.into(), name, access),
            key => Node::Item([of, key].into(), access),
        };
        Ok((node, wrap(kind)))
    }

    /// The items of a literal must be of one type.
    fn alike(
        &mut self,
        items: impl Iterator<Item = &'a IdedExpr>,
    ) -> Result<(Vec<Node>, Type), String> {
        let (mut nodes, mut common) = (Vec::new(), None::<Type>);
        for item in items {
            let (node, kind) = self.lower(item)?;
            let first = common.get_or_insert_with(|| kind.clone());
            if !first.admits(&kind) || first.is_open() != kind.is_open() {
                return Err(format!("expected type '{first}' but found '{kind}'"));
            }
            nodes.push(node);
        }
        Ok((nodes, common.unwrap_or(Type::Dyn)))
    }

    fn map(&mut self, entries: impl Iterator<Item = &'a EntryExpr> + Clone) -> Lowered {
        let entries =
            entries.filter_map(|it| if let EntryExpr::MapEntry(it) = it { Some(it) } else { None });
        let (keys, key) = self.alike(entries.clone().map(|entry| &entry.key))?;
        let (values, value) = self.alike(entries.map(|entry| &entry.value))?;
        Ok((
            Node::Map(keys.into_iter().zip(values).map(Into::into).collect()),
            Type::map(key, value),
        ))
    }

    fn declare(&mut self, name: &'a str, kind: Type) -> usize {
        self.variables.push((name, self.count, kind));
        self.count += 1;
        self.count - 1
    }

    fn comprehension(&mut self, it: &'a ComprehensionExpr) -> Lowered {
        let ((range, over), (start, sum)) =
            (self.lower(&it.iter_range)?, self.lower(&it.accu_init)?);
        let item = match over {
            Type::List(item) | Type::Map(item, _) => *item,
            kind if kind.is_open() => Type::Dyn,
            kind => return Err(format!("type '{kind}' cannot be the range of a comprehension")),
        };
        let sum = self.declare(&it.accu_var, sum);
        let item = self.declare(&it.iter_var, item);
        let ((condition, _), (step, kind)) =
            (self.lower(&it.loop_cond)?, self.lower(&it.loop_step)?);
        self.variables.pop();
        self.variables.iter_mut().last().into_iter().for_each(|sum| sum.2 = kind.clone());
        let (result, kind) = self.lower(&it.result)?;
        self.variables.pop();
        Ok((Node::Loop([item, sum], [range, start, condition, step, result].into()), kind))
    }

    fn call(&mut self, call: &'a CallExpr) -> Lowered {
        let library = call.target.as_ref().and_then(|target| match &target.expr {
            Expr::Ident(name) if ["cel", "optional", "sets"].contains(&&**name) => Some(name),
            _ => None,
        });
        let receiver = call.target.as_deref().filter(|_| library.is_none());
        let name = match &call.target {
            Some(_) => format!("{}.{}", library.map_or("", |it| it), call.func_name),
            None => call.func_name.clone(),
        };
        match (name.as_str(), &call.args[..]) {
            (op::INDEX, [of, key]) => self.item(of, key, Access::Plain),
            (op::OPT_INDEX, [of, key]) => self.item(of, key, Access::Optional),
            (
                op::OPT_SELECT,
                [of, IdedExpr { expr: Expr::Literal(LiteralValue::String(name)), .. }],
            ) => self.field(of, name.inner(), Access::Optional),
            ("cel.bind", [IdedExpr { expr: Expr::Ident(name), .. }, value, body]) => {
                let (value, kind) = self.lower(value)?;
                let (variable, (body, kind)) = (self.declare(name, kind), self.lower(body)?);
                self.variables.pop();
                Ok((Node::Bind(variable, [value, body].into()), kind))
            }
            _ => {
                let arguments = receiver.into_iter().chain(&call.args).map(|it| self.lower(it));
                let (nodes, kinds): (Vec<_>, Vec<_>) = arguments.collect::<Result<_, _>>()?;
                apply(&name, nodes, &kinds)
            }
        }
    }
}

/// Selecting from an optional gives an optional too.
fn unwrapped(kind: Type, access: Access) -> (Type, fn(Type) -> Type) {
    let optional = |kind: Type| Type::Optional(kind.into());
    match kind {
        Type::Optional(inner) => (*inner, optional),
        kind if access == Access::Optional => (kind, optional),
        kind => (kind, |kind| kind),
    }
}

fn apply(name: &str, mut nodes: Vec<Node>, kinds: &[Type]) -> Lowered {
    let function = functions::find(name);
    let signatures = match (name, function) {
        (op::LOGICAL_AND | op::LOGICAL_OR, _) => "bool,bool>bool",
        (op::CONDITIONAL, _) => "bool,T,T>T",
        (op::NOT_STRICTLY_FALSE, _) => "bool>bool",
        (".or", _) => "?T,?T>?T",
        (".orValue", _) => "?T,T>T",
        (_, Some(function)) => function.signatures,
        _ => return Err(format!("undeclared reference to '{}'", name.trim_start_matches('.'))),
    };
    let wrong = || mismatch(name.trim_start_matches(['.', '@']), kinds);
    let kind = types::result(signatures, kinds).ok_or_else(wrong)?;
    let node = match function {
        Some(function) => {
            if let [_, Node::Constant(text), ..] = &mut nodes[..]
                && function.takes_pattern()
            {
                let invalid = |_| format!("invalid {} argument", name.trim_start_matches('.'));
                *text = Value::Pattern(functions::pattern(text).map_err(invalid)?);
            }
            folded(function, nodes)
        }
        None if name == op::CONDITIONAL => Node::Choice(nodes.try_into().map_err(|_| wrong())?),
        None if name == op::NOT_STRICTLY_FALSE => {
            Node::NotFalse(nodes.pop().ok_or_else(wrong)?.into())
        }
        None => {
            let both = nodes.try_into().map_err(|_| wrong())?;
            match name.starts_with('.') {
                true => Node::Fallback(name == ".orValue", both),
                false => Node::Logic(name == op::LOGICAL_OR, both),
            }
        }
    };
    Ok((node, kind))
}

/// `quantity('80Gi')` is read once, and not for each device.
fn folded(function: &'static Function, arguments: Vec<Node>) -> Node {
    if let [Node::Constant(value)] = &arguments[..]
        && let Ok(result) = (function.run)(std::slice::from_ref(value))
    {
        return Node::Constant(result);
    }
    Node::Call(function, arguments)
}

fn constant(literal: &LiteralValue) -> Lowered {
    let value = match literal {
        LiteralValue::Boolean(it) => Value::Bool(**it),
        LiteralValue::Double(it) => Value::Double(**it),
        LiteralValue::Int(it) => Value::Int(**it),
        LiteralValue::UInt(it) => Value::Uint(**it),
        LiteralValue::String(it) => Value::Text(it.inner().into()),
        LiteralValue::Null => Value::Null,
        LiteralValue::Bytes(_) => return Err("bytes are not supported".into()),
    };
    let kind = Type::Named(value.type_name());
    Ok((Node::Constant(value), kind))
}
