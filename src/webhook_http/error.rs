//! Why a call has no whole answer. No text here quotes the answer, which may hold the object under review.

use std::io;

use tower::BoxError;

#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    #[error("the connection closed before the answer was complete")]
    Closed,
    #[error(transparent)]
    Io(#[from] io::Error),
    /// An API server would refuse this answer too.
    #[error("{0}")]
    Malformed(&'static str),
    /// This limit is ours. The API server reads up to 10 MiB.
    #[error("the answer has over 256 KiB of headers, or over 20,000 of them")]
    HeadersTooLarge,
    /// The request's own body failed, which is not the webhook's fault.
    #[error(transparent)]
    RequestBody(BoxError),
}
