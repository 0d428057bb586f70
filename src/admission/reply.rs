//! Judges the body of a successful HTTP reply as the API server does.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    patch::{self, PatchError},
    review::{Question, Review, ReviewVersion},
};
use crate::model::{Kind, text};

/// How the warning of `admitwatch proxy --on-failure allow` starts.
const PROXY_MARK: &str = "admitwatch";

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Allowed,
    Denied { code: i32, message: String },
    Converted,
}

#[derive(Debug, PartialEq)]
pub enum BadReply {
    /// The API server would fail the call.
    Invalid(String),
    /// The API server would fail the write, even under `failurePolicy: Ignore`.
    Fatal(String),
    /// The handler ran, and could not deal with the probe's object.
    Disliked(String),
    /// Our own sidecar has answered, with this warning.
    Unchecked(String),
    /// The API server reads this format, and we do not.
    Unreadable(String),
}

// Go leaves absent and null fields at their zero values, and refuses those of another type.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    api_version: Option<String>,
    kind: Option<String>,
    response: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    uid: Option<String>,
    allowed: Option<bool>,
    status: Option<Status>,
    patch: Option<Value>,
    patch_type: Option<String>,
    warnings: Option<Vec<Option<String>>>,
    #[serde(rename = "auditAnnotations")]
    _audit_annotations: Option<std::collections::BTreeMap<String, Option<String>>>,
    result: Option<Value>,
    converted_objects: Option<Vec<Value>>,
}

#[derive(Default, Deserialize)]
struct Status {
    code: Option<i32>,
    message: Option<String>,
    reason: Option<String>,
    status: Option<String>,
}

fn invalid<T>(reason: impl Into<String>) -> Result<T, BadReply> {
    Err(BadReply::Invalid(reason.into()))
}

pub fn judge(
    review: &Review,
    uid: &str,
    content_type: &str,
    body: &[u8],
) -> Result<Answer, BadReply> {
    if !content_type.is_empty() && !is_media_type(content_type) {
        return invalid(format!(
            "its Content-Type \"{}\" does not parse",
            text::excerpt(content_type, 80)
        ));
    }
    let envelope: Envelope = typed(decode(body)?)?;
    let strict = review.version == ReviewVersion::V1;
    let (api_version, kind) = review.envelope();
    let got = [envelope.api_version, envelope.kind].map(Option::unwrap_or_default);
    let Some(response) = envelope.response else { return invalid("it has no response field") };
    let response: Response = typed(response.into())?;
    let echoed = response.uid.as_deref().unwrap_or_default();
    if strict && echoed != uid {
        return invalid(format!(
            "response.uid is \"{}\", not the request's",
            text::excerpt(echoed, 60)
        ));
    }
    // With v1beta1 they may be left out, but a wrong one fails the decoding.
    if got
        .iter()
        .zip([api_version, kind])
        .any(|(got, wanted)| got != wanted && (strict || !got.is_empty()))
    {
        let [got_version, got_kind] = got.map(|field| text::excerpt(&field, 60));
        return invalid(format!(
            "its apiVersion and kind are \"{got_version}\" and \"{got_kind}\", not {api_version} and {kind}"
        ));
    }
    match &review.question {
        Question::Admit(_) => admission(review, response),
        Question::Convert(desired) => conversion(review, desired, response),
    }
}

/// The body is sniffed, whatever its Content-Type says.
fn decode(body: &[u8]) -> Result<Value, BadReply> {
    if body.is_empty() {
        return invalid("its body is empty");
    }
    if body.starts_with(b"k8s\0") {
        return Err(BadReply::Unreadable(
            "The answer is in protobuf, which admitwatch cannot judge.".into(),
        ));
    }
    let body = String::from_utf8_lossy(body);
    let parsed: Option<Value> = match body.trim_start().starts_with('{') {
        true => serde_json::from_str(&body).ok(),
        false => serde_saphyr::from_str(&body).ok(),
    };
    match parsed {
        Some(object @ Value::Object(_)) => Ok(object),
        _ => invalid(format!("it is not a JSON object: \"{}\"", text::excerpt(&body, 120))),
    }
}

fn typed<T: serde::de::DeserializeOwned>(value: Value) -> Result<T, BadReply> {
    serde_json::from_value(value).or_else(|error| invalid(text::excerpt(&error.to_string(), 200)))
}

/// As far as Go's `mime.ParseMediaType` cares: `TOKEN[/TOKEN]`, then `; NAME=VALUE` pairs.
fn is_media_type(header: &str) -> bool {
    let is_token = |word: &str| {
        !word.is_empty()
            && word.chars().all(|c| c.is_ascii_graphic() && !"()<>@,;:\\\"/[]?=".contains(c))
    };
    let is_parameter = |pair: &str| {
        pair.split_once('=')
            .is_some_and(|(name, value)| is_token(name.trim()) && is_token(value.trim()))
    };
    let mut parts = header.trim_end().trim_end_matches(';').split(';');
    parts.next().is_some_and(|media| media.trim().splitn(2, '/').all(is_token))
        && (header.contains('"') || parts.all(is_parameter))
}

fn admission(review: &Review, response: Response) -> Result<Answer, BadReply> {
    let patch = patch::bytes(response.patch).or_else(invalid)?;
    let patch_type = match review.version {
        ReviewVersion::V1 => response.patch_type.as_deref(),
        ReviewVersion::V1beta1 => (!patch.is_empty()).then_some("JSONPatch"),
    };
    if review.version == ReviewVersion::V1 {
        match (review.kind, patch.is_empty(), patch_type) {
            (_, true, None) => {}
            (Kind::Validating, ..) => {
                return invalid("a validating webhook may return no patch or patchType");
            }
            (_, false, None | Some("")) => return invalid("it has a patch but no patchType"),
            (_, true, Some(_)) => return invalid("it has a patchType but no patch"),
            (_, false, Some(_)) => {}
        }
    }
    if response.allowed != Some(true) {
        let status = response.status.unwrap_or_default();
        let message = status.message.or(status.reason).unwrap_or_default();
        return Ok(Answer::Denied {
            code: status.code.unwrap_or_default(),
            message: text::excerpt(&message, 300),
        });
    }
    if let Some(warning) =
        response.warnings.into_iter().flatten().flatten().find(|w| is_proxy_warning(w))
    {
        return Err(BadReply::Unchecked(text::excerpt(&warning, 400)));
    }
    if review.kind == Kind::Mutating && !patch.is_empty() {
        patch::check(&patch, patch_type, review).map_err(|error| match error {
            PatchError::DoesNotApply(reason) if !review.realistic => BadReply::Disliked(reason),
            PatchError::DoesNotApply(reason) | PatchError::Unusable(reason) => {
                BadReply::Fatal(reason)
            }
            PatchError::Malformed(reason) => BadReply::Invalid(reason),
        })?;
    }
    Ok(Answer::Allowed)
}

/// A webhook's own warning can start with the name of the probe's object or user.
fn is_proxy_warning(warning: &str) -> bool {
    warning
        .strip_prefix(PROXY_MARK)
        .is_some_and(|rest| rest.starts_with(' ') || rest.starts_with(": "))
}

fn conversion(review: &Review, desired: &str, response: Response) -> Result<Answer, BadReply> {
    let result = response.result.map(typed::<Status>).transpose()?.unwrap_or_default();
    match result.status.as_deref() {
        Some("Success") => {}
        Some("Failure") => {
            let message = text::excerpt(&result.message.unwrap_or_default(), 200);
            return Err(BadReply::Disliked(format!(
                "it could not convert the object: \"{message}\""
            )));
        }
        _ => return invalid("response.result.status is neither Success nor Failure"),
    }
    let objects = response.converted_objects.unwrap_or_default();
    let [converted] = objects.as_slice() else {
        return invalid(format!(
            "it returns {} for the one that was sent",
            text::count(objects.len(), "object")
        ));
    };
    if converted.get("apiVersion").and_then(Value::as_str) != Some(desired) {
        return invalid(format!("the converted object's apiVersion is not {desired}"));
    }
    let fixed = ["/kind", "/metadata/name", "/metadata/namespace", "/metadata/uid"];
    let field = |object: &Value, path| {
        object.pointer(path).and_then(Value::as_str).unwrap_or("").to_owned()
    };
    match fixed.into_iter().find(|path| field(converted, path) != field(&review.object, path)) {
        Some(path) => invalid(format!("the conversion changes the object's {path}")),
        None => Ok(Answer::Converted),
    }
}

#[cfg(test)]
mod tests;
