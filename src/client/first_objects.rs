//! Lists the first few objects of a kind, to use in test writes.

use serde_json::Value;

use super::{
    error::ClientError,
    path::{ObjectPath, encoded},
    requests::{Client, JSON},
};
use crate::model::json;

const LIMIT: u32 = 10;

#[derive(Clone, Default)]
pub struct FirstObjects {
    pub objects: Vec<Value>,
    pub has_more: bool,
}

impl Client {
    /// The objects with these labels in the collection of `path`.
    ///
    /// Secrets are never listed. A copy of one would land in the audit log, and even its metadata can
    /// hold its values, in the annotation that `kubectl apply` writes.
    pub async fn first_objects(
        &self,
        path: &ObjectPath,
        labels: &str,
    ) -> Result<FirstObjects, ClientError> {
        let resource = &path.resource;
        if resource.group.is_empty() && resource.plural == "secrets" {
            return Ok(FirstObjects::default());
        }
        let query =
            format!("{}?limit={LIMIT}&labelSelector={}", path.of_collection, encoded(labels));
        let mut list = self.get(&query, JSON).await?;
        let has_more = !json::text_at(&list, "/metadata/continue").is_empty();
        let mut objects = match list.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) => items,
            _ => Vec::new(),
        };
        // The items of a built-in kind's list come without these two fields.
        for object in &mut objects {
            json::set(object, &["apiVersion"], resource.api_version());
            json::set(object, &["kind"], resource.kind.as_str());
        }
        Ok(FirstObjects { objects, has_more })
    }
}
