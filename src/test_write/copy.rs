//! Turns a stored object into one that could be created again.

use serde_json::{Value, json};

/// The fields that the API server sets itself, and refuses in a new object of this kind.
const SERVER_ASSIGNED_FIELDS: [(&str, &[&str]); 3] = [
    ("Service", &["clusterIP", "clusterIPs", "healthCheckNodePort"]),
    ("Pod", &["ephemeralContainers", "priority", "preemptionPolicy", "overhead"]),
    ("Job", &["selector", "manualSelector"]),
];

/// The copy keeps the original's name. Even if `dryRun` were lost, the API server would refuse it
/// because it already exists.
pub fn for_create(stored: &Value) -> Value {
    let mut copy = stored.clone();
    remove(&mut copy, "", |key| key == "status");
    remove(&mut copy, "/metadata", |key| {
        !matches!(key, "name" | "namespace" | "labels" | "annotations" | "ownerReferences")
    });
    let is_built_in = matches!(stored["apiVersion"].as_str(), Some("v1" | "batch/v1"));
    let Some((kind, assigned)) =
        SERVER_ASSIGNED_FIELDS.into_iter().find(|(kind, _)| is_built_in && stored["kind"] == *kind)
    else {
        return copy;
    };
    let is_headless = stored.pointer("/spec/clusterIP") == Some(&json!("None"));
    remove(&mut copy, "/spec", |key| assigned.contains(&key) && !is_headless);
    if kind == "Job" {
        for labels in ["/metadata/labels", "/spec/template/metadata/labels"] {
            remove(&mut copy, labels, |key| key.ends_with("controller-uid"));
        }
    }
    let ports = copy.pointer_mut("/spec/ports").and_then(Value::as_array_mut);
    ports.into_iter().flatten().for_each(|port| remove(port, "", |key| key == "nodePort"));
    copy
}

/// Removes the containers and volumes with these names, because a sidecar injector will add them
/// again.
pub fn without_injected(copy: &Value, names: &[&str]) -> Value {
    let mut copy = copy.clone();
    for spec in ["/spec", "/spec/template/spec"] {
        for list in ["containers", "initContainers", "volumes"] {
            if let Some(Value::Array(items)) = copy.pointer_mut(&format!("{spec}/{list}")) {
                items.retain(|item| !names.iter().any(|name| item["name"] == *name));
            }
        }
    }
    copy
}

fn remove(object: &mut Value, pointer: &str, is_unwanted: impl Fn(&str) -> bool) {
    if let Some(Value::Object(fields)) = object.pointer_mut(pointer) {
        fields.retain(|key, _| !is_unwanted(key));
    }
}
