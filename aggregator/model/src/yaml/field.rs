//! A cursor over a document that knows where it is.

use std::cell::RefCell;
use std::fmt::Display;
use std::rc::Rc;
use std::str::FromStr;

use super::tree::{Entry, Node, Position, Value};
use super::{Error, Result, paste};
use crate::text::{did_you_mean, lookalike_hint, printable, quoted};

enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

struct Path<'a> {
    parent: Option<Rc<Path<'a>>>,
    step: Step<'a>,
}

/// Collects what a reader lets pass with a warning.
#[derive(Default)]
pub struct Notes {
    /// For an object that an API server wrote, which may be of a newer release.
    pub allows_unknown_fields: bool,
    pub warnings: RefCell<Vec<String>>,
}

/// One value of a document, with its path from the root.
#[derive(Clone)]
pub struct Field<'a> {
    node: &'a Node,
    /// Where its key is, or the value itself if it has none.
    position: Position,
    path: Option<Rc<Path<'a>>>,
    notes: Option<&'a Notes>,
}

impl<'a> Field<'a> {
    pub(super) fn root(node: &'a Node) -> Self {
        Self { node, position: node.position, path: None, notes: None }
    }

    fn child(&self, node: &'a Node, position: Position, step: Step<'a>) -> Self {
        let path = Some(Rc::new(Path { parent: self.path.clone(), step }));
        Self { node, position, path, notes: self.notes }
    }

    /// The same field, whose warnings and those of all below it go to `notes`.
    pub fn noting(&self, notes: &'a Notes) -> Self {
        Self { notes: Some(notes), ..self.clone() }
    }

    pub fn warn(&self, what: impl Display) {
        const MOST: usize = 20;
        let warnings = self.notes.map(|notes| notes.warnings.borrow_mut());
        if let Some(mut warnings) = warnings.filter(|all| all.len() < MOST) {
            let warning = format!("{:.300}: {what}", self.path());
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
    }

    pub fn allows_unknown_fields(&self) -> bool {
        self.notes.is_some_and(|notes| notes.allows_unknown_fields)
    }

    fn at_entry(&self, entry: &'a Entry) -> Self {
        self.child(&entry.node, entry.key_position, Step::Key(&entry.key))
    }

    /// Such as `spec.containers[0].name`.
    pub fn path(&self) -> String {
        let steps: Vec<_> =
            std::iter::successors(self.path.as_deref(), |path| path.parent.as_deref()).collect();
        let spell = |path: &&Path| match path.step {
            Step::Key(key) if path.parent.is_none() => printable(key).into_owned(),
            Step::Key(key) => format!(".{}", printable(key)),
            Step::Index(index) => format!("[{index}]"),
        };
        steps.iter().rev().map(spell).collect()
    }

    pub fn line(&self) -> u32 {
        self.position.line
    }

    /// An error that points at this field.
    pub fn error(&self, message: impl Display) -> Error {
        self.position.error(self.path(), message.to_string())
    }

    fn expected(&self, wanted: &str) -> Error {
        let found = match &self.node.value {
            Value::Null => "nothing".into(),
            Value::Damaged(text) => {
                let cause = paste::in_scalar(text).unwrap_or_default();
                return self.error(format!("{} has {cause}", quoted(text)));
            }
            Value::Text(text) => match paste::in_line(text) {
                Some(cause) => format!("{}, which has {cause}", quoted(text)),
                None => quoted(text) + &lookalike_hint(text),
            },
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a map".into(),
        };
        self.error(format!("expected {wanted}, found {found}"))
    }

    pub fn is_null(&self) -> bool {
        matches!(self.node.value, Value::Null)
    }

    pub fn is_list(&self) -> bool {
        matches!(self.node.value, Value::List(_))
    }

    pub fn is_map(&self) -> bool {
        matches!(self.node.value, Value::Map(_))
    }

    fn map(&self) -> Result<&'a [Entry]> {
        match &self.node.value {
            Value::Map(entries) => Ok(entries),
            _ => Err(self.expected("a map of key: value")),
        }
    }

    /// Every entry of a map, in file order, null ones included.
    pub fn entries(&self) -> Result<impl Iterator<Item = (&'a str, Field<'a>)> + use<'a>> {
        let parent = self.clone();
        Ok(self.map()?.iter().map(move |entry| (&*entry.key, parent.at_entry(entry))))
    }

    /// The entry `key` of a map, even if it is null.
    pub fn entry(&self, key: &str) -> Result<Option<Field<'a>>> {
        Ok(self.map()?.iter().find(|entry| &*entry.key == key).map(|entry| self.at_entry(entry)))
    }

    /// The entry `key` of a map. A null one counts as absent, as in Kubernetes.
    pub fn get(&self, key: &str) -> Result<Option<Field<'a>>> {
        Ok(self.entry(key)?.filter(|field| !field.is_null()))
    }

    /// The entry `key` of a map, which must be there and not null.
    pub fn require(&self, key: &'a str) -> Result<Field<'a>> {
        match self.entry(key)? {
            Some(field) if field.is_null() => Err(field
                .error("is empty; give it a value, unless what follows has lost its indentation")),
            Some(field) => Ok(field),
            None => Err(self.child(self.node, self.position, Step::Key(key)).error("is required")),
        }
    }

    /// Refuses a map that has a key outside `known`.
    pub fn allow_only(&self, known: &[&str]) -> Result<()> {
        let entries = self.map()?;
        let Some(at) = entries.iter().position(|entry| !known.contains(&&*entry.key)) else {
            return Ok(());
        };
        if self.allows_unknown_fields() {
            let unknown = self.entries()?.filter(|(key, _)| !known.contains(key));
            unknown.for_each(|(_, field)| field.warn("unknown field, which is ignored"));
            return Ok(());
        }
        // kubectl prints an empty `creationTimestamp` in everything that it generates.
        let is_emptied = |entry: &&Entry| {
            matches!(entry.node.value, Value::Null) && &*entry.key != "creationTimestamp"
        };
        let hint = match did_you_mean(&entries[at].key, known.iter().copied()) {
            hint if !hint.is_empty() => hint,
            _ => match entries[..at].iter().rfind(is_emptied) {
                Some(Entry { key, .. }) => {
                    format!(", and {key} above it is empty; is the indentation lost?")
                }
                None if known.len() <= 12 => {
                    format!("; expected one of {}, so check its indentation", known.join(", "))
                }
                None => "; check its spelling and indentation".into(),
            },
        };
        Err(self.at_entry(&entries[at]).error(format!("unknown field{hint}")))
    }

    /// The items of a list.
    pub fn items(&self) -> Result<impl ExactSizeIterator<Item = Field<'a>> + use<'a>> {
        let Value::List(items) = &self.node.value else {
            return Err(self.expected("a list"));
        };
        let parent = self.clone();
        Ok(items
            .iter()
            .enumerate()
            .map(move |(index, item)| parent.child(item, item.position, Step::Index(index))))
    }

    /// The items of the list under `key`; none if it is absent.
    pub fn items_of(&self, key: &str) -> Result<Vec<Field<'a>>> {
        self.get(key)?.map_or(Ok(Vec::new()), |list| Ok(list.items()?.collect()))
    }

    /// A scalar as it was typed, quoted or not.
    pub fn text(&self) -> Result<&'a str> {
        match &self.node.value {
            Value::Text(text) => Ok(text),
            _ => Err(self.expected("a single value")),
        }
    }

    /// The scalar under `key`, if there is one.
    pub fn text_of(&self, key: &str) -> Result<Option<&'a str>> {
        self.get(key)?.map(|field| field.text()).transpose()
    }

    /// A scalar as a type whose parser explains its refusals.
    pub fn parse<T: FromStr<Err: Display>>(&self) -> Result<T> {
        self.text()?.parse().map_err(|error| self.error(error))
    }

    pub fn integer(&self) -> Result<i64> {
        self.text()?.parse().map_err(|_| self.expected("an integer"))
    }

    /// A boolean in any of the spellings of YAML 1.1, which kubectl reads.
    pub fn boolean(&self) -> Result<bool> {
        boolean(self.text()?).ok_or_else(|| self.expected("true or false"))
    }

    /// The Kubernetes objects here: this one or, for a List or a bare list, its items.
    pub fn objects(&self) -> Result<Vec<Field<'a>>> {
        let items = if self.is_list() {
            self.items()?.collect()
        } else if self.text_of("kind")?.is_some_and(|kind| kind.ends_with("List"))
            && self.entry("items")?.is_some()
        {
            self.items_of("items")?
        } else {
            return Ok(vec![self.clone()]);
        };
        Ok(items.iter().map(Field::objects).collect::<Result<Vec<_>>>()?.concat())
    }

    /// This value as JSON, with every scalar a string.
    pub fn to_json(&self) -> serde_json::Value {
        node_to_json(self.node)
    }
}

/// As YAML 1.1 spells them.
pub fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "y" | "on" => Some(true),
        "false" | "no" | "n" | "off" => Some(false),
        _ => None,
    }
}

fn node_to_json(node: &Node) -> serde_json::Value {
    match &node.value {
        Value::Null => serde_json::Value::Null,
        Value::Text(text) | Value::Damaged(text) => (**text).into(),
        Value::List(items) => items.iter().map(node_to_json).collect(),
        Value::Map(entries) => {
            entries.iter().map(|entry| (&*entry.key, node_to_json(&entry.node))).collect()
        }
    }
}
