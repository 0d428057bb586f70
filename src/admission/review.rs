//! An AdmissionReview or a ConversionReview, written as the API server writes its own.

use serde_json::{Value, json};

use crate::model::{ApiResource, Kind, Operation, User, json::text_at};

#[derive(Clone, Debug, PartialEq)]
pub struct Review {
    pub kind: Kind,
    pub version: ReviewVersion,
    pub resource: ApiResource,
    pub question: Question,
    /// A real write could bring exactly this object, so a webhook that fails on it is broken.
    pub realistic: bool,
    /// The JSON gets `PADDING_BYTES` of spaces, which change nothing for the handler.
    pub padded: bool,
}

/// The padding is larger than any packet, even a jumbo frame, because a wrong MTU drops only
/// full-size packets.
pub const PADDING_BYTES: usize = 16 * 1024;

#[derive(Clone, Debug, PartialEq)]
pub enum Question {
    Admit(AdmissionRequest),
    Convert { object: Value, desired_api_version: String },
}

#[derive(Clone, Debug, PartialEq)]
pub struct AdmissionRequest {
    pub operation: Operation,
    /// `None` for a DELETE.
    pub object: Option<Value>,
    /// `Some` for an UPDATE and a DELETE.
    pub old_object: Option<Value>,
    pub user: User,
}

impl AdmissionRequest {
    /// The request of a probe. An UPDATE leaves `object` as it is.
    pub fn of_probe(operation: Operation, object: Value) -> Self {
        let (object, old_object) = match operation {
            Operation::Create | Operation::Connect => (Some(object), None),
            Operation::Update => (Some(object.clone()), Some(object)),
            Operation::Delete => (None, Some(object)),
        };
        Self { operation, object, old_object, user: Self::probe_user() }
    }

    /// The name is easy to find in a webhook's log, and has no permissions anywhere.
    pub fn probe_user() -> User {
        User::new("admitwatch:probe", &[])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReviewVersion {
    V1,
    V1beta1,
}

impl ReviewVersion {
    /// Chooses as the API server does: the first version in the list that it supports.
    pub fn choose(offered: &[String]) -> Option<Self> {
        offered.iter().find_map(|version| match version.as_str() {
            "v1" => Some(Self::V1),
            "v1beta1" => Some(Self::V1beta1),
            _ => None,
        })
    }
}

impl Review {
    /// The apiVersion and kind of the review itself.
    pub fn envelope(&self) -> (&'static str, &'static str) {
        match (self.kind, self.version) {
            (Kind::Conversion, ReviewVersion::V1) => {
                ("apiextensions.k8s.io/v1", "ConversionReview")
            }
            (Kind::Conversion, ReviewVersion::V1beta1) => {
                ("apiextensions.k8s.io/v1beta1", "ConversionReview")
            }
            (_, ReviewVersion::V1) => ("admission.k8s.io/v1", "AdmissionReview"),
            (_, ReviewVersion::V1beta1) => ("admission.k8s.io/v1beta1", "AdmissionReview"),
        }
    }

    pub fn body(&self, uid: &str) -> Vec<u8> {
        let (api_version, kind) = self.envelope();
        let review = match &self.question {
            Question::Admit(request) => {
                json!({"apiVersion": api_version, "kind": kind, "request": self.admission(uid, request)})
            }
            // The API server sends an empty response along, which some converters fill in.
            Question::Convert { object, desired_api_version } => json!({
                "apiVersion": api_version, "kind": kind,
                "request": {"uid": uid, "desiredAPIVersion": desired_api_version, "objects": [object]},
                "response": {"uid": "", "convertedObjects": null, "result": {"metadata": {}}},
            }),
        };
        let mut body = review.to_string();
        // The padding goes inside the braces, so that a server which decodes a stream has to wait
        // for all of it.
        body.insert_str(1, &" ".repeat(if self.padded { PADDING_BYTES } else { 0 }));
        body.into_bytes()
    }

    fn admission(&self, uid: &str, request: &AdmissionRequest) -> Value {
        let ApiResource { group, version, plural, kind, .. } = &self.resource;
        let kind = json!({"group": group, "version": version, "kind": kind});
        let resource = json!({"group": group, "version": version, "resource": plural});
        let AdmissionRequest { operation, object, old_object, user } = request;
        let options = match operation {
            Operation::Create | Operation::Connect => "CreateOptions",
            Operation::Update => "UpdateOptions",
            Operation::Delete => "DeleteOptions",
        };
        let named = object.as_ref().or(old_object.as_ref()).unwrap_or(&Value::Null);
        json!({
            "uid": uid, "kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
            "name": text_at(named, "/metadata/name"), "namespace": text_at(named, "/metadata/namespace"),
            "operation": operation.as_str(),
            "userInfo": {"username": user.name, "groups": user.groups},
            "object": object, "oldObject": old_object, "dryRun": true,
            "options": {"apiVersion": "meta.k8s.io/v1", "kind": options, "dryRun": ["All"]},
        })
    }
}
