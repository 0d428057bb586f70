//! Keeps passwords out of all findings. A chart can put one anywhere, such as into a label, and the API
//! server then quotes it.
//!
//! A value is taken out only as a whole. In the findings on a Secret itself, `rejection` also finds
//! parts of it.

use std::{cmp::Reverse, collections::BTreeSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::{fields::pattern, model::Finding, rejection::REDACTED};

/// A shorter value, such as "true" or "admin", is too often an ordinary word of the message.
const MIN_LENGTH: usize = 6;
/// No message quotes more than this.
const MAX_LENGTH: usize = 1000;

#[derive(Clone, Default)]
pub struct Passwords(BTreeSet<String>);

impl Passwords {
    pub fn add(&mut self, value: &str) {
        let value = value.trim();
        if (MIN_LENGTH..=MAX_LENGTH).contains(&value.len()) {
            let escaped = Value::from(value).to_string();
            let escaped = escaped
                .strip_prefix('"')
                .and_then(|rest| rest.strip_suffix('"'))
                .unwrap_or_default();
            self.0.extend([value.into(), escaped.into(), BASE64_STANDARD.encode(value)]);
        }
    }

    /// Every text and number in `values`, but no key.
    pub fn add_all(&mut self, values: &Value) {
        match values {
            Value::String(text) => self.add(text),
            Value::Number(number) => self.add(&number.to_string()),
            _ => pattern::all(values, "*").into_iter().for_each(|child| self.add_all(child)),
        }
    }

    pub fn add_data_of(&mut self, object: &Value) {
        if object["kind"] == "Secret" {
            self.add_all(&object["stringData"]);
            let encoded = pattern::all(object, "data/*").into_iter().filter_map(Value::as_str);
            for bytes in encoded.filter_map(|text| BASE64_STANDARD.decode(text).ok()) {
                self.add(&String::from_utf8_lossy(&bytes));
            }
        }
    }

    /// The name of an object is shown in any case, and its findings make no sense without it.
    pub fn allow(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub fn redact(&self, text: &str) -> String {
        let mut found: Vec<_> = self.0.iter().filter(|value| text.contains(*value)).collect();
        found.sort_by_key(|value| Reverse(value.len()));
        found.into_iter().fold(text.into(), |text: String, value| text.replace(value, REDACTED))
    }

    pub fn redact_finding(&self, finding: &mut Finding) {
        for text in [&mut finding.message].into_iter().chain(&mut finding.evidence) {
            *text = self.redact(text);
        }
    }
}
