//! What `missed` answers. Its JSON form is a released interface.

use std::sync::Arc;

use serde::Serialize;

use crate::model::{Code, Fix};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MissedReport {
    pub schema_version: u32,
    /// How many objects at least one webhook has answered for.
    pub examined: usize,
    /// One entry for each object and webhook.
    pub objects: Vec<MissedObject>,
    /// The webhooks that could not be asked about all that they cover.
    pub unanswered: Vec<Unanswered>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MissedObject {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    /// Such as `deployment/web`.
    pub owner: Option<String>,
    pub configuration: String,
    pub webhook: String,
    pub code: Code,
    pub message: Arc<str>,
    pub fix: Arc<Fix>,
}

#[derive(Debug, Serialize)]
pub struct Unanswered {
    pub configuration: String,
    pub webhook: String,
    /// A whole sentence. If there were several reasons, it has the first.
    pub message: String,
}
