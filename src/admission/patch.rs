//! A mutating webhook's JSON patch, applied as leniently as the API server applies it.

use base64::{Engine, prelude::BASE64_STANDARD};
use json_patch::{AddOperation, PatchOperation};
use serde_json::{Map, Value};

use crate::model::{Labels, text};

/// Each `copy` can double the object's size, so a patch with more of them is not tried.
const COPIES_TRIED: usize = 8;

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

/// Tries the patch on `object`, which is `None` for a DELETE.
pub fn check(
    patch: &[u8],
    patch_type: Option<&str>,
    object: Option<&Value>,
) -> Result<(), PatchError> {
    let malformed = |reason: &str| PatchError::Malformed(reason.to_owned());
    let operations: Option<Vec<Map<String, Value>>> = serde_json::from_slice(patch)
        .map_err(|_| malformed("its patch is not a list of operations"))?;
    let operations = operations.unwrap_or_default();
    if operations.is_empty() {
        return Ok(());
    }
    let Some(object) = object else {
        return Err(PatchError::Unusable("it patches an object that is being deleted".into()));
    };
    if patch_type != Some("JSONPatch") {
        return Err(malformed("its patchType is not JSONPatch"));
    }
    let (mut object, mut copies) = (object.clone(), 0);
    for mut fields in operations {
        fields.entry("value").or_insert(Value::Null);
        let operation: PatchOperation = serde_json::from_value(fields.into()).map_err(|error| {
            PatchError::Unusable(text::excerpt(
                &format!("its patch has a bad operation: {error}"),
                200,
            ))
        })?;
        copies += usize::from(matches!(operation, PatchOperation::Copy(_)));
        // The API server's library takes a negative index to count from the end of a list. Ours
        // cannot, so such a patch is not tried.
        let from_the_end = operation
            .path()
            .as_str()
            .split('/')
            .any(|step| step.parse::<i64>().is_ok_and(|n| n < 0));
        if from_the_end || copies > COPIES_TRIED {
            return Ok(());
        }
        apply(&mut object, operation)?;
    }
    let still_decodes = ["/metadata/labels", "/metadata/annotations"].into_iter().all(|path| {
        object
            .pointer(path)
            .is_none_or(|map| serde_json::from_value::<Option<Labels>>(map.clone()).is_ok())
    });
    still_decodes.then_some(()).ok_or_else(|| {
        PatchError::Unusable("its patch sets a label or annotation that is not a string".into())
    })
}

fn apply(object: &mut Value, operation: PatchOperation) -> Result<(), PatchError> {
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
        PatchError::DoesNotApply(format!(
            "its patch does not apply to the probe's object at {path}"
        ))
    })
}
