//! The one parser of the errors with which an API server refuses a request.
//!
//! ```text
//! Status ───── Rejection::from_status ──┐
//!                                       ├──▶ Rejection ── findings ──▶ Finding
//! pasted text ── find_all ──────────────┘
//! ```
//!
//! Kubernetes gives most causes only in the text of a message, so that text has to be parsed. It is
//! parsed here and nowhere else, and the rest of the program matches on a `RejectionKind`. That way
//! the same message means the same in a dry run, a probe through `pods/proxy` and a pasted error.

pub mod denial;
mod escapes;
mod failed_call;
mod findings;
mod go_error;
mod grammar;
mod immutable;
mod immutable_diff;
mod kinds;
mod log_line;
mod objection;
mod parse;
mod redact;
pub mod sidecar;
mod subject;
#[cfg(test)]
mod tests;

pub use failed_call::{Callee, FailedCall};
pub use findings::ownership_fix;
pub use go_error::classify_availability;
pub use immutable_diff::MUTABLE_SPEC_FIELDS;
pub use kinds::{
    ConflictingField, Denier, FieldFault, MissingObject, PolicyFailure, Rejection, RejectionKind,
    Stage,
};
pub use objection::{Bound, FieldObjection, Objection};
pub use parse::{Found, find_all};
pub use redact::{LAST_APPLIED, REDACTED, SecretValues};
pub use subject::Subject;
