//! Builds documents from the parser's events.

use std::borrow::Cow;

use granit_parser::{Event, Marker, Parser, ScalarStyle};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::de::IgnoredAny;

use super::{Error, Field, Result, paste};
use crate::text::quoted;

const DEEPEST_NESTING: usize = 100;
/// What aliases may add to a text, in values, beyond one for each of its bytes.
const ALIAS_ALLOWANCE: usize = 100_000;

#[derive(Clone, Copy, Debug)]
pub(super) struct Position {
    pub line: u32,
    pub column: u32,
}

impl Position {
    pub fn error(self, field: String, message: String) -> Error {
        Error { line: self.line, column: self.column, field, message }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    Null,
    Text(Box<str>),
    /// Unquoted text that a paste has damaged. It is refused only if it is read, since a field that
    /// Muster ignores may hold anything.
    Damaged(Box<str>),
    List(Box<[Node]>),
    Map(Box<[Entry]>),
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub value: Value,
    pub position: Position,
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub key: Box<str>,
    pub key_position: Position,
    pub node: Node,
}

/// One document that is not empty.
#[derive(Clone, Debug)]
pub struct Document(Node);

impl Document {
    pub fn root(&self) -> Field<'_> {
        Field::root(&self.0)
    }
}

/// Reads YAML documents, JSON, or a sequence of JSON objects such as JSON lines.
pub fn parse(text: &str) -> Result<Vec<Document>> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mut builder = Builder { allowance: ALIAS_ALLOWANCE + text.len(), ..Builder::default() };
    let Some(objects) = split_json_objects(text) else {
        builder.read(text)?;
        return Ok(builder.documents);
    };
    for part in objects {
        builder.read(&escape_for_yaml(part))?;
        builder.lines_before += part.matches('\n').count();
    }
    Ok(builder.documents)
}

/// YAML needs `---` between documents, which a sequence of JSON objects lacks.
fn split_json_objects(text: &str) -> Option<Vec<&str>> {
    text.trim_start().strip_prefix('{')?;
    let mut objects = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut parts, mut start) = (Vec::new(), 0);
    while let Some(object) = objects.next() {
        if object.is_err() {
            // After one object, the rest may be YAML's `---`. After more, it is a broken line,
            // which is best reported on its own.
            parts.push(&text[start..]);
            return (parts.len() > 2 || text[start..].trim_start().starts_with('{'))
                .then_some(parts);
        }
        parts.push(&text[start..objects.byte_offset()]);
        start = objects.byte_offset();
    }
    Some(parts)
}

/// JSON's strings may hold characters that YAML allows only as escapes, and kubectl prints them so.
fn escape_for_yaml(json: &str) -> Cow<'_, str> {
    let is_refused = |c| matches!(c, '\x7f'..='\u{9f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    let (mut escaped, mut start) = (String::new(), 0);
    for (index, c) in json.char_indices().filter(|(_, c)| is_refused(*c)) {
        escaped.extend([&json[start..index], &format!("\\u{:04x}", u32::from(c))]);
        start = index + c.len_utf8();
    }
    if start == 0 { json.into() } else { (escaped + &json[start..]).into() }
}

/// A list or map whose end has not been read yet.
struct Open {
    is_map: bool,
    anchor: usize,
    position: Position,
    /// For a map, keys and values in turn.
    children: Vec<Node>,
}

#[derive(Default)]
struct Builder {
    documents: Vec<Document>,
    open: Vec<Open>,
    anchors: FxHashMap<usize, Node>,
    allowance: usize,
    lines_before: usize,
}

impl Builder {
    fn read(&mut self, text: &str) -> Result<()> {
        for event in Parser::new_from_str(text) {
            let (event, span) = event.map_err(|error| {
                let (line, complaint) = (error.marker().line(), error.info().to_string());
                let cause = paste::likely_cause(text, line, self.lines_before, &complaint);
                let message = format!("not valid YAML: {complaint}{cause}");
                self.position(error.marker()).error(String::new(), message)
            })?;
            let position = self.position(&span.start);
            match event {
                Event::Scalar { value, style, anchor_id, tag, .. } => {
                    let is_plain = matches!(style, ScalarStyle::Plain { .. }) && tag.is_none();
                    let value = match &*value {
                        "" | "~" | "null" | "Null" | "NULL" if is_plain => Value::Null,
                        text if is_plain => self.unquoted(text, position)?,
                        text => Value::Text(text.into()),
                    };
                    self.finish(Node { value, position }, anchor_id)?;
                }
                Event::Alias { anchor_id, .. } => {
                    let node = self.anchors.get(&anchor_id).cloned().ok_or_else(|| {
                        position.error(String::new(), "an alias refers to what holds it".into())
                    })?;
                    self.charge(&node, self.open.len(), position)?;
                    self.finish(node, 0)?;
                }
                Event::SequenceStart { anchor_id, .. } => self.start(false, anchor_id, position)?,
                Event::MappingStart { anchor_id, .. } => self.start(true, anchor_id, position)?,
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.end()?,
                _ => {}
            }
        }
        Ok(())
    }

    fn unquoted(&self, text: &str, position: Position) -> Result<Value> {
        let Some(cause) = paste::in_scalar(text) else { return Ok(Value::Text(text.into())) };
        if self.open.last().is_some_and(|open| open.is_map && open.children.len() % 2 == 0) {
            return Err(position.error(String::new(), format!("{} has {cause}", quoted(text))));
        }
        Ok(Value::Damaged(text.into()))
    }

    fn position(&self, marker: &Marker) -> Position {
        Position {
            line: (self.lines_before + marker.line()) as u32,
            column: marker.col() as u32 + 1,
        }
    }

    fn start(&mut self, is_map: bool, anchor: usize, position: Position) -> Result<()> {
        check_depth(self.open.len(), position)?;
        self.open.push(Open { is_map, anchor, position, children: Vec::new() });
        Ok(())
    }

    fn end(&mut self) -> Result<()> {
        let Some(Open { is_map, anchor, position, children }) = self.open.pop() else {
            return Ok(());
        };
        let value =
            if is_map { Value::Map(pair_up(children)?) } else { Value::List(children.into()) };
        self.finish(Node { value, position }, anchor)
    }

    fn finish(&mut self, node: Node, anchor: usize) -> Result<()> {
        if anchor != 0 {
            self.charge(&node, 0, node.position)?;
            self.anchors.insert(anchor, node.clone());
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push(node),
            None if matches!(node.value, Value::Null) => {}
            None => self.documents.push(Document(node)),
        }
        Ok(())
    }

    /// Counts a copy of `node` against the allowance, which stops alias bombs.
    fn charge(&mut self, node: &Node, depth: usize, position: Position) -> Result<()> {
        check_depth(depth, position)?;
        let text_bytes = match &node.value {
            Value::Null => 0,
            Value::Text(text) | Value::Damaged(text) => text.len(),
            Value::List(items) => {
                items.iter().try_for_each(|item| self.charge(item, depth + 1, position))?;
                0
            }
            Value::Map(entries) => {
                entries
                    .iter()
                    .try_for_each(|entry| self.charge(&entry.node, depth + 1, position))?;
                entries.iter().map(|entry| entry.key.len()).sum()
            }
        };
        self.allowance = self.allowance.checked_sub(1 + text_bytes / 32).ok_or_else(|| {
            position.error(String::new(), "aliases expand this file too far".into())
        })?;
        Ok(())
    }
}

fn check_depth(depth: usize, position: Position) -> Result<()> {
    if depth < DEEPEST_NESTING {
        return Ok(());
    }
    Err(position.error(String::new(), format!("nested more than {DEEPEST_NESTING} levels deep")))
}

/// Turns a map's children into entries, resolving `<<` and refusing repeated keys.
fn pair_up(children: Vec<Node>) -> Result<Box<[Entry]>> {
    let (mut entries, mut merged) = (Vec::with_capacity(children.len() / 2), Vec::new());
    let mut children = children.into_iter();
    while let (Some(key), Some(node)) = (children.next(), children.next()) {
        match key.value {
            Value::Text(text) if &*text == "<<" => collect_merged(node, &mut merged)?,
            Value::Text(text) => {
                entries.push(Entry { key: text, key_position: key.position, node })
            }
            _ => {
                let message = "a key must be text; is this a template that was never rendered?";
                return Err(key.position.error(String::new(), message.into()));
            }
        }
    }
    let mut keys = FxHashSet::default();
    if let Some(repeat) = entries.iter().find(|entry| !keys.insert(&entry.key)) {
        let message = format!(
            "duplicate key {}; is the indentation lost, or a \"---\" missing between documents?",
            quoted(&repeat.key)
        );
        return Err(repeat.key_position.error(String::new(), message));
    }
    let inherited: Vec<_> =
        merged.iter().filter(|entry| keys.insert(&entry.key)).cloned().collect();
    entries.extend(inherited);
    Ok(entries.into())
}

fn collect_merged(node: Node, merged: &mut Vec<Entry>) -> Result<()> {
    match node.value {
        Value::Map(entries) => merged.extend(entries),
        Value::List(maps) => maps.into_iter().try_for_each(|map| collect_merged(map, merged))?,
        _ => return Err(node.position.error(String::new(), "\"<<\" merges only maps".into())),
    }
    Ok(())
}
