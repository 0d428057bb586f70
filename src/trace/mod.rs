//! Shows what each webhook does to one write.
//!
//! ```text
//! manifests, or a stored object ──preflight──▶ TriedWrite ──replay──▶ Trace
//!                                 the API server's dry run   our own reviews
//! ```
//!
//! The dry run gives the result, and the replay gives the steps.

mod assemble;
mod result;
mod run;
mod stored;

pub use assemble::trace;
pub use result::{ShownChange, Trace, TraceResult, TraceStep, TracedPolicy, Traces};
pub use run::of_manifests;
pub use stored::{StoredWrite, of_new_pod, of_stored, read_named, read_workload};
