//! YAML to JSON values, one object at a time, with the lines on which they start.

use std::collections::HashMap;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{self, ErrorKind, Event, Parser, ScalarStyle, StrInput};

use super::scalar;

/// The deepest real CRD schemas are about 40 levels deep.
const MAX_DEPTH: usize = 120;
/// Several times what fits into the 3 MiB that an API server accepts.
const MAX_VALUES_PER_OBJECT: usize = 2_000_000;
/// How many bytes anchors and aliases may copy in one run, as estimated by `estimated_bytes`.
const MAX_COPIED_BYTES: usize = 256 << 20;

#[derive(Debug)]
pub struct ParseError {
    pub line: u64,
    pub reason: String,
}

/// A document, or an item of a List.
pub struct Node {
    pub value: Value,
    pub line: u64,
    /// The line on which each entry of its `webhooks` list starts.
    pub webhook_lines: Vec<u64>,
}

/// How much anchors and aliases have copied so far.
#[derive(Default)]
pub struct CopiedBytes(usize);

/// Calls `emit` for each document of `text`. The items of a List are emitted one by one, so that
/// the whole List is never in memory.
pub fn parse(
    text: &str,
    first_line: u64,
    copied: &mut CopiedBytes,
    emit: &mut dyn FnMut(Node) -> Result<(), ParseError>,
) -> Result<(), ParseError> {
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
    /// The line of the latest event.
    line: u64,
    anchors: HashMap<usize, Value>,
    values: usize,
    copied: &'a mut CopiedBytes,
    emit: &'a mut dyn FnMut(Node) -> Result<(), ParseError>,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<Event<'a>, ParseError> {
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
                Err(ParseError { line, reason })
            }
            None => Err(self.error_here("the input ends too early")),
        }
    }

    /// The next child of the open mapping or sequence.
    fn child(&mut self) -> Result<Option<Event<'a>>, ParseError> {
        Ok(Some(self.next()?).filter(Event::is_node))
    }

    fn error_here(&self, reason: impl Into<String>) -> ParseError {
        ParseError { line: self.line, reason: reason.into() }
    }

    fn object(&mut self, event: Event<'a>, depth: usize) -> Result<Node, ParseError> {
        let mut node = Node { value: Value::Null, line: self.line, webhook_lines: Vec::new() };
        self.values = 0;
        node.value = self.value(event, depth, Some(&mut node))?;
        Ok(node)
    }

    /// `top` is `Some` only for the outermost value of an object.
    fn value(
        &mut self,
        event: Event<'a>,
        depth: usize,
        top: Option<&mut Node>,
    ) -> Result<Value, ParseError> {
        self.values += 1;
        if self.values > MAX_VALUES_PER_OBJECT {
            return Err(
                self.error_here(format!("an object has over {MAX_VALUES_PER_OBJECT} values"))
            );
        }
        if depth > MAX_DEPTH {
            return Err(self.error_here(format!("nested more than {MAX_DEPTH} levels deep")));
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
            _ => return Err(self.error_here("a value is missing")),
        };
        if let Some(anchor) = anchor {
            self.count_copied_bytes(estimated_bytes(&value, depth))?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Value, ParseError> {
        let anchored = self.anchors.get(&anchor);
        let anchored = anchored.ok_or_else(|| {
            self.error_here("an alias refers to the value that contains it, or to a List")
        })?;
        self.count_copied_bytes(estimated_bytes(anchored, depth))?;
        Ok(self.anchors.get(&anchor).cloned().unwrap_or_default())
    }

    fn count_copied_bytes(&mut self, bytes: Option<usize>) -> Result<(), ParseError> {
        let too_deep =
            || self.error_here(format!("aliases nest more than {MAX_DEPTH} levels deep"));
        self.copied.0 += bytes.ok_or_else(too_deep)?;
        if self.copied.0 > MAX_COPIED_BYTES {
            let limit = MAX_COPIED_BYTES >> 20;
            return Err(self.error_here(format!("aliases expand to more than {limit} MiB")));
        }
        Ok(())
    }

    fn sequence(
        &mut self,
        depth: usize,
        on_item: &mut dyn FnMut(u64),
    ) -> Result<Value, ParseError> {
        let mut items = Vec::new();
        while let Some(event) = self.child()? {
            on_item(self.line);
            items.push(self.value(event, depth + 1, None)?);
        }
        Ok(items.into())
    }

    fn mapping(&mut self, depth: usize, mut top: Option<&mut Node>) -> Result<Value, ParseError> {
        let mut map = Map::new();
        let mut line_of_second_kind = None;
        while let Some(event) = self.child()? {
            let merges = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = self.key(event, depth)?;
            if top.is_some() && map.contains_key(&key) {
                match (key.as_str(), line_of_second_kind) {
                    ("kind", _) => line_of_second_kind = Some(self.line),
                    ("metadata", Some(line)) => {
                        let reason = "a second object starts without a --- line before it".into();
                        return Err(ParseError { line, reason });
                    }
                    _ => {}
                }
            }
            let event = self.next()?;
            let is_list_without_anchor =
                matches!(event, Event::SequenceStart { .. }) && event.anchor_id().is_none();
            let value = match (key.as_str(), top.as_deref_mut()) {
                ("items", Some(_)) if is_list_without_anchor => self.items(depth)?,
                ("webhooks", Some(node)) if is_list_without_anchor => {
                    self.sequence(depth + 1, &mut |line| node.webhook_lines.push(line))?
                }
                _ => self.value(event, depth + 1, None)?,
            };
            if merges {
                self.merge(&mut map, value)?;
            } else {
                // If a key is repeated, the last value wins, as in kubectl. Many charts repeat a
                // label.
                map.insert(key, value);
            }
        }
        Ok(map.into())
    }

    fn key(&mut self, event: Event<'a>, depth: usize) -> Result<String, ParseError> {
        match self.value(event, depth + 1, None)? {
            Value::String(key) => Ok(key),
            key @ (Value::Bool(_) | Value::Number(_)) => Ok(key.to_string()),
            Value::Null => Err(self.error_here("a key is empty")),
            _ => {
                Err(self.error_here("a key is not text. Render {{ templates }} with helm template"))
            }
        }
    }

    /// Emits the items that have a `kind`. Returns the others, which get their kind from the
    /// List's.
    fn items(&mut self, depth: usize) -> Result<Value, ParseError> {
        let mut without_kind = Vec::new();
        while let Some(event) = self.child()? {
            let item = self.object(event, depth + 2)?;
            match item.value.get("kind") {
                Some(_) => (self.emit)(item)?,
                None => without_kind.push(item.value),
            }
        }
        Ok(without_kind.into())
    }

    fn merge(&self, map: &mut Map<String, Value>, source: Value) -> Result<(), ParseError> {
        match source {
            Value::Object(entries) => map.extend(entries),
            // If several merged mappings have the same key, the first one wins.
            Value::Array(sources) => {
                sources.into_iter().rev().try_for_each(|source| self.merge(map, source))?;
            }
            _ => return Err(self.error_here("<< needs a mapping or a list of mappings")),
        }
        Ok(())
    }
}

/// Roughly the bytes that a copy of `value` takes; `None` if it would nest too deep.
fn estimated_bytes(value: &Value, depth: usize) -> Option<usize> {
    const MAP_NODE: usize = 640;
    let inside = match value {
        _ if depth > MAX_DEPTH => return None,
        Value::String(text) => text.len(),
        Value::Array(items) => {
            items.iter().map(|v| estimated_bytes(v, depth + 1)).sum::<Option<_>>()?
        }
        Value::Object(map) => {
            let entries =
                map.iter().map(|(key, v)| Some(key.len() + estimated_bytes(v, depth + 1)?));
            MAP_NODE + entries.sum::<Option<usize>>()?
        }
        _ => 0,
    };
    Some(size_of::<Value>() + inside)
}
