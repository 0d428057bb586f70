//! Reads the body of a successful HTTP response as the API server does.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    patch::{self, PatchError},
    review::{AdmissionRequest, Question, Review, ReviewVersion},
};
use crate::model::{
    Kind,
    json::{self, text_at},
    text,
};

/// How the warning of `admitwatch proxy --on-failure allow` starts.
const PROXY_MARK: &str = "admitwatch";

/// An answer that the API server would accept.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub kind: AnswerKind,
    /// A JSON patch as the webhook sent it. It is empty unless a mutating webhook allows with changes.
    pub patch: Vec<u8>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AnswerKind {
    Allowed,
    /// The message is whole, and not yet safe to show.
    Denied {
        code: i32,
        message: String,
    },
    Converted,
}

#[derive(Debug, PartialEq)]
pub enum BadAnswer {
    /// The API server would fail the call.
    Invalid(String),
    /// The API server would fail the write, even under `failurePolicy: Ignore`.
    FailsTheWrite(String),
    /// The handler ran, and could not deal with this object.
    ObjectRejected(String),
    /// The converter says that it could not convert this object, with these words.
    NotConverted(String),
    /// Our own sidecar has answered in place of the webhook, with this warning.
    AdmittedBySidecar(String),
    /// The API server reads protobuf, and we do not.
    Protobuf,
}

// Every field is optional but has a type, because Go accepts an absent or null field and refuses
// one of the wrong type.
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

fn invalid<T>(reason: impl Into<String>) -> Result<T, BadAnswer> {
    Err(BadAnswer::Invalid(reason.into()))
}

/// `uid` is the one that was sent with `review`.
pub fn read(
    review: &Review,
    uid: &str,
    content_type: &str,
    body: &[u8],
) -> Result<Answer, BadAnswer> {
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
    // With v1beta1, apiVersion and kind may be left out, but a wrong value fails the decoding.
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
        Question::Admit(request) => admission(review, request, response),
        Question::Convert { object, desired_api_version } => {
            conversion(object, desired_api_version, response)
        }
    }
}

/// Like the API server, this tells the format from the body itself and not from its Content-Type.
fn decode(body: &[u8]) -> Result<Value, BadAnswer> {
    if body.is_empty() {
        return invalid("its body is empty");
    }
    if body.starts_with(b"k8s\0") {
        return Err(BadAnswer::Protobuf);
    }
    let body = String::from_utf8_lossy(body);
    let parsed: Option<Value> = match body.trim_start().starts_with('{') {
        true => json::parse_like_go(body.as_bytes()).ok(),
        false => serde_saphyr::from_str(&body).ok(),
    };
    match parsed {
        Some(object @ Value::Object(_)) => Ok(object),
        _ => invalid(format!("it is not a JSON object: \"{}\"", text::excerpt(&body, 120))),
    }
}

fn typed<T: serde::de::DeserializeOwned>(value: Value) -> Result<T, BadAnswer> {
    serde_json::from_value(value).or_else(|error| invalid(text::excerpt(&error.to_string(), 200)))
}

/// Whether Go's `mime.ParseMediaType` would accept the header: `TOKEN[/TOKEN]`, then `; NAME=VALUE`
/// pairs.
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

fn admission(
    review: &Review,
    request: &AdmissionRequest,
    response: Response,
) -> Result<Answer, BadAnswer> {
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
    let warnings: Vec<String> = response.warnings.into_iter().flatten().flatten().collect();
    if response.allowed != Some(true) {
        let status = response.status.unwrap_or_default();
        let message = status.message.or(status.reason).unwrap_or_default();
        let code = status.code.unwrap_or_default();
        return Ok(Answer {
            kind: AnswerKind::Denied { code, message },
            patch: Vec::new(),
            warnings,
        });
    }
    if let Some(warning) = warnings.iter().find(|warning| is_proxy_warning(warning)) {
        return Err(BadAnswer::AdmittedBySidecar(text::excerpt(warning, 400)));
    }
    // With v1beta1, the API server ignores a validating webhook's patch.
    let patch = if review.kind == Kind::Mutating { patch } else { Vec::new() };
    if !patch.is_empty() {
        patch::apply(&patch, patch_type, request.object.as_ref()).map_err(|error| match error {
            PatchError::DoesNotApply(reason) if !review.realistic => {
                BadAnswer::ObjectRejected(reason)
            }
            PatchError::DoesNotApply(reason) | PatchError::Unusable(reason) => {
                BadAnswer::FailsTheWrite(reason)
            }
            PatchError::Malformed(reason) => BadAnswer::Invalid(reason),
        })?;
    }
    Ok(Answer { kind: AnswerKind::Allowed, patch, warnings })
}

/// A webhook's own warning can start with `admitwatch-probe` or `admitwatch:probe`, which are the names
/// of the probe's object and user. So the character after the mark counts too.
pub fn is_proxy_warning(warning: &str) -> bool {
    warning
        .strip_prefix(PROXY_MARK)
        .is_some_and(|rest| rest.starts_with(' ') || rest.starts_with(": "))
}

fn conversion(sent: &Value, desired: &str, response: Response) -> Result<Answer, BadAnswer> {
    let result = response.result.map(typed::<Status>).transpose()?.unwrap_or_default();
    match result.status.as_deref() {
        Some("Success") => {}
        Some("Failure") => {
            let message = text::excerpt(&result.message.unwrap_or_default(), 200);
            return Err(BadAnswer::NotConverted(message));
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
    let must_stay = ["/kind", "/metadata/name", "/metadata/namespace", "/metadata/uid"];
    match must_stay.into_iter().find(|path| text_at(converted, path) != text_at(sent, path)) {
        Some(path) => invalid(format!("the conversion changes the object's {path}")),
        None => Ok(Answer { kind: AnswerKind::Converted, patch: Vec::new(), warnings: Vec::new() }),
    }
}

#[cfg(test)]
mod tests;
