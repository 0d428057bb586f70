//! One pass of the pipeline: snapshot, plans, probes, test writes, verdicts, report.
//!
//! A `Checker` takes a cluster and the user's flags, and gives a `Report`. The commands `check`,
//! `preflight` and `explain` all probe through it, so they agree on whether a webhook is broken.
//! `monitor` runs the same stages continuously.
//!
//! The evidence is collected in a `Pass`, which can be judged at any moment. A `CheckRequest` uses that
//! to report causes while other webhooks still hang, and to give a partial report after Ctrl-C.
//! `contexts` runs one request on many clusters.

mod api_server_calls;
mod checker;
pub mod contexts;
mod ignored_codes;
mod nodes;
mod other_blockers;
mod outcome;
mod pass;
mod request;
mod restarts;
mod selection;

pub use checker::{Checker, check_manifests, without_api_server};
pub use ignored_codes::IgnoredCodes;
pub use other_blockers::BlockerEvidence;
pub use outcome::CheckOutcome;
pub use request::CheckRequest;
pub use restarts::RestartGuard;
pub use selection::Selection;
