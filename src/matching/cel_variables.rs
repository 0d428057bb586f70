//! The variables of a match condition, and which parts of them are known for a request.

use serde_json::{Value, json};

use super::request::{ObjectState, Request};

pub struct CelVariables<'a> {
    pub request: &'a Request,
    /// The webhook gets the object in another version, of which only the metadata can be predicted.
    pub converted: bool,
}

impl CelVariables<'_> {
    /// Whether the value at a path such as `["request", "namespace"]`, or its absence, is certain.
    pub fn knows(&self, path: &[&str]) -> bool {
        match path {
            ["request", rest @ ..] => self.knows_in_request(rest),
            ["object", rest @ ..] => self.knows_in_object(self.request.new_state(), rest),
            ["oldObject", rest @ ..] => self.knows_in_object(self.request.old_state(), rest),
            // This is a loop variable or `authorizer`. The list that a loop runs over is checked
            // separately. We never define `authorizer`, so it ends in an error, which counts as
            // unknown.
            _ => true,
        }
    }

    /// Whether `has()` of the path, or its comparison with null, is certain.
    pub fn knows_presence(&self, path: &[&str]) -> bool {
        matches!(path, ["object" | "oldObject"] | ["object" | "oldObject", "metadata"])
            || path == ["request", "userInfo"]
            || self.knows(path)
    }

    fn knows_in_request(&self, path: &[&str]) -> bool {
        let request = self.request;
        match path {
            ["operation" | "dryRun"] => true,
            ["subResource" | "requestSubResource"] => !request.resource.plural.is_empty(),
            ["requestResource", ..] | ["resource", "resource"] => request.knows_resource(),
            ["resource", ..] => !self.converted,
            ["requestKind", ..] | ["kind", "kind"] => self.knows_kind(),
            ["kind", ..] => self.knows_kind() && !self.converted,
            ["name"] => !request.name.is_empty(),
            ["namespace"] => self.knows_namespace(),
            ["userInfo", "username" | "groups", ..] => request.user.is_some(),
            _ => false,
        }
    }

    fn knows_in_object(&self, object: ObjectState<'_>, path: &[&str]) -> bool {
        let request = self.request;
        match (object, path) {
            (ObjectState::Absent, _) => true,
            (_, ["kind"]) => self.knows_kind(),
            (_, ["metadata", "name"]) => !request.name.is_empty(),
            (_, ["metadata", "namespace"]) => self.knows_namespace(),
            (ObjectState::Unknown, _) => false,
            (ObjectState::Known(_), ["metadata", "labels", ..]) => true,
            (ObjectState::Known(_), ["metadata", ..]) => !request.labels_only,
            (ObjectState::Known(_), _) => !request.labels_only && !self.converted,
        }
    }

    /// A subresource can have a kind of its own, such as Scale.
    fn knows_kind(&self) -> bool {
        !self.request.resource.kind.is_empty()
            && matches!(self.request.subresource.as_str(), "" | "status")
    }

    fn knows_namespace(&self) -> bool {
        let request = self.request;
        request.effective_namespace().is_some() || !request.has_namespace_labels()
    }

    pub fn variable(&self, name: &str) -> Option<Value> {
        match name {
            "request" => Some(self.admission_request()),
            "object" => Some(self.object(self.request.new_state())),
            "oldObject" => Some(self.object(self.request.old_state())),
            _ => None,
        }
    }

    /// Empty strings are left out, as in the API server: `request.namespace` of a Node is an error.
    fn admission_request(&self) -> Value {
        let Request { resource: r, subresource, operation, name, user, dry_run, .. } = self.request;
        let kind = json!({"group": r.group, "version": r.version, "kind": r.kind});
        let resource = json!({"group": r.group, "version": r.version, "resource": r.plural});
        let user = user.as_ref().map(|user| json!({"username": user.name, "groups": user.groups}));
        let mut fields = json!({
            "kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
            "subResource": subresource, "requestSubResource": subresource,
            "name": name, "namespace": self.request.effective_namespace(),
            "operation": operation.as_str(), "dryRun": dry_run, "userInfo": user.unwrap_or(json!({})),
        });
        if let Some(fields) = fields.as_object_mut() {
            fields.retain(|_, value| !value.is_null() && value != "");
        }
        fields
    }

    /// The object with what the API server fills in from the request's path.
    fn object(&self, object: ObjectState<'_>) -> Value {
        let mut fields = match object {
            ObjectState::Absent => return Value::Null,
            ObjectState::Unknown => serde_json::Map::new(),
            ObjectState::Known(object) => object.as_object().cloned().unwrap_or_default(),
        };
        let request = self.request;
        fields.entry("kind").or_insert_with(|| json!(request.resource.kind));
        if let Value::Object(metadata) = fields.entry("metadata").or_insert_with(|| json!({})) {
            metadata.insert("name".into(), json!(request.name));
            match request.namespace.as_ref().filter(|_| request.resource.namespaced) {
                Some(namespace) => metadata.insert("namespace".into(), json!(namespace)),
                None => metadata.remove("namespace"),
            };
            metadata.retain(|_, value| !value.is_null() && *value != json!({}));
        }
        Value::Object(fields)
    }
}
