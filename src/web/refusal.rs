//! Error responses, which all have the body `{"error": REASON}`.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{StatusCode, header::RETRY_AFTER};
use serde_json::json;

use crate::model::text;

pub fn with(status: StatusCode, reason: &str) -> Response {
    (status, Json(json!({ "error": text::excerpt(reason, 400) }))).into_response()
}

/// A 429 with `Retry-After`, for when one of our limits is reached.
pub fn busy(reason: &str) -> Response {
    ([(RETRY_AFTER, "1")], with(StatusCode::TOO_MANY_REQUESTS, reason)).into_response()
}
