//! The result of authenticating a token and authorizing it for a path.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AuthDecision {
    Allowed,
    /// The TokenReview did not authenticate the token.
    BadToken,
    /// The SubjectAccessReview did not allow the user to get the path.
    Forbidden,
    /// The API server gave no decision, and no cached one is still valid.
    Unreviewed,
    /// The token was not reviewed, because too many others are being reviewed.
    Throttled,
}
