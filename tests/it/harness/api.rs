//! Reads and writes objects as JSON. The URL comes from `apiVersion`, `kind` and `metadata`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Cluster, http::Response};

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// A JSON merge patch: objects merge, null removes, and all else replaces.
pub fn merge(target: &mut Value, changes: Value) {
    match (target, changes) {
        (Value::Object(target), Value::Object(changes)) => {
            for (key, change) in changes {
                if change.is_null() {
                    target.remove(&key);
                } else {
                    merge(target.entry(key).or_insert(Value::Null), change);
                }
            }
        }
        (target, change) => *target = change,
    }
}

/// The path of the collection that an object belongs to.
pub fn collection_path(object: &Value) -> String {
    let version = object["apiVersion"].as_str().expect("an apiVersion");
    let root = if version == "v1" { "api" } else { "apis" };
    let kind = object["kind"].as_str().expect("a kind").to_lowercase();
    let plural = match kind.as_str() {
        "endpoints" => kind,
        _ if kind.ends_with("cy") => format!("{}ies", kind.trim_end_matches('y')),
        _ if kind.ends_with('s') => format!("{kind}es"),
        _ => format!("{kind}s"),
    };
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
        None => format!("/{root}/{version}/{plural}"),
    }
}

pub fn object_path(object: &Value) -> String {
    format!("{}/{}", collection_path(object), object["metadata"]["name"].as_str().expect("a name"))
}

/// What the API server did with a write.
#[derive(Clone, Debug)]
pub struct Written {
    pub status: u16,
    /// The error that a user would read.
    pub message: String,
}

impl Written {
    pub fn admitted(&self) -> bool {
        self.status < 300
    }

    /// Whether the write failed because a webhook could not be called, rather than being denied.
    pub fn call_failed(&self) -> bool {
        self.message.contains("failed calling webhook")
    }
}

impl From<Response> for Written {
    fn from(response: Response) -> Self {
        let message = response.json()["message"].as_str().unwrap_or_default().to_owned();
        Self { status: response.status, message }
    }
}

impl Cluster {
    /// Returns the object as the API server stored it.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.api.post(&collection_path(object), object).expect_success().json()
    }

    /// A create that may be refused.
    pub fn try_create(&self, object: &Value) -> Written {
        self.api.post(&collection_path(object), object).into()
    }

    /// Creates a new ConfigMap in `namespace`.
    pub fn write_in(&self, namespace: &str) -> Written {
        self.try_create(&json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"generateName": "write-", "namespace": namespace},
        }))
    }

    /// Does nothing if the namespace already exists.
    #[track_caller]
    pub fn create_namespace(&self, name: &str) {
        let written = self.try_create(
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
        );
        assert!(written.admitted() || written.status == 409, "{written:?}");
    }

    #[track_caller]
    pub fn get(&self, object: &Value) -> Value {
        self.api.get(&object_path(object)).expect_success().json()
    }

    /// A merge patch, or a JSON patch where `changes` is an array.
    #[track_caller]
    pub fn patch(&self, object: &Value, changes: Value) -> Value {
        self.patch_path(&object_path(object), &changes)
    }

    #[track_caller]
    pub fn patch_status(&self, object: &Value, status: Value) -> Value {
        self.patch_path(&format!("{}/status", object_path(object)), &json!({"status": status}))
    }

    /// Deletes at once: there is no kubelet to end a pod's grace period.
    #[track_caller]
    pub fn delete(&self, object: &Value) {
        let path = format!("{}?gracePeriodSeconds=0", object_path(object));
        self.api.send("DELETE", &path, b"").unwrap().expect_success();
    }

    #[track_caller]
    fn patch_path(&self, path: &str, changes: &Value) -> Value {
        let kind = if changes.is_array() { "json" } else { "merge" };
        let client = self.api.header("Content-Type", &format!("application/{kind}-patch+json"));
        client.send("PATCH", path, changes.to_string().as_bytes()).unwrap().expect_success().json()
    }
}
