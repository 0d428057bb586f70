//! Lists objects page by page, so that memory does not grow with their number.

use serde_json::Value;

use super::{
    error::ClientError,
    path::{ObjectPath, encoded},
    requests::{Client, JSON},
};
use crate::model::json;

/// A page of pods takes about ten times as much memory once it is parsed.
const PAGE_SIZE: u32 = 100;

pub struct Pages<'a> {
    client: &'a Client,
    path: ObjectPath,
    field_selector: &'a str,
    /// Empty for the first page, and `None` after the last.
    continue_token: Option<String>,
}

impl Client {
    /// The objects in the collection of `path`. `field_selector` may be empty.
    pub fn pages<'a>(&'a self, path: ObjectPath, field_selector: &'a str) -> Pages<'a> {
        Pages { client: self, path, field_selector, continue_token: Some(String::new()) }
    }

    /// One page of the collection of `path`, and the token for the next if there is one.
    pub(super) async fn page(
        &self,
        path: &ObjectPath,
        query: &str,
    ) -> Result<(Vec<Value>, Option<String>), ClientError> {
        let mut list = self.get(&format!("{}?{query}", path.of_collection), JSON).await?;
        let next = Some(json::text_at(&list, "/metadata/continue").to_owned());
        let mut objects = match list.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) => items,
            _ => Vec::new(),
        };
        // The items of a built-in kind's list come without these two fields.
        for object in &mut objects {
            json::set(object, &["apiVersion"], path.resource.api_version());
            json::set(object, &["kind"], path.resource.kind.as_str());
        }
        Ok((objects, next.filter(|token| !token.is_empty())))
    }
}

impl Pages<'_> {
    /// `None` after the last page.
    pub async fn next(&mut self) -> Result<Option<Vec<Value>>, ClientError> {
        let Some(token) = self.continue_token.take() else { return Ok(None) };
        let page = match self.read(&token).await {
            // A continue token expires after some minutes. The 410 error then carries a new token,
            // which continues from the same object.
            Err(ClientError::Status(status)) if status.code == 410 => {
                match status.metadata.as_ref().and_then(|metadata| metadata.continue_.as_ref()) {
                    Some(fresh) if !fresh.is_empty() => self.read(fresh).await,
                    _ => Err(ClientError::Status(status)),
                }
            }
            page => page,
        };
        let objects;
        (objects, self.continue_token) = page?;
        Ok(Some(objects))
    }

    /// For a collection that is known to be small. Past `limit` objects, the rest is left out.
    pub async fn up_to(mut self, limit: usize) -> Result<Vec<Value>, ClientError> {
        let mut all = Vec::new();
        while all.len() < limit
            && let Some(page) = self.next().await?
        {
            all.extend(page);
        }
        Ok(all)
    }

    async fn read(&self, token: &str) -> Result<(Vec<Value>, Option<String>), ClientError> {
        let (fields, token) = (encoded(self.field_selector), encoded(token));
        let query = format!("limit={PAGE_SIZE}&fieldSelector={fields}&continue={token}");
        self.client.page(&self.path, &query).await
    }
}
