//! Takes a Secret's data out of the messages that quote it.

use std::cmp::Reverse;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

const MARK: &str = "[redacted]";
/// A shorter value is taken out only where it is a word of its own. A value such as "e" would
/// otherwise destroy the whole message.
const MIN_SUBSTRING_LENGTH: usize = 6;

/// `words` without the values of `secrets`: whole or by line, plain, escaped or in base64.
pub fn redact<'a>(words: &str, secrets: impl Iterator<Item = &'a Value>) -> String {
    let mut values = Vec::new();
    for data in secrets.flat_map(|secret| [secret.get("data"), secret.get("stringData")]).flatten()
    {
        collect(data, &mut values);
    }
    let mut forms: Vec<_> = values.iter().flat_map(|value| forms(value)).collect();
    forms.retain(|form| !form.is_empty() && words.contains(form.as_str()));
    forms.sort_by_key(|form| Reverse(form.len()));
    forms.iter().fold(words.to_owned(), |words, form| without(&words, form))
}

fn collect(data: &Value, values: &mut Vec<String>) {
    match data {
        Value::Object(map) => map.values().for_each(|value| collect(value, values)),
        Value::Array(items) => items.iter().for_each(|value| collect(value, values)),
        Value::String(text) => values.push(text.clone()),
        Value::Null => {}
        other => values.push(other.to_string()),
    }
}

fn forms(value: &str) -> Vec<String> {
    let mut forms = vec![BASE64_STANDARD.encode(value)];
    let decoded =
        BASE64_STANDARD.decode(value).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    for line in [value].into_iter().chain(decoded.as_deref()).flat_map(str::lines).map(str::trim) {
        // The parser trims colons and spaces from the ends of a message. A value at the end loses
        // them too, and must still be recognised.
        let line = line.trim_matches([':', ' ']);
        forms.extend([line.to_owned(), line.replace('\\', r"\\").replace('"', "\\\"")]);
    }
    forms
}

fn without(words: &str, form: &str) -> String {
    let (mut kept, mut from) = (String::new(), 0);
    for (start, _) in words.match_indices(form) {
        let (before, after) = (words.split_at(start).0, words.split_at(start + form.len()).1);
        let inside_a_word =
            before.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric);
        if form.len() >= MIN_SUBSTRING_LENGTH || !inside_a_word {
            kept.extend([before.split_at(from).1, MARK]);
            from = start + form.len();
        }
    }
    kept + words.split_at(from).1
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_goes_even_if_its_last_colon_was_trimmed() {
        let secret = json!({"stringData": {"login": "sk_live_ABCDEF:"}});
        assert_eq!(redact("weak sk_live_ABCDEF", [&secret].into_iter()), "weak [redacted]");
    }

    #[test]
    fn every_form_of_a_value_goes_and_the_sentence_stays() {
        let secret = json!({
            "data": {"a": BASE64_STANDARD.encode("hunter2")},
            "stringData": {"b": "first \"line\"\nsecond line", "pin": 1234, "c": "e"},
        });
        let words =
            r#"refused hunter2, aHVudGVyMg==, "first \"line\"\nsecond line", {Value:1234}, e"#;
        assert_eq!(
            redact(words, [&secret].into_iter()).replace(MARK, "#"),
            r##"refused #, #, "#\n#", {Value:#}, #"##
        );
    }
}
