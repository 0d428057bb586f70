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
pub struct Passwords {
    anywhere: BTreeSet<String>,
    /// Chart values that are plain words, such as "template". They are redacted only in quotes, because elsewhere
    /// they are more likely ordinary words of the message.
    in_quotes: BTreeSet<String>,
}

impl Passwords {
    pub fn of(values: &Value) -> Self {
        let mut passwords = Self::default();
        passwords.add_all(values);
        passwords
    }

    pub fn add(&mut self, value: &str) {
        let value = value.trim();
        if (MIN_LENGTH..=MAX_LENGTH).contains(&value.len()) {
            let escaped = Value::from(value).to_string();
            let escaped = escaped
                .strip_prefix('"')
                .and_then(|rest| rest.strip_suffix('"'))
                .unwrap_or_default();
            self.anywhere.extend([value.into(), escaped.into(), BASE64_STANDARD.encode(value)]);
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

    /// Adds a chart's values, of which most are no passwords.
    pub fn add_chart_values(&mut self, values: Self) {
        let (words, others): (Vec<_>, Vec<_>) =
            values.anywhere.into_iter().partition(|value| is_plain_word(value));
        self.in_quotes.extend(words);
        self.anywhere.extend(others);
    }

    /// The name of an object is shown in any case, and its findings make no sense without it.
    pub fn allow(&mut self, name: &str) {
        self.anywhere.remove(name);
        self.in_quotes.remove(name);
    }

    pub fn redact(&self, text: &str) -> String {
        let mut found: Vec<_> =
            self.anywhere.iter().filter(|value| text.contains(*value)).collect();
        found.sort_by_key(|value| Reverse(value.len()));
        let text = found
            .into_iter()
            .fold(text.into(), |text: String, value| text.replace(value, REDACTED));
        let parts = text.split('"').enumerate().map(|(position, part)| {
            match position > 0 && self.in_quotes.contains(part.trim_end_matches('\\')) {
                true => REDACTED,
                false => part,
            }
        });
        parts.collect::<Vec<_>>().join("\"")
    }

    /// A YAML parser takes a value that starts with `*` for an alias, and quotes the rest of it.
    pub fn redact_helms_error(&self, error: &str) -> String {
        let error = self.redact(error);
        match error.split_once("unknown anchor '") {
            Some((before, _)) => format!(
                "{before}unknown anchor '{REDACTED}'. A value that starts with * needs quotes."
            ),
            None => error,
        }
    }

    pub fn redact_finding(&self, finding: &mut Finding) {
        for text in [&mut finding.message].into_iter().chain(&mut finding.evidence) {
            *text = self.redact(text);
        }
    }
}

fn is_plain_word(value: &str) -> bool {
    const LONGEST_WORD: usize = 15;
    value.len() <= LONGEST_WORD && value.bytes().all(|byte| byte.is_ascii_alphabetic())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_chart_value_that_is_a_plain_word_is_hidden_only_in_quotes() {
        let (mut values, mut passwords) = (Passwords::default(), Passwords::default());
        values.add_all(&json!({"a": "template", "b": ["hunter2!"]}));
        passwords.add_chart_values(values);
        passwords.add_data_of(&json!({"kind": "Secret", "stringData": {"c": "swordfish"}}));
        assert_eq!(
            passwords.redact(r#"spec.template would become "template", not hunter2! or swordfish"#),
            r#"spec.template would become "[redacted]", not [redacted] or [redacted]"#
        );
    }
}
