//! Reading and setting the fields of an object that is held as JSON.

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
