//! YAML to JSON values, one object at a time, with the lines on which they start.

use std::collections::HashMap;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{self, ErrorKind, Event, Parser, ScalarStyle, StrInput};

use super::scalar;

/// The deepest CRD schemas in the wild reach about 40.
const MAX_DEPTH: usize = 120;
/// Several times what fits into the 3 MiB that an API server accepts.
const MAX_VALUES_PER_OBJECT: usize = 2_000_000;
/// What anchors and aliases may copy in one run, as `weight` counts it.
const MAX_COPIED_BYTES: usize = 256 << 20;

#[derive(Debug)]
pub struct Broken {
    pub line: u64,
    pub reason: String,
}

/// A document, or an item of a List.
pub struct Node {
    pub value: Value,
    pub line: u64,
    /// Where the entries of its `webhooks` start.
    pub webhook_lines: Vec<u64>,
}

/// How much anchors and aliases have copied so far.
#[derive(Default)]
pub struct Copied(usize);

/// Hands each document of `text` to `emit`. A List's items go one by one, so it is never held whole.
pub fn parse(
    text: &str,
    first_line: u64,
    copied: &mut Copied,
    emit: &mut dyn FnMut(Node) -> Result<(), Broken>,
) -> Result<(), Broken> {
    let options = granit_parser::options! { block_scalar_eof_without_line_feed: true };
    let mut builder = Builder {
        events: Parser::new_from_str_with_options(text, options),
        lines_before: first_line.saturating_sub(1),
        line: first_line,
        anchors: HashMap::new(),
        values: 0,
        copied,
        emit,
    };
    loop {
        match builder.next()? {
            Event::StreamEnd { .. } => return Ok(()),
            Event::DocumentStart { .. } => builder.anchors.clear(),
            event if event.is_node() => {
                let node = builder.object(event, 0)?;
                (builder.emit)(node)?;
            }
            _ => {}
        }
    }
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    lines_before: u64,
    /// Of the latest event.
    line: u64,
    anchors: HashMap<usize, Value>,
    values: usize,
    copied: &'a mut Copied,
    emit: &'a mut dyn FnMut(Node) -> Result<(), Broken>,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<Event<'a>, Broken> {
        match self.events.next() {
            Some(Ok((event, span))) => {
                self.line = self.lines_before + span.start.line() as u64;
                Ok(event)
            }
            Some(Err(error)) => {
                let line = self.lines_before + error.marker().line() as u64;
                let reason = match error.kind() {
                    ErrorKind::PlainScalarStartsWithDashFlowIndicator => {
                        "a bare - inside [ ] or { } cannot be read, though kubectl accepts it. \
                         Quote it: \"-\""
                            .into()
                    }
                    _ => format!("not valid YAML: {}", error.info()),
                };
                Err(Broken { line, reason })
            }
            None => Err(self.broken("the input ends too early")),
        }
    }

    /// The next child of the open mapping or sequence.
    fn child(&mut self) -> Result<Option<Event<'a>>, Broken> {
        Ok(Some(self.next()?).filter(Event::is_node))
    }

    fn broken(&self, reason: impl Into<String>) -> Broken {
        Broken { line: self.line, reason: reason.into() }
    }

    fn object(&mut self, event: Event<'a>, depth: usize) -> Result<Node, Broken> {
        let mut node = Node { value: Value::Null, line: self.line, webhook_lines: Vec::new() };
        self.values = 0;
        node.value = self.value(event, depth, Some(&mut node))?;
        Ok(node)
    }

    /// `top` is given for the outermost value of an object.
    fn value(
        &mut self,
        event: Event<'a>,
        depth: usize,
        top: Option<&mut Node>,
    ) -> Result<Value, Broken> {
        self.values += 1;
        if self.values > MAX_VALUES_PER_OBJECT {
            return Err(self.broken(format!("an object has over {MAX_VALUES_PER_OBJECT} values")));
        }
        if depth > MAX_DEPTH {
            return Err(self.broken(format!("nested more than {MAX_DEPTH} levels deep")));
        }
        let anchor = event.anchor_id();
        let value = match event {
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, depth)?,
            Event::MappingStart { .. } => self.mapping(depth, top)?,
            Event::SequenceStart { .. } => self.sequence(depth, &mut |_| ())?,
            Event::Scalar { value, style, tag, .. } => {
                let typed = match tag {
                    Some(tag) => {
                        matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null"))
                    }
                    None => matches!(style, ScalarStyle::Plain { .. }),
                };
                if typed { scalar::resolve(&value) } else { value.into() }
            }
            _ => return Err(self.broken("a value is missing")),
        };
        if let Some(anchor) = anchor {
            self.charge(weight(&value, depth))?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Value, Broken> {
        let anchored = self.anchors.get(&anchor);
        let anchored =
            anchored.ok_or_else(|| self.broken("an alias refers to itself or a List"))?;
        self.charge(weight(anchored, depth))?;
        Ok(self.anchors.get(&anchor).cloned().unwrap_or_default())
    }

    fn charge(&mut self, weight: Option<usize>) -> Result<(), Broken> {
        let too_deep = || self.broken(format!("aliases nest more than {MAX_DEPTH} levels deep"));
        self.copied.0 += weight.ok_or_else(too_deep)?;
        if self.copied.0 > MAX_COPIED_BYTES {
            let limit = MAX_COPIED_BYTES >> 20;
            return Err(self.broken(format!("aliases expand to more than {limit} MiB")));
        }
        Ok(())
    }

    fn sequence(&mut self, depth: usize, on_item: &mut dyn FnMut(u64)) -> Result<Value, Broken> {
        let mut items = Vec::new();
        while let Some(event) = self.child()? {
            on_item(self.line);
            items.push(self.value(event, depth + 1, None)?);
        }
        Ok(items.into())
    }

    fn mapping(&mut self, depth: usize, mut top: Option<&mut Node>) -> Result<Value, Broken> {
        let mut map = Map::new();
        let mut second_kind = None;
        while let Some(event) = self.child()? {
            let merges = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = self.key(event, depth)?;
            if top.is_some() && map.contains_key(&key) {
                match (key.as_str(), second_kind) {
                    ("kind", _) => second_kind = Some(self.line),
                    ("metadata", Some(line)) => {
                        let reason = "a second object starts without a --- line before it".into();
                        return Err(Broken { line, reason });
                    }
                    _ => {}
                }
            }
            let event = self.next()?;
            let plain_list =
                matches!(event, Event::SequenceStart { .. }) && event.anchor_id().is_none();
            let value = match (key.as_str(), top.as_deref_mut()) {
                ("items", Some(_)) if plain_list => self.items(depth)?,
                ("webhooks", Some(node)) if plain_list => {
                    self.sequence(depth + 1, &mut |line| node.webhook_lines.push(line))?
                }
                _ => self.value(event, depth + 1, None)?,
            };
            if merges {
                self.merge(&mut map, value)?;
            } else {
                // Of a repeated key the last counts, as in kubectl. Many charts repeat a label.
                map.insert(key, value);
            }
        }
        Ok(map.into())
    }

    fn key(&mut self, event: Event<'a>, depth: usize) -> Result<String, Broken> {
        match self.value(event, depth + 1, None)? {
            Value::String(key) => Ok(key),
            key @ (Value::Bool(_) | Value::Number(_)) => Ok(key.to_string()),
            Value::Null => Err(self.broken("a key is empty")),
            _ => Err(self.broken("a key is not text. Render {{ templates }} with helm template")),
        }
    }

    /// Emits the items that say what they are, and returns those that need the List's kind.
    fn items(&mut self, depth: usize) -> Result<Value, Broken> {
        let mut untyped = Vec::new();
        while let Some(event) = self.child()? {
            let item = self.object(event, depth + 2)?;
            match item.value.get("kind") {
                Some(_) => (self.emit)(item)?,
                None => untyped.push(item.value),
            }
        }
        Ok(untyped.into())
    }

    fn merge(&self, map: &mut Map<String, Value>, source: Value) -> Result<(), Broken> {
        match source {
            Value::Object(entries) => map.extend(entries),
            // The first of several wins.
            Value::Array(sources) => {
                sources.into_iter().rev().try_for_each(|source| self.merge(map, source))?;
            }
            _ => return Err(self.broken("<< needs a mapping or a list of mappings")),
        }
        Ok(())
    }
}

/// Roughly the bytes that a copy of `value` takes; `None` if it would nest too deep.
fn weight(value: &Value, depth: usize) -> Option<usize> {
    const MAP_NODE: usize = 640;
    let inside = match value {
        _ if depth > MAX_DEPTH => return None,
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(|v| weight(v, depth + 1)).sum::<Option<_>>()?,
        Value::Object(map) => {
            let entries = map.iter().map(|(key, v)| Some(key.len() + weight(v, depth + 1)?));
            MAP_NODE + entries.sum::<Option<usize>>()?
        }
        _ => 0,
    };
    Some(size_of::<Value>() + inside)
}
