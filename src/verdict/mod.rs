//! The one place where a status is decided.
//!
//! ```text
//! Observation ──probe──▶ what one probe means
//!                          │  with earlier probes of the same replica: `replica`
//! Plan, real calls ────────┴──▶ Evidence ──verdict()──▶ Verdict
//! ```
//!
//! Probes only observe, and `assess` only puts a verdict into words. So `check` and `serve` cannot
//! disagree about the same evidence. Everything here is a pure function, and its table of cases stands
//! in docs/architecture.md.

mod evidence;
mod links;
mod probe;
mod real_calls;
mod replica;
#[cfg(test)]
mod tests;
mod webhook;

pub use evidence::Evidence;
pub use probe::{PathResult, ProbeVerdict};
pub use real_calls::{FailedRequests, RealCalls};
pub use replica::ReplicaEvidence;
pub use webhook::{DecidedBy, Verdict, verdict};
