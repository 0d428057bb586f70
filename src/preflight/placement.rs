//! Where each object of the release stands in the order of the writes.

use std::collections::HashMap;

use super::{
    helm::Phase,
    planned_write::{Lookup, PlannedWrite},
};

#[derive(Clone, Copy)]
pub struct Placement {
    pub phase: Phase,
    /// In the input.
    pub position: usize,
    /// The cluster does not have it yet.
    pub is_new: bool,
}

/// A kind, a namespace and a name.
pub type PlacementKey = (String, Option<String>, String);

#[derive(Default)]
pub struct Placements(pub HashMap<PlacementKey, Placement>);

impl Placement {
    pub fn of(write: &PlannedWrite, position: usize) -> (PlacementKey, Self) {
        let object = &write.object;
        let key = (object.kind().into(), object.namespace().map(Into::into), object.name().into());
        (key, Self { phase: object.phase, position, is_new: matches!(write.lookup, Lookup::New) })
    }

    pub fn is_before(self, other: Self) -> bool {
        (self.phase, self.position) < (other.phase, other.position)
    }
}

impl Placements {
    pub fn get(&self, kind: &str, namespace: Option<&str>, name: &str) -> Option<Placement> {
        self.0.get(&(kind.into(), namespace.map(Into::into), name.into())).copied()
    }
}
