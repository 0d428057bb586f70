//! The reviews that a probe sends, shaped as the API server shapes its own.

use serde_json::{Value, json};

use crate::model::{ApiResource, Kind, Operation};

/// Recognisable in a webhook's log, and privileged nowhere.
pub const PROBE_USER: &str = "admitwatch:probe";

#[derive(Clone, Debug, PartialEq)]
pub struct Review {
    pub kind: Kind,
    pub version: ReviewVersion,
    pub resource: ApiResource,
    pub object: Value,
    pub question: Question,
    /// A real write could bring just this object, so a webhook has to cope with it.
    pub realistic: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Question {
    Admit(Operation),
    /// Into this API version.
    Convert(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReviewVersion {
    V1,
    V1beta1,
}

impl ReviewVersion {
    /// The API server takes the first that it knows.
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
            Question::Admit(operation) => {
                json!({"apiVersion": api_version, "kind": kind, "request": self.admission(uid, *operation)})
            }
            // The API server sends an empty response along, which some converters fill in.
            Question::Convert(desired) => json!({
                "apiVersion": api_version, "kind": kind,
                "request": {"uid": uid, "desiredAPIVersion": desired, "objects": [self.object]},
                "response": {"uid": "", "convertedObjects": null, "result": {"metadata": {}}},
            }),
        };
        review.to_string().into_bytes()
    }

    fn admission(&self, uid: &str, operation: Operation) -> Value {
        let ApiResource { group, version, plural, kind, .. } = &self.resource;
        let kind = json!({"group": group, "version": version, "kind": kind});
        let resource = json!({"group": group, "version": version, "resource": plural});
        let (object, old_object, options) = match operation {
            Operation::Update => (Some(&self.object), Some(&self.object), "UpdateOptions"),
            Operation::Delete => (None, Some(&self.object), "DeleteOptions"),
            Operation::Create | Operation::Connect => (Some(&self.object), None, "CreateOptions"),
        };
        let metadata = |field| self.object.get("metadata").and_then(|m| m.get(field)?.as_str());
        json!({
            "uid": uid, "kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
            "name": metadata("name").unwrap_or_default(), "namespace": metadata("namespace").unwrap_or_default(),
            "operation": operation.as_str(),
            "userInfo": {"username": PROBE_USER, "groups": ["system:authenticated"]},
            "object": object, "oldObject": old_object, "dryRun": true,
            "options": {"apiVersion": "meta.k8s.io/v1", "kind": options, "dryRun": ["All"]},
        })
    }
}
