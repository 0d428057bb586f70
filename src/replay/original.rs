//! Rebuilds what was sent for an object that is stored.

use serde_json::Value;

use crate::{
    fields::{managed, pattern, workload},
    model::json,
    test_write,
};

/// `stored` without what admission and the API server's storage have added.
///
/// A value that a webhook has overwritten or dropped cannot be brought back. And if the object has
/// no managedFields, what webhooks added stays in it.
pub fn original(stored: &Value) -> Value {
    let sets = managed::sets(stored, |_| true);
    let mut owned =
        if sets.is_empty() { stored.clone() } else { managed::owned_part(stored, &sets) };
    for path in [&["apiVersion"][..], &["kind"], &["metadata", "name"], &["metadata", "namespace"]]
    {
        copy(stored, path, &mut owned);
    }
    let mut object = test_write::for_create(&owned);
    for field in ["generateName", "finalizers"] {
        copy(&owned, &["metadata", field], &mut object);
    }
    // Without managedFields, the node that the scheduler chose would pass for the user's choice.
    if sets.is_empty() && workload::is_pod(stored) {
        pattern::remove(&mut object, "spec/nodeName");
    }
    object
}

fn copy(from: &Value, path: &[&str], to: &mut Value) {
    if let Some(value) = path.iter().try_fold(from, |parent, name| parent.get(name)) {
        json::set(to, path, value.clone());
    }
}
