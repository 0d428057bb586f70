//! One pass of the pipeline: snapshot, plans, probes, test writes, verdicts, report.
//!
//! A `Checker` takes a cluster and the user's flags, and gives a `Report`. The commands `check`,
//! `preflight` and `explain` all probe through it, so they agree on whether a webhook is broken.
//! `monitor` runs the same stages continuously.

mod api_server_calls;
mod checker;
mod restarts;

pub use checker::{Checker, check_manifests, without_api_server};
pub use restarts::RestartGuard;
