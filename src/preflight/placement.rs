//! Where each object of the release stands in the order of the writes.

use std::collections::HashMap;

use super::{
    helm::{self, Phase},
    planned_write::{Lookup, PlannedWrite},
};

#[derive(Clone, Copy)]
pub struct Placement {
    pub phase: Phase,
    /// In the input.
    pub position: usize,
    /// The cluster does not have it yet.
    pub is_new: bool,
    /// It is a hook that is deleted once it has run.
    pub is_short_lived: bool,
}

/// A kind, a namespace and a name.
pub type PlacementKey = (String, Option<String>, String);

/// A release can hold an object more than once.
#[derive(Default)]
pub struct Placements(pub HashMap<PlacementKey, Vec<Placement>>);

impl Placement {
    pub fn of(write: &PlannedWrite, position: usize) -> (PlacementKey, Self) {
        let object = &write.object;
        let key = (object.kind().into(), object.namespace().map(Into::into), object.name().into());
        let is_short_lived = object.is_hook() && helm::is_deleted_on_success(&object.value);
        (
            key,
            Self {
                phase: object.phase,
                position,
                is_new: matches!(write.lookup, Lookup::New),
                is_short_lived,
            },
        )
    }

    pub fn is_before(self, other: Self) -> bool {
        (self.phase, self.position) < (other.phase, other.position)
    }
}

impl Placements {
    pub fn add(&mut self, (key, placement): (PlacementKey, Placement)) {
        self.0.entry(key).or_default().push(placement);
    }

    pub fn get(&self, kind: &str, namespace: Option<&str>, name: &str) -> Option<Placement> {
        self.0.get(&(kind.into(), namespace.map(Into::into), name.into()))?.first().copied()
    }
}
