//! What one write changes for the other objects of the release.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    helm::Phase,
    placement::PlacementKey,
    planned_write::{Intent, PlannedWrite},
};
use crate::fields::{Quantity, pattern};

/// The kind of an object that limits what a namespace admits, and that namespace.
pub type Limit = (&'static str, String);

/// The limit that the write changes.
pub fn changed_limit(write: &PlannedWrite) -> Option<Limit> {
    let (object, stored) = (&write.object, write.stored()?);
    let level = |namespace: &Value| {
        namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"].clone()
    };
    if object.kind() == "Namespace" {
        return (level(&object.value) != level(stored))
            .then(|| ("Namespace", object.name().into()));
    }
    let kind = ["LimitRange", "ResourceQuota"].into_iter().find(|kind| *kind == object.kind())?;
    let changes =
        write.intent == Intent::Delete || !has_same_limits(&stored["spec"], &object.value["spec"]);
    Some((kind, object.namespace().filter(|_| changes)?.into()))
}

/// The API server stores each quantity in a form of its own, and fills in a LimitRange's defaults.
fn has_same_limits(stored: &Value, manifest: &Value) -> bool {
    match (stored, manifest) {
        (Value::Object(stored_fields), Value::Object(fields)) => {
            stored_fields.keys().chain(fields.keys()).all(|name| match name.as_str() {
                "default" | "defaultRequest" => {
                    let mut given = manifest[name].as_object().into_iter().flatten();
                    given.all(|(resource, amount)| has_same_limits(&stored[name][resource], amount))
                }
                _ => has_same_limits(&stored[name], &manifest[name]),
            })
        }
        (Value::Array(stored), Value::Array(items)) => {
            stored.len() == items.len()
                && stored.iter().zip(items).all(|(a, b)| has_same_limits(a, b))
        }
        _ => {
            stored == manifest
                || Quantity::of(stored).is_some_and(|own| Some(own) == Quantity::of(manifest))
        }
    }
}

/// The node ports that the write asks for by number.
pub fn node_ports(write: &PlannedWrite) -> Vec<u64> {
    let object = &write.object;
    let is_written_service = object.kind() == "Service"
        && object.group().is_empty()
        && object.phase == Phase::Main
        && write.intent != Intent::Delete;
    let ports =
        pattern::all(&object.value, "spec/ports/*/nodePort").into_iter().filter_map(Value::as_u64);
    ports.filter(|port| is_written_service && *port != 0).collect()
}

/// The first Service that asks for each node port.
pub type NodePorts = BTreeMap<u64, PlacementKey>;

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_limit_is_the_same_in_another_form_and_with_its_defaults() {
        let range = |limit: Value| json!({"limits": [limit]});
        let one_core = json!({"cpu": "1"});
        let stored =
            range(json!({"max": one_core, "default": one_core, "defaultRequest": one_core}));
        for (limit, is_same) in [
            (json!({"max": {"cpu": 1}}), true),
            (json!({"max": {"cpu": "1000m"}, "default": {"cpu": 1}}), true),
            (json!({"max": {"cpu": 2}}), false),
            (json!({"max": {"cpu": 1}, "default": {"cpu": "500m"}}), false),
            (json!({"default": {"cpu": 1}}), false),
        ] {
            assert_eq!(has_same_limits(&stored, &range(limit.clone())), is_same, "{limit}");
        }
    }
}
