//! The `metadata` that every object has.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, de::IgnoredAny};

use crate::model::{Labels, LastWrite, ObjectRef, text};

/// `Fields` is what is kept of each manager's list of fields. That list is large, and most kinds
/// need none of it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata<Fields: Default = IgnoredAny> {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub labels: Labels,
    pub annotations: BTreeMap<String, String>,
    #[serde(deserialize_with = "time")]
    pub creation_timestamp: Option<Timestamp>,
    #[serde(deserialize_with = "time")]
    pub deletion_timestamp: Option<Timestamp>,
    pub owner_references: Vec<OwnerReference>,
    pub managed_fields: Vec<ManagedFields<Fields>>,
}

impl<Fields: Default> Metadata<Fields> {
    pub fn id(&self) -> ObjectRef {
        ObjectRef::new(&self.namespace, &self.name)
    }

    /// `subresource` is empty for the object itself.
    pub fn last_write_to(&self, subresource: &str) -> Option<Timestamp> {
        let writes = self.managed_fields.iter().filter(|write| write.subresource == subresource);
        writes.filter_map(|write| write.time).max()
    }

    /// The latest write among the managers whose fields are `of_interest`.
    pub fn last_write(&self, of_interest: impl Fn(&Fields) -> bool) -> Option<LastWrite> {
        let writes = self.managed_fields.iter().filter(|write| of_interest(&write.fields_v1));
        writes.max_by_key(|write| write.time).map(ManagedFields::last_write)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ManagedFields<Fields: Default> {
    pub manager: String,
    pub operation: String,
    pub subresource: String,
    #[serde(deserialize_with = "time")]
    pub time: Option<Timestamp>,
    pub fields_v1: Fields,
}

impl<Fields: Default> ManagedFields<Fields> {
    pub fn last_write(&self) -> LastWrite {
        LastWrite { manager: text::excerpt(&self.manager, 128), at: self.time }
    }
}

/// Clients choose some of an object's times, and the API server accepts some that are out of our range.
pub fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.and_then(|text| text.parse().ok()))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(deserialize_with = "time")]
    pub last_transition_time: Option<Timestamp>,
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
}
