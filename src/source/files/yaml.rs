//! YAML to JSON values, one object at a time, with the lines on which they start.
//!
//! The parser is a port of libyaml, as that of kubectl and Helm is. So it accepts nearly the same
//! syntax, which is not quite that of the YAML standard.

use std::{collections::HashMap, io::BufReader};

use base64::{Engine, prelude::BASE64_STANDARD};
use libyaml_safer::{ErrorKind, EventData as Event, Parser, ScalarStyle};
use serde_json::{Map, Value};

use super::scalar;
use crate::quiet_panic;

/// The deepest real CRD schemas are about 40 levels deep.
pub const MAX_DEPTH: usize = 120;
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
    let mut events = Parser::new();
    // The parser decodes all that its reader has ready, into four bytes for each character.
    events.set_input(BufReader::new(text.as_bytes()));
    let mut builder = Builder {
        text,
        events,
        lines_before: first_line.saturating_sub(1),
        line: first_line,
        anchors: HashMap::new(),
        values: 0,
        copied,
        emit,
    };
    loop {
        match builder.next()? {
            Event::StreamEnd => return Ok(()),
            Event::DocumentStart { .. } => builder.anchors.clear(),
            event if is_node(&event) => {
                let node = builder.object(event, 0)?;
                (builder.emit)(node)?;
            }
            _ => {}
        }
    }
}

struct Builder<'a> {
    text: &'a str,
    events: Parser<BufReader<&'a [u8]>>,
    lines_before: u64,
    /// The line of the latest event.
    line: u64,
    anchors: HashMap<String, Value>,
    values: usize,
    copied: &'a mut CopiedBytes,
    emit: &'a mut dyn FnMut(Node) -> Result<(), ParseError>,
}

fn is_node(event: &Event) -> bool {
    matches!(
        event,
        Event::Alias { .. }
            | Event::Scalar { .. }
            | Event::SequenceStart { .. }
            | Event::MappingStart { .. }
    )
}

impl Builder<'_> {
    fn next(&mut self) -> Result<Event, ParseError> {
        // The port panics on some broken input, such as a tag that a comma follows.
        match quiet_panic::catch(|| self.events.parse()) {
            Some(Ok(event)) => {
                self.line = self.lines_before + event.start_mark.line + 1;
                Ok(event.data)
            }
            Some(Err(error)) => Err(self.syntax_error(&error)),
            None => Err(self.error_here("not valid YAML")),
        }
    }

    fn syntax_error(&self, error: &libyaml_safer::Error) -> ParseError {
        let index = match error.kind() {
            // The scanner notices an open quote or a missing colon only lines later.
            ErrorKind::Scanner if error.context().is_some_and(|context| !context.is_empty()) => {
                error.context_mark().map(|mark| mark.line as usize)
            }
            ErrorKind::Reader => self
                .text
                .lines()
                .position(|line| line.contains(|c: char| c.is_control() && !"\t\r".contains(c))),
            _ => error.problem_mark().map(|mark| mark.line as usize),
        };
        let hint = match index.and_then(|index| self.text.lines().nth(index)) {
            Some(line) if line.contains("{{") => ". Render {{ templates }} with helm template",
            Some(line) if line.trim_start_matches(' ').starts_with('\t') => {
                ". Indent with spaces, and not with tabs"
            }
            _ => "",
        };
        let line = index.map_or(self.line, |index| self.lines_before + index as u64 + 1);
        ParseError { line, reason: format!("not valid YAML: {}{hint}", error.problem()) }
    }

    /// The next child of the open mapping or sequence.
    fn child(&mut self) -> Result<Option<Event>, ParseError> {
        Ok(Some(self.next()?).filter(is_node))
    }

    fn error_here(&self, reason: impl Into<String>) -> ParseError {
        ParseError { line: self.line, reason: reason.into() }
    }

    fn object(&mut self, event: Event, depth: usize) -> Result<Node, ParseError> {
        let mut node = Node { value: Value::Null, line: self.line, webhook_lines: Vec::new() };
        self.values = 0;
        node.value = self.value(event, depth, Some(&mut node))?;
        Ok(node)
    }

    fn check_size(&self) -> Result<(), ParseError> {
        match self.values > MAX_VALUES_PER_OBJECT {
            true => {
                Err(self.error_here(format!("an object has over {MAX_VALUES_PER_OBJECT} values")))
            }
            false => Ok(()),
        }
    }

    /// `top` is `Some` only for the outermost value of an object.
    fn value(
        &mut self,
        event: Event,
        depth: usize,
        top: Option<&mut Node>,
    ) -> Result<Value, ParseError> {
        self.values += 1;
        self.check_size()?;
        if depth > MAX_DEPTH {
            return Err(self.error_here(format!("nested more than {MAX_DEPTH} levels deep")));
        }
        let (value, anchor) = match event {
            Event::Alias { anchor } => (self.alias(&anchor, depth)?, None),
            Event::MappingStart { anchor, .. } => (self.mapping(depth, top)?, anchor),
            Event::SequenceStart { anchor, .. } => (self.sequence(depth, &mut |_| ())?, anchor),
            Event::Scalar { value, style, tag, anchor, .. } => {
                (self.scalar(value, style, tag.as_deref())?, anchor)
            }
            _ => return Err(self.error_here("a value is missing")),
        };
        if let Some(anchor) = anchor {
            self.count_copied_bytes(estimated_bytes(&value, depth))?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    fn scalar(
        &self,
        text: String,
        style: ScalarStyle,
        tag: Option<&str>,
    ) -> Result<Value, ParseError> {
        Ok(match tag.map(|tag| tag.strip_prefix("tag:yaml.org,2002:")) {
            None if style == ScalarStyle::Plain => scalar::resolve(&text),
            Some(Some("int" | "float" | "bool" | "null")) => scalar::resolve(&text),
            Some(Some("binary")) => {
                let bytes = BASE64_STANDARD.decode(text.replace('\n', ""));
                String::from_utf8_lossy(
                    &bytes.map_err(|_| self.error_here("a !!binary value is not base64"))?,
                )
                .into()
            }
            _ => text.into(),
        })
    }

    fn alias(&mut self, anchor: &str, depth: usize) -> Result<Value, ParseError> {
        let anchored = self.anchors.get(anchor).ok_or_else(|| {
            self.error_here(
                "an alias refers to no earlier anchor, or to the value that contains it",
            )
        })?;
        self.count_copied_bytes(estimated_bytes(anchored, depth))?;
        Ok(self.anchors.get(anchor).cloned().unwrap_or_default())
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
            let merges = matches!(&event, Event::Scalar { value, style: ScalarStyle::Plain, .. } if value == "<<");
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
            let is_list_without_anchor = matches!(event, Event::SequenceStart { anchor: None, .. });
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

    fn key(&mut self, event: Event, depth: usize) -> Result<String, ParseError> {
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
            let values_kept = self.values;
            let item = self.object(event, depth + 2)?;
            self.values =
                values_kept + if item.value.get("kind").is_some() { 0 } else { self.values };
            self.check_size()?;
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
