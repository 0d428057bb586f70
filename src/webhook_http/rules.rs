//! Go has become stricter over time, so API servers differ on two kinds of answer: one with an empty
//! `Content-Length`, and one whose chunk sizes end with a line feed alone.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AnswerRules {
    /// Refuses both, as Kubernetes 1.34 does. A probe must not call such a webhook healthy.
    Current,
    /// Accepts both. The sidecar must not lose a denial that an older API server would have read.
    AnyVersion,
}
