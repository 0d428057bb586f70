//! Keeps a Secret's values out of all that a replay shows.

use serde_json::Value;

use crate::{
    fields::{Change, FieldPath},
    model::{Code, Finding, text},
    rejection::{LAST_APPLIED, REDACTED, SecretValues},
};

/// kubectl's annotation holds a whole earlier manifest, perhaps with values that are no longer known.
const SECRET_FIELDS: [&str; 3] = ["data", "stringData", LAST_APPLIED];
const MAX_TEXT_CHARACTERS: usize = 1000;
const MAX_QUOTED_CHARACTERS: usize = 120;

/// Takes the words of the API server out of a finding on a Secret.
pub fn without_quotation(finding: Finding) -> Finding {
    if ![Code::Denied, Code::HandlerError, Code::InvalidObject].contains(&finding.code) {
        return finding;
    }
    let message = format!(
        "{}. The reason is not shown, because it may quote a value that a webhook has put into the Secret.",
        finding.code.title()
    );
    Finding { message, evidence: Vec::new(), ..finding }
}

/// Redacts a Secret's values. For any other kind it holds `None`, and redacts nothing.
#[derive(Default)]
pub struct Censor(Option<SecretValues>);

impl Censor {
    /// `versions` are all the forms that the Secret has had.
    pub(super) fn of_secret<'a>(versions: impl IntoIterator<Item = &'a Value>) -> Self {
        Self(Some(SecretValues::of(versions)))
    }

    fn redact(&self, words: &str) -> String {
        self.0.as_ref().map_or_else(|| words.into(), |values| values.redact(words))
    }

    /// The words of a webhook or the API server, on one line.
    pub fn text(&self, words: &str) -> String {
        text::excerpt(&self.redact(words), MAX_TEXT_CHARACTERS)
    }

    pub fn finding(&self, finding: Finding) -> Finding {
        let evidence = finding.evidence.iter().map(|line| self.redact(line)).collect();
        Finding { message: self.redact(&finding.message), evidence, ..finding }
    }

    pub fn path(&self, path: &FieldPath) -> String {
        self.text(&path.to_string())
    }

    pub fn value(&self, path: &FieldPath, value: &Value) -> Value {
        self.hide(value, path.field_names().any(|name| SECRET_FIELDS.contains(&name)))
    }

    /// A value that is short enough for a sentence.
    pub fn quote(&self, path: &FieldPath, value: &Value) -> String {
        text::excerpt(&self.value(path, value).to_string(), MAX_QUOTED_CHARACTERS)
    }

    /// "adds spec.containers[mesh]", with no value.
    pub fn name(&self, change: &Change) -> String {
        let verb = match (&change.old, &change.new) {
            (_, None) => "removes",
            (None, Some(_)) => "adds",
            (Some(_), Some(_)) => "changes",
        };
        format!("{verb} {}", self.path(&change.path))
    }

    /// Like `name`, but it quotes a field's new value.
    pub fn describe(&self, change: &Change) -> String {
        match change.new.as_ref().filter(|_| !change.path.is_item()) {
            Some(new) => {
                format!("sets {} to {}", self.path(&change.path), self.quote(&change.path, new))
            }
            None => self.name(change),
        }
    }

    pub fn patch(&self, patch: &Value) -> Value {
        let operations = patch.as_array().into_iter().flatten().filter_map(Value::as_object);
        let each = operations.map(|operation| {
            let pointer = operation.get("path").and_then(Value::as_str).unwrap_or_default();
            let is_secret =
                pointer.split('/').any(|name| SECRET_FIELDS.contains(&&*name.replace("~1", "/")));
            let fields = operation.iter().map(|(name, value)| match name.as_str() {
                "op" => (name.clone(), value.clone()),
                _ => (name.clone(), self.hide(value, is_secret && name == "value")),
            });
            fields.collect::<Value>()
        });
        each.collect()
    }

    fn hide(&self, value: &Value, is_secret: bool) -> Value {
        match value {
            _ if self.0.is_none() => value.clone(),
            Value::Object(fields) => (fields.iter())
                .map(|(name, child)| {
                    (
                        self.redact(name),
                        self.hide(child, is_secret || SECRET_FIELDS.contains(&name.as_str())),
                    )
                })
                .collect(),
            Value::Null => Value::Null,
            _ if is_secret => REDACTED.into(),
            Value::Array(items) => items.iter().map(|item| self.hide(item, false)).collect(),
            Value::String(words) => self.redact(words).into(),
            Value::Bool(_) | Value::Number(_) => value.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_keeps_its_keys_and_loses_every_value_of_the_secret() {
        let censor =
            Censor::of_secret([&json!({"kind": "Secret", "stringData": {"a": "correct-horse"}})]);
        let operation = |path: &str, value| json!({"op": "add", "path": path, "value": value});
        let patch = json!([
            operation("/data/b", json!("bmV3")),
            operation("", json!({"data": {"c": [1, 2]}})),
            operation(
                "/metadata/annotations",
                json!({"copy": "it is correct-horse", "team": "shop"})
            ),
        ]);
        let shown = json!([
            operation("/data/b", json!(REDACTED)),
            operation("", json!({"data": {"c": REDACTED}})),
            operation("/metadata/annotations", json!({"copy": "it is [redacted]", "team": "shop"})),
        ]);
        assert_eq!(censor.patch(&patch), shown);
        assert_eq!(Censor::default().patch(&patch), patch);
    }
}
