//! Reading and setting the fields of an object that is held as JSON.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// The text at a JSON pointer, or "".
pub fn text_at<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// Sets the field at `path`, and adds the mappings on the way to it where they are missing.
pub fn set(object: &mut Value, path: &[&str], value: impl Into<Value>) {
    let Some((key, rest)) = path.split_first() else {
        *object = value.into();
        return;
    };
    if object.is_null() {
        *object = Value::Object(Default::default());
    }
    if let Some(map) = object.as_object_mut() {
        set(map.entry(*key).or_insert(Value::Null), rest, value);
    }
}

/// Parses JSON from a webhook as Go does, which reads U+FFFD for invalid UTF-8 and for half a
/// surrogate pair. JavaScript writes such a half when it cuts a message in the middle of an emoji.
pub fn parse_like_go<T: serde::de::DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    // Every escape is matched, so that `\\ud83d` is not taken for one.
    static ESCAPE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?i-u)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})|\\\\")
            .ok()
    });
    let text = String::from_utf8_lossy(json);
    serde_json::from_str(&text).or_else(|error| {
        let escapes = ESCAPE.as_ref().ok_or(error)?;
        serde_json::from_str(&escapes.replace_all(&text, |escape: &regex::Captures| {
            if escape.get(1).is_some() { r"\ufffd" } else { &escape[0] }.to_owned()
        }))
    })
}
