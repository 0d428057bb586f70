//! The one place where a status is decided.
//!
//! ```text
//! Observation ──probe──▶ what one probe means
//!                          │  with earlier probes of the same replica: `replica`
//! Plan ────────────────────┤
//! test writes, counters ───┴──▶ Evidence ──verdict()──▶ Verdict
//! ```
//!
//! Probes and test writes only observe, and `assess` only puts a verdict into words. So `check` and
//! `serve` cannot disagree about the same evidence. Everything here is a pure function, and
//! docs/architecture.md has the tables of cases.

mod api_server_calls;
mod conclusion;
mod counted_calls;
mod evidence;
mod failed_requests;
mod links;
mod policy;
mod probe;
mod replica;
mod test_writes;
#[cfg(test)]
mod tests;
mod webhook;

pub use api_server_calls::{FailingCalls, Proof};
pub use conclusion::Verdict;
pub use counted_calls::{CountedCalls, LastWorked};
pub use evidence::Evidence;
pub use failed_requests::FailedRequests;
pub use policy::{PolicyEvidence, PolicyProblem, PolicyVerdict, policy_verdict};
pub use probe::{PathResult, ProbeVerdict};
pub use replica::ReplicaEvidence;
pub use test_writes::TestWriteVerdict;
pub use webhook::{summary_of_probes, verdict};
