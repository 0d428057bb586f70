//! Why an object is not valid for its kind.

use serde::Deserialize;

#[derive(Debug, thiserror::Error)]
pub enum ReduceError {
    /// `path` looks like `spec.ports[0].port`.
    #[error("{path}: {reason}")]
    Field { path: String, reason: String },
    #[error("{0}")]
    WholeObject(String),
    #[error("the clientConfig of webhook {0} needs exactly one of service and url")]
    Destination(String),
}

pub fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, ReduceError> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(
        |error| {
            // serde_json adds a line and a column of this JSON text, which the user has never seen.
            let position =
                format!(" at line {} column {}", error.inner().line(), error.inner().column());
            let reason = error.inner().to_string().replace(&position, "");
            match error.path().iter().next() {
                Some(_) => ReduceError::Field { path: error.path().to_string(), reason },
                None => ReduceError::WholeObject(reason),
            }
        },
    )
}
