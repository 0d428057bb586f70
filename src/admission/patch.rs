//! A mutating webhook's JSON patch, applied as leniently as the API server applies it.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use json_patch::{AddOperation, CopyOperation, MoveOperation, PatchOperation, ReplaceOperation};
use serde_json::{Map, Value};

use crate::model::{json, text};

/// Each `copy` can double the object's size. The API server ends a patch at 3 MiB of copies.
const MAX_BYTES_COPIED_OR_MOVED: usize = 3 << 20;
/// No real object comes near this, and the code that walks objects is recursive.
const MAX_DEPTH: usize = 200;

pub enum PatchError {
    /// The API server treats this as a failed call, so failurePolicy decides whether the write goes
    /// ahead.
    Malformed(String),
    /// The patch would fail on any object. The API server then refuses the write, whatever the
    /// failurePolicy.
    Unusable(String),
    DoesNotApply(String),
}

/// Go reads a byte slice from base64 or from an array of numbers.
pub fn bytes(field: Option<Value>) -> Result<Vec<u8>, &'static str> {
    match field {
        None => Some(Vec::new()),
        Some(Value::String(encoded)) => {
            BASE64_STANDARD.decode(encoded.replace(['\r', '\n'], "")).ok()
        }
        Some(other) => serde_json::from_value(other).ok(),
    }
    .ok_or("response.patch is not base64")
}

/// Applies the patch to `object`, which is `None` for a DELETE. The result is `None` if there is no
/// object, or if the patch is past the limits above.
pub fn apply(
    patch: &[u8],
    patch_type: Option<&str>,
    object: Option<&Value>,
) -> Result<Option<Value>, PatchError> {
    let malformed = |reason: &str| PatchError::Malformed(reason.to_owned());
    let operations: Option<Vec<Map<String, Value>>> = json::parse_like_go(patch)
        .map_err(|_| malformed("its patch is not a list of operations"))?;
    let operations = operations.unwrap_or_default();
    if operations.is_empty() {
        return Ok(object.cloned());
    }
    let Some(object) = object else {
        return Err(PatchError::Unusable("it patches an object that is being deleted".into()));
    };
    if patch_type != Some("JSONPatch") {
        return Err(malformed("its patchType is not JSONPatch"));
    }
    let (mut object, mut bytes_carried) = (object.clone(), 0);
    for mut fields in operations {
        fields.entry("value").or_insert(Value::Null);
        resolve_negative_indexes(&mut fields, &object);
        let operation: PatchOperation = serde_json::from_value(fields.into()).map_err(|error| {
            PatchError::Unusable(text::excerpt(
                &format!("its patch has a bad operation: {error}"),
                200,
            ))
        })?;
        let written = match &operation {
            PatchOperation::Copy(CopyOperation { from, .. })
            | PatchOperation::Move(MoveOperation { from, .. }) => {
                let carried = object.pointer(from.as_str());
                bytes_carried += carried.map_or(0, |value| value.to_string().len());
                carried
            }
            PatchOperation::Add(AddOperation { value, .. })
            | PatchOperation::Replace(ReplaceOperation { value, .. }) => Some(value),
            PatchOperation::Remove(_) | PatchOperation::Test(_) => None,
        };
        let depth = written.map_or(0, |value| operation.path().count() + depth(value));
        if bytes_carried > MAX_BYTES_COPIED_OR_MOVED || depth > MAX_DEPTH {
            return Ok(None);
        }
        apply_one(&mut object, operation)?;
    }
    // Go reads a null value as an empty string.
    let is_map_of_strings = |map: &Value| {
        serde_json::from_value::<Option<BTreeMap<String, Option<String>>>>(map.clone()).is_ok()
    };
    let still_decodes = ["/metadata/labels", "/metadata/annotations"]
        .into_iter()
        .all(|path| object.pointer(path).is_none_or(is_map_of_strings));
    still_decodes.then_some(Some(object)).ok_or_else(|| {
        PatchError::Unusable("its patch sets a label or annotation that is not a string".into())
    })
}

fn depth(value: &Value) -> usize {
    let deepest_child = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(fields) => fields.values().map(depth).max(),
        _ => None,
    };
    deepest_child.map_or(0, |depth| depth + 1)
}

/// The API server's library counts a negative index from the end of the list, and ours does not. -1
/// normally means the last item. At the end of the path of an `add` or a `move`, it appends instead.
fn resolve_negative_indexes(operation: &mut Map<String, Value>, object: &Value) {
    let inserts = operation.get("op").is_some_and(|op| op == "add" || op == "move");
    for (field, inserts) in [("from", false), ("path", inserts)] {
        let Some(Value::String(pointer)) = operation.get_mut(field) else { continue };
        if !pointer.starts_with('/') || !pointer.contains("/-") {
            continue;
        }
        let mut resolved = String::new();
        let mut steps = pointer.split('/').skip(1).peekable();
        while let Some(step) = steps.next() {
            let beyond = usize::from(inserts && steps.peek().is_none());
            let index = step.strip_prefix('-').and_then(|number| {
                let length = object.pointer(&resolved)?.as_array()?.len();
                (length + beyond).checked_sub(number.parse().ok()?)
            });
            resolved += &index.map_or_else(|| format!("/{step}"), |index| format!("/{index}"));
        }
        *pointer = resolved;
    }
}

fn apply_one(object: &mut Value, operation: PatchOperation) -> Result<(), PatchError> {
    let path = text::excerpt(operation.path().as_str(), 120);
    let parent = operation.path().parent().and_then(|parent| object.pointer(parent.as_str()));
    let operation = match operation {
        // In the API server's library, replacing a key that is missing adds it.
        PatchOperation::Replace(replace) if parent.is_some_and(Value::is_object) => {
            PatchOperation::Add(AddOperation { path: replace.path, value: replace.value })
        }
        other => other,
    };
    json_patch::patch(object, &[operation]).map_err(|_| {
        PatchError::DoesNotApply(format!("its patch does not apply to the object at {path}"))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn patched(operations: Value) -> Option<Value> {
        let object = json!({"list": [{"n": 1}, {"n": 2}]});
        apply(operations.to_string().as_bytes(), Some("JSONPatch"), Some(&object)).ok().unwrap()
    }

    #[test]
    fn a_negative_index_counts_from_the_end() {
        let operations = json!([
            {"op": "replace", "path": "/list/-1/n", "value": 3},
            {"op": "add", "path": "/list/-1", "value": "last"},
            {"op": "remove", "path": "/list/-3"},
        ]);
        assert_eq!(patched(operations), Some(json!({"list": [{"n": 3}, "last"]})));
    }

    #[test]
    fn a_label_may_be_null_but_no_number() {
        for (value, is_usable) in [(json!(null), true), (json!(1), false)] {
            let patch =
                json!([{"op": "add", "path": "/metadata", "value": {"labels": {"a": value}}}]);
            let applied = apply(patch.to_string().as_bytes(), Some("JSONPatch"), Some(&json!({})));
            assert_eq!(applied.is_ok(), is_usable, "{value}");
        }
    }

    #[test]
    fn a_patch_that_grows_without_bound_is_not_followed() {
        let doubling = (0..64).map(|n| json!({"op": "copy", "from": "", "path": format!("/{n}")}));
        assert_eq!(patched(doubling.collect()), None);
        let nesting =
            (1..MAX_DEPTH + 2).map(|n| json!({"op": "add", "path": "/a".repeat(n), "value": {}}));
        assert_eq!(patched(nesting.collect()), None);
    }
}
