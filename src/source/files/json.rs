//! Reads JSON. The YAML parser is not enough, because it cannot read a stream of objects or every JSON
//! escape.

use std::collections::HashMap;

use serde_json::{Value, value::RawValue};

use super::{
    scalar,
    yaml::{MAX_DEPTH, Node, ParseError},
};

/// Several times what an API server accepts.
const MAX_BYTES_PER_OBJECT: usize = 16 << 20;

/// Calls `emit` for each object, and for each item of a List. False if `text` is not JSON, and then
/// nothing has been emitted.
pub fn parse(
    text: &str,
    first_line: u64,
    emit: &mut dyn FnMut(Node) -> Result<(), ParseError>,
) -> Result<bool, ParseError> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let mut objects = Vec::new();
    while text
        .get(stream.byte_offset()..)
        .is_some_and(|rest| rest.trim_start().starts_with(['{', '[']))
    {
        match stream.next() {
            Some(Ok(object)) => objects.push(object),
            Some(Err(error)) if !objects.is_empty() => {
                let line = first_line + (error.line() as u64).saturating_sub(1);
                // The parser counts lines from the start of this document, and not of the file.
                let reason = error.to_string();
                let reason = reason.split(" at line ").next().unwrap_or_default();
                return Err(ParseError { line, reason: format!("not valid JSON: {reason}") });
            }
            _ => return Ok(false),
        }
    }
    if objects.is_empty()
        || text.get(stream.byte_offset()..).is_some_and(|rest| !rest.trim().is_empty())
    {
        return Ok(false);
    }
    let mut lines = Lines { rest: text, line: first_line };
    for object in objects {
        for one in items(object).unwrap_or_else(|| vec![object]) {
            emit(node(one, &mut lines)?)?;
        }
    }
    Ok(true)
}

fn list<'a>(object: &'a RawValue, field: &str) -> Option<Vec<&'a RawValue>> {
    let fields: HashMap<String, &RawValue> = serde_json::from_str(object.get()).ok()?;
    serde_json::from_str(fields.get(field)?.get()).ok()
}

/// The items of an array or a List, if each has a kind of its own and so can be read alone.
fn items(object: &RawValue) -> Option<Vec<&RawValue>> {
    let has_kind = |item: &&RawValue| {
        serde_json::from_str::<HashMap<String, &RawValue>>(item.get())
            .is_ok_and(|fields| fields.contains_key("kind"))
    };
    list(object, "items")
        .or_else(|| serde_json::from_str(object.get()).ok())
        .filter(|all| all.iter().all(has_kind))
}

fn node(object: &RawValue, lines: &mut Lines) -> Result<Node, ParseError> {
    let line = lines.of(object);
    let refused = |reason| ParseError { line, reason };
    if object.get().len() > MAX_BYTES_PER_OBJECT {
        return Err(refused(format!(
            "an object is larger than {} MiB",
            MAX_BYTES_PER_OBJECT >> 20
        )));
    }
    let too_deep = || refused(format!("nested more than {MAX_DEPTH} levels deep"));
    let mut value =
        serde_json::from_str(object.get()).map_err(|error| match error.to_string() {
            reason if reason.starts_with("recursion limit") => too_deep(),
            reason => refused(format!("not valid JSON: {reason}")),
        })?;
    drop_zero_fractions(&mut value, 0).ok_or_else(too_deep)?;
    let webhook_lines =
        list(object, "webhooks").into_iter().flatten().map(|entry| lines.of(entry)).collect();
    Ok(Node { value, line, webhook_lines })
}

/// Go writes 3.0 as 3, so an integer field accepts it. `None` if the value is nested too deep.
fn drop_zero_fractions(value: &mut Value, depth: usize) -> Option<()> {
    match value {
        _ if depth > MAX_DEPTH => return None,
        Value::Number(number) if number.is_f64() => *value = scalar::resolve(&number.to_string()),
        Value::Array(items) => {
            items.iter_mut().try_for_each(|item| drop_zero_fractions(item, depth + 1))?
        }
        Value::Object(fields) => {
            fields.values_mut().try_for_each(|child| drop_zero_fractions(child, depth + 1))?
        }
        _ => {}
    }
    Some(())
}

/// Counts lines through a text once, for parts that are asked about in their order.
struct Lines<'a> {
    rest: &'a str,
    line: u64,
}

impl Lines<'_> {
    fn of(&mut self, part: &RawValue) -> u64 {
        let offset = part.get().as_ptr().addr().saturating_sub(self.rest.as_ptr().addr());
        if let Some((before, rest)) = self.rest.split_at_checked(offset) {
            (self.rest, self.line) = (rest, self.line + before.matches('\n').count() as u64);
        }
        self.line
    }
}
