//! Takes a Secret's data out of the messages that quote it.
//!
//! A webhook can echo a value in part, escaped, encoded, or inside a dump of the whole object. So any
//! eight bytes in a row that a value shares with a message are taken out.

use std::{collections::HashMap, ops::Range};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD},
};
use serde_json::Value;

use super::escapes::{self, Unescaped};
use crate::fields::pattern;

pub const REDACTED: &str = "[redacted]";
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const SHARED_BYTES: usize = 8;
/// A shorter value is taken out only where it is a word of its own. A value such as "e" would
/// otherwise destroy the whole message.
const MIN_SUBSTRING_LENGTH: usize = 6;
/// Nothing that admitwatch shows is longer, so the rest of a message is left out unread.
const MAX_MESSAGE_BYTES: usize = 16 * 1024;

/// The values of some Secrets, in the forms in which a message may hold them.
#[derive(Clone, Default)]
pub struct SecretValues {
    forms: Vec<Vec<u8>>,
}

impl SecretValues {
    /// Objects of other kinds are passed over.
    pub fn of<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut values = Vec::new();
        for secret in objects.into_iter().filter(|object| object["kind"] == "Secret") {
            // kubectl's annotation can hold the values from before a rotation.
            let applied = secret["metadata"]["annotations"][LAST_APPLIED].as_str();
            let applied =
                applied.and_then(|json| serde_json::from_str(json).ok()).unwrap_or(Value::Null);
            for data in [secret, &applied]
                .into_iter()
                .flat_map(|form| pattern::all(form, "data|stringData"))
            {
                collect(data, &mut values);
            }
        }
        values.sort();
        values.dedup();
        Self { forms: values.iter().flat_map(|value| forms(value)).collect() }
    }

    pub fn redact(&self, message: &str) -> String {
        if self.forms.is_empty() {
            return message.into();
        }
        let (read, unread) = message.split_at(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        let mut is_secret = vec![false; read.len()];
        for reading in escapes::readings(read) {
            for found in self.find_in(&reading) {
                for origin in reading.origins.get(found).unwrap_or_default() {
                    is_secret.get_mut(origin.clone()).unwrap_or_default().fill(true);
                }
            }
        }
        let (mut kept, mut follows_secret) = (String::new(), false);
        for (at, character) in read.char_indices() {
            let hidden =
                is_secret.get(at..at + character.len_utf8()).is_some_and(|b| b.contains(&true));
            match (hidden, follows_secret) {
                (false, _) => kept.push(character),
                (true, false) => kept.push_str(REDACTED),
                (true, true) => {}
            }
            follows_secret = hidden;
        }
        kept + if unread.is_empty() { "" } else { "…" }
    }

    fn find_in(&self, reading: &Unescaped) -> Vec<Range<usize>> {
        let bytes = &reading.bytes;
        let mut places = HashMap::<_, Vec<_>>::new();
        for (at, window) in bytes.windows(SHARED_BYTES).enumerate() {
            places.entry(window).or_default().push(at..at + SHARED_BYTES);
        }
        let is_in_word = |at: Option<usize>| {
            at.and_then(|at| bytes.get(at)).is_some_and(u8::is_ascii_alphanumeric)
        };
        let mut found = Vec::new();
        for form in &self.forms {
            if form.len() >= SHARED_BYTES {
                let windows =
                    form.windows(SHARED_BYTES).take_while(|_| bytes.len() >= SHARED_BYTES);
                found.extend(windows.filter_map(|window| places.remove(window)).flatten());
                continue;
            }
            let matches =
                bytes.windows(form.len()).enumerate().filter(|(_, window)| window == form);
            found.extend(matches.map(|(at, _)| at..at + form.len()).filter(|place| {
                form.len() >= MIN_SUBSTRING_LENGTH
                    || !(is_in_word(place.start.checked_sub(1)) || is_in_word(Some(place.end)))
            }));
        }
        found
    }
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

/// A value that is in the wrong one of `data` and `stringData` is secret all the same, so each is
/// taken both as it is and as base64.
fn forms(value: &str) -> Vec<Vec<u8>> {
    let mut forms = Vec::new();
    for bytes in [value.as_bytes().to_vec()].into_iter().chain(BASE64_STANDARD.decode(value)) {
        let text = String::from_utf8_lossy(&bytes);
        // The parser trims colons and spaces from the ends of a message. A value at the end loses
        // them too, and must still be recognised.
        let lines = text.lines().map(|line| line.trim().trim_matches([':', ' ']));
        forms.extend(lines.filter(|line| line.len() < SHARED_BYTES).map(Vec::from));
        forms.extend(text.contains(' ').then(|| text.replace(' ', "+").into()));
        forms.extend(encodings(&bytes).into_iter().map(Vec::from));
        forms.push(bytes);
    }
    forms.retain(|form| !form.is_empty());
    forms
}

fn encodings(bytes: &[u8]) -> Vec<String> {
    /// Nobody dumps more than this as numbers, and each byte takes several characters.
    const MAX_BYTES_AS_NUMBERS: usize = 4096;
    let numbers = |format: fn(&u8) -> String, separator| {
        bytes.iter().take(MAX_BYTES_AS_NUMBERS).map(format).collect::<Vec<_>>().join(separator)
    };
    let mut encodings = vec![
        BASE64_URL_SAFE_NO_PAD.encode(bytes),
        numbers(|byte| format!("{byte:02x}"), ""),
        numbers(|byte| format!("{byte:02X}"), ""),
        // Go prints a byte slice in the first way for %#v, and in the second for %v.
        numbers(|byte| format!("{byte:#x}"), ", "),
        numbers(u8::to_string, " "),
        numbers(u8::to_string, ", "),
        numbers(u8::to_string, ","),
    ];
    // Inside a longer text that is encoded as a whole, a value can start at any of three offsets.
    let shifted = (1..3).filter_map(|skipped| bytes.get(skipped..));
    encodings.extend(shifted.map(|rest| BASE64_STANDARD_NO_PAD.encode(rest)));
    encodings.retain(|encoding| encoding.len() >= SHARED_BYTES);
    encodings.push(BASE64_STANDARD.encode(bytes));
    encodings
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn redact(message: &str, mut secret: Value) -> String {
        secret["kind"] = "Secret".into();
        SecretValues::of([&secret]).redact(message).replace(REDACTED, "#")
    }

    #[test]
    fn a_value_goes_even_if_its_last_colon_was_trimmed() {
        let secret = json!({"stringData": {"login": "sk_live_ABCDEF:", "short": "abc:"}});
        assert_eq!(redact("weak sk_live_ABCDEF or abc", secret), "weak # or #");
    }

    #[test]
    fn every_form_of_a_value_goes_and_the_sentence_stays() {
        let secret = json!({
            "data": {"a": BASE64_STANDARD.encode("hunter2")},
            "stringData": {"b": "first \"line\"\nsecond line", "pin": 1234, "c": "e"},
        });
        let words =
            r#"refused hunter2, aHVudGVyMg==, "first \"line\"\nsecond line", {Value:1234}, e"#;
        assert_eq!(redact(words, secret), r##"refused #, #, "#", {Value:#}, #"##);
    }

    #[test]
    fn an_escaped_or_encoded_value_goes() {
        let secret = json!({"data": {"password": BASE64_STANDARD.encode("p<ä>&\"w 😀\\%41")}});
        let echoes = [
            r#"p\u003c\u00e4\u003e\u0026\"w \ud83d\ude00\\%41"#,
            r#"p<\\u00e4>&\\\"w \\ud83d\\ude00\\\\%41"#,
            r#"p<\xc3\xa4>&"w \xf0\x9f\x98\x80\\%41"#,
            r#"p<\303\244>&"w \U0001f600\\%41"#,
            "p%3C%C3%A4%3E%26%22w+%F0%9F%98%80%5C%2541",
            r"p&lt;&#228;&gt;&amp;&quot;w &#x1f600;\%41",
            "703cc3a43e26227720f09f98805c253431",
            "112 60 195 164 62 38 34 119 32 240 159 152 128 92 37 52 49",
            "p<ä>&\"w",
        ];
        for echo in echoes {
            assert_eq!(redact(&format!("weak: [{echo}]."), secret.clone()), "weak: [#].", "{echo}");
        }
    }

    #[test]
    fn a_value_from_before_a_rotation_goes() {
        let applied = json!({"stringData": {"password": "old-password"}}).to_string();
        assert_eq!(
            redact(
                "was old-password",
                json!({"metadata": {"annotations": {LAST_APPLIED: applied}}})
            ),
            "was #"
        );
    }

    #[test]
    fn a_value_inside_an_encoded_document_goes() {
        let secret = json!({"stringData": {"password": "correct-horse-battery"}});
        for start in ["", "a", "ab"] {
            let dump = BASE64_STANDARD.encode(format!("{start}correct-horse-battery"));
            // What stays is at most one group of four characters at each end.
            assert!(redact(&dump, secret.clone()).len() <= 9, "{dump}");
        }
    }
}
