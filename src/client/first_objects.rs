//! Lists the first few objects of a kind, to use in test writes.

use serde_json::Value;

use super::{
    error::ClientError,
    path::{ObjectPath, encoded},
    requests::Client,
};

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
        if path.resource.is_secrets() {
            return Ok(FirstObjects::default());
        }
        let query = format!("limit={LIMIT}&labelSelector={}", encoded(labels));
        let (objects, next) = self.page(path, &query).await?;
        Ok(FirstObjects { objects, has_more: next.is_some() })
    }
}
