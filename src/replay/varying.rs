//! What differs between two replays of the same write, such as a random ID or the time.

use serde_json::Value;

use crate::fields::{Change, FieldPath, differences};

#[derive(Default)]
pub struct Varying(Vec<Change>);

impl Varying {
    pub(super) fn between(first: &Value, second: &Value) -> Self {
        Self(differences(first, second))
    }

    /// Whether the first replay had a field or an item at this path, and the second had it with
    /// another value or under another name.
    pub fn includes(&self, path: &FieldPath) -> bool {
        self.0.iter().any(|change| change.old.is_some() && change.path == *path)
    }

    /// Whether the field or the item at this path has another name at each call.
    pub fn renames(&self, path: &FieldPath) -> bool {
        self.0.iter().any(|change| change.new.is_none() && change.path == *path)
    }

    /// Whether a field or an item beside this one has another name at each call.
    pub fn renames_a_sibling_of(&self, path: &FieldPath) -> bool {
        self.0.iter().any(|change| change.new.is_none() && change.path.parent() == path.parent())
    }
}
