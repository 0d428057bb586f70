//! Finds all the fields at a pattern such as `spec/containers|initContainers/*/ports`.
//!
//! `*` stands for every item of a list or every value of a map, and `|` separates other names for
//! one step. The empty pattern is the object itself.

use serde_json::Value;

fn split(pattern: &str) -> Option<(&str, &str)> {
    (!pattern.is_empty()).then(|| pattern.split_once('/').unwrap_or((pattern, "")))
}

fn names(step: &str, name: &str) -> bool {
    step == "*" || step.split('|').any(|wanted| wanted == name)
}

pub fn all<'a>(object: &'a Value, pattern: &str) -> Vec<&'a Value> {
    match (split(pattern), object) {
        (_, Value::Null) => Vec::new(),
        (None, _) => vec![object],
        (Some(("*", rest)), Value::Array(items)) => {
            items.iter().flat_map(|item| all(item, rest)).collect()
        }
        (Some((step, rest)), Value::Object(fields)) => {
            let children = fields.iter().filter(|(name, _)| names(step, name));
            children.flat_map(|(_, child)| all(child, rest)).collect()
        }
        (Some(_), _) => Vec::new(),
    }
}

pub fn all_mut<'a>(object: &'a mut Value, pattern: &str) -> Vec<&'a mut Value> {
    match (split(pattern), object) {
        (_, Value::Null) => Vec::new(),
        (None, object) => vec![object],
        (Some(("*", rest)), Value::Array(items)) => {
            items.iter_mut().flat_map(|item| all_mut(item, rest)).collect()
        }
        (Some((step, rest)), Value::Object(fields)) => {
            let children = fields.iter_mut().filter(|(name, _)| names(step, name));
            children.flat_map(|(_, child)| all_mut(child, rest)).collect()
        }
        (Some(_), _) => Vec::new(),
    }
}

/// Removes the fields at the pattern.
pub fn remove(object: &mut Value, pattern: &str) {
    let (parents, step) = pattern.rsplit_once('/').unwrap_or(("", pattern));
    for fields in all_mut(object, parents).into_iter().filter_map(Value::as_object_mut) {
        fields.retain(|name, _| !names(step, name));
    }
}

/// Every string in `value`, and the name of every field.
pub fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => {
            fields.keys().map(String::as_str).chain(fields.values().flat_map(strings)).collect()
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => Vec::new(),
    }
}
