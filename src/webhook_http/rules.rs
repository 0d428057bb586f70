//! Go has become stricter over time, so API servers differ on a few kinds of answer:
//!
//! - A `Content-Length` that is empty, or that is no number and stands beside chunks.
//! - A header without a name.
//! - Chunk sizes that end with a line feed alone.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AnswerRules {
    /// Refuses them, as Kubernetes 1.34 does. A probe must not call such a webhook healthy.
    Current,
    /// Accepts them. The sidecar must not lose a denial that an older API server would have read.
    AnyVersion,
}
