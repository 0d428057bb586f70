//! What one write changes for the other objects of the release.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    helm::Phase,
    placement::PlacementKey,
    planned_write::{Intent, PlannedWrite},
};
use crate::fields::{holds_every_value_of, pattern};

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
    let changes = write.intent == Intent::Delete || !holds_every_value_of(stored, &object.value);
    Some((kind, object.namespace().filter(|_| changes)?.into()))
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
